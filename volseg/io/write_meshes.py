"""Write surfaces for printing, meshing and the web: STL and binary glTF."""

from __future__ import annotations

import json
import os
import re
import struct
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from volseg.core.errors import VolsegError
from volseg.core.version import __version__
from volseg.io.outputs import STL_HEADER
from volseg.measure.colours import linear_light
from volseg.measure.surfaces import surfaces, unit

if TYPE_CHECKING:
    from volseg.core.labelmap import LabelMap

STL_TRIANGLE = np.dtype([("normal", "<f4", 3), ("corners", "<f4", (3, 3)), ("unused", "<u2")])
LONGEST_NAME = 50
"""Letters of a structure's name in a file name, which may have 255 bytes."""
LPS_TO_GLTF = np.array([[1, 0, 0], [0, 0, 1], [0, -1, 0]])
"""glTF has Y up and Z to the front."""
GLTF_FLOAT, GLTF_UINT32, GLTF_VERTICES, GLTF_INDICES = 5126, 5125, 34962, 34963


def write_stl(labelmap: LabelMap, folder: Path) -> None:
    """A folder of binary STL files such as `01_femur.stl`, in LPS millimetres."""
    folder.mkdir()
    digits = len(str(max((structure.label for structure in labelmap.structures), default=0)))
    for structure, surface in surfaces(labelmap):
        corners = surface.points.take(surface.triangles, axis=0)
        records = np.zeros(len(corners), STL_TRIANGLE)
        records["corners"] = corners
        records["normal"] = unit(np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0]))
        name = os.fsdecode(structure.name.encode(sys.getfilesystemencoding(), "replace"))
        name = re.sub(r"[^\w-]+", "_", name)[:LONGEST_NAME].strip("_")
        with (folder / f"{structure.label:0{digits}}_{name}.stl").open("wb") as file:
            file.writelines([STL_HEADER.ljust(80), struct.pack("<I", len(records)), records.data])


def write_glb(labelmap: LabelMap, path: Path) -> None:
    """One named, coloured node for each structure, in metres, with a patient upright."""
    lists: dict[str, list[Any]] = {key: [] for key in ("nodes", "meshes", "materials", "accessors", "bufferViews")}
    arrays: list[np.ndarray] = []
    material_of: dict[bytes, int] = {}
    size = 0

    def add(key: str, **item: Any) -> int:
        lists[key].append(item)
        return len(lists[key]) - 1

    def store(array: np.ndarray, **accessor: Any) -> int:
        nonlocal size
        kind, target, part = (
            ("VEC3", GLTF_VERTICES, GLTF_FLOAT) if array.ndim == 2 else ("SCALAR", GLTF_INDICES, GLTF_UINT32)
        )
        view = add("bufferViews", buffer=0, byteOffset=size, byteLength=array.nbytes, target=target)
        arrays.append(array)
        size += array.nbytes
        return add("accessors", bufferView=view, componentType=part, count=len(array), type=kind, **accessor)

    for structure, surface in surfaces(labelmap):
        colour = labelmap.colours[structure.label]
        if colour.tobytes() not in material_of:
            paint = {
                "baseColorFactor": [*linear_light(colour).tolist(), 1],
                "metallicFactor": 0,
                "roughnessFactor": 0.6,
            }
            material_of[colour.tobytes()] = add("materials", pbrMetallicRoughness=paint)
        points = (surface.points @ LPS_TO_GLTF.T / 1000).astype("<f4")
        attributes = {
            "POSITION": store(points, min=points.min(axis=0).tolist(), max=points.max(axis=0).tolist()),
            "NORMAL": store((surface.normals() @ LPS_TO_GLTF.T).astype("<f4")),
        }
        indices = store(surface.triangles.astype("<u4").ravel())
        primitive = {"attributes": attributes, "indices": indices, "material": material_of[colour.tobytes()]}
        mesh = add("meshes", name=structure.name, primitives=[primitive])
        add("nodes", name=structure.name, mesh=mesh, extras={"label": structure.label})

    document: dict[str, Any] = {"asset": {"version": "2.0", "generator": f"volseg {__version__}"}}
    if arrays:  # glTF forbids empty lists
        document |= lists | {
            "buffers": [{"byteLength": size}],
            "scenes": [{"nodes": [*range(len(labelmap))]}],
            "scene": 0,
        }
    text = json.dumps(document, separators=(",", ":")).encode()
    text += b" " * (-len(text) % 4)
    total = 20 + len(text) + (8 + size if arrays else 0)
    if total >= 2**32:
        raise VolsegError(f"cannot write {path.name}: these surfaces pass the 4 GB that GLB holds; use .vtp or .stl")
    with path.open("wb") as file:
        file.write(struct.pack("<4s3I4s", b"glTF", 2, total, len(text), b"JSON") + text)
        if arrays:
            file.writelines([struct.pack("<I4s", size, b"BIN"), *(array.data for array in arrays)])
