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
CORNER, LEAST_NOISE = 14, 0.01
"""A bend of so many spreads of the noise is a corner: five times what noise alone gives."""
DIRECTIONS, MISSED = 96, 0.01
"""Spread evenly over half a sphere, and stretched by the structure's own shape, they miss about this share of a
width that lies between them."""
_HEIGHTS, _TURNS = (np.arange(DIRECTIONS) + 0.5) / DIRECTIONS, np.arange(DIRECTIONS) * np.pi * (3 - np.sqrt(5))
_SPIRAL = np.array([_HEIGHTS, *np.sqrt(1 - _HEIGHTS**2) * [np.cos(_TURNS), np.sin(_TURNS)]])
_TRIALS = _SPIRAL.T[np.arange(60) * 37 % DIRECTIONS] * 0.25 * (-0.93) ** np.arange(60)[:, None]
"""Ever smaller turns, each way in turn, by which the narrowest direction is sought."""
_TRIALS[0] = 0


def ferets(voxels: Voxels, levels: Levels, covariances: np.ndarray, workspace: Workspace) -> np.ndarray:
    """Lengths and widths (2, n), given the structures' covariances in indices."""
    steps, count = voxels.grid.steps, voxels.count
    if not count:
        return np.zeros((2, 0))
    variances, axes = np.linalg.eigh(covariances * np.outer(steps, steps))
    frames = (axes / np.sqrt(variances)[:, None]).astype(np.float32)  # under which each structure is round
    parts = workspace.map("Finding extremes", partial(_hulls, voxels, frames), tiles(voxels.grid.shape))
    owners, points = map(np.concatenate, zip(*parts, strict=True))
    ends, ways = _chords(_joined(owners, points, frames), frames, steps.copy())

    places, outward = np.rint(ends / steps).reshape(-1, 3), (ways[:, :, None] * [[-1], [1]]).reshape(-1, 3)
    blocks = np.ravel_multi_index(tuple(places.T.astype(int) // BLOCK), -(-np.array(voxels.grid.shape) // BLOCK))
    order = np.argsort(blocks, kind="stable")
    groups = [rows_of((places, outward), rows) for rows in np.split(order, np.flatnonzero(np.diff(blocks[order])) + 1)]
    beyond = np.empty((len(order), 2))
    beyond[order] = np.concatenate(workspace.map("Measuring lengths", partial(_beyond, voxels, levels), groups))
    sides, corners = beyond.reshape(count, -1, 2, 2).sum(axis=2).transpose(2, 0, 1)
    spans = np.einsum("ijk,ijk->ij", ends[:, :, 1] - ends[:, :, 0], ways) + sides
    lengths = (spans + corners).max(axis=1)
    return np.array([lengths, np.minimum(spans[:, -1] * (1 + MISSED), lengths)]).clip(0.1 * steps.min())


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
    return present, points.take(_outermost(points, starts, frames[present - 1] @ _SPIRAL.astype(np.float32)), axis=0)


def _joined(owners: np.ndarray, points: np.ndarray, frames: np.ndarray) -> np.ndarray:
    """The outermost points of each whole structure. Most lie in one block, and are known already."""
    hulls, parted = np.empty((len(frames), 2 * DIRECTIONS, 3), np.float32), np.bincount(owners)[owners] > 1
    hulls[owners - 1] = points
    present, points = _hulls_of(owners[parted].repeat(2 * DIRECTIONS), points[parted].reshape(-1, 3), frames)
    hulls[present - 1] = points
    return hulls


def _beyond(voxels: Voxels, levels: Levels, group: list[np.ndarray]) -> np.ndarray:
    """How far the edge lies from voxels in these directions, and how much more was taken off a corner there."""
    (places, outward), steps = group, voxels.grid.steps
    wide = voxels.window(bounds(places.astype(int)), 2 * PROFILE * steps.max())
    labels, grey, places = voxels.structures(wide), voxels.grey(wide), places - corner(wide)
    owners, rays = labels[tuple(places.T.astype(int))], Rays.along(places, outward, steps)
    lengths, others = rays.run(labels, owners, PROFILE)
    lengths = np.minimum(lengths, PROFILE)
    shifts = rays.moved(lengths).to_edge(labels, grey, owners, others, levels.sides)
    # A tip is faint in a thick slice, which it fills only in part.
    lengths += np.maximum(shifts, -np.maximum(lengths, MOST_SHIFT * steps.min() / rays.units))
    # Blur draws a surface in by half its curvature times the square of the blur.
    bends = rays.moved(lengths).bend(grey, steps) / np.diff(levels.sides[owners])[:, 0] * (others == 0)
    bends[~(bends > CORNER * levels.noise[owners].clip(LEAST_NOISE))] = 0
    return np.column_stack([lengths, np.minimum(bends * levels.blur**2 / (2 * levels.slope), 1)]) * rays.units[:, None]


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
    """The two ends (n, CHORDS + 1, 2, 3) and the direction of the longest chords, and then of the least width."""
    rows, directions = np.arange(len(hulls))[:, None], _SPIRAL.T.astype(np.float32) @ frames.swapaxes(1, 2)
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
    firsts, lasts = np.c_[longest, along.argmin(axis=1)], np.c_[DIRECTIONS + longest, along.argmax(axis=1)]
    ways = np.hstack([chords[rows, longest] + 1e-6 * steps.min(), best[:, None]])  # one voxel has a length too
    return hulls[rows[..., None], np.dstack([firsts, lasts])], ways / np.linalg.norm(ways, axis=2, keepdims=True)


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
