"""Seams: the thin dark sheets between two bodies, carried on across the patch where the bodies touch.

The gradient is zero in the middle of a narrow gap, but the curvature across it is large.
"""

from __future__ import annotations

from itertools import product
from typing import NamedTuple

import numpy as np

from volseg.core.volume import Box
from volseg.features import filters
from volseg.workspace.blocks import corner, extent, grown, within
from volseg.workspace.parallel import kernel

BLUNTEST_CREASE = 0.28
"""A crease's walls rise by more than this many gradients; a bore or a fillet's do not."""
WIDE_STEP = 2.1
"""Voxels beyond which a thin wall could be stepped over, so that a nearer point is tried too."""
FAN = np.radians([-40, -20, 0, 20, 40])
"""The rays of one vote, from straight ahead."""
ACROSS = 0.95
"""The cosine between a ray and a valley's normal above which the valley lies across its way."""
SEAM_SMOOTHING = 0.5
"""In voxels: closes the holes between rays."""


class Valleys(NamedTuple):
    """Voxels on the floor of a dark sheet.

    Attributes
    ----------
    voxels
        Flat indices into the block.
    normals : (n, 3)
        Unit vectors across the sheet, z, y, x, in space rather than in voxels.
    walls
        The intensity of the lower of its two sides.
    slopes
        The gradient, per voxel of the finest axis.
    """

    voxels: np.ndarray
    normals: np.ndarray
    walls: np.ndarray
    slopes: np.ndarray


def find_valleys(
    intensity: np.ndarray,
    candidates: np.ndarray,
    aspect: np.ndarray,
    width: float,
    rise: float = 0,
) -> Valleys:
    """The valleys among a mask of candidates. Walls are sought `width` voxels of the finest axis to each side.

    Those that plainly fall short of a `rise` are passed over, as is the block's `margin`.
    """
    inner = tuple(slice(m, -m) for m in margin(aspect, width))
    voxels = np.zeros_like(candidates)
    voxels[inner] = candidates[inner]
    voxels, strides = np.flatnonzero(voxels), filters.strides(intensity)
    # Most hollow voxels are only the foot of an edge, which a few lattice directions show far more cheaply.
    lattice = np.array([step for step in product((-1, 0, 1), repeat=3) if step > (0, 0, 0)])
    lengths = np.maximum(np.round(0.8 * width / np.linalg.norm(lattice * aspect, axis=1)), 1).astype(np.int64)
    walls = _lattice_walls(intensity.reshape(-1), voxels, lattice @ strides * lengths)
    voxels = voxels[walls > intensity.reshape(-1)[voxels] + rise]
    found = np.empty((len(voxels), 5), np.float32)
    _look_across(intensity.reshape(-1), strides, aspect, width, voxels, found)
    return Valleys(voxels, found[:, :3], *found[:, 3:].T)


def margin(aspect: np.ndarray, width: float) -> np.ndarray:
    """Voxels along each axis that `find_valleys` looks past a candidate: its longest step, and one to interpolate."""
    # A step is longest along a thick axis when it slants towards the finest, with this squared share in the thick one.
    share = 0.5 / np.maximum(1 - aspect**-2.0, 0.5)
    longest = np.sqrt(share) * np.array([_step(width, s) for s in np.sqrt(share / aspect**2 + 1 - share)])
    return np.maximum(longest + 1e-3, 1).astype(int) + 1


@kernel
def _step(width: float, stretch: float) -> float:
    """Voxels from a valley to its wall, along a unit vector whose length over the aspect is `stretch`."""
    return max(1.0, width * stretch)


def bends(intensity: np.ndarray, valleys: Valleys, aspect: np.ndarray, length: float) -> np.ndarray:
    """How far the intensity falls `length` voxels along each crease: 0 if it runs straight, more round a contact."""
    return _bends(intensity, valleys.voxels, valleys.normals, aspect, length)


def spread(
    intensity: np.ndarray,
    valleys: Valleys,
    votes: np.ndarray,
    aspect: np.ndarray,
    length: float,
    beside: float,
    core: Box,
) -> list[np.ndarray]:
    """Let each valley vote along a fan of rays in its own plane, the way that it closes.

    An endless sheet of votes of 1 sums to about 1.

    Parameters
    ----------
    votes
        Complex: two tallies at the cost of one walk along each ray. They come back as two arrays, for the `core`.
    beside
        Rays end where a voting valley lies across their way, so many voxels to one side: there the gap turns a corner,
        as from a shoulder along a shaft.
    """
    sigma, voting = SEAM_SMOOTHING / aspect, votes != 0
    part = grown(core, filters.reach(sigma))
    seams = np.zeros(extent(part), np.complex64)
    if voting.any():
        voxels, voters = valleys.voxels[voting], np.zeros(intensity.size, np.int32)
        normals = valleys.normals[voting]
        voters[voxels] = np.arange(1, len(voxels) + 1)
        taper = (1 - (np.arange(int(length)) / length) ** 2) * 1.5 / (length * len(FAN))
        rays = taper.astype(np.float32), np.column_stack([np.cos(FAN), np.sin(FAN)]), float(beside)
        _vote(intensity, voxels, normals, votes[voting].astype(seams.dtype), aspect, *rays, voters, corner(part), seams)
    tallies = np.ascontiguousarray(seams.real), np.ascontiguousarray(seams.imag)
    return [filters.smooth(tally, sigma * voting.any())[within(core, part)] for tally in tallies]


