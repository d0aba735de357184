"""The greatest and the least width of each structure, from the points of its surface that lie farthest out."""

from __future__ import annotations

import numpy as np

from volseg.workspace.parallel import kernel

DIRECTIONS, MISSED = 96, 0.008
"""Spread evenly over half a sphere, and stretched by the structure's own shape, they miss about this share of a
width that lies between them."""
_HEIGHTS, _TURNS = (np.arange(DIRECTIONS) + 0.5) / DIRECTIONS, np.arange(DIRECTIONS) * np.pi * (3 - np.sqrt(5))
_SPIRAL = np.array([_HEIGHTS, *np.sqrt(1 - _HEIGHTS**2) * [np.cos(_TURNS), np.sin(_TURNS)]])
_TRIALS = _SPIRAL.T[np.arange(60) * 37 % DIRECTIONS] * 0.25 * (-0.93) ** np.arange(60)[:, None]
"""Ever smaller turns, each way in turn, by which the narrowest direction is sought."""
_TRIALS[0] = 0


def whitening(covariances: np.ndarray) -> np.ndarray:
    """Matrices (n, 3, 3) under which shapes of these covariances are round."""
    variances, axes = np.linalg.eigh(covariances)
    return np.ascontiguousarray(axes.swapaxes(1, 2) / np.sqrt(variances)[:, :, None])


def outermost(owners: np.ndarray, points: np.ndarray, frames: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The structures that occur, and which point of each is first and last in every direction (n, 2 * DIRECTIONS)."""
    order = np.argsort(owners, kind="stable")
    starts = np.r_[np.flatnonzero(np.diff(owners[order], prepend=-1)), len(order)]
    present, points = owners[order[starts[:-1]]], points[order].astype(np.float32)
    return present, order[_outermost(points, starts, (frames[present - 1].swapaxes(1, 2) @ _SPIRAL).astype(np.float32))]


def greatest_widths(owners: np.ndarray, points: np.ndarray, frames: np.ndarray) -> np.ndarray:
    """From the outermost points of each structure's parts. The longest chord joins two that are outermost along it."""
    hulls = _joined(owners, points, frames)
    return np.linalg.norm(hulls[:, DIRECTIONS:] - hulls[:, :DIRECTIONS], axis=2).max(axis=1).astype(float)


def least_widths(owners: np.ndarray, points: np.ndarray, frames: np.ndarray) -> np.ndarray:
    hulls, directions = _joined(owners, points, frames), _SPIRAL.T @ frames
    directions /= np.linalg.norm(directions, axis=2, keepdims=True)
    widths = np.einsum("ijk,ijk->ij", hulls[:, DIRECTIONS:] - hulls[:, :DIRECTIONS], directions)
    between = _least_widths(hulls, directions[np.arange(len(hulls)), widths.argmin(axis=1)], _TRIALS)
    return np.minimum(widths.min(axis=1), between * (1 + MISSED))


def _joined(owners: np.ndarray, points: np.ndarray, frames: np.ndarray) -> np.ndarray:
    """The outermost points of each whole structure. Most lie in one block, and are known already."""
    hulls, parted = np.empty((len(frames), 2 * DIRECTIONS, 3), np.float32), np.bincount(owners)[owners] > 1
    hulls[owners - 1] = points
    points = points[parted].reshape(-1, 3)
    present, ends = outermost(owners[parted].repeat(2 * DIRECTIONS), points, frames)
    hulls[present - 1] = points[ends]
    return hulls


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


@kernel
def _least_widths(hulls: np.ndarray, directions: np.ndarray, trials: np.ndarray) -> np.ndarray:
    widths = np.full(len(hulls), np.inf)
    for structure in range(len(hulls)):
        hull, best = hulls[structure], directions[structure]
        for turn in trials:
            dz, dy, dx = best[0] + turn[0], best[1] + turn[1], best[2] + turn[2]
            least, most = np.inf, -np.inf
            for k in range(len(hull)):
                along = hull[k, 0] * dz + hull[k, 1] * dy + hull[k, 2] * dx
                least, most = min(least, along), max(most, along)
            width = (most - least) / np.sqrt(dz * dz + dy * dy + dx * dx)
            if width < widths[structure]:
                widths[structure], best[0], best[1], best[2] = width, dz, dy, dx
    return widths
