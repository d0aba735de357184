"""Write multiscale OME-Zarr 0.5, a block at a time."""

from __future__ import annotations

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import zarr
from zarr.codecs import ZstdCodec

from volseg.core.version import __version__
from volseg.core.volume import Box, Grid
from volseg.io.inputs import ome_zarr
from volseg.io.pyramid import level_strides, thinned_shape
from volseg.io.units import UNITS, kept_unit
from volseg.workspace.blocks import BLOCK, Store, Workspace, tiles
from volseg.workspace.parallel import thread_map

if TYPE_CHECKING:
    from volseg.core.labelmap import LabelMap

VERSION, NAME = "0.5", "structures"
MOST_COLOURS = 100_000
"""Only the largest structures have their colours listed. Viewers parse the list before they show anything."""


def write_scan(array: Any, grid: Grid, path: Path, workspace: Workspace | None = None) -> None:
    _write_levels(array, grid, path, workspace or Workspace())
    _create(zarr.create_group, path, attributes=_attributes(grid))


def _create(function: Any, path: Path, **options: Any) -> Any:
    """Zarr writes in a thread of its own, which would go on after Ctrl-C and bring a removed draft back."""
    return thread_map(partial(function, zarr_format=3, **options), [path])[0]


def write_labels(labelmap: LabelMap, path: Path) -> None:
    """A label image under labels/, where viewers look for it, in an image that is a view of the same arrays."""
    inner = f"labels/{NAME}"
    _write_levels(labelmap.store, labelmap.grid, path / inner, labelmap.workspace)
    described: dict[str, Any] = {"version": VERSION, "source": {"image": "../../"}}
    named = {s.label for s in labelmap.structures if s.name != f"structure {s.label}"}
    if listed := [s for rank, s in enumerate(labelmap.structures) if rank < MOST_COLOURS or s.label in named]:
        colours = labelmap.colours[[s.label for s in listed]].tolist()
        described["colors"] = [
            {"label-value": s.label, "rgba": [*rgb, 255]} for s, rgb in zip(listed, colours, strict=True)
        ]
    if named:
        described["properties"] = [{"label-value": s.label, "name": s.name} for s in listed]
    image, root = _attributes(labelmap.grid), _attributes(labelmap.grid, f"{inner}/")
    image["ome"]["image-label"], root["volseg"]["labels"] = described, inner
    listing = {"ome": {"version": VERSION, "labels": [NAME]}}
    for folder, attributes in {inner: image, "labels": listing, "": root}.items():  # until the last it is no image
        _create(zarr.create_group, path / folder, attributes=attributes)


def _write_levels(array: Any, grid: Grid, path: Path, workspace: Workspace) -> None:
    """Each level is made from the one before by leaving voxels out, since labels cannot be averaged."""
    strides = level_strides(grid)
    for number, stride in enumerate(strides):
        shape, step = thinned_shape(grid.shape, stride), stride // strides[max(number - 1, 0)]
        level = _create(
            zarr.create_array,
            path / str(number),
            shape=shape,
            dtype=array.dtype,
            chunks=tuple(min(n, BLOCK) for n in shape),
            compressors=ZstdCodec(level=1),
            dimension_names=("z", "y", "x"),
        )
        workspace.map(f"Writing level {number}", partial(_thin, array, level, step.tolist()), tiles(shape))
        array = level
    for unfinished in path.rglob("*.partial"):  # of a worker that was killed while it wrote
        unfinished.unlink()


def _thin(finer: Store, level: Store, step: list[int], box: Box) -> None:
    spans = (slice(s.start * k, min(s.stop * k, n)) for s, k, n in zip(box, step, finer.shape, strict=True))
    level[box] = finer[tuple(spans)][:: step[0], :: step[1], :: step[2]]


def _attributes(grid: Grid, folder: str = "") -> dict[str, Any]:
    """The format has no place for a direction, so that is under a key of our own."""
    length = kept_unit(grid, ome_zarr.FORMAT)
    datasets = [
        {
            "path": f"{folder}{number}",
            "coordinateTransformations": [
                {"type": "scale", "scale": (grid.steps * factor / length).tolist()},
                {"type": "translation", "translation": [place / length for place in grid.origin[::-1]]},
            ],
        }
        for number, factor in enumerate(level_strides(grid))
    ]
    axes = [
        {"name": name, "type": "space", **({"unit": UNITS[length][1]} if grid.spacing_known else {})} for name in "zyx"
    ]
    multiscale = {"name": NAME, "type": "nearest", "metadata": {}, "axes": axes, "datasets": datasets}
    ours = {"version": __version__, **({"direction": grid.direction} if grid.spacing_known else {})}
    return {"ome": {"version": VERSION, "multiscales": [multiscale]}, "volseg": ours}
