"""Which material each voxel is, and how purely: the only step that differs between kinds of scan."""

from __future__ import annotations

from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np

from volseg.core.volume import Box, Volume
from volseg.features import filters
from volseg.features.samples import EVEN, Samples, Weights, smoothed
from volseg.separate.seams import BLUNTEST_CREASE, find_valleys, margin, spread
from volseg.workspace.blocks import grown, within
from volseg.workspace.parallel import kernel

EDGE_REACH = 4
"""Voxels that an edge is followed, each way, to find the two materials that meet in it."""
PLATEAU = 0.3
"""An edge ends where its slope falls to this share of the steepest."""
SEAM_LENGTH = 10.0
"""Voxels over which a crease between two bodies is carried on into their contact."""
SEAM_STRENGTH = 20.0
"""Purity falls by e^-this on a whole sheet of creases; a contact ringed by them gets a third of that."""
CREASE_WIDTH = 2.0
"""Voxels to each side of a crease at which its walls are sought."""
FAINTEST_CREASE, PLAIN_CREASE = 0.04, 0.15
"""Shares of the contrast: how deep a crease must be to vote at all, and how much deeper for a whole vote."""
EDGE_PURITY = 0.3
"""The purity of a voxel midway between two materials. Above 0, so that a thin wall still holds together."""
THINNEST, LEAST_CORE = 1.25, 200
"""A body has a core if its voxels' depths beyond the first add up to the second, in voxels."""


class Bodies(NamedTuple):
    """Groups of voxels: their number; mean depth, intensity, purity and evidence; share of the scan's border;
    material; and the area that touches other materials.
    """

    voxels: np.ndarray
    depth: np.ndarray
    intensity: np.ndarray
    purity: np.ndarray
    evidence: np.ndarray
    border: np.ndarray
    material: np.ndarray
    contact: np.ndarray


@dataclass(frozen=True, eq=False)
class Phases:
    """Materials of even intensity, each voxel going to the nearest.

    Attributes
    ----------
    levels
        The intensity of each material, rising.
    names
        What each is called.
    solid
        Those that are separated into structures.
    smoothing
        The blur against noise, in voxels.
    noise
        What noise the blur leaves.
    context
        Those that surround the structures and are drawn faintly.
    softness
        How many times wider the scan's edges are than a sharp scan's. The lengths above grow with it.
    """

    levels: np.ndarray
    names: tuple[str, ...]
    solid: tuple[int, ...]
    smoothing: float
    noise: float
    context: tuple[int, ...] = ()
    softness: float = 1.0

    likely_cut: ClassVar[tuple[float, float]] = (2.0, 1.3)
    """Centre and spread of the heights at which bodies part. Joins inside one lie near 0, grazing contacts past 4."""
    splinter: ClassVar[float] = 0.0
    """A body below this share of a neighbour needs a plainer neck to count as a structure of its own."""
    seam_purity: ClassVar[float] = 0.0
    """Below this purity a voxel is an edge that depth is measured from."""

    @property
    def contrast(self) -> float:
        """The smallest step between two materials: the unit of intensity."""
        return float(np.diff(self.levels).min()) if len(self.levels) > 1 else 1.0

    def materials(self, volume: Volume, box: Box) -> np.ndarray:
        """The material (uint8) of each voxel of a box."""
        outer = grown(box, self._edge_reach)
        return self._nearest(smoothed(volume, outer, self.smoothing), within(box, outer))[0]

    def classify(self, volume: Volume, box: Box, weights: Weights = EVEN) -> tuple[np.ndarray, np.ndarray]:
        """`materials`, and each voxel's purity (float32): 1 inside a material, less at an edge, near 0 in a seam.

        The intensity's weight is the power of the first, the gradient's that of the second.
        """
        aspect = volume.grid.aspect
        seam_reach = (SEAM_LENGTH * self.softness / aspect).astype(int) + margin(aspect, CREASE_WIDTH * self.softness)
        outer = grown(box, np.maximum(seam_reach, self._edge_reach))
        intensity, core = smoothed(volume, outer, self.smoothing), within(box, outer)
        material, purity = self._nearest(intensity, core)
        if not np.isin(self.solid, np.arange(material.min(), material.max() + 1)).any():
            return material, purity
        evenness = (EDGE_PURITY + (1 - EDGE_PURITY) * purity) ** weights.intensity
        seams = self._seams(intensity, aspect)[core]
        return material, evenness * np.exp(-SEAM_STRENGTH * weights.gradient * seams)

    def evidence(self, samples: Samples) -> np.ndarray:
        """A sign (float32) of being a structure, whose mean over a body `foreign` can judge. Here there is none."""
        return np.zeros(samples.intensity.shape, np.float32)

    def foreign(self, bodies: Bodies) -> np.ndarray:
        """Which bodies are no structure, nor part of one: the air round it all."""
        return (bodies.material == 0) & (bodies.border > 0.5)

    def scraps(self, bodies: Bodies) -> np.ndarray:
        """Which bodies are at most part of a neighbour: a blur between a darker and a brighter material."""
        between = (bodies.material > 0) & (bodies.material < len(self.levels) - 1)
        off_level = nearest_level(bodies.intensity, self.levels)[0] != bodies.material
        coreless = (bodies.depth - THINNEST * self.softness) * bodies.voxels < LEAST_CORE * self.softness**4
        return (between | off_level) & coreless & (bodies.contact > 0.1 * bodies.voxels / self.softness)

    def adopts(self, material: np.ndarray, intensity: np.ndarray) -> np.ndarray:
        """Whether a scrap of some intensity is part of a structure that it touches, rather than of the background."""
        return (material > 0) & (intensity - self.levels[0] > 0.45 * (self.levels[material] - self.levels[0]))

    @property
    def _edge_reach(self) -> int:
        return round(EDGE_REACH * self.softness)

    def _nearest(self, intensity: np.ndarray, core: Box) -> tuple[np.ndarray, np.ndarray]:
        material, purity = nearest_level(intensity[core], self.levels)
        if len(self.levels) > 2:
            between = np.flatnonzero((material > 0) & (material < len(self.levels) - 1))
            voxels = np.arange(intensity.size, dtype=np.int32).reshape(intensity.shape)[core].ravel()[between]
            flat = intensity.reshape(-1), material.reshape(-1), purity.reshape(-1)
            _take_sides(
                between, voxels, *flat, filters.strides(intensity), self.levels.astype(np.float32), self._edge_reach
            )
        return material, purity

    def _seams(self, intensity: np.ndarray, aspect: np.ndarray) -> np.ndarray:
        """Creases of a darker material between two bodies of a brighter one, carried on into their contact."""
        # Between two pores it is the other way round.
        intensity, levels = (-intensity, -self.levels[::-1]) if self.solid == (0,) else (intensity, self.levels)
        least = max(FAINTEST_CREASE * self.contrast, 2 * self.noise)
        hollow = filters.laplacian(intensity) > least / self.softness**2
        hollow &= intensity > float(levels[0] + 0.25 * self.contrast)
        valleys = find_valleys(intensity, hollow, aspect, CREASE_WIDTH * self.softness, least)
        slope = valleys.slopes * self.softness
        # A thin dense wall stays below its level, but its steep edge tells the contrast.
        walls = nearest_level(valleys.walls, levels)[0]
        contrast = np.maximum(np.diff(levels, prepend=levels[0] - 1)[walls], EDGE_REACH * slope)
        faintest = np.maximum(FAINTEST_CREASE * contrast, least)
        rise = valleys.walls - intensity.ravel()[valleys.voxels] - BLUNTEST_CREASE * slope - faintest
        votes = (rise / (PLAIN_CREASE * contrast)).clip(0, 1) * (walls > 0)
        return spread(intensity, valleys, votes, aspect, SEAM_LENGTH * self.softness)


