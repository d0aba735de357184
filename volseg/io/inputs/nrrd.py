"""NRRD, and the names and layers of a 3D Slicer segmentation.

pynrrd reads the header. ITK's reader drops units, takes 1,5 for two numbers, and needs quadratic time for the keys.
"""

from __future__ import annotations

import codecs
import io
import os
import re
from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import nrrd
import numpy as np

from volseg.core.errors import VolsegError
from volseg.io.inputs.blocks import Block, Packing
from volseg.io.inputs.choosing import grey_of
from volseg.io.inputs.geometry import grid_of
from volseg.io.inputs.source import Request, Source
from volseg.io.units import millimetres, numbers, voxel_size

PACKINGS: dict[str, Packing] = {"raw": None, "gz": "deflate", "gzip": "deflate", "bz2": "bzip2", "bzip2": "bzip2"}
_VECTORS = {name.replace(" ", ""): name for name in ("space directions", "space origin", "space units")}
_SPATIAL_KINDS = ("domain", "space", "???", "none")
_USED = ("type", "dimension", "sizes", "endian", "encoding", "space", "kinds", "units", "lineskip", "byteskip")
Segment = tuple[int, int, str]
"""Its layer, value and name."""


def open_file(path: Path, request: Request) -> Source:
    fields, keys, length = _lines(path)
    header = _parsed(fields)
    block, segments = _block(path, header, length), _segments(keys)
    kinds, rows = header.get("kinds", ["domain"] * len(block.shape)), header.get("space directions", [])
    axes = [axis for axis, row in enumerate(rows) if np.isfinite(row).all()]
    axes = axes if len(axes) > 2 else [axis for axis, kind in enumerate(kinds) if kind in _SPATIAL_KINDS]
    if len(axes := axes[:3]) < 3:
        raise VolsegError(f"is {len(axes)}-D, and a scan needs three axes in space")
    spatial = [-1 - axis for axis in axes[::-1]]

    if segments and axes[0] and block.shape[-1] > 1:
        values = [value for _, value, _ in segments]
        labels = values if len(set(values)) == len(values) else list(range(1, len(values) + 1))
        source = block.source("NRRD", path, request.frame, spatial, partial(_flattened, segments, labels))
        source = replace(source, dtype=np.min_scalar_type(max(labels)))
    else:
        labels = [value for _, value, _ in segments]
        source = block.source("NRRD", path, request.frame, spatial, grey_of if "color" in kinds[0] else None)
    names = {label: name for label, (_, _, name) in zip(labels, segments, strict=True) if name}
    return _placed(replace(source, names=names), header, axes)


def _lines(path: Path) -> tuple[dict[str, str], dict[str, str], int]:
    """The fields, named without spaces; the keys and values; and the header's length."""
    fields, keys = {}, {}
    with path.open("rb") as file:
        if not file.readline(80).removeprefix(codecs.BOM_UTF8).startswith(b"NRRD"):
            raise VolsegError("is not a NRRD file")
        while text := file.readline().decode(errors="surrogateescape").rstrip():
            if entry := re.match(r"([^#][^:]*):(=?)(.*)", text):
                if entry[2]:
                    keys[entry[1]] = entry[3]
                else:
                    fields[entry[1].replace(" ", "").lower()] = entry[3].strip()
        length = file.tell()
    if "datafile" not in fields and length == path.stat().st_size:
        raise EOFError
    if lacking := [name for name in ("type", "dimension", "sizes", "encoding") if name not in fields]:
        raise VolsegError(f"its header gives no {lacking[0]}")
    return fields, keys, length


def _parsed(fields: dict[str, str]) -> dict[str, Any]:
    """The fields that matter. pynrrd takes only the strict spelling of what the format's own library takes."""

    def vector(found: re.Match[str]) -> str:
        timed = re.fullmatch(r".*time|[rl][ap]st", fields.get("space", "").lower())
        values = numbers(found[1], int(fields.get("spacedimension", 4 if timed else 3)), "every vector")
        return f"({','.join(map(repr, values))})"

    lines = [f"{name}: {fields[name].lower()}" for name in _USED if name in fields]
    for name in fields.keys() & _VECTORS:
        lines.append(f"{_VECTORS[name]}: " + re.sub(r"\((.*?)\)", vector, fields[name]))
    header = nrrd.read_header(["NRRD0005", *lines])
    for name in fields.keys() & {"spacings", "axismins", "axismaxs"}:
        header[name] = np.array(numbers(fields[name], header["dimension"], name))
    nodes = [word == "node" for word in fields.get("centers", fields.get("centerings", "")).split()]
    return header | {"datafile": fields.get("datafile"), "nodes": nodes or [False] * header["dimension"]}


