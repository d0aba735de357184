"""Takes out the rings that faulty detector pixels draw round the axis of rotation."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from typing import Any

import numpy as np

from volseg.core.volume import Box, Volume
from volseg.features import filters
from volseg.features.corrected import Corrected
from volseg.features.subsample import Subsample
from volseg.workspace.blocks import Store, Workspace, slices

WIDEST = 4
"""A ring stands out of the median of so many voxels to each side along the radius, and a specimen's edge does not."""
FAINTEST, STRONGEST = 0.03, 0.5
"""Shares of the contrast. A fainter ring does no harm, and a stronger one is a thin wall."""
MOST_WALLS = 0.05
"""Where a greater share of the circles are walls, the specimen is layered round the axis, and is left alone."""
SUSPECT = 0.015
"""The mean square agreement along circles from which the axis is sought."""
FEWEST = 2
"""Bright rings, and as many dark ones, that a ringed slice has. A tube or a turned part has fewer."""
GLANCE, SAMPLES = 40, 100
"""Voxels that are looked at for each radius: to tell whether there are rings, and to measure them."""
BINS, SLAB, ROUNDS = 4, 16, 3
"""Radii in a voxel; slices that share their rings; and rounds of measuring, since close rings hide each other."""
SEARCHED = 20_000
"""Voxels by which the axis is sought, from the middle of a slice or from where the normals meet."""
FARTHEST = 1.5
"""In half widths of a slice from its middle. The rings of a farther axis cannot be told from straight layers."""
LINES, GUESSES, SINE = 600, 100, 0.04
"""Voxels whose normals are followed, centres that are tried, and the sine by which a normal may miss one."""


