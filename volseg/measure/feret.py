"""The greatest and the least width of each structure. Its outermost voxels tell where, and the grey values how much."""

from __future__ import annotations

from functools import partial

import numpy as np

from volseg.core.volume import Box
from volseg.measure.keyed import rows_of
from volseg.measure.levels import Levels
from volseg.measure.rays import MOST_SHIFT, PROFILE, Rays
from volseg.measure.voxels import Voxels
from volseg.workspace.blocks import BLOCK, Workspace, bounds, corner, tiles
from volseg.workspace.parallel import kernel

CHORDS = 8
"""So many of the longest chords of a label are measured."""
CORNER, LEAST_NOISE = (7, 13), 0.01
"""In spreads of the noise: the mean bend that noise alone gives the outermost points, and that which is a corner."""
FLAT = 0.5
"""In voxels: how far from the outermost the points of a flat top lie."""
THIN = (0.85, 0.95)
"""Shares of the contrast. A wall that reaches less ends at half of its own level, from which blur takes nothing."""
ACROSS, ALONG, MISSED = 96, 16, 0.01
"""Directions that gather round a structure's shortest axis, and round its longest, with the axes themselves. They miss
about this share of a width that lies between them."""
DIRECTIONS = ACROSS + ALONG


def _spiral(count: int) -> np.ndarray:
    """Directions (3, count), spread evenly over half a sphere."""
    heights, turns = (np.arange(count) + 0.5) / count, np.arange(count) * np.pi * (3 - np.sqrt(5))
    return np.array([heights, *np.sqrt(1 - heights**2) * [np.cos(turns), np.sin(turns)]])


_SPIRALS = np.block(
    [[_spiral(ACROSS), np.zeros((3, ALONG))], [np.zeros((3, ACROSS)), _spiral(ALONG - 3)[::-1], np.eye(3)]]
)
_SPIRALS = _SPIRALS.astype(np.float32)
_TRIALS = _spiral(ACROSS).T[np.arange(60) * 37 % ACROSS] * 0.25 * (-0.93) ** np.arange(60)[:, None]
"""Ever smaller turns, each way in turn, by which the narrowest direction is sought."""
_TRIALS[0] = 0