def nearest_level(intensity: np.ndarray, levels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The nearest level to each intensity, and a purity that is 0 midway between two and 1 at or beyond a level."""
    material, purity = np.zeros(intensity.shape, np.uint8), np.ones(intensity.shape, np.float32)
    for low, high in zip(levels.tolist(), levels[1:].tolist(), strict=False):
        offset = intensity - (low + high) / 2
        material += offset > 0
        np.minimum(purity, np.abs(offset, out=offset) * (2 / (high - low)), out=purity)
    return material, purity


@kernel
def _take_sides(
    rows: np.ndarray,
    voxels: np.ndarray,
    intensity: np.ndarray,
    material: np.ndarray,
    purity: np.ndarray,
    stride: np.ndarray,
    levels: np.ndarray,
    reach: int,
) -> None:
    """Give each voxel on an edge between a darker and a brighter material than its own to one of those two."""
    for k in range(len(rows)):
        voxel, own = voxels[k], material[rows[k]]
        low = high = intensity[voxel]
        for axis in range(3):
            rise = intensity[voxel + stride[axis]] - intensity[voxel - stride[axis]]
            uphill = stride[axis] if rise > 0 else -stride[axis]
            if abs(rise) * reach > 0.4 * (levels[own + 1] - levels[own - 1]):
                foot = _edge_end(intensity, voxel, -uphill, -1, abs(rise) / 2, reach)
                top = _edge_end(intensity, voxel, uphill, 1, abs(rise) / 2, reach)
                if top - foot > high - low:
                    low, high = foot, top
        darker = brighter = own
        while darker > 0 and low < (levels[darker] + levels[darker - 1]) / 2:
            darker -= 1
        while brighter < len(levels) - 1 and high > (levels[brighter] + levels[brighter + 1]) / 2:
            brighter += 1
        if darker < own < brighter:
            material[rows[k]], purity[rows[k]] = brighter if intensity[voxel] > (low + high) / 2 else darker, 0.0


@kernel
def _edge_end(intensity: np.ndarray, voxel: int, step: int, sign: int, steepest: float, reach: int) -> float:
    """The intensity at which an edge levels off, walking from a voxel."""
    for _ in range(reach):
        change = sign * (intensity[voxel + step] - intensity[voxel])
        if change > 0:
            voxel += step
        if change < PLATEAU * steepest:
            break
        steepest = max(steepest, change)
    return intensity[voxel]
