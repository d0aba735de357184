"""OME-Zarr images and label images of any version from 0.1, and bare Zarr arrays."""

from __future__ import annotations

import math
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import takewhile
from pathlib import Path
from typing import Any

import numpy as np

from volseg.core.errors import VolsegError, import_extra
from volseg.core.volume import Box, Grid
from volseg.io.inputs.choosing import check_axes, choose_frame, choose_series, frame_notes
from volseg.io.inputs.geometry import grid_of
from volseg.io.inputs.source import Request, Source, blaming, by
from volseg.io.units import millimetres, voxel_size

FORMAT = "OME-Zarr"


@dataclass(frozen=True, eq=False)
class Frame:
    """Three axes of a Zarr array as z, y, x. `axes` says which they are, and `index` fixes the others."""

    path: Path
    array: Any
    axes: tuple[int, ...]
    index: dict[int, int]

    @property
    def chunks(self) -> tuple[int, ...]:
        return tuple(min(self.array.chunks[axis], self.array.shape[axis]) for axis in self.axes)

    def __getitem__(self, box: Box) -> np.ndarray:
        picks = {**self.index, **dict(zip(self.axes, box, strict=True))}
        with blaming(self.path):
            values = self.array[tuple(picks[axis] for axis in range(self.array.ndim))]
        return values.transpose(np.argsort(np.argsort(self.axes)))


def open_folder(path: Path, request: Request) -> Source:
    """The stores that hold this one count among its files, so that no output replaces them."""
    return replace(_open_node(path, request), files=(path, *takewhile(is_zarr, path.resolve().parents)))


def _open_node(path: Path, request: Request) -> Source:
    node = _opened(path)
    if hasattr(node, "shape"):
        for parent in path.resolve().parents[:2]:  # one level of an image, which knows its voxel size
            image = _multiscale(_opened(parent)) if is_zarr(parent) else {}
            for dataset in image.get("datasets", ()):
                if (parent / dataset["path"]) == path.resolve():
                    return _open_level(parent, _opened(parent), dataset, request)
        return _source(path, node, getattr(node.metadata, "dimension_names", None), request.frame)

    if request.labels and "image-label" not in _ome(node) and "labels" in node:
        inner = {name: ("labels", name) for name in _ome(node["labels"]).get("labels", ())}
        node = node["labels"][choose_series(inner, request.series, what="label images")] if inner else node
    if not _multiscale(node):
        members = {name: m for name, m in sorted(node.members()) if hasattr(m, "shape") or _multiscale(m)}
        if not members:
            raise VolsegError("holds no image: it is a plate, or it is empty or was not finished")
        inner = {name: (by(m.shape[::-1]) if hasattr(m, "shape") else "image", name) for name, m in members.items()}
        name = choose_series(inner, request.series, what="images")
        return _open_node(path / name, replace(request, series=None))

    datasets = _multiscale(node)["datasets"]
    source = _open_level(path, node, datasets[0], request)
    for dataset in datasets[1:] if request.enough_voxels else ():
        coarser = _open_level(path, node, dataset, request)
        if math.prod(coarser.grid.shape) < (request.enough_voxels or 0):
            break
        source = coarser
    return source


def is_zarr(path: Path) -> bool:
    return any((path / name).is_file() for name in ("zarr.json", ".zgroup", ".zarray"))


def is_label_image(path: Path) -> bool:
    """Whether this is a label image, or an image that is only a view of its labels, as ours are."""
    with blaming(path):
        node = _opened(path)
        return "image-label" in _ome(node) or "labels" in node.attrs.get("volseg", ())


def holds_only_ours(path: Path) -> bool:
    """Whether a folder is empty, or a store that we wrote and to which nothing was added since."""
    expected = {"zarr.json", "labels", "labels/zarr.json"}
    with suppress(VolsegError), blaming(path):
        ours = _opened(path).attrs["volseg"]
        expected |= {ours.get("labels"), *(dataset["path"] for dataset in _multiscale(_opened(path))["datasets"])}
        found = (file for pattern in ("[!.]*", "labels/[!.]*") for file in path.glob(pattern))
        return {file.relative_to(path).as_posix() for file in found} <= expected
    return not any(path.iterdir())


def _opened(path: Path) -> Any:
    if not is_zarr(path):
        raise VolsegError("is not a Zarr store, or was not finished: it has no zarr.json or .zgroup")
    return import_extra("zarr", "dask").open(path.resolve(), mode="r")


def _ome(node: Any) -> dict[str, Any]:
    return dict(node.attrs.get("ome", node.attrs))


