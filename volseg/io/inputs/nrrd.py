"""NRRD, with its units, which ITK drops, and the names and layers of a 3D Slicer segmentation."""

from __future__ import annotations

import os
import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np

from volseg.core.errors import VolsegError
from volseg.core.volume import Grid
from volseg.io.inputs.blocks import check_length, check_stream, head_of, is_gzip_of
from volseg.io.inputs.geometry import grid_of, millimetres
from volseg.io.inputs.itk import open_with_itk, read_array, read_header, stored_bytes
from volseg.io.inputs.source import Request, Source, check_memory

IO = "NrrdImageIO"
TO_LPS = {
    **dict.fromkeys(("right-anterior-superior-time", "rast"), (-1, -1)),
    **dict.fromkeys(("left-anterior-superior-time", "last"), (1, -1)),
}
"""The signs of x and y in the spaces that ITK does not turn into LPS itself."""


def open_file(path: Path, request: Request) -> Source:
    if head_of(path, 4) != b"NRRD":
        raise VolsegError("is not a NRRD file")
    fields, keys, lines = _header(path)
    voxel_file = path.parent / fields.get("datafile", path.name)
    several_files = "datafile" in fields and ("%" in fields["datafile"] or fields["datafile"].startswith("LIST"))
    if not several_files and not voxel_file.is_file():
        raise VolsegError(f"its voxels are in {fields['datafile']}, which is missing")

    segments, encoding = _segments(keys), "" if several_files else fields.get("encoding")
    frame, rgb = 0 if segments else request.frame, "color" in fields.get("kinds", "").lower()
    with _as_itk_takes_it(path, fields, lines, voxel_file) as readable:
        header = read_header(readable, IO)
        source = open_with_itk(readable, IO, header, "NRRD", frame, streams=False, rgb=rgb)
    offset = sum(map(len, lines)) if voxel_file == path else 0
    if encoding in ("raw", "gz", "gzip"):
        check_length(voxel_file, offset + stored_bytes(header), deflated=encoding != "raw")

    def slices(start: int, stop: int) -> np.ndarray:
        with _as_itk_takes_it(path, fields, lines, voxel_file) as readable:
            array = open_with_itk(readable, IO, header, "NRRD", frame, streams=False, rgb=rgb).slices(start, stop)
        if encoding in ("gz", "gzip") and not int(fields.get("lineskip", 0)) and not is_gzip_of(voxel_file, array):
            check_stream(voxel_file, offset, stored_bytes(header))  # ITK stops short of the checksum
        return array

    files = (path,) if several_files else tuple(dict.fromkeys([path, voxel_file]))
    grid = _in_millimetres(source.grid, fields)
    source = replace(source, files=files, grid=grid, slices=slices, placed="spacedirections" in fields)
    return _with_segments(source, segments, header.GetNumberOfComponents()) if segments else source


@contextmanager
def _as_itk_takes_it(path: Path, fields: dict[str, str], lines: list[bytes], voxel_file: Path) -> Iterator[Path]:
    """ITK refuses an axis that has no direction unless it is a list, so a time axis gets a header that says so."""
    directions = re.findall(r"none|\(.*?\)", fields.get("spacedirections", ""))
    kinds = fields.get("kinds", "??? " * len(directions)).split()
    if not any(
        d == "none" and kind in ("time", "domain", "???", "none") for d, kind in zip(directions, kinds, strict=False)
    ):
        yield path
        return
    added = {
        "kinds": " ".join("list" if direction == "none" else "domain" for direction in directions),
        "line skip": len(lines) if voxel_file == path else fields.get("lineskip", 0),
        "data file": voxel_file.resolve(),
    }
    kept = [line for line in lines if line.strip() and not re.match(rb"(kinds|line ?skip|data ?file): ", line)]
    with tempfile.TemporaryDirectory(prefix="volseg-") as folder:
        header = Path(folder, "header.nhdr")
        header.write_bytes(b"".join(kept) + os.fsencode("".join(f"{key}: {value}\n" for key, value in added.items())))
        yield header


def _in_millimetres(grid: Grid, fields: dict[str, str]) -> Grid:
    """The grid that ITK read, in LPS millimetres."""
    placed = "spacedirections" in fields
    sized = placed or bool(re.search(r"\d", fields.get("spacings", "")))
    units = re.findall(r'"(.*?)"', fields.get("spaceunits" if placed else "units", ""))
    sizes = [size for size in map(millimetres, units) if size]
    if len(sizes) not in (0, 3) or (not sizes and any(units)):
        sized, sizes = False, []
    scale = np.diag([*(sizes or (1, 1, 1)), 1])
    affine = scale @ grid.affine if placed else grid.affine @ scale
    affine[:2] *= np.reshape(TO_LPS.get(fields.get("space", "").lower(), (1, 1)), (2, 1))
    return grid_of(grid.shape, affine, sized)


def _header(path: Path) -> tuple[dict[str, str], dict[str, str], list[bytes]]:
    """The fields, named without spaces; the keys and values; and the header's lines."""
    fields, keys, lines = {}, {}, []
    with path.open("rb") as file:
        for line in file:
            lines.append(line)
            if not (text := line.decode(errors="replace").rstrip("\r\n")):
                break
            if entry := re.match(r"([^#].*?):([ =])(.*)", text):
                if entry[2] == "=":
                    keys[entry[1]] = re.sub(r"\\([\\n])", lambda escape: escape[1].replace("n", " "), entry[3])
                else:
                    fields[entry[1].replace(" ", "").lower()] = entry[3].strip()
    return fields, keys, lines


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
