"""Any output as a download. The page chooses a format, and never a file."""

from __future__ import annotations

import shutil
import tempfile
from pathlib import Path
from typing import Any

from volseg.core.correctable import Correctable
from volseg.core.labelmap import LabelMap
from volseg.io.outputs import save_table
from volseg.io.seed_files import write_seeds
from volseg.render.picture import write_picture

SEEDS = ".seeds.json"
PICTURES = (".png", ".jpg", ".gif", ".mp4", ".html")
GROUPS = {
    "Labels": {
        ".seg.nrrd": "3D Slicer",
        ".nii.gz": "NIfTI",
        ".nrrd": "NRRD",
        ".mha": "MetaImage",
        ".tif": "TIFF stack",
        ".zarr": "OME-Zarr",
        ".vti": "VTK image",
        ".dcm": "DICOM SEG",
        ".label": "ITK-SNAP names",
    },
    "Surfaces": {".stl": "STL", ".glb": "glTF", ".vtp": "VTK mesh"},
    "Tables": {
        ".csv": "Structures",
        ".json": "Structures",
        ".contacts.csv": "Contacts",
        ".voids.csv": "Voids",
        ".summary.json": "Summary",
    },
    "Pictures": dict(zip(PICTURES, ("Picture", "Picture", "Turntable", "Turntable", "Report"), strict=True)),
    "Corrections": {SEEDS: "Seeds"},
}
"""Formats that only spell one of these another way are left out."""


def offered(labelmap: LabelMap) -> dict[str, dict[str, str]]:
    if labelmap.notes and not isinstance(labelmap, Correctable):  # only a coarser level of them was read
        return {"Pictures": {extension: name for extension, name in GROUPS["Pictures"].items() if extension != ".html"}}
    lacking = {
        ".dcm": not labelmap.volume or labelmap.volume.format != "DICOM",
        SEEDS: not isinstance(labelmap, Correctable),
    }
    groups = {title: {e: name for e, name in group.items() if not lacking.get(e)} for title, group in GROUPS.items()}
    return {title: group for title, group in groups.items() if group}


def export(labelmap: LabelMap, extension: str, **picture: Any) -> tuple[str, bytes]:
    """The name and the bytes of a download. A format that makes a folder is zipped."""
    with tempfile.TemporaryDirectory(prefix="volseg-") as folder:
        path = Path(folder, "volseg" + extension)
        if extension in PICTURES:
            write_picture(labelmap, path, **picture)
        elif extension == SEEDS and isinstance(labelmap, Correctable):
            write_seeds(labelmap.seeds, path)
        elif extension in (".contacts.csv", ".voids.csv"):
            save_table(getattr(labelmap, extension.split(".")[1])(), path)
        else:
            labelmap.save(path)
        if path.is_dir():
            path = Path(shutil.make_archive(str(path), "zip", folder, path.name))
        return path.name, path.read_bytes()
