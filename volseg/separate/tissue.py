"""The tissue at a voxel, for a seed that lies in no structure. Where the evidence knows none, the grey values tell."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from volseg.core.volume import Box, Volume
from volseg.features.samples import smoothed
from volseg.separate.scope import Scope
from volseg.workspace.blocks import bounds, corner, grown, overlap, read, whole

REACHES = (24, 48, 96)
"""Voxels round a seed in which its body is sought, in turn, until it fits."""
BLUR = 0.7
"""Voxels of the finest axis, against noise."""
AROUND = 4
"""Voxels round a seed that give its surroundings and the noise."""
ON_CREST = 0.4
"""The share of its height from which a voxel belongs to a ridge or a trough beside it."""
RAYS = 128
EDGE_NOISES, EDGE_SHARE, FAINT = 6.0, 0.4, 0.7
"""A ray ends at the first slope of so many times the median slope of all. If its own steepest is little more, a share
of that will do, down to a share of the first bound."""
FAINTEST = 0.05
"""In a scan with no noise, this share of the steepest slope is an edge."""
NEAR_EDGES = 30
"""The percentile of the edges' contrasts that bounds a tissue. A lower one leaks less, and stops at more texture."""
PITS = 2.5
"""Voxels of the finest axis: the radius of what is texture, and no edge."""
FEW_EDGES, OPEN_SIDE = 0.1, 1.5
"""With under this share of its edges on one side, a tissue's band is so many times as wide there as on the other."""


class Tissue(NamedTuple):
    """What a voxel is of: a `material` of the evidence, and unless that makes structures, a `band` of grey values."""

    material: int
    band: tuple[float, float] | None

    def includes(self, materials: np.ndarray, level: float) -> bool:
        """Whether a body of some materials, and of a mean grey value, is of this tissue."""
        return self.band[0] <= level <= self.band[1] if self.band else self.material in materials

    def mask(self, scope: Scope, box: Box) -> np.ndarray:
        return (
            _within_band(scope.evidence.volume, box, self.band) if self.band else scope.materials(box) == self.material
        )


def tissue_at(scope: Scope, voxel: np.ndarray) -> Tissue:
    material = int(scope.materials(bounds(voxel[None])).item())
    return Tissue(
        material, None if scope.evidence.materials[material].structure else _band(scope.evidence.volume, voxel)
    )


def _level_at(volume: Volume, voxel: np.ndarray) -> tuple[float, float]:
    """The grey value of a voxel's tissue, and of its surroundings. On something thin, the first is the crest's."""
    values = smoothed(volume, grown(bounds(voxel[None]), AROUND), BLUR)
    middle, near = float(np.median(values)), values[(slice(AROUND - 1, AROUND + 2),) * 3]
    own = float(near[1, 1, 1])
    crest = float(near.max() if own > middle else near.min())
    return crest if abs(own - middle) > ON_CREST * abs(crest - middle) else own, middle


def _band(volume: Volume, voxel: np.ndarray) -> tuple[float, float]:
    """The range of grey values of a tissue: from those at the first edge that each of many rays meets."""
    from scipy import ndimage

    aspect, reach = volume.grid.aspect, REACHES[-1]
    box = overlap(grown(bounds(voxel[None]), np.ceil(reach / aspect).astype(int)), whole(volume.grid.shape))
    heights = 1 - (2 * np.arange(RAYS) + 1) / RAYS
    angles = np.arange(RAYS) * np.pi * (3 - np.sqrt(5))
    directions = np.array([heights, *(np.sqrt(1 - heights**2) * f(angles) for f in (np.cos, np.sin))])
    places = (voxel - corner(box))[:, None, None] + (directions / aspect[:, None])[..., None] * np.arange(reach)
    values = np.asarray(volume.array[box])
    stencil = np.r_[np.eye(3), -np.eye(3)] / aspect
    rays = np.mean(
        [ndimage.map_coordinates(values, places + s[:, None, None], float, 1, "nearest") for s in stencil], 0
    )

    slopes = np.abs(np.diff(rays))
    least = max(EDGE_NOISES * np.median(slopes), FAINTEST * slopes.max())
    crests = (slopes > np.clip(EDGE_SHARE * slopes.max(axis=1, keepdims=True), FAINT * least, least)) & (
        slopes >= np.roll(slopes, -1, axis=1)
    )
    met, first = crests.any(axis=1), crests.argmax(axis=1)
    if not met.any():
        return -np.inf, np.inf
    before, beyond = (rays[met, (first[met] + step).clip(0, reach - 1)] for step in (-1, 2))
    edges = (before + beyond) / 2
    level, middle = _level_at(volume, voxel)
    if np.median(first[met]) > AROUND:
        level = float(np.median(rays[met][np.arange(reach) <= first[met, None] // 2]))
    elif abs(level - middle) > least:
        # Something thin: its crest varies with its thickness, and its edge lies half-way down.
        low, high = sorted(((level + middle) / 2, 2 * level - middle))
        return low, high
    widths = [
        np.percentile(np.abs(edges - level)[side], NEAR_EDGES) if side.mean() > FEW_EDGES else np.nan
        for side in (beyond < level, beyond >= level)
    ]
    below, above = np.nan_to_num(widths, nan=OPEN_SIDE * np.nanmax(widths))
    return level - below, level + above


def _within_band(volume: Volume, box: Box, limits: tuple[float, float]) -> np.ndarray:
    """The voxels of a box in a range, but not those that only pass through it on the ramp between two others."""
    from scipy import ndimage

    values = smoothed(volume, box, BLUR)
    below, above = values < limits[0], values > limits[1]
    return ~(below | above | ndimage.binary_dilation(below) & ndimage.binary_dilation(above))


def mended(body: np.ndarray, volume: Volume, box: Box, band: tuple[float, float]) -> np.ndarray:
    """With the rim that the blur has taken from it, and the pits and holes that its own texture has left."""
    from scipy import ndimage

    values, aspect = read(volume.array, box, np.float32), volume.grid.aspect
    body = body | ndimage.binary_dilation(body) & (values >= band[0]) & (values <= band[1])
    halo = np.ceil(PITS / aspect).astype(int)
    ball = (
        sum((np.arange(-h, h + 1).reshape(np.roll((-1, 1, 1), k)) * aspect[k]) ** 2 for k, h in enumerate(halo))
        <= PITS**2
    )
    closed = ndimage.binary_closing(np.pad(body, halo[:, None]), ball)
    return ndimage.binary_fill_holes(closed[tuple(slice(h, -h) for h in halo)])
