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
from volseg.io.inputs.geometry import millimetres
from volseg.io.pyramid import level_strides, thinned_shape
from volseg.workspace.blocks import BLOCK, Store, Workspace, tiles

if TYPE_CHECKING:
    from volseg.core.labelmap import LabelMap

VERSION, NAME = "0.5", "structures"
MOST_COLOURS = 100_000
"""Only the largest structures have their colours listed. Viewers parse the list before they show anything."""


def write_scan(array: Any, grid: Grid, path: Path, workspace: Workspace | None = None) -> None:
    root = zarr.create_group(path, zarr_format=3)
    _write_levels(array, grid, root, path, workspace or Workspace())
    root.attrs.update(_attributes(grid, "millimeter"))


def write_labels(labelmap: LabelMap, path: Path) -> None:
    """A label image under labels/, where viewers look for it, in an image that is a view of the same arrays."""
    root, inner = zarr.create_group(path, zarr_format=3), f"labels/{NAME}"
    image = root.create_group("labels", attributes={"ome": {"version": VERSION, "labels": [NAME]}}).create_group(NAME)
    _write_levels(labelmap.store, labelmap.grid, image, path, labelmap.workspace)

    scan = labelmap.volume
    # Viewers that ignore units would put labels in millimetres far from a scan in micrometres.
    unit = ome_zarr.unit_of(scan.files[0]) if scan and scan.format == ome_zarr.FORMAT and scan.files else None
    unit = unit if unit and unit.endswith("meter") and millimetres(unit) else "millimeter"
    described: dict[str, Any] = {"version": VERSION, "source": {"image": "../../"}}
    named = {s.label for s in labelmap.structures if s.name != f"structure {s.label}"}
    if listed := [s for rank, s in enumerate(labelmap.structures) if rank < MOST_COLOURS or s.label in named]:
        colours = labelmap.colours.tolist()
        described["colors"] = [{"label-value": s.label, "rgba": [*colours[s.label], 255]} for s in listed]
    if named:
        described["properties"] = [{"label-value": s.label, "name": s.name} for s in listed]
    attributes = _attributes(labelmap.grid, unit)
    attributes["ome"]["image-label"] = described
    image.attrs.update(attributes)

    attributes = _attributes(labelmap.grid, unit, f"{inner}/")
    attributes["volseg"]["labels"] = inner
    root.attrs.update(attributes)  # last: until now it does not pass for an image


def _write_levels(array: Any, grid: Grid, group: zarr.Group, path: Path, workspace: Workspace) -> None:
    """Each level is made from the one before by leaving voxels out, since labels cannot be averaged."""
    strides = level_strides(grid)
    for number, stride in enumerate(strides):
        shape, step = thinned_shape(grid.shape, stride), stride // strides[max(number - 1, 0)]
        level = group.create_array(
            str(number),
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


def _attributes(grid: Grid, unit: str, folder: str = "") -> dict[str, Any]:
    """The format has no place for a direction, so that is under a key of our own."""
    length = (millimetres(unit) or 1) if grid.spacing_known else 1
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
    axes = [{"name": name, "type": "space", **({"unit": unit} if grid.spacing_known else {})} for name in "zyx"]
    multiscale = {"name": NAME, "type": "nearest", "metadata": {}, "axes": axes, "datasets": datasets}
    ours = {"version": __version__, **({"direction": grid.direction} if grid.spacing_known else {})}
    return {"ome": {"version": VERSION, "multiscales": [multiscale]}, "volseg": ours}