@dataclass(frozen=True, eq=False)
class _WithoutRings(Corrected):
    """A scan less an offset for each slab and radius."""

    axis: int
    centre: np.ndarray
    offsets: np.ndarray

    def __getitem__(self, box: Box) -> np.ndarray:
        across = list(np.ogrid[box])
        along = across.pop(self.axis)
        radii = np.hypot(across[0] - self.centre[0], across[1] - self.centre[1])
        return self.array[box] - self.offsets[along // SLAB, (BINS * radii).astype(int)]


def without_rings(volume: Volume, subsample: Subsample, levels: np.ndarray, workspace: Workspace) -> Volume:
    """The scan with its rings taken out; the same object if its middle slices show none."""
    contrast = float(np.diff(levels).max())
    for cropped, (axis, length) in product((False, True), enumerate(volume.grid.shape)):
        plane = slices(volume.array, axis, length // 2)
        centre = middle = (np.array(plane.shape[1:]) - 1) / 2
        if cropped:
            centre = _where_normals_meet(slices(volume.array, axis, length // 2, SLAB // 2).mean(axis=0), contrast)
        if (abs(centre - middle) > FARTHEST * middle).any() or _agreement(plane, contrast, centre, GLANCE)[1] < SUSPECT:
            continue
        centre = _sharpest(slices(volume.array, axis, length // 2, SLAB // 2).mean(axis=0), contrast, centre)
        shares = _agreement(plane, contrast, centre, SAMPLES)[0]
        if min((np.diff((sign * shares > 0.5).astype(int)) > 0).sum() for sign in (1, -1)) < FEWEST:
            continue
        measured = workspace.map(
            "Measuring rings", partial(_offsets, volume.array, axis, centre), range(0, length, SLAB)
        )
        offsets = np.array(measured)
        walls = abs(offsets) > STRONGEST * contrast
        if walls.sum() < MOST_WALLS * (abs(offsets) > FAINTEST * contrast).sum():
            corrected: Any = _WithoutRings(volume.array, axis, centre, offsets * ~walls)
            return replace(volume, array=corrected)
    return volume


def _sharpest(plane: np.ndarray, contrast: float, centre: np.ndarray) -> np.ndarray:
    """The centre nearby round which the thin lines of a slice add up best."""
    from scipy.optimize import minimize

    y, x = np.unravel_index(np.random.default_rng(0).integers(plane.size, size=SEARCHED), plane.shape)
    squares = np.lib.stride_tricks.sliding_window_view(np.pad(plane, WIDEST // 2, "edge"), (WIDEST + 1,) * 2)
    excess = (plane[y, x] - np.median(squares[y, x], axis=(1, 2))) / contrast
    y, x, excess = np.array([y, x, excess])[:, (abs(excess) > FAINTEST / 2) & (abs(excess) < STRONGEST)]

    def blur(at: np.ndarray) -> float:
        outer, inner = np.modf(2 * np.hypot(y - at[0], x - at[1]))  # shared between two bins, to be smooth
        bins, shares = np.r_[inner, inner + 1].astype(int), np.r_[1 - outer, outer]
        return -(np.bincount(bins, shares * np.tile(excess, 2)) ** 2 / (np.bincount(bins, shares) + WIDEST)).sum()

    search = {"initial_simplex": centre + 2 * np.eye(3, 2), "xatol": 0.03, "fatol": np.inf}
    return minimize(blur, centre, method="Nelder-Mead", options=search).x


def _where_normals_meet(plane: np.ndarray, contrast: float) -> np.ndarray:
    """The centre of the faint lines in a slice, by random sample consensus: in a crop, the axis may be anywhere."""
    size = np.array(plane.shape)
    if size.min() < 8 * WIDEST:
        return (size - 1) / 2
    y, x = np.gradient((plane / contrast).astype(np.float32))
    # The structure tensor, with the angles doubled. Those of a specimen's edges would drown the rest.
    energy, turns = (filters.smooth_whole(each[None], (0, 2, 2))[0] for each in (y * y + x * x, x * x - y * y))
    turns = (turns + 1j * filters.smooth_whole(2 * (y * x)[None], (0, 2, 2))[0]) / (energy + FAINTEST**2 / 16)
    plain = (abs(turns) * (energy < STRONGEST**2 / 25)).ravel()[::3]
    lines = 3 * np.argpartition(-plain, min(LINES, len(plain) - 1))[:LINES]
    points, angles = np.column_stack(np.unravel_index(lines, plane.shape)), np.angle(turns.ravel()[lines]) / 2
    along = np.column_stack([np.cos(angles), -np.sin(angles)])
    offsets, pairs = (along * points).sum(axis=1), np.random.default_rng(0).integers(len(lines), size=(GUESSES, 2))
    centres = np.linalg.solve(along[pairs] + 1e-9 * np.eye(2), offsets[pairs, None])[..., 0].clip(-size, 2 * size)
    for _ in range(ROUNDS + 1):
        distances = np.hypot(*(centres.T[..., None] - points.T[:, None])) + WIDEST
        agree = 1 / (1 + ((centres @ along.T - offsets) / (SINE * distances)) ** 2)
        weights = (agree / distances)[agree.sum(axis=1).argmax()]
        centres = np.linalg.lstsq(along * weights[:, None], offsets * weights)[0][None].clip(-size, 2 * size)
    return centres[0]


def _farthest(shape: tuple[int, ...], centre: np.ndarray) -> float:
    return float(np.hypot(*np.maximum(centre, np.array(shape) - 1 - centre) + 0.5))


def _spokes(slab: np.ndarray, centre: np.ndarray, each: int, steps: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The values and the radii (steps, n) along the radius from about `each` random voxels at every distance."""
    rng, size = np.random.default_rng(0), np.array(slab.shape[1:])[:, None]
    farthest = _farthest(slab.shape[1:], centre)
    in_view = min(1, max(2 * size.prod() / (2 * farthest) ** 2, 0.15))  # of the circles round an axis off the middle
    radius, angle = rng.random((2, int(each * farthest / in_view)), np.float32) * np.array(
        [[farthest], [2 * np.pi]], np.float32
    )
    outwards = np.array([np.sin(angle), np.cos(angle)])
    start = np.rint(centre[:, None] + radius * outwards)
    seen = ((start >= 0) & (start < size)).all(axis=0)
    y, x = (
        np.rint(at[seen] + steps[:, None] * way[seen]).astype(int).clip(0, n - 1)
        for at, way, n in zip(start, outwards, slab.shape[1:], strict=True)
    )
    values = slab[rng.integers(len(slab), size=y.shape[1]), y, x].astype(np.float32)
    return values, np.sqrt((y - centre[0]) ** 2 + (x - centre[1]) ** 2)


def _agreement(plane: np.ndarray, contrast: float, centre: np.ndarray, each: int) -> tuple[np.ndarray, float]:
    """For each half voxel of radius, the share of its circle that is a ridge less the share that is a valley; and the
    mean square of that, beyond what chance gives."""
    (inner, own, outer), radii = _spokes(plane, centre, each, np.array([-WIDEST // 2, 0, WIDEST // 2]))
    excess = (own - own.clip(np.minimum(inner, outer), np.maximum(inner, outer))) / contrast
    signs, radius = np.sign(excess) * ((abs(excess) > FAINTEST) & (abs(excess) < STRONGEST)), (2 * radii[1]).astype(int)
    seen, net, votes = (np.bincount(radius, weights) for weights in (None, signs, abs(signs)))
    # Circles that are short, or mostly beyond the slice, may lie within one part.
    long = (seen > each / 4) & (np.arange(len(seen)) > 4 * WIDEST)
    return (net / seen.clip(1))[long], float(((net**2 - votes)[long] / seen[long] ** 2).sum() / max(long.sum(), 1))


def _offsets(array: Store, axis: int, centre: np.ndarray, start: int) -> np.ndarray:
    """What the rings add at each radius of a slab."""
    slab = slices(array, axis, start, SLAB)
    values, radii = _spokes(slab, centre, BINS * SAMPLES, np.arange(-WIDEST, WIDEST + 1))
    bins = (BINS * radii).astype(int)
    offsets = np.zeros(int(BINS * (_farthest(slab.shape[1:], centre) + WIDEST)), np.float32)
    present, counts = np.unique(bins[WIDEST], return_counts=True)
    for _ in range(ROUNDS):
        left = values - offsets[bins]
        excess = left[WIDEST] - np.sort(left, axis=0)[WIDEST]
        offsets[present] += excess[np.lexsort((excess, bins[WIDEST]))][counts.cumsum() - (counts + 1) // 2]
    return offsets
