"""Write surfaces for printing, meshing and the web: STL and binary glTF."""

from __future__ import annotations

import os
import re
import struct
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from volseg.core.errors import VolsegError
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


def write_stl(labelmap: LabelMap, folder: Path, **meshing: Any) -> None:
    """A folder of binary STL files such as `01_femur.stl`, in LPS millimetres."""
    folder.mkdir()
    digits = len(str(max((structure.label for structure in labelmap.structures), default=0)))
    for structure, surface in surfaces(labelmap, **meshing):
        corners = surface.points.take(surface.triangles, axis=0)
        records = np.zeros(len(corners), STL_TRIANGLE)
        records["corners"] = corners
        records["normal"] = unit(np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0]))
        name = os.fsdecode(structure.name.encode(sys.getfilesystemencoding(), "replace"))
        name = re.sub(r"[^\w-]+", "_", name)[:LONGEST_NAME].strip("_")
        with (folder / f"{structure.label:0{digits}}_{name}.stl").open("wb") as file:
            file.writelines([STL_HEADER.ljust(80), struct.pack("<I", len(records)), records.data])


def write_glb(labelmap: LabelMap, path: Path, **meshing: Any) -> None:
    """One named, coloured node for each structure, in metres, with a patient upright."""
    import trimesh

    scene = trimesh.Scene()
    for structure, surface in surfaces(labelmap, **meshing):
        points, normals = surface.points @ LPS_TO_GLTF.T / 1000, surface.normals() @ LPS_TO_GLTF.T
        mesh = trimesh.Trimesh(points, surface.triangles, vertex_normals=normals, process=False)
        scene.add_geometry(mesh, geom_name=str(structure.label))

    def describe(tree: dict[str, Any]) -> None:
        """trimesh would make names unique, and round colours in linear light, where the dark ones lie close."""
        materials: dict[tuple[float, ...], int] = {}
        for structure, mesh in zip(labelmap.structures, tree.get("meshes", ()), strict=True):
            colour = tuple(linear_light(labelmap.colours[structure.label]).tolist())
            mesh["name"], mesh["primitives"][0]["material"] = (
                structure.name,
                materials.setdefault(colour, len(materials)),
            )
        for node in tree["nodes"]:
            if "mesh" in node:
                structure = labelmap.structures[node["mesh"]]
                node |= {"name": structure.name, "extras": {"label": structure.label}}
        paints = [{"baseColorFactor": [*rgb, 1], "metallicFactor": 0, "roughnessFactor": 0.6} for rgb in materials]
        tree |= {"materials": [{"pbrMetallicRoughness": paint} for paint in paints]} if paints else {}

    try:
        path.write_bytes(trimesh.exchange.gltf.export_glb(scene, include_normals=True, tree_postprocessor=describe))
    except OverflowError:
        raise VolsegError(f"cannot write {path.name}: GLB holds 4 GB of surfaces; use .vtp or .stl") from None
