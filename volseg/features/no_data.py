"""Voxels that are no measurement: a fill value round the field of view, and a few that are saturated or dead.

Loading has already turned NaN and a CT's padding into such values. Every stage reads a scan through `measured`.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from volseg.core.volume import Box, Volume
from volseg.workspace.blocks import Store, Workspace, corner, extent, grown, read, tiles, whole
from volseg.workspace.lazy import Lazy

TAIL = 0.001
"""The share of voxels at each end of the usual range of values."""
EDGE = 3
"""Voxels within which a blurred edge has risen. Data that are cut off are already level there."""
CLEAN, LEVEL = 0.8, 0.2
"""A cut is followed by data in this share of places, which then rise by less than this share of the jump."""
CONVEX, DARK = 0.95, 0.1
"""The share of entries into a convex outline that are the first on their line; and of the range that is background."""
MOST_SATURATED = 12
"""In a cube of 5 voxels. More of them are an object."""


@dataclass(frozen=True, eq=False)
class Repaired(Lazy):
    """A scan in which no value is absurd.

    Attributes
    ----------
    fill, stand_in
        The value that fills the corners, if any, and what it is read as: at most one range below the data.
    outliers : (n, 3), replacements : (n,)
        Saturated and dead voxels, in order of z, and their new values.
    """

    array: Store
    shape: tuple[int, ...]
    dtype: np.dtype
    fill: float | None
    stand_in: float
    outliers: np.ndarray
    replacements: np.ndarray

    def read(self, box: Box) -> np.ndarray:
        values = np.array(raw := self.array[box], self.dtype)
        if self.fill is not None and self.fill != self.stand_in:
            values[_filled(self.array, self.fill, box) if self.stand_in < self.fill else raw == self.fill] = (
                self.stand_in
            )
        rows = slice(*self.outliers[:, 0].searchsorted([box[0].start, box[0].stop]))
        voxels = self.outliers[rows] - corner(box)
        inside = ((voxels >= 0) & (voxels < values.shape)).all(axis=1)
        values[tuple(voxels[inside].T)] = self.replacements[rows][inside]
        return values


@dataclass(frozen=True, eq=False, kw_only=True)
class PartlyMeasured(Volume):
    """A scan whose field of view is not its whole grid. A correction of its `array` keeps that.

    It ends where the `original` has the `fill`, and at a tube, if one is left out with what lies `beyond` it.
    """

    original: Store
    fill: float
    beyond: Callable[[Box], np.ndarray] | None = None

    def missing(self, box: Box) -> np.ndarray:
        return _filled(self.original, self.fill, box) | (self.beyond(box) if self.beyond else False)


def measured(volume: Volume, workspace: Workspace) -> tuple[Volume, tuple[str, ...]]:
    """A scan with what is no measurement made harmless, and notes on that."""
    shape = volume.grid.shape
    cuts = [(0, shape[0] // 4), (0, 3 * shape[0] // 4), *((axis, n // 2) for axis, n in enumerate(shape))]
    boxes = [(*whole(shape)[:axis], slice(at, at + 1), *whole(shape)[axis + 1 :]) for axis, at in cuts]
    planes = [volume.array[box].squeeze(axis).astype(float) for (axis, _), box in zip(cuts, boxes, strict=True)]
    corners, counts = np.unique([plane[[0, 0, -1, -1], [0, -1, 0, -1]] for plane in planes], return_counts=True)
    values = np.concatenate([plane.ravel() for plane in planes])
    # Only a value that is the same all over a patch is a fill.
    flat = (v for v in corners[np.argsort(-counts)] if any(_spread(p == v, np.logical_and).any() for p in planes))
    fill = next(flat, None)
    data = values if fill is None else values[values != fill]
    if not len(data) or np.mean(data[1:] == data[:-1]) > CLEAN or len(np.unique(data[:: len(data) // 999 + 1])) < 3:
        return volume, ()  # thresholded, so every value is meant

    low, high = np.quantile(data, [TAIL, 1 - TAIL]).tolist()
    floor, ceiling = 2 * low - high, 2 * high - low
    cut_off = fill is not None and _cuts_off(planes, fill, low + DARK * (high - low))
    stand_in = 0.0 if fill is None else float(np.clip(fill, floor, low if cut_off or fill > ceiling else np.inf))
    find = partial(_outliers, volume.array, fill, floor, ceiling, int(2 - volume.grid.aspect[::-1].argmin()))
    outliers, replacements = map(np.concatenate, zip(*workspace.map("Checking", find, tiles(shape)), strict=True))

    array: Any = volume.array
    if len(outliers) or fill not in (None, stand_in):
        order = np.argsort(outliers[:, 0], kind="stable")
        array = Repaired(array, shape, np.dtype(np.float32), fill, stand_in, outliers[order], replacements[order])
    notes = (f"{len(outliers):,} saturated or dead voxels were read as their neighbours.",) * bool(len(outliers))
    if fill is None or not cut_off:
        return replace(volume, array=array), notes
    partly = PartlyMeasured(**vars(volume) | {"array": array}, original=volume.array, fill=fill)
    return partly, (*notes, f"The value {fill:g} round the field of view was taken as no data.")


def _spread(mask: np.ndarray, combine: np.ufunc) -> np.ndarray:
    """Erosion by `logical_and`, or dilation by `logical_or`, without the one voxel of halo that it spoils."""
    for axis in range(mask.ndim):
        along = np.moveaxis(mask, axis, 0)
        mask = np.moveaxis(combine(combine(along[:-2], along[1:-1]), along[2:]), 0, axis)
    return mask


def _filled(array: Store, fill: float, box: Box) -> np.ndarray:
    """Where the fill lies in patches: noise has that value too, here and there."""
    equal = read(array, grown(box, 2)) == fill
    return _spread(_spread(equal, np.logical_and), np.logical_or) if equal.any() else np.zeros(extent(box), bool)


def _cuts_off(planes: list[np.ndarray], fill: float, dark: float) -> bool:
    """Whether the data begin at once beside the fill, along a convex outline or with a `dark` background of their own.

    From a real background they rise over a blurred edge, and a mask that follows a specimen is not convex.
    """
    found, crossed = [np.zeros((0, EDGE + 1))], 0
    for lines in (turned for plane in planes for turned in (plane, plane[:, ::-1], plane.T, plane.T[:, ::-1])):
        if lines.shape[1] > EDGE + 3:
            windows = sliding_window_view(lines, EDGE + 4, axis=1)
            filled = sliding_window_view(lines == fill, EDGE + 4, axis=1)
            begins = filled[..., 0] & filled[..., 1] & filled[..., 2] & ~filled[..., 3]
            found.append(windows[begins][:, 3:])
            crossed += int(begins.any(axis=1).sum())
    runs = np.concatenate(found)
    clean = runs[(runs != fill).sum(axis=1) >= EDGE]
    if len(clean) <= CLEAN * len(runs):
        return False
    edge, rise = np.median(clean[:, 0]), np.median(clean[:, -1] - clean[:, 0])
    level = rise <= LEVEL * min(abs(edge - fill), 2 * clean.std())
    return bool(level and (crossed > CONVEX * len(runs) or edge < dark))


def _outliers(
    array: Store, fill: float | None, floor: float, ceiling: float, axis: int, box: Box
) -> tuple[np.ndarray, np.ndarray]:
    """The voxels far out of range that have few others near, and no blur along an axis; and the medians round them."""
    values = array[box]
    if floor <= float(values.min()) and float(values.max()) <= ceiling:
        return np.zeros((0, 3), int), np.zeros(0)
    values = read(array, grown(box, 2), np.float64)
    beyond = ((values < floor) | (values > ceiling)) & (values != fill)
    voxels = np.argwhere(beyond[2:-2, 2:-2, 2:-2])
    step, middle = np.eye(3, dtype=int)[axis], (floor + ceiling) / 2
    own, before, after = (np.abs(values[tuple((voxels + 2 + k * step).T)] - middle) for k in (0, -1, 1))
    voxels = voxels[np.minimum(before, after) < np.maximum(0.1 * own, (ceiling - floor) / 6)]
    voxels = voxels[sliding_window_view(beyond, (5, 5, 5))[tuple(voxels.T)].sum(axis=(1, 2, 3)) <= MOST_SATURATED]
    around = sliding_window_view(values[1:-1, 1:-1, 1:-1], (3, 3, 3))[tuple(voxels.T)].reshape(-1, 27)
    return voxels + corner(box), np.median(around, axis=1) if len(voxels) else np.zeros(0)
