"""Seams: the thin dark sheets between two bodies, carried on across the patch where the bodies touch.

The gradient is zero in the middle of a narrow gap, but the curvature across it is large.
"""

from __future__ import annotations

import math
from itertools import product
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from volseg.core.volume import Box
from volseg.features import filters
from volseg.workspace.blocks import corner, extent, grown
from volseg.workspace.parallel import kernel

WIDE_STEP = 2.1
"""Voxels beyond which a thin wall could be stepped over, so that a nearer point is tried too."""
FAN = np.radians([-40, -20, 0, 20, 40], dtype=np.float32)
"""The rays of one vote, from straight ahead."""
ACROSS = 0.95
"""The cosine between a ray and a valley's normal above which the valley lies across its way."""
SEAM_SMOOTHING = 0.5
"""In voxels: closes the holes between rays."""
TRISECTION = (0.00227678, -0.01221309, 0.03207428, -0.06039839, 0.10562913, -0.22206059, 1.15469185, 1.00000011)
"""2 cos(a / 3) as a polynomial in cos(a / 2), right to 1e-6 and far quicker than the two functions."""
TINY = np.finfo(np.float32).tiny
BATCH = 256
"""Valleys whose rays are walked in step, which vectorises."""


class Valleys(NamedTuple):
    """Voxels on the floor of a dark sheet. Vectors are z, y, x, in space rather than in voxels.

    Attributes
    ----------
    voxels
        Flat indices into the block.
    normals, tangents : (3, n)
        Unit vectors across the sheet, and along the crease: across both the normal and the gradient.
    walls
        The intensity of the lower of its two sides.
    slopes
        The gradient, per voxel of the finest axis.
    """

    voxels: np.ndarray
    normals: np.ndarray
    tangents: np.ndarray
    walls: np.ndarray
    slopes: np.ndarray


def find_valleys(
    intensity: np.ndarray, aspect: np.ndarray, width: float, rise: float, laplacian: float, darkest: float
) -> Valleys:
    """The valleys above a `laplacian` and the `darkest`. Walls are sought `width` voxels of the finest axis each way.

    Those that plainly fall short of a `rise` are passed over, as is the block's `margin`.
    """
    values, strides = intensity.reshape(-1), filters.strides(intensity)
    # Most hollow voxels are only the foot of an edge, which a few lattice directions show far more cheaply.
    lattice = np.array([step for step in product((-1, 0, 1), repeat=3) if step > (0, 0, 0)])
    lengths = np.maximum(np.round(0.8 * width / np.linalg.norm(lattice * aspect, axis=1)), 1).astype(np.int64)
    inner, candidates = tuple(slice(m, -m) for m in margin(aspect, width)), np.zeros(intensity.shape, bool)
    candidates[inner] = True
    least = np.array([rise, laplacian, darkest], np.float32)
    _keep_walled(values, strides, lattice @ strides * lengths, least, candidates.reshape(-1))
    voxels = np.flatnonzero(candidates)
    differences, walls = np.empty((9, len(voxels)), np.float32), np.empty(len(voxels), np.float32)
    _differentiate(values, strides, voxels, differences)
    # In voxels, not millimetres: a gap that one thick slice shows is as sharp as that axis can show it.
    across, gradients = _main_axes(differences[3:]), differences[:3] * _column(1 / aspect)
    normals, stretch = _unit(across * _column(1 / aspect))
    _look_across(values, strides, voxels, across, _step(width, stretch), walls)
    gradients, slopes = _unit(gradients)
    return Valleys(voxels, normals, _unit(_cross(normals, gradients))[0], walls, slopes)


def margin(aspect: np.ndarray, width: float) -> np.ndarray:
    """Voxels along each axis that `find_valleys` looks past a candidate: its longest step, and one to interpolate."""
    # A step is longest along a thick axis when it slants towards the finest, with this squared share in the thick one.
    share = 0.5 / np.maximum(1 - aspect**-2.0, 0.5)
    longest = np.sqrt(share) * _step(width, np.sqrt(share / aspect**2 + 1 - share))
    return np.maximum(longest + 1e-3, 1).astype(int) + 1


