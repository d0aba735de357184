"""Seams: the thin dark sheets between two bodies, carried on across the patch where the bodies touch.

The gradient is zero in the middle of a narrow gap, but the curvature across it is large.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from volseg import filters
from volseg.parallel import kernel

BLUNTEST_CREASE = 0.28
"""A crease's walls rise by more than this many gradients; a bore or a fillet's do not."""
FAN = np.radians([-40, -20, 0, 20, 40])
"""The rays of one vote, from straight ahead."""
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
    curvatures
        The second difference across it. In a sheet that is all of the Laplacian, in a tube half.
    """

    voxels: np.ndarray
    normals: np.ndarray
    walls: np.ndarray
    curvatures: np.ndarray


def inner_voxels(mask: np.ndarray, margin: int | np.ndarray) -> np.ndarray:
    """The flat indices of a mask, less those near its faces."""
    inner = np.zeros_like(mask)
    core = tuple(slice(m, -m) for m in np.broadcast_to(margin, 3))
    inner[core] = mask[core]
    return np.flatnonzero(inner)


def find_valleys(intensity: np.ndarray, candidates: np.ndarray, aspect: np.ndarray, width: float) -> Valleys:
    """Look across the strongest curvature at each candidate, `width` voxels of the finest axis to each side.

    Candidates must lie more than `width` voxels inside the block.
    """
    found = np.empty((len(candidates), 5), np.float32)
    _look_across(intensity.reshape(-1), filters.strides(intensity), aspect, width, candidates, found)
    return Valleys(candidates, found[:, :3], found[:, 3], found[:, 4])


def spread(intensity: np.ndarray, valleys: Valleys, votes: np.ndarray, aspect: np.ndarray, length: float) -> np.ndarray:
    """Let each valley vote along a fan of rays in its own plane, the way that it closes.

    An endless sheet of votes of 1 sums to about 1.
    """
    seams, voting = np.zeros_like(intensity), votes > 0
    turns = np.column_stack([np.cos(FAN), np.sin(FAN)])
    _vote(
        intensity,
        valleys.voxels[voting],
        valleys.normals[voting],
        votes[voting].astype(np.float32),
        aspect,
        length,
        turns,
        seams,
    )
    return filters.smooth(seams, SEAM_SMOOTHING / aspect)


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
        z, y, x, found[row, 4] = _main_axis(zz, yy, xx, zy, zx, yx)
        nz, ny, nx = z / aspect[0], y / aspect[1], x / aspect[2]
        length = np.sqrt(nz * nz + ny * ny + nx * nx)
        found[row, 0], found[row, 1], found[row, 2] = nz / length, ny / length, nx / length
        step = max(1.0, width * length)
        ahead = behind = -np.inf
        for share in (0.6, 1.0):
            away = max(1.0, share * step)
            ahead = max(ahead, _interpolate(values, at, sz, sy, away * z, away * y, away * x))
            behind = max(behind, _interpolate(values, at, sz, sy, -away * z, -away * y, -away * x))
        found[row, 3] = min(ahead, behind)


@kernel
def _main_axis(zz: float, yy: float, xx: float, zy: float, zx: float, yx: float) -> tuple[float, ...]:
    """The unit eigenvector of a symmetric matrix's largest eigenvalue, and that eigenvalue."""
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
    return (z / length, y / length, x / length, mean + top) if length > 0 else (0.0, 0.0, 1.0, mean)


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
def _vote(
    intensity: np.ndarray,
    voxels: np.ndarray,
    normals: np.ndarray,
    votes: np.ndarray,
    aspect: np.ndarray,
    length: float,
    turns: np.ndarray,
    seams: np.ndarray,
) -> None:
    depth, height, width = seams.shape
    for row in range(len(voxels)):
        k, j, i = voxels[row] // (height * width), voxels[row] // width % height, voxels[row] % width
        nz, ny, nx = normals[row, 0], normals[row, 1], normals[row, 2]
        gz = (intensity[k + 1, j, i] - intensity[k - 1, j, i]) / aspect[0]
        gy = (intensity[k, j + 1, i] - intensity[k, j - 1, i]) / aspect[1]
        gx = (intensity[k, j, i + 1] - intensity[k, j, i - 1]) / aspect[2]
        bz, by, bx = ny * gx - nx * gy, nx * gz - nz * gx, nz * gy - ny * gz  # along the crease
        size = np.sqrt(bz * bz + by * by + bx * bx) + 1e-30
        bz, by, bx = bz / size, by / size, bx / size
        az, ay, ax = by * nx - bx * ny, bx * nz - bz * nx, bz * ny - by * nz  # into the contact
        vote = 1.5 * votes[row] / (length * len(turns))
        for ray in range(len(turns)):
            dz = (turns[ray, 0] * az + turns[ray, 1] * bz) / aspect[0]
            dy = (turns[ray, 0] * ay + turns[ray, 1] * by) / aspect[1]
            dx = (turns[ray, 0] * ax + turns[ray, 1] * bx) / aspect[2]
            for step in range(int(length)):
                z, y, x = k + 0.5 + step * dz, j + 0.5 + step * dy, i + 0.5 + step * dx
                if not (0 <= z < depth and 0 <= y < height and 0 <= x < width):
                    break
                seams[int(z), int(y), int(x)] += vote * (1 - (step / length) ** 2)
