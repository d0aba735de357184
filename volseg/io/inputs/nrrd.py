"""NRRD, with its units, which ITK drops, and the names and layers of a 3D Slicer segmentation."""

from __future__ import annotations

import re
from dataclasses import replace
from pathlib import Path

import numpy as np

from volseg.errors import VolsegError
from volseg.io.inputs.blocks import check_length, head_of
from volseg.io.inputs.geometry import grid_of, millimetres
from volseg.io.inputs.itk import open_with_itk, read_array, read_header, stored_bytes
from volseg.io.inputs.source import Request, Source, check_memory

IO = "NrrdImageIO"


def open_file(path: Path, request: Request) -> Source:
    if head_of(path, 4) != b"NRRD":
        raise VolsegError("is not a NRRD file")
    fields, keys, header_bytes = _header(path)
    voxel_file = path.parent / fields.get("datafile", path.name)
    several_files = "datafile" in fields and ("%" in fields["datafile"] or fields["datafile"].startswith("LIST"))
    if not several_files and not voxel_file.is_file():
        raise VolsegError(f"its voxels are in {fields['datafile']}, which is missing")

    header = read_header(path, IO)
    segments = _segments(keys)
    rgb = "color" in fields.get("kinds", "").lower()
    source = open_with_itk(path, IO, header, "NRRD", 0 if segments else request.frame, streams=False, rgb=rgb)
    if not several_files and fields.get("encoding") in ("raw", "gz", "gzip"):
        needed = stored_bytes(header) + header_bytes * (voxel_file == path)
        check_length(voxel_file, needed, deflated=fields["encoding"] != "raw")
        source = replace(source, files=tuple(dict.fromkeys([path, voxel_file])))

    placed = "spacedirections" in fields
    sized = placed or bool(re.search(r"\d", fields.get("spacings", "")))
    units = re.findall(r'"(.*?)"', fields.get("spaceunits" if placed else "units", ""))
    sizes = [size for size in map(millimetres, units) if size]
    if len(sizes) not in (0, 3) or (not sizes and any(units)):
        sized, sizes = False, []
    scale = np.diag([*(sizes or (1, 1, 1)), 1])
    affine = scale @ source.grid.affine if placed else source.grid.affine @ scale
    source = replace(source, grid=grid_of(source.grid.shape, affine, sized), placed=placed)
    return _with_segments(source, segments, header.GetNumberOfComponents()) if segments else source


def _header(path: Path) -> tuple[dict[str, str], dict[str, str], int]:
    """The fields, named without spaces; the keys and values; and the header's length."""
    fields, keys, length = {}, {}, 0
    with path.open("rb") as file:
        for line in file:
            length += len(line)
            if not (text := line.decode(errors="replace").rstrip("\r\n")):
                break
            if entry := re.match(r"([^#].*?):([ =])(.*)", text):
                if entry[2] == "=":
                    keys[entry[1]] = re.sub(r"\\([\\n])", lambda escape: escape[1].replace("n", " "), entry[3])
                else:
                    fields[entry[1].replace(" ", "").lower()] = entry[3].strip()
    return fields, keys, length


def _segments(keys: dict[str, str]) -> list[tuple[int, int, str]]:
    """The layer, value and name of each segment. Before layers could be shared, each had its own and was 1."""
    segments: list[tuple[int, int, str]] = []
    while (prefix := f"Segment{len(segments)}_") + "ID" in keys or prefix + "Name" in keys:
        layer, value = keys.get(prefix + "Layer", len(segments)), keys.get(prefix + "LabelValue", 1)
        segments.append((int(layer), int(value), keys.get(prefix + "Name", "")))
    return segments


def _with_segments(source: Source, segments: list[tuple[int, int, str]], layers: int) -> Source:
    if layers == 1:
        return replace(source, names={value: name for _, value, name in segments if name})
    values = [value for _, value, _ in segments]
    labels = values if len(set(values)) == len(values) else list(range(1, len(values) + 1))
    dtype = np.min_scalar_type(max(labels))

    def flattened(start: int, stop: int) -> np.ndarray:
        """Where segments overlap the later one wins, as it does on Slicer's screen."""
        check_memory((layers, *source.grid.shape), source.dtype)
        stored, result = read_array(source.files[0], IO), np.zeros(source.grid.shape, dtype)
        for label, (layer, value, _) in zip(labels, segments, strict=True):
            result[stored[..., layer] == value] = label
        return result

    names = {label: name for label, (_, _, name) in zip(labels, segments, strict=True) if name}
    return replace(source, dtype=dtype, slices=flattened, names=names, notes=())