def _step(width: float, stretch: np.ndarray) -> np.ndarray:
    """Voxels from a valley to its wall, along a unit vector whose length over the aspect is `stretch`."""
    return np.maximum(float(width) * stretch, 1)


def bends(intensity: np.ndarray, valleys: Valleys, aspect: np.ndarray, length: float) -> np.ndarray:
    """How far the intensity falls `length` voxels along each crease: 0 if it runs straight, more round a contact."""
    places, steps = (
        filters.places(valleys.voxels, intensity.shape),
        np.rint(valleys.tangents * _column(length / aspect)),
    )
    sides = ((places + side * steps.astype(np.int32)).clip(0, _column(intensity.shape, "i4") - 1) for side in (-1, 1))
    before, after = (intensity.take((z * intensity.shape[1] + y) * intensity.shape[2] + x) for z, y, x in sides)
    return intensity.take(valleys.voxels) - before / 2 - after / 2


def spread(
    shape: tuple[int, ...],
    valleys: Valleys,
    votes: np.ndarray,
    aspect: np.ndarray,
    length: float,
    beside: float,
    core: Box,
) -> list[np.ndarray]:
    """Let each valley of a block vote along a fan of rays in its own plane, the way that it closes.

    An endless sheet of votes of 1 sums to about 1.

    Parameters
    ----------
    votes
        Complex: two tallies at the cost of one walk along each ray. They come back as two arrays, for the `core`.
    beside
        Rays end where a voting valley lies across their way, so many voxels to one side: there the gap turns a corner,
        as from a shoulder along a shaft.
    """
    if not len(voting := np.flatnonzero(votes)):
        return [np.zeros(extent(core), np.float32) for _ in range(2)]
    sigma, scale, steps = SEAM_SMOOTHING / aspect, _column(1 / aspect), int(length)
    part = grown(core, filters.reach(sigma))
    voxels, normals, tangents = (each.take(voting, -1) for each in valleys[:3])
    voters = np.zeros(math.prod(shape) + BATCH, np.int32)
    voters[voxels] = np.arange(1, len(voxels) + 1)
    ahead = _cross(tangents, normals)  # into the contact
    rays = np.cos(FAN)[:, None, None] * (ahead * scale) + np.sin(FAN)[:, None, None] * (tangents * scale)
    starts = filters.places(voxels, shape).astype(np.float32) + _column(0.5 - corner(part))
    low, high = (starts + (steps - 1) * farthest(rays, axis=0, initial=0) for farthest in (np.min, np.max))
    arriving = np.flatnonzero(((high >= 0) & (low < _column(extent(part)))).all(axis=0))  # many in the halo do not
    starts, ahead, rays = (each.take(arriving, -1) for each in (starts, ahead, rays))

    reach, aside = np.full(len(arriving), steps, np.int32), normals.take(arriving, -1) * scale * beside
    for side in (-aside, aside):
        _shorten(starts + _column(corner(part)) + side, ahead * scale, ahead, voters, normals, shape, steps, reach)
    taper = ((1 - (np.arange(steps) / length) ** 2) * 1.5 / (length * len(FAN))).astype(np.float32)
    seams = np.zeros(math.prod(extent(part)) + BATCH, np.complex64)
    _vote(starts, rays, reach, votes[voting[arriving]].astype(seams.dtype), taper, extent(part), seams)
    seams = seams[:-BATCH].reshape(extent(part))
    return [filters.smooth_inside(tally, sigma) for tally in (seams.real, seams.imag)]


