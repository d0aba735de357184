"""Each voxel goes to the nearest level, and the creases between bodies say where two meet."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from volseg.core.volume import Box, Volume
from volseg.evidence.protocol import Bodies, Cues, Material, Prior
from volseg.features import filters
from volseg.features.samples import SMOOTHING, smoothed
from volseg.features.sheets import bends, find_valleys, margin, spread
from volseg.workspace.blocks import corner, grown, read, within
from volseg.workspace.parallel import kernel

EDGE_REACH = 4
"""Voxels that an edge is followed, each way, to find the two materials that meet in it."""
PLATEAU = 0.3
"""An edge ends where its slope falls to this share of the steepest."""
AROUND, SHARPENING = 2.0, 1.5
"""What a voxel has over the mean of six, so many voxels round it, is added so many times. That is nothing at a straight
edge, and puts the surface of a plate or a fibre where it was before the blur."""
CLEAR_OF_NOISE = 4.5
SEAM_LENGTH = 10.0
"""Voxels over which a crease between two bodies is carried on into their contact."""
SEAM_STRENGTH = 20.0
"""Nearness is 1 - e^-this on a whole sheet of creases; a contact ringed by them gets a third of that."""
CREASE_WIDTH = 2.0
"""Voxels to each side of a crease at which its walls are sought."""
FAINTEST_CREASE, PLAIN_CREASE = 0.04, 0.15
"""Shares of the contrast: how deep a crease must be to vote at all, and how much deeper for a whole vote."""
BLUNTEST_CREASE, RIGHT_ANGLE = 0.12, 0.8
"""A crease's walls rise by more than so many gradients, which a bore's or a fillet's do not; an acute one's do by the
second number."""
BEND_LENGTH, PLAIN_BEND = 4.5, 0.06
"""Parts are made with straight right angles, so a blunt crease votes only if it bends round a contact: if, so many
voxels along it, the intensity has fallen by this share of the contrast."""
FEEBLEST = 0.05
"""Lesser votes are many, and add up to little."""
BESIDE = 3.0
"""Voxels to each side of a seam at which a gap across its way ends it, so that a ring does not cut its shaft."""
BLUNT_SEAM = 0.06
"""The most that blunt creases add up to: enough to part grains in a pack, but no pin from its plate."""
THINNEST, LEAST_CORE = 1.25, 200
"""A body has a core if its voxels' depths beyond the first add up to the second, in voxels."""
CONVEX = 0.85
"""A grain of this solidity needs less. Blur wraps round what it lies on."""


@dataclass(frozen=True, eq=False, kw_only=True)
class _BlurIsNoBody(Prior):
    """The partial volume between a darker and a brighter material has the level of one between them, but no core."""

    levels: np.ndarray
    softness: float

    def fragments(self, bodies: Bodies) -> np.ndarray:
        between = (bodies.material > 0) & (bodies.material < len(self.levels) - 1)
        off_level = nearest_level(bodies.intensity, self.levels) != bodies.material
        coreless = (bodies.depth - THINNEST * self.softness) * bodies.voxels < LEAST_CORE * self.softness**4
        grain = (bodies.solidity > CONVEX) & (bodies.depth > THINNEST * self.softness)
        return (between | off_level) & coreless & ~grain & (bodies.contact > 0.1 * bodies.voxels / self.softness)

    def adopts(self, host: np.ndarray, material: np.ndarray, intensity: np.ndarray) -> np.ndarray:
        return np.where(
            host > 0, intensity - self.levels[0] > 0.45 * (self.levels[host] - self.levels[0]), material == 0
        )


