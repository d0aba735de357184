"""Write surfaces for printing, meshing and the web: STL and binary glTF."""

from __future__ import annotations

import os
import re
import struct
import sys
from itertools import chain, pairwise
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import orjson

from volseg.core.errors import VolsegError
from volseg.io.outputs import STL_HEADER
from volseg.measure.colours import linear_light
from volseg.measure.surfaces import surfaces, unit

if TYPE_CHECKING:
    from volseg.core.labelmap import LabelMap

STL_TRIANGLE = np.dtype([("normal", "<f4", 3), ("corners", "<f4", (3, 3)), ("unused", "<u2")])
LONGEST_NAME = 50
"""Letters of a structure's name in a file name, which may have 255 bytes."""
LPS_TO_GLTF = np.array([[1.0, 0, 0], [0, 0, 1], [0, -1, 0]])
"""glTF has Y up and Z to the front."""
ROW_BYTES = 12
VECTORS, INDICES = {"componentType": 5126, "type": "VEC3"}, {"componentType": 5125, "type": "SCALAR"}
VERTEX_VIEW, INDEX_VIEW = {"target": 34962, "byteStride": ROW_BYTES}, {"target": 34963}
"""glTF's codes for floats and unsigned integers of four bytes, and for the buffers that hold them."""
MATTE = {"metallicFactor": 0, "roughnessFactor": 0.6}


def write_stl(labelmap: LabelMap, folder: Path, **meshing: Any) -> None:
    """A folder of binary STL files such as `01_femur.stl`, in LPS millimetres."""
    folder.mkdir()
    digits = len(str(labelmap.numbers.max(initial=0)))
    for found in surfaces(labelmap, **meshing):
        corners = found.points.take(found.triangles, axis=0)
        records = np.zeros(len(corners), STL_TRIANGLE)
        records["corners"] = corners
        records["normal"] = unit(np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0]))
        for structure, (start, stop) in zip(found.structures, pairwise(found.starts[:, 1].tolist()), strict=True):
            name = os.fsdecode(structure.name.encode(sys.getfilesystemencoding(), "replace"))
            name = re.sub(r"[^\w-]+", "_", name)[:LONGEST_NAME].strip("_")
            with (folder / f"{structure.label:0{digits}}_{name}.stl").open("wb") as file:
                file.writelines([STL_HEADER.ljust(80), struct.pack("<I", stop - start), records[start:stop].data])


def write_glb(labelmap: LabelMap, path: Path, **meshing: Any) -> None:
    """One named, coloured node for each structure, in metres, with a patient upright."""
    buffers: tuple[list[np.ndarray], ...] = [], [], []  # of points, normals and triangles
    accessors, before = [], np.zeros(2, np.int64)
    for found in surfaces(labelmap, **meshing):
        points, normals = (found.points @ (LPS_TO_GLTF.T / 1000)).astype("<f4"), found.normals() @ LPS_TO_GLTF.T
        for buffer, rows in zip(buffers, (points, normals.astype("<f4"), found.own_triangles()), strict=True):
            buffer.append(rows)
        ends = (how.reduceat(points, found.starts[:-1, 0]).tolist() for how in (np.minimum, np.maximum))
        offsets, counts = (ROW_BYTES * (before + found.starts[:-1])).tolist(), np.diff(found.starts, axis=0).tolist()
        for (at, indices_at), (count, faces), least, most in zip(offsets, counts, *ends, strict=True):
            accessors += [
                {"bufferView": 0, "byteOffset": at, "count": count, "min": least, "max": most, **VECTORS},
                {"bufferView": 1, "byteOffset": at, "count": count, **VECTORS},
                {"bufferView": 2, "byteOffset": indices_at, "count": 3 * faces, **INDICES},
            ]
        before += found.starts[-1]
    tree: dict[str, Any] = {"asset": {"version": "2.0", "generator": "volseg"}, "scene": 0, "scenes": [{}]}
    size = int(ROW_BYTES * before @ [2, 1])
    if size:  # glTF allows no empty list
        length = ROW_BYTES * int(before[0])
        views = [{"buffer": 0, "byteOffset": k * length, "byteLength": length, **VERTEX_VIEW} for k in (0, 1)]
        views.append({"buffer": 0, "byteOffset": 2 * length, "byteLength": size - 2 * length, **INDEX_VIEW})
        tree |= {"buffers": [{"byteLength": size}], "bufferViews": views, "accessors": accessors} | _scene(labelmap)
    text = orjson.dumps(tree)
    text += b" " * (-len(text) % 4)
    if (total := 20 + len(text) + (size and 8 + size)) >= 2**32:
        raise VolsegError(f"cannot write {path.name}: GLB holds 4 GB of surfaces; use .vtp or .stl")
    with path.open("wb") as file:
        file.writelines([struct.pack("<4s3I4s", b"glTF", 2, total, len(text), b"JSON"), text])
        file.writelines([struct.pack("<I4s", size, b"BIN"), *(rows.data for rows in chain(*buffers))] if size else [])


def _scene(labelmap: LabelMap) -> dict[str, Any]:
    """Structure k has the accessors from 3k."""
    colours, materials = np.unique(labelmap.colours[labelmap.numbers], axis=0, return_inverse=True)
    nodes, meshes = [], []
    for k, (structure, material) in enumerate(zip(labelmap.structures, materials.tolist(), strict=True)):
        name = structure.name.encode(errors="replace").decode()
        primitive = {"attributes": {"POSITION": 3 * k, "NORMAL": 3 * k + 1}, "indices": 3 * k + 2, "material": material}
        nodes.append({"name": name, "mesh": k, "extras": {"label": structure.label}})
        meshes.append({"name": name, "primitives": [primitive]})
    paints = [
        {"pbrMetallicRoughness": {"baseColorFactor": [*rgb, 1], **MATTE}} for rgb in linear_light(colours).tolist()
    ]
    return {"scenes": [{"nodes": list(range(len(nodes)))}], "nodes": nodes, "meshes": meshes, "materials": paints}