def _main_axes(matrices: np.ndarray) -> np.ndarray:
    """The unit eigenvectors of the largest eigenvalues of symmetric matrices, given as rows zz, yy, xx, zy, yx, xz."""
    matrices[:3] -= matrices[:3].sum(axis=0) / 3
    a, b, c, zy, yx, xz = matrices = matrices / (np.abs(matrices).max(axis=0) + TINY)
    size = np.sqrt((a * a + b * b + c * c + 2 * (zy * zy + xz * xz + yx * yx)) / 6)
    determinant = a * (b * c - yx * yx) - zy * (zy * c - yx * xz) + xz * (zy * yx - b * xz)
    half = np.sqrt((0.5 + determinant / (4 * size * size * size + TINY)).clip(0, 1))
    matrices[:3] -= size * np.polyval(np.array(TRISECTION, np.float32), half)
    # Every row of the adjugate is a multiple of the eigenvector; the one with the largest diagonal is the surest.
    da, db, dc = b * c - yx * yx, a * c - xz * xz, a * b - zy * zy
    ab, ac, bc = xz * yx - zy * c, zy * yx - b * xz, zy * xz - a * yx
    first = da >= np.maximum(db, dc)
    second, third = ~first & (db >= dc), ~first & (db < dc)
    axes, length = _unit(
        np.array([first * p + second * q + third * r for p, q, r in ((da, ab, ac), (ab, db, bc), (ac, bc, dc))])
    )
    axes[2, length == 0] = 1
    return axes


