"""From a contour of voxels to a smooth surface that keeps their volume and stays out of its neighbours.

The arrays hold several closed surfaces, whose points and triangles begin at the rows of `starts` (n + 1, 2). Points
are x, y, z indices, in which a step is as high on every axis.
"""

from __future__ import annotations

from functools import cache

import numpy as np

from volseg.workspace.parallel import kernel

CUTOFF, ROUNDS = 0.65, 18
"""Of the windowed sinc filter (Taubin, Zhang and Golub 1996): enough to take the terraces out of 3 mm slices."""
POINTS_A_ROUND = 40
"""No terrace is longer than its surface is wide, so a small one takes fewer rounds."""
MOST_SHIFT = 0.48
"""How far smoothing may move a vertex along an axis, in voxels. At a half, a wall one voxel thick could close up."""
KEPT_AREA = 0.4
"""Smoothing that leaves a point less than this share of its area is pinching off a wire, not taking out a step."""
LEAD, MOST_RETREAT, CLOSE_ENOUGH = 0.1, 0.45, 0.03
"""A structure must outweigh its neighbours by this much at its surface, which may go so many voxels into its label.
A step back of less than the third is the last."""


def faired(
    rough: np.ndarray,
    triangles: np.ndarray,
    starts: np.ndarray,
    volumes: np.ndarray,
    smoothing: float,
    labels: np.ndarray,
    owners: np.ndarray,
) -> np.ndarray:
    """The moved points. `owners` are the surfaces' values in `labels`."""
    rounds = np.minimum(round(ROUNDS * smoothing**2), 1 + np.diff(starts[:, 0]) // POINTS_A_ROUND)
    points = _filtered(rough, triangles, starts, rounds, _filters(smoothing))
    outward = area_normals(points, triangles)
    _hold_back(rough, area_normals(rough, triangles), points, outward)
    _inflate(points, outward, triangles, starts, volumes, room := np.ones(len(points)))
    _keep_apart(rough, points, outward, starts, labels, owners, room)
    _inflate(points, outward, triangles, starts, volumes, room)  # again, for what went to neighbours
    return points


@cache
def _filters(smoothing: float) -> np.ndarray:
    """For each number of rounds, the weights of the Chebyshev polynomials: a sinc in a Blackman window."""
    terms = np.arange(round(ROUNDS * smoothing**2) + 1)
    turns = np.pi * np.minimum(terms / (terms[:, None] + 1), 1)
    window = 0.42 + 0.5 * np.cos(turns) + 0.08 * np.cos(2 * turns)
    weights = window * np.sinc(terms * CUTOFF / np.pi / max(smoothing, 0.1) ** 2) / (1 + (terms == 0))
    return weights / weights.sum(axis=1, keepdims=True)


@kernel
def _filtered(
    rough: np.ndarray, triangles: np.ndarray, starts: np.ndarray, rounds: np.ndarray, filters: np.ndarray
) -> np.ndarray:
    """The polynomials are of 4/3 of the neighbours' mean less 1/3 of the point, whose spectrum just fills -1 to 1."""
    smooth, now, before = np.empty(rough.shape), np.empty(rough.shape), np.empty(rough.shape)
    sums, valences = np.zeros(rough.shape), np.zeros(len(rough))
    for k in range(len(rounds)):
        points, faces = np.uint32(starts[k, 0]), np.uint32(starts[k, 1])
        last_point, last_face, n = np.uint32(starts[k + 1, 0]), np.uint32(starts[k + 1, 1]), rounds[k]
        for face in range(faces, last_face):
            for corner in range(3):
                valences[triangles[face, corner]] += 1
        for p in range(points, last_point):
            valences[p] = 4 / 3 / valences[p]
            for axis in range(3):
                now[p, axis], before[p, axis], smooth[p, axis] = rough[p, axis], 0, filters[n, 0] * rough[p, axis]
        for term in range(1, n + 1):
            for face in range(faces, last_face):
                a, b, c = triangles[face, 0], triangles[face, 1], triangles[face, 2]
                for axis in range(3):
                    sums[a, axis] += now[b, axis]
                    sums[b, axis] += now[c, axis]
                    sums[c, axis] += now[a, axis]
            twice, weight = min(term, 2), filters[n, term]
            for p in range(points, last_point):
                for axis in range(3):
                    after = twice * (valences[p] * sums[p, axis] - now[p, axis] * (1 / 3)) - before[p, axis]
                    before[p, axis], now[p, axis], sums[p, axis] = now[p, axis], after, 0
                    smooth[p, axis] += weight * after
    return smooth


@kernel
def area_normals(points: np.ndarray, triangles: np.ndarray) -> np.ndarray:
    """For each point, the summed normals of its triangles, each as long as twice the triangle's area."""
    sums = np.zeros(points.shape)
    for face in range(len(triangles)):
        a, b, c = triangles[face, 0], triangles[face, 1], triangles[face, 2]
        ux, uy, uz = points[b, 0] - points[a, 0], points[b, 1] - points[a, 1], points[b, 2] - points[a, 2]
        vx, vy, vz = points[c, 0] - points[a, 0], points[c, 1] - points[a, 1], points[c, 2] - points[a, 2]
        for corner in range(3):
            p = triangles[face, corner]
            sums[p, 0] += uy * vz - uz * vy
            sums[p, 1] += uz * vx - ux * vz
            sums[p, 2] += ux * vy - uy * vx
    return sums


@kernel
def _hold_back(rough: np.ndarray, before: np.ndarray, points: np.ndarray, after: np.ndarray) -> None:
    """Smoothing shrinks what is thin: undo it where it took most of the area. `after` becomes the unit normals."""
    for p in range(len(points)):
        left = area = square = 0.0
        for axis in range(3):
            left, area = left + before[p, axis] * after[p, axis], area + before[p, axis] ** 2
            square += (before[p, axis] + after[p, axis]) ** 2
        trust, scale = min(max(left / (KEPT_AREA * area), 0), 1), 1 / np.sqrt(square + 1e-300)
        for axis in range(3):
            shift = min(max(points[p, axis] - rough[p, axis], -MOST_SHIFT), MOST_SHIFT)
            points[p, axis], after[p, axis] = rough[p, axis] + trust * shift, (before[p, axis] + after[p, axis]) * scale


@kernel
def _inflate(
    points: np.ndarray,
    outward: np.ndarray,
    triangles: np.ndarray,
    starts: np.ndarray,
    volumes: np.ndarray,
    room: np.ndarray,
) -> None:
    """Offset each surface to enclose its volume, which is a cubic in the offset, as far as each point has room."""
    for k in range(len(volumes)):
        constant = linear = square = cube = 0.0
        for face in range(starts[k, 1], starts[k + 1, 1]):
            a, b, c = triangles[face, 0], triangles[face, 1], triangles[face, 2]
            # The prism under a triangle: its height times its shadow, and how each grows with the offset.
            ux, uy, vx, vy, height = _prism(points, a, b, c)
            sx, sy, tx, ty, rise = _prism(outward, a, b, c)
            shadow, growth, spread = ux * vy - uy * vx, ux * ty + sx * vy - uy * tx - sy * vx, sx * ty - sy * tx
            constant, linear = constant + height * shadow, linear + (height * growth + rise * shadow)
            square, cube = square + (height * spread + rise * growth), cube + rise * spread
        offset, step = 0.0 if constant < 6 * volumes[k] else -MOST_SHIFT, 0.5
        while step > 1e-5:
            trial = offset + step
            offset += step * (constant + trial * (linear + trial * (square + trial * cube)) < 6 * volumes[k])
            step /= 2
        for p in range(starts[k, 0], starts[k + 1, 0]):
            for axis in range(3):
                points[p, axis] += min(offset, room[p]) * outward[p, axis]


@kernel
def _prism(points: np.ndarray, a: int, b: int, c: int) -> tuple[float, float, float, float, float]:
    x, y, height = points[a, 0], points[a, 1], points[a, 2] + points[b, 2] + points[c, 2]
    return points[b, 0] - x, points[b, 1] - y, points[c, 0] - x, points[c, 1] - y, height


@kernel
def _spline(place: float, size: int) -> tuple[tuple, tuple]:
    """The three voxels round a place on an axis, and their weights in a quadratic B-spline: 0 beyond the array."""
    middle = min(max(int(place + 0.5), 0), size - 1)
    off = place - middle
    before, after = (0.5 - off) ** 2 / 2 if middle > 0 else 0.0, (0.5 + off) ** 2 / 2 if middle < size - 1 else 0.0
    voxels = np.uint64(max(middle - 1, 0)), np.uint64(middle), np.uint64(min(middle + 1, size - 1))
    return voxels, (before, 0.75 - off**2, after)


@kernel
def _keep_apart(
    rough: np.ndarray,
    points: np.ndarray,
    outward: np.ndarray,
    starts: np.ndarray,
    labels: np.ndarray,
    owners: np.ndarray,
    room: np.ndarray,
) -> None:
    """Draw points back until their structure outweighs all others in a smooth vote of the 27 voxels around.

    Every structure sees the same vote, so no two claim one place. Notes how far each point may still advance.
    """
    left, sides = np.empty(len(points), np.uint32), np.array([0.0, -1.0, 1.0])
    for k in range(len(owners)):
        count, owner = 0, owners[k]
        for p in range(starts[k, 0], starts[k + 1, 0]):
            left[count], count = p, count + 1
        for _ in range(12):  # round by round, so that no point waits for its own last step
            count, tried = 0, count
            for row in range(tried):
                p = left[row]
                xs, by_x = _spline(points[p, 0], labels.shape[2])
                ys, by_y = _spline(points[p, 1], labels.shape[1])
                zs, by_z = _spline(points[p, 2], labels.shape[0])
                lead, met, behind = 0.0, np.uint8(0), MOST_RETREAT
                for i in range(3):
                    plane = 0.0
                    for j in range(3):
                        line = -0.0
                        for m in range(3):
                            label = labels[zs[i], ys[j], xs[m]]
                            side = np.uint8((label != 0) + (label == owner))
                            line, met = line + by_x[m] * sides[side], np.uint8(met | side)
                        plane += by_y[j] * line
                    lead, behind = lead + by_z[i] * plane, behind + (points[p, i] - rough[p, i]) * outward[p, i]
                step = min(0.75 * (LEAD - lead), behind) if met & 1 else -1.0  # the vote changes by 4 / 3 a voxel
                room[p], left[count], count = max(-step, 0), p, count + (step > CLOSE_ENOUGH)
                for axis in range(3):
                    points[p, axis] -= max(step, 0) * outward[p, axis]