@dataclass(frozen=True, eq=False)
class EvenMaterials:
    """The evidence for materials of even intensity.

    Attributes
    ----------
    smoothing, noise
        The blur in voxels, and the noise that it leaves.
    softness
        How many times wider the scan's edges are than a sharp scan's. The lengths above grow with it.
    thresholded
        Whether the voxels are taken as they are, so that no blur thins a part away.
    notes
        Which artefacts were undone.
    sharpening
        With 0, a material's borders are fixed intensities.
    """

    volume: Volume
    materials: Sequence[Material]
    smoothing: float = SMOOTHING
    noise: float = 0.0
    softness: float = 1.0
    thresholded: bool = False
    notes: tuple[str, ...] = ()
    sharpening: float = SHARPENING

    @cached_property
    def levels(self) -> np.ndarray:
        return np.array([material.level for material in self.materials])

    @cached_property
    def prior(self) -> Prior:
        kind = Prior if self.thresholded else partial(_BlurIsNoBody, levels=self.levels, softness=self.softness)
        return kind(cut=1.7, spread=1.15, sheet=1, smoothing=self.smoothing, oriented=True, lattices=True)

    def cues(self, box: Box, wanted: tuple[int, ...]) -> Cues:
        aspect = self.volume.grid.aspect
        seam_reach = (SEAM_LENGTH * self.softness / aspect).astype(int) + margin(aspect, CREASE_WIDTH * self.softness)
        outer = grown(box, np.maximum(seam_reach * bool(wanted), self._edge_reach))
        intensity, core = smoothed(self.volume, outer, self.smoothing), within(box, outer)
        material = self._nearest(intensity, core, box)
        if len(self.levels) == 1 or not np.isin(wanted, np.arange(material.min(), material.max() + 1)).any():
            return Cues(material)
        seams = self._seams(intensity, core, pores=wanted == (0,))
        seams *= -SEAM_STRENGTH
        return Cues(material, nearness=np.subtract(1, np.exp(seams, out=seams), out=seams))

    @property
    def _edge_reach(self) -> int:
        return round(EDGE_REACH * self.softness)

    def _nearest(self, intensity: np.ndarray, core: Box, box: Box) -> np.ndarray:
        if self.thresholded:
            return nearest_level(read(self.volume.array, box, np.float32), self.levels)
        material = nearest_level(intensity[core], self.levels)
        if len(self.levels) > 1:
            steps = np.maximum(np.round(AROUND * self.softness / self.volume.grid.aspect), 1).astype(int)
            # As much as leaves the noise so far below the next material.
            gains = (np.diff(self.levels) / (2 * CLEAR_OF_NOISE * self.noise + 1e-30) - 1).clip(0, self.sharpening)
            gains *= [not material.structure for material in self.materials[:-1]]  # a solid's texture is no thin body
            grid = filters.strides(intensity), steps, corner(core), self._edge_reach
            _decide_locally(intensity.reshape(-1), *grid, self.levels.astype(np.float32), gains, material)
        return material

    def _seams(self, intensity: np.ndarray, core: Box, pores: bool) -> np.ndarray:
        """Creases of a darker material between two bodies of a brighter one, carried on into their contact."""
        # Between two pores it is the other way round.
        intensity, levels = (-intensity, -self.levels[::-1]) if pores else (intensity, self.levels)
        aspect, step = self.volume.grid.aspect, float(np.diff(levels).min())
        least = max(FAINTEST_CREASE * step, 2 * self.noise)
        darkest = levels[0] + 0.25 * step
        valleys = find_valleys(
            intensity, aspect, CREASE_WIDTH * self.softness, least, least / self.softness**2, darkest
        )
        slope = valleys.slopes * self.softness
        # A thin dense wall stays below its level, but its steep edge tells the contrast.
        walls = nearest_level(valleys.walls, levels)
        contrast = np.maximum(np.diff(levels, prepend=levels[0] - 1).astype("f4")[walls], EDGE_REACH * slope)
        faintest = np.maximum(FAINTEST_CREASE * contrast, least)
        rise = valleys.walls - intensity.ravel()[valleys.voxels] - BLUNTEST_CREASE * slope - faintest
        straight = 1 - (bends(intensity, valleys, aspect, BEND_LENGTH * self.softness) / (PLAIN_BEND * contrast)).clip(
            0, 1
        )
        bluntness = (RIGHT_ANGLE - BLUNTEST_CREASE) * slope
        votes, acute = (
            ((rise - less) / (PLAIN_CREASE * contrast)).clip(0, 1) for less in (straight * bluntness, bluntness)
        )
        both = np.where((votes > FEEBLEST) & (walls > 0), votes - acute + 1j * acute, 0)
        lengths = SEAM_LENGTH * self.softness, BESIDE * self.softness
        blunt, sharp = spread(intensity.shape, valleys, both, aspect, *lengths, core)
        return np.add(blunt.clip(max=BLUNT_SEAM, out=blunt), sharp, out=sharp)


def nearest_level(intensity: np.ndarray, levels: np.ndarray) -> np.ndarray:
    material = np.zeros(intensity.shape, np.uint8)
    for border in ((levels[1:] + levels[:-1]) / 2).tolist():
        material += intensity > border
    return material


@kernel
def _decide_locally(
    intensity: np.ndarray,
    stride: np.ndarray,
    steps: np.ndarray,
    start: np.ndarray,
    reach: int,
    levels: np.ndarray,
    gains: np.ndarray,
    material: np.ndarray,
) -> None:
    """Undo what blur does to the nearest level. `material` begins at `start` in the flat `intensity`."""
    for k in range(material.shape[0]):
        for j in range(material.shape[1]):
            first = (start[0] + k) * stride[0] + (start[1] + j) * stride[1] + start[2]
            for i in range(material.shape[2]):
                voxel, own = first + i, int(material[k, j, i])
                if own == len(gains):
                    continue
                side = _side(intensity, voxel, stride, reach, levels, own) if own else -1
                if side >= 0:
                    material[k, j, i] = side
                    continue
                # A thin plate or a fibre stays below its level, but stands out of what lies round it.
                value, half = intensity[voxel], (levels[own + 1] - levels[own]) / 2
                if (value - levels[own]) * (1 + gains[own]) > half:
                    around = 0.0
                    for axis in range(3):
                        step = steps[axis] * stride[axis]
                        around += (intensity[voxel - step] + intensity[voxel + step]) / 6
                    beyond = (value + gains[own] * (value - max(around, levels[own])) - levels[own]) / half - 1
                    last = own + 1 == len(gains)
                    if beyond > 0 and (last or _side(intensity, voxel, stride, reach, levels, own + 1) < 0):
                        material[k, j, i] = own + 1


@kernel
def _side(intensity: np.ndarray, voxel: int, stride: np.ndarray, reach: int, levels: np.ndarray, own: int) -> int:
    """For a voxel on an edge between a darker and a brighter material than its own, one of those two; or else -1."""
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
        return brighter if intensity[voxel] > (low + high) / 2 else darker
    return -1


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