def _unit(vectors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Vectors (3, n) as unit vectors and lengths, in whatever range the intensities are."""
    largest = np.abs(vectors).max(axis=0) + TINY
    z, y, x = vectors = vectors / largest
    length = np.sqrt(z * z + y * y + x * x)
    return np.divide(vectors, length + TINY, out=vectors), length * largest


def _cross(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return np.array([a[j] * b[k] - a[k] * b[j] for j, k in ((1, 2), (2, 0), (0, 1))])


def _column(values: ArrayLike, dtype: str = "f4") -> np.ndarray:
    return np.array(values, dtype)[:, None]


@kernel
def _keep_walled(
    values: np.ndarray, stride: np.ndarray, offsets: np.ndarray, least: np.ndarray, candidates: np.ndarray
) -> None:
    """Keep those that are hollow and have higher voxels at some offset to both sides."""
    rise, laplacian, darkest, hollows = least[0], least[1], least[2], np.empty(2 * BATCH, np.uint32)
    for start in range(stride[0], len(values) - stride[0], len(hollows)):
        length, here, kept = min(len(hollows), len(values) - stride[0] - start), values[start:], candidates[start:]
        z0, y0, x0 = values[start - stride[0] :], values[start - stride[1] :], values[start - 1 :]
        z1, y1, x1, count = values[start + stride[0] :], values[start + stride[1] :], values[start + 1 :], 0
        for i in range(length):
            curvature = z0[i] + z1[i] + y0[i] + y1[i] + x0[i] + x1[i] - np.float32(6) * here[i]
            kept[i] &= (curvature > laplacian) & (here[i] > darkest)
        for i in range(length):  # a list that is made with no branch
            hollows[np.uint32(count)] = start + i
            count += kept[i]
        for voxel in hollows[:count]:
            wall = values[voxel]
            for k in range(len(offsets)):
                wall = max(wall, min(_at(values, voxel + offsets[k]), _at(values, voxel - offsets[k])))
            candidates[voxel] = wall > values[voxel] + rise


@kernel
def _differentiate(values: np.ndarray, stride: np.ndarray, voxels: np.ndarray, out: np.ndarray) -> None:
    """Rows z, y, x of the gradient, then zz, yy, xx, zy, yx, xz of the Hessian."""
    steps = stride[0], stride[1], stride[2], stride[0]
    for row in range(len(voxels)):
        at = voxels[row]
        for axis in range(3):
            a, b = steps[axis], steps[axis + 1]
            before, after = _at(values, at - a), _at(values, at + a)
            mixed = (
                _at(values, at + a + b) + _at(values, at - a - b) - _at(values, at + a - b) - _at(values, at - a + b)
            )
            out[axis, row], out[6 + axis, row] = (after - before) / 2, mixed / 4
            out[3 + axis, row] = before + after - 2 * _at(values, at)


@kernel
def _look_across(
    values: np.ndarray, stride: np.ndarray, voxels: np.ndarray, across: np.ndarray, steps: np.ndarray, walls: np.ndarray
) -> None:
    sz, sy = stride[0], stride[1]
    for row in range(len(voxels)):
        at, ahead, behind = voxels[row], np.float32(-np.inf), np.float32(-np.inf)
        for nearer in range(1 if steps[row] < WIDE_STEP else 2):
            away = np.float32(0.6 if nearer else 1) * steps[row]
            z, y, x = away * across[0, row], away * across[1, row], away * across[2, row]
            iz, iy, ix = np.floor(z), np.floor(y), np.floor(x)
            corner = int(iz) * sz + int(iy) * sy + int(ix)
            ahead = max(ahead, _interpolate(values, at + corner, sz, sy, 1, z - iz, y - iy, x - ix))
            behind = max(behind, _interpolate(values, at - corner, -sz, -sy, -1, z - iz, y - iy, x - ix))
        walls[row] = min(ahead, behind)


@kernel
def _interpolate(values: np.ndarray, at: int, sz: int, sy: int, sx: int, z: float, y: float, x: float) -> np.float32:
    a, b, c, d = _at(values, at), _at(values, at + sy), _at(values, at + sz), _at(values, at + sz + sy)
    a, b = a + x * (_at(values, at + sx) - a), b + x * (_at(values, at + sy + sx) - b)
    c, d = c + x * (_at(values, at + sz + sx) - c), d + x * (_at(values, at + sz + sy + sx) - d)
    near = a + y * (b - a)
    return near + z * (c + y * (d - c) - near)


@kernel
def _at(values: np.ndarray, index: int) -> np.float32:
    """Spares the test for a negative index."""
    return values[np.uint64(index)]


@kernel
def _walk(
    starts: np.ndarray,
    rays: np.ndarray,
    reach: np.ndarray,
    first: int,
    step: int,
    shape: tuple[int, ...],
    out: np.ndarray,
) -> None:
    """The flat index at one step of a batch of rays. One that has ended, or is outside, has its own past the block."""
    (depth, height, width), along, left = shape, np.float32(step), reach[first:]
    z0, y0, x0 = starts[0, first:], starts[1, first:], starts[2, first:]
    dz, dy, dx = rays[0, first:], rays[1, first:], rays[2, first:]
    for i in range(len(out)):
        z, y, x = z0[i] + along * dz[i], y0[i] + along * dy[i], x0[i] + along * dx[i]
        inside = (z >= 0) & (y >= 0) & (x >= 0) & (np.int32(step) < left[i])
        inside &= (z < np.float32(depth)) & (y < np.float32(height)) & (x < np.float32(width))
        at = np.int32((np.int32(z) * height + np.int32(y)) * width + np.int32(x))
        out[i] = at if inside else np.int32(depth * height * width + i)


@kernel
def _shorten(
    starts: np.ndarray,
    rays: np.ndarray,
    ahead: np.ndarray,
    voters: np.ndarray,
    normals: np.ndarray,
    shape: tuple[int, ...],
    steps: int,
    reach: np.ndarray,
) -> None:
    """End each ray at the first voter that lies across it. `voters` numbers the `normals`, from 1, in the block."""
    for first in range(0, len(reach), BATCH):
        at = np.empty(min(BATCH, len(reach) - first), np.uint32)
        for step in range(steps):
            _walk(starts, rays, reach, first, step, shape, at)
            for i in range(len(at)):
                if voters[at[i]]:
                    own, other = first + i, voters[at[i]] - 1
                    cosine = normals[0, other] * ahead[0, own] + normals[1, other] * ahead[1, own]
                    if abs(cosine + normals[2, other] * ahead[2, own]) > ACROSS:
                        reach[own] = step + 1


@kernel
def _vote(
    starts: np.ndarray,
    rays: np.ndarray,
    reach: np.ndarray,
    votes: np.ndarray,
    taper: np.ndarray,
    shape: tuple[int, ...],
    seams: np.ndarray,
) -> None:
    for first in range(0, len(reach), BATCH):
        at, cast = np.empty(min(BATCH, len(reach) - first), np.uint32), votes[first : first + BATCH]
        for step in range(len(taper)):
            tapered = cast * taper[step]
            for ray in range(len(rays)):
                _walk(starts, rays[ray], reach, first, step, shape, at)
                for i in range(len(at)):
                    seams[at[i]] += tapered[i]