@kernel
def _lattice_walls(values: np.ndarray, voxels: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    walls = np.empty(len(voxels), np.float32)
    for row in range(len(voxels)):
        at, wall = voxels[row], values[voxels[row]]
        for k in range(len(offsets)):
            wall = max(wall, min(values[np.uint64(at + offsets[k])], values[np.uint64(at - offsets[k])]))
        walls[row] = wall
    return walls


@kernel
def _look_across(
    values: np.ndarray,
    stride: np.ndarray,
    aspect: np.ndarray,
    width: float,
    voxels: np.ndarray,
    found: np.ndarray,
) -> None:
    sz, sy, sx = stride[0], stride[1], stride[2]
    for row in range(len(voxels)):
        at = voxels[row]
        # In voxels, not millimetres: a gap that one thick slice shows is as sharp as that axis can show it.
        zz = values[at + sz] + values[at - sz] - 2 * values[at]
        yy = values[at + sy] + values[at - sy] - 2 * values[at]
        xx = values[at + sx] + values[at - sx] - 2 * values[at]
        zy = (values[at + sz + sy] + values[at - sz - sy] - values[at + sz - sy] - values[at - sz + sy]) / 4
        zx = (values[at + sz + sx] + values[at - sz - sx] - values[at + sz - sx] - values[at - sz + sx]) / 4
        yx = (values[at + sy + sx] + values[at - sy - sx] - values[at + sy - sx] - values[at - sy + sx]) / 4
        z, y, x = _main_axis(zz, yy, xx, zy, zx, yx)
        gz, gy = (values[at + sz] - values[at - sz]) / aspect[0], (values[at + sy] - values[at - sy]) / aspect[1]
        found[row, 4] = np.sqrt(gz * gz + gy * gy + ((values[at + sx] - values[at - sx]) / aspect[2]) ** 2) / 2
        nz, ny, nx = z / aspect[0], y / aspect[1], x / aspect[2]
        length = np.sqrt(nz * nz + ny * ny + nx * nx)
        found[row, 0], found[row, 1], found[row, 2] = nz / length, ny / length, nx / length
        step = _step(width, length)
        ahead = behind = -np.inf
        for nearer in range(1 if step < WIDE_STEP else 2):
            away = 0.6 * step if nearer else step
            ahead = max(ahead, _interpolate(values, at, sz, sy, away * z, away * y, away * x))
            behind = max(behind, _interpolate(values, at, sz, sy, -away * z, -away * y, -away * x))
        found[row, 3] = min(ahead, behind)


@kernel
def _main_axis(zz: float, yy: float, xx: float, zy: float, zx: float, yx: float) -> tuple[float, ...]:
    """The unit eigenvector of a symmetric matrix's largest eigenvalue."""
    mean = (zz + yy + xx) / 3
    a, b, c = zz - mean, yy - mean, xx - mean
    size = np.sqrt((a * a + b * b + c * c + 2 * (zy * zy + zx * zx + yx * yx)) / 6) + 1e-30
    cosine = (a * (b * c - yx * yx) - zy * (zy * c - yx * zx) + zx * (zy * yx - b * zx)) / (2 * size**3)
    top = 2 * size * np.cos(np.arccos(min(1.0, max(-1.0, cosine))) / 3)
    a, b, c = a - top, b - top, c - top
    # Every row of the adjugate is a multiple of the eigenvector; the one with the largest diagonal is the surest.
    da, db, dc = b * c - yx * yx, a * c - zx * zx, a * b - zy * zy
    ab, ac, bc = zx * yx - zy * c, zy * yx - b * zx, zy * zx - a * yx
    z, y, x = (da, ab, ac) if da >= max(db, dc) else (ab, db, bc) if db >= dc else (ac, bc, dc)
    length = np.sqrt(z * z + y * y + x * x)
    return (z / length, y / length, x / length) if 0 < length < np.inf else (0.0, 0.0, 1.0)


@kernel
def _interpolate(values: np.ndarray, at: int, sz: int, sy: int, z: float, y: float, x: float) -> float:
    iz, iy, ix = int(np.floor(z)), int(np.floor(y)), int(np.floor(x))
    at, z, y, x = at + iz * sz + iy * sy + ix, z - iz, y - iy, x - ix
    near = (1 - y) * ((1 - x) * values[at] + x * values[at + 1])
    near += y * ((1 - x) * values[at + sy] + x * values[at + sy + 1])
    far = (1 - y) * ((1 - x) * values[at + sz] + x * values[at + sz + 1])
    far += y * ((1 - x) * values[at + sz + sy] + x * values[at + sz + sy + 1])
    return (1 - z) * near + z * far


@kernel
def _along(intensity: np.ndarray, k: int, j: int, i: int, normal: np.ndarray, aspect: np.ndarray) -> tuple[float, ...]:
    """The unit vector along a crease: across both its normal and its gradient."""
    gz = (intensity[k + 1, j, i] - intensity[k - 1, j, i]) / aspect[0]
    gy = (intensity[k, j + 1, i] - intensity[k, j - 1, i]) / aspect[1]
    gx = (intensity[k, j, i + 1] - intensity[k, j, i - 1]) / aspect[2]
    z, y, x = normal[1] * gx - normal[2] * gy, normal[2] * gz - normal[0] * gx, normal[0] * gy - normal[1] * gz
    size = np.sqrt(z * z + y * y + x * x) + 1e-30
    return z / size, y / size, x / size


@kernel
def _bends(
    intensity: np.ndarray, voxels: np.ndarray, normals: np.ndarray, aspect: np.ndarray, length: float
) -> np.ndarray:
    (depth, height, width), falls = intensity.shape, np.empty(len(voxels), np.float32)
    for row in range(len(voxels)):
        k, j, i = voxels[row] // (height * width), voxels[row] // width % height, voxels[row] % width
        z, y, x = _along(intensity, k, j, i, normals[row], aspect)
        dz, dy, dx = round(z * length / aspect[0]), round(y * length / aspect[1]), round(x * length / aspect[2])
        falls[row] = intensity[k, j, i]
        for side in (-1, 1):
            z, y = min(max(k + side * dz, 0), depth - 1), min(max(j + side * dy, 0), height - 1)
            falls[row] -= intensity[int(z), int(y), min(max(i + side * dx, 0), width - 1)] / 2
    return falls


@kernel
def _vote(
    intensity: np.ndarray,
    voxels: np.ndarray,
    normals: np.ndarray,
    votes: np.ndarray,
    aspect: np.ndarray,
    taper: np.ndarray,
    turns: np.ndarray,
    beside: float,
    voters: np.ndarray,
    start: np.ndarray,
    seams: np.ndarray,
) -> None:
    """`voters` numbers the `voxels`, from 1, in the flat block. `seams` begins at `start` in the block."""
    (depth, height, width), (deep, high, wide) = intensity.shape, seams.shape
    sz, sy, sx = 1 / aspect[0], 1 / aspect[1], 1 / aspect[2]
    for row in range(len(voxels)):
        k, j, i = voxels[row] // (height * width), voxels[row] // width % height, voxels[row] % width
        nz, ny, nx = normals[row, 0], normals[row, 1], normals[row, 2]
        bz, by, bx = _along(intensity, k, j, i, normals[row], aspect)
        az, ay, ax = by * nx - bx * ny, bx * nz - bz * nx, bz * ny - by * nz  # into the contact
        vote, reach, step = votes[row], len(taper), 0
        while step < reach:
            for side in (-beside, beside):
                z, y = k + 0.5 + (step * az + side * nz) * sz, j + 0.5 + (step * ay + side * ny) * sy
                x = i + 0.5 + (step * ax + side * nx) * sx
                if 0 <= z < depth and 0 <= y < height and 0 <= x < width:
                    at = (int(z) * height + int(y)) * width + int(x)
                    if voters[at]:
                        other = voters[at] - 1
                        if abs(normals[other, 0] * az + normals[other, 1] * ay + normals[other, 2] * ax) > ACROSS:
                            reach = step + 1
            step += 1
        for ray in range(len(turns)):
            dz = (turns[ray, 0] * az + turns[ray, 1] * bz) * sz
            dy = (turns[ray, 0] * ay + turns[ray, 1] * by) * sy
            dx = (turns[ray, 0] * ax + turns[ray, 1] * bx) * sx
            z, y, x = k + 0.5 - start[0], j + 0.5 - start[1], i + 0.5 - start[2]
            for step in range(reach):
                if 0 <= z < deep and 0 <= y < high and 0 <= x < wide:
                    seams[np.uint32(z), np.uint32(y), np.uint32(x)] += vote * taper[step]
                z, y, x = z + dz, y + dy, x + dx