def ferets(voxels: Voxels, levels: Levels, covariances: np.ndarray, workspace: Workspace) -> np.ndarray:
    """Lengths and widths (2, n), given the structures' covariances in indices."""
    steps, count = voxels.grid.steps, voxels.count
    if not count:
        return np.zeros((2, 0))
    variances, axes = np.linalg.eigh(covariances * np.outer(steps, steps))
    spreads = np.sqrt(variances)[:, None]
    frames = np.dstack([axes / spreads, axes * spreads]).astype(np.float32)
    parts = workspace.map("Finding extremes", partial(_hulls, voxels, frames), tiles(voxels.grid.shape))
    owners, points = map(np.concatenate, zip(*parts, strict=True))
    ends, ways = _chords(_joined(owners, points, frames), frames, steps.copy())

    places, outward = np.rint(ends / steps).reshape(-1, 3), (ways[:, :, None] * [[-1], [1]]).reshape(-1, 3)
    blocks = np.ravel_multi_index(tuple(places.T.astype(int) // BLOCK), -(-np.array(voxels.grid.shape) // BLOCK))
    order = np.argsort(blocks, kind="stable")
    rays = places, outward, np.arange(1, count + 1, dtype=np.int32).repeat(len(places) // count)
    groups = [rows_of(rays, rows) for rows in np.split(order, np.flatnonzero(np.diff(blocks[order])) + 1)]
    beyond = np.empty((len(order), 3))
    beyond[order] = np.concatenate(workspace.map("Measuring lengths", partial(_beyond, voxels, levels), groups))
    sides, corners, bends = beyond.reshape(count, -1, 2, 3).transpose(3, 0, 1, 2)
    sides += np.einsum("ijkl,ijl->ijk", ends, ways) * [-1, 1]
    surely = np.interp(bends[:, :CHORDS].mean(axis=(1, 2)) / levels.noise[1:].clip(LEAST_NOISE), CORNER, (0, 1))
    surely = np.nan_to_num(surely * np.interp(levels.reached[1:], THIN, (0, 1)))
    lengths = np.nanmax(sides.sum(axis=2), axis=1) + np.nan_to_num(2 * surely * corners[:, :CHORDS].mean(axis=(1, 2)))
    widths = np.where(np.isnan(sides[:, -1]), sides[:, -2], sides[:, -1]).sum(axis=1) * (1 + MISSED)
    return np.array([lengths, np.minimum(widths, lengths)]).clip(0.1 * steps.min())


def _hulls(voxels: Voxels, frames: np.ndarray, box: Box) -> tuple[np.ndarray, np.ndarray]:
    """Only the ends of runs can be outermost."""
    labels = voxels.structures(box)
    is_end = labels > 0
    is_end[..., 1:-1] &= (labels[..., 1:-1] != labels[..., :-2]) | (labels[..., 1:-1] != labels[..., 2:])
    ends = np.flatnonzero(is_end)
    points = (np.array(np.unravel_index(ends, labels.shape)) + corner(box)[:, None]) * voxels.grid.steps[:, None]
    return _hulls_of(labels.take(ends), points.T.astype(np.float32, order="C"), frames)


def _hulls_of(owners: np.ndarray, points: np.ndarray, frames: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The structures that occur, and the first and the last point of each in every direction (n, 2 * DIRECTIONS, 3)."""
    order = np.argsort(owners, kind="stable")
    starts = np.r_[np.flatnonzero(np.diff(owners[order], prepend=-1)), len(order)]
    present, points = owners[order[starts[:-1]]], points.take(order, axis=0)
    return present, points.take(_outermost(points, starts, frames[present - 1] @ _SPIRALS), axis=0)


def _joined(owners: np.ndarray, points: np.ndarray, frames: np.ndarray) -> np.ndarray:
    """The outermost points of each whole structure. Most lie in one block, and are known already."""
    hulls, parted = np.empty((len(frames), 2 * DIRECTIONS, 3), np.float32), np.bincount(owners)[owners] > 1
    hulls[owners - 1] = points
    present, points = _hulls_of(owners[parted].repeat(2 * DIRECTIONS), points[parted].reshape(-1, 3), frames)
    hulls[present - 1] = points
    return hulls


def _beyond(voxels: Voxels, levels: Levels, group: list[np.ndarray]) -> np.ndarray:
    """How far the edge lies from voxels in these directions, how much more blur took off, and the bend there."""
    (places, outward, owners), steps = group, voxels.grid.steps
    wide = voxels.window(bounds(places.astype(int)), 2 * PROFILE * steps.max())
    labels, grey, places = voxels.structures(wide), voxels.grey(wide), places - corner(wide)
    missed, rays = labels[tuple(places.T.astype(int))] != owners, Rays.along(places, outward, steps)
    lengths, others = rays.run(labels, owners, PROFILE)
    lengths = np.minimum(lengths, PROFILE)
    shifts = rays.moved(lengths).to_edge(labels, grey, owners, others, levels.sides)
    # A tip is faint in a thick slice, which it fills only in part.
    lengths += np.maximum(shifts, -np.maximum(lengths, MOST_SHIFT * steps.min() / rays.units))
    # Blur draws a surface in by half its curvature times the square of the blur.
    bends = rays.moved(lengths).bend(grey, steps) / np.diff(levels.sides[owners])[:, 0] * (others == 0)
    corners = np.minimum(bends * levels.blur**2 / (2 * levels.slope), 1)
    return np.column_stack([np.where(missed, np.nan, lengths * rays.units), corners * rays.units, bends])


@kernel
def _outermost(points: np.ndarray, starts: np.ndarray, directions: np.ndarray) -> np.ndarray:
    chosen = np.empty((len(directions), 2 * DIRECTIONS), np.int32)
    least, most = np.empty(DIRECTIONS, np.float32), np.empty(DIRECTIONS, np.float32)
    first, last = np.empty(DIRECTIONS, np.int32), np.empty(DIRECTIONS, np.int32)
    for structure in range(len(directions)):
        dz, dy, dx = directions[structure, 0], directions[structure, 1], directions[structure, 2]
        for k in range(DIRECTIONS):
            least[k], most[k] = np.inf, -np.inf
        for point in range(starts[structure], starts[structure + 1]):
            z, y, x, index = points[point, 0], points[point, 1], points[point, 2], np.int32(point)
            for k in range(DIRECTIONS):
                along = z * dz[k] + y * dy[k] + x * dx[k]
                first[k], last[k] = index if along < least[k] else first[k], index if along > most[k] else last[k]
                least[k], most[k] = along if along < least[k] else least[k], along if along > most[k] else most[k]
        for k in range(DIRECTIONS):
            chosen[structure, k], chosen[structure, DIRECTIONS + k] = first[k], last[k]
    return chosen


def _chords(hulls: np.ndarray, frames: np.ndarray, steps: np.ndarray) -> tuple[np.ndarray, ...]:
    """The two ends (n, CHORDS + 2, 2, 3) and the direction of the longest chords, and then twice of the least width.

    That ends at the outermost voxels, and then in the middle of the flat tops that voxels make of a round surface.
    """
    rows, directions = np.arange(len(hulls))[:, None], _SPIRALS.T @ frames.swapaxes(1, 2)
    chords = hulls[:, DIRECTIONS:] - hulls[:, :DIRECTIONS]
    dots, squares = partial(np.einsum, "ijk,ijk->ij"), (steps**2).astype(np.float32)
    lengths = np.sqrt(dots(chords, chords)) + 1e-20
    lengths += np.sqrt(chords**2 @ squares) / lengths
    longest = np.zeros((len(hulls), CHORDS), int)
    for k in range(CHORDS):  # many directions find the same one
        longest[:, k] = lengths.argmax(axis=1)
        lengths *= lengths < lengths[rows, longest[:, k, None]]
    widths = (dots(chords, directions) + np.sqrt(directions**2 @ squares)) / np.sqrt(dots(directions, directions))
    best = directions[rows[:, 0], widths.argmin(axis=1)]
    best /= np.linalg.norm(best, axis=1, keepdims=True)
    _turn_to_narrowest(hulls, best, _TRIALS, steps)
    along = (hulls @ best[:, :, None])[..., 0]
    along, thick = np.stack([-along, along], axis=1), np.sqrt(best**2 @ squares)[:, None, None]
    tops = (along > along.max(axis=2, keepdims=True) - FLAT * thick).astype(np.float32)
    middles = np.rint(tops @ hulls / tops.sum(axis=2, keepdims=True) / steps) * steps
    ends = hulls[
        rows[..., None], np.hstack([np.dstack([longest, DIRECTIONS + longest]), along.argmax(axis=2)[:, None]])
    ]
    # One voxel has a length too.
    ways = np.hstack([chords[rows, longest] + 1e-6 * steps.min(), best[:, None], best[:, None]])
    return np.hstack([ends, middles[:, None]]), ways / np.linalg.norm(ways, axis=2, keepdims=True)


@kernel
def _turn_to_narrowest(hulls: np.ndarray, directions: np.ndarray, trials: np.ndarray, steps: np.ndarray) -> None:
    """A voxel's own width counts too. Floats above 0 sort as their bits do, and integer extremes vectorise."""
    points = np.empty((3, hulls.shape[1]), np.float32)
    for structure in range(len(hulls)):
        best, narrowest, far = directions[structure], np.inf, np.float32(0)
        for k in range(hulls.shape[1]):
            for axis in range(3):
                points[axis, k] = hulls[structure, k, axis] - hulls[structure, 0, axis]
                far = max(far, np.float32(6 * abs(points[axis, k])))
        for turn in trials:
            dz, dy, dx = np.float32(best[0] + turn[0]), np.float32(best[1] + turn[1]), np.float32(best[2] + turn[2])
            least, most = np.int32(2**31 - 1), np.int32(0)
            for k in range(points.shape[1]):
                along = np.float32(far + points[0, k] * dz + points[1, k] * dy + points[2, k] * dx).view(np.int32)
                least, most = min(least, along), max(most, along)
            width = np.int32(most).view(np.float32) - np.int32(least).view(np.float32)
            width += np.sqrt((dz * steps[0]) ** 2 + (dy * steps[1]) ** 2 + (dx * steps[2]) ** 2)
            size = np.sqrt(dz * dz + dy * dy + dx * dx)
            if width / size < narrowest:
                # A turn must gain more than the points miss, which it is apt to find.
                narrowest = width / size * (1 - 2 * MISSED * (narrowest == np.inf))
                best[0], best[1], best[2] = dz / size, dy / size, dx / size