def _multiscale(node: Any) -> dict[str, Any]:
    return (_ome(node).get("multiscales") or [{}])[0]


def _axes(multiscale: dict[str, Any], dataset: dict[str, Any]) -> list[dict[str, Any]]:
    """From version 0.6, those of the system that the level leads to."""
    systems = multiscale.get("coordinateSystems", [multiscale])
    output = (dataset.get("coordinateTransformations") or [{}])[-1].get("output")
    name = output.get("name") if isinstance(output, dict) else output
    axes = next((system for system in systems if system.get("name") == name), systems[0]).get("axes", ())
    return [axis if isinstance(axis, dict) else {"name": axis} for axis in axes]


def _open_level(path: Path, image: Any, dataset: dict[str, Any], request: Request) -> Source:
    if not (path.resolve() / image.path / dataset["path"]).resolve().is_relative_to(path.resolve()):
        raise VolsegError("points to an array outside itself")
    if dataset["path"] not in image:
        raise VolsegError(f"is incomplete: its level {dataset['path']} is missing")
    multiscale, array = _multiscale(image), image[dataset["path"]]
    axes = _axes(multiscale, dataset)
    source = _source(path, array, [axis["name"] for axis in axes], request.frame)

    scale, shift = np.ones(array.ndim), np.zeros(array.ndim)
    steps = dataset.get("coordinateTransformations", [])
    if "coordinateSystems" not in multiscale:  # from version 0.6 these lead to further systems
        steps = steps + multiscale.get("coordinateTransformations", [])
    for step in (inner for outer in steps for inner in outer.get("transformations", [outer])):
        scale, shift = scale * step.get("scale", 1), shift * step.get("scale", 1) + step.get("translation", 0)
    xyz = list(source.chunked.axes[::-1])
    units = [millimetres(axes[axis].get("unit") or "") if axes else None for axis in xyz]
    lengths = np.array(units, float) if all(units) else np.ones(3)
    spacing, known, notes = voxel_size(scale[xyz] * lengths)
    grid = grid_of(source.grid.shape, np.c_[np.diag(spacing), shift[xyz] * lengths], known and all(units))
    if direction := image.attrs.get("volseg", {}).get("direction"):
        grid = replace(grid, direction=direction)
    if not all(units) and np.ptp(grid.spacing):
        source = source.noting(f"Its scale ({by(grid.spacing)}) has no unit, and gives only the shape of a voxel.")
    described = _ome(image).get("image-label", {})
    properties = described.get("properties", ())
    names = {int(entry["label-value"]): str(entry["name"]) for entry in properties if "name" in entry}
    ours = described.get("colors", ()) if "volseg" in image.attrs else ()
    colours = {entry["label-value"]: entry["rgba"][:3] for entry in ours}
    source = replace(source, grid=grid, placed=bool(direction or shift.any()), unit=lengths[0])
    return replace(source, names=names, colours=colours).noting(*notes)


def _source(path: Path, array: Any, names: Any, frame: int | None) -> Source:
    """The axes called z, y and x, or else the last three."""
    check_axes(array.shape)
    if array.metadata.zarr_format == 2 and any((Path(array.store.root) / array.path).glob("[0-9]*/*")):
        # Version 0.2 nests its chunks, and is older than the key that says so. Zarr would find none, and give zeros.
        zarr = import_extra("zarr", "dask")
        array = zarr.Array(zarr.AsyncArray(replace(array.metadata, dimension_separator="/"), array.store_path))
    names = [str(name).lower() for name in names or ()]
    if {"y", "x"} <= set(names) and "z" not in names:
        raise VolsegError(f"is 2-D: its axes are {', '.join(names)}, and a scan needs z, y and x")
    axes = tuple(map(names.index, "zyx")) if set("zyx") <= set(names) else tuple(range(array.ndim))[-3:]
    others = {axis: size for axis, size in enumerate(array.shape) if axis not in axes}
    count = math.prod(others.values())
    frame = choose_frame(count, frame)
    index = dict(zip(others, map(int, np.unravel_index(frame, list(others.values()))), strict=True)) if others else {}
    voxels, grid = Frame(path, array, axes, index), Grid(tuple(array.shape[a] for a in axes), spacing_known=False)

    def slices(start: int, stop: int) -> np.ndarray:
        return voxels[slice(start, stop), slice(None), slice(None)]

    notes = frame_notes(count, frame)
    return Source(FORMAT, (path,), grid, array.dtype, slices, False, placed=False, notes=notes, chunked=voxels)