def _block(path: Path, header: dict[str, Any], length: int) -> Block:
    shape, name = tuple(header["sizes"].tolist()[::-1]), header["datafile"]
    if (encoding := header["encoding"]) not in (*PACKINGS, "ascii", "text", "txt", "hex"):
        raise VolsegError("has an encoding that volseg does not read; save it as raw or gzip")
    # pynrrd tells the type only by reading a value.
    one_value: dict[str, Any] = {key: header[key] for key in ("type", "endian") if key in header}
    one_value |= {"dimension": 1, "sizes": np.ones(1, int), "encoding": "raw" if encoding in PACKINGS else "text"}
    dtype = nrrd.read_data(one_value, io.BytesIO(b"0" * 8)).dtype

    file = path.parent / os.fsdecode(name.encode(errors="surrogateescape")) if name else path
    if not file.is_file() and not re.search("^LIST|%", name):
        raise VolsegError(f"its voxels are in {name}, which is missing")
    if not file.is_file() or encoding == "hex":  # which pynrrd lacks
        from volseg.io.inputs.itk import read_array

        return Block(file if file.is_file() else path, 0, dtype, shape, decode=lambda: read_array(path, "NrrdImageIO"))
    with file.open("rb") as stream:
        offset = stream.seek(0 if name else length) + sum(map(len, islice(stream, header.pop("lineskip", 0))))
    if encoding in PACKINGS and (skip := header.get("byteskip", 0)) >= 0:
        return Block(file, offset, dtype, shape, PACKINGS[encoding], skip)

    def decode() -> np.ndarray:
        with file.open("rb") as stream:
            stream.seek(offset)
            return nrrd.read_data(header | {"datafile": None}, stream, index_order="C")

    return Block(file, 0, dtype, shape, decode=decode)


def _placed(source: Source, header: dict[str, Any], axes: list[int]) -> Source:
    """In LPS millimetres, and where ITK puts it."""
    if placed := "space directions" in header:
        vectors = np.array(header["space directions"])[axes, :3]
        lengths, units = np.linalg.norm(vectors, axis=1), header.get("space units", [])[:3]
        origin = np.nan_to_num(header.get("space origin", np.zeros(3))[:3])
    else:
        unknown, nodes = np.full(header["dimension"], np.nan), np.take(header["nodes"], axes)
        lengths, low, high = (header.get(name, unknown)[axes] for name in ("spacings", "axismins", "axismaxs"))
        spread = (high - low) / np.maximum(1, header["sizes"][axes] - nodes)
        vectors, lengths = np.eye(3), np.where(np.isnan(lengths), spread, lengths)
        units = [header["units"][axis] for axis in axes] if "units" in header else []
        origin = np.nan_to_num(low + ~nodes * lengths / 2)

    spacing, known, notes = voxel_size(lengths)
    if placed and not lengths[2] > 0:
        vectors[2] = np.cross(*vectors[:2])
    norms = np.linalg.norm(vectors, axis=1, keepdims=True)
    affine = np.column_stack([(vectors / norms if (norms > 0).all() else np.eye(3)).T * spacing, origin])
    # A unit that is left out is that of the other axes.
    sizes = [millimetres(unit or max(units)) for unit in units] if any(units) else [1.0]
    scale = np.resize(np.array(sizes, float) if all(sizes) else 1.0, 3)
    affine *= scale[:, None]
    if space := re.match(r"(r|l)(?:ight-|eft-)?(a|p)", header.get("space", "")):
        affine[:2] *= [[-1 if space[1] == "r" else 1], [-1 if space[2] == "a" else 1]]
    grid = grid_of(source.grid.shape, affine, known and all(sizes))
    return replace(source, grid=grid, placed=placed, unit=1.0 if np.ptp(scale) else scale[0]).noting(*notes)


def _segments(keys: dict[str, str]) -> list[Segment]:
    """Before layers could be shared, each segment had its own and was 1."""
    segments: list[Segment] = []
    while (prefix := f"Segment{len(segments)}_") + "ID" in keys or prefix + "Name" in keys:
        layer, value = keys.get(prefix + "Layer", len(segments)), keys.get(prefix + "LabelValue", 1)
        name = keys.get(prefix + "Name", "").encode(errors="surrogateescape").decode(errors="replace")
        name = re.sub(r"\\([\\n])", lambda escape: escape[1].replace("n", " "), name)
        segments.append((int(layer), int(value), name))
    return segments


def _flattened(segments: list[Segment], labels: list[int], layers: np.ndarray) -> np.ndarray:
    """Where segments overlap the later one wins, as it does on Slicer's screen."""
    numbers = np.zeros((layers.shape[-1], max(value for _, value, _ in segments) + 2), np.min_scalar_type(len(labels)))
    for number, (layer, value, _) in enumerate(segments, 1):
        numbers[layer, value] = number
    last: Any = np.zeros(layers.shape[:-1], numbers.dtype)
    for layer, lookup in enumerate(numbers):
        for plane, values in zip(last, layers[..., layer], strict=True):
            np.maximum(plane, lookup.take(values.astype(np.intp), mode="clip"), out=plane)
    return np.array([0, *labels], np.min_scalar_type(max(labels)))[last]
