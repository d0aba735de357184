"""The tissues of an MRI, and the calm, walled compartments of marrow among them that are its bones."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from volseg.core.volume import Box, Volume
from volseg.evidence.even.materials import nearest_level
from volseg.evidence.mri.anatomy import FAINTEST_TISSUE, SKIN
from volseg.evidence.protocol import Bodies, Cues, Material, Prior
from volseg.features import filters
from volseg.features.coarse import Coarse
from volseg.workspace.blocks import extent, grown, overlap, read, whole, within

NAMES = ("air", "dark", "middle", "bright")
AIR, DARK, MIDDLE, BRIGHT = range(4)
WALL_WIDTH, THINNEST_WALL = 0.95, 0.5
"""The blur over which a voxel's surroundings are compared: in units, and at least in voxels, to span thick slices."""
FADED = 2.0
"""Units at the scan's border in which the signal fades, so that every tissue looks like dark bone."""
BLACK = 0.15
"""The share of the middle tissue's signal that is added before a logarithm, so that black is not all contrast."""
DARK_MARROW = 0.1
"""Marrow's share of muscle's signal where fat is well suppressed. Brighter marrow is scaled down to it."""
CALM, STEEPNESS = 0.2, 6
"""The deviation of the log signal that marrow stays below and a bone's wall exceeds, and how sharply purity falls."""
BRIGHTEST_MARROW = 0.38
"""How far dark marrow reaches from its level towards muscle's: red marrow, in a shaft."""
CORE, RIM = 1.0, 2.0
"""In units: the blur that a calm core must outlast, and the one that carries it out to the bone's surface."""
FARTHEST, FADING = 0.02, 1.2
"""What that blur must leave at a voxel of marrow's level, and how much more as it brightens: cortex reaches far."""
THINNEST, LEAST_PURITY = 1.8, 0.45
"""The mean depth, in units, and the mean purity below which a body is a streak of fat or lines the skin."""
COMPACT, THICK = 0.08, 3.5
"""A bone's mean depth is this share of its volume's cube root (a ball's is 0.15), or else this many units."""
FATTY = 0.13
"""A thinner body that outshines the thick bones by this share of muscle's signal is fat laced with vessels."""
SMOOTH, LEAST_SHEET = 0.8, 1000.0
"""A sheet is kept from this many cubic units up if it is purer than fat, as white matter is, or is asked for."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Tissues(Prior):
    """Air and three tissues, in a scan whose bias field is undone. It is its own prior.

    Attributes
    ----------
    depth
        Voxels under the skin.
    unit, voxel
        Voxels in a unit of length (see `Anatomy`), and the volume of a voxel in such units.
    marrow
        The tissue that bones are sought in: DARK where fat is suppressed, else BRIGHT.
    """

    volume: Volume
    levels: np.ndarray
    noise: float
    depth: Coarse
    unit: float
    voxel: float
    marrow: int

    cut: float = 0.8
    """Walls have next to no purity, so the level at which bones part varies little."""
    spread: float = 0.3
    sheet: float = 1.0

    @property
    def prior(self) -> Prior:
        return self

    @property
    def materials(self) -> list[Material]:
        levels = self.levels.tolist()
        return [Material(name, levels[k], k in (DARK, self.marrow), k != AIR) for k, name in enumerate(NAMES)]

    @property
    def _middle(self) -> float:
        return float(self.levels[MIDDLE] - self.levels[AIR])

    def cues(self, box: Box, wanted: tuple[int, ...]) -> Cues:
        volume = self.volume
        depth = self.depth.on(box) / np.float32(self.unit)
        if not depth.any():
            return Cues(np.zeros(extent(box), np.uint8))
        scale = self.unit / volume.grid.aspect
        blur, wall = self.smoothing / volume.grid.aspect, np.maximum(WALL_WIDTH * scale, THINNEST_WALL)
        near = grown(box, (filters.reach(CORE * scale) + filters.reach(RIM * scale)) * (self.marrow == DARK))
        outer = grown(near, filters.reach(wall))
        raw = _unfaded(volume, widest := grown(outer, filters.reach(blur)), FADED * scale)
        intensity = _blurred(raw, blur)
        signal = (intensity - np.float32(self.levels[AIR])) / np.float32(self._middle)
        purity = self._calm(signal, wall) * (self.depth.on(near) / np.float32(SKIN * self.unit) - 1).clip(0, 1)

        material = nearest_level(intensity[within(box, outer)], self.levels[1:])[0] + 1
        if self.marrow == DARK:
            bone = self._dark_bone(signal[within(near, outer)], purity, scale, within(box, near))
            material = np.where(bone, np.uint8(DARK), material.clip(MIDDLE))
        faint = raw[within(box, widest)] < self.levels[AIR] + FAINTEST_TISSUE * self._middle
        # Suppressed fat is as faint as the air in the outline's folds, so only without it is air sought deeper.
        material[(depth < 1) | faint & (depth < SKIN * (1 if self.marrow == DARK else 2))] = AIR
        return Cues(material, nearness=1 - purity[within(box, near)])

    def fragments(self, bodies: Bodies) -> np.ndarray:
        """Fat has the signal of marrow, but lies in streaks and sheets, and under the skin."""
        depth, size = bodies.depth / self.unit, bodies.voxels * self.voxel
        marrow = bodies.material == self.marrow
        thick = marrow & (depth > THICK)
        bony = depth > COMPACT * np.cbrt(size)
        if self.marrow == DARK and thick.any():
            bony &= bodies.intensity < np.average(bodies.intensity[thick], weights=size[thick]) + FATTY * self._middle
        kept = (depth > THINNEST) & (bodies.purity > LEAST_PURITY) & (thick | bony | ~marrow)
        smooth = (bodies.material != DARK) & (bodies.purity > SMOOTH)
        asked_for = (bodies.material > DARK) & ~marrow
        return ~(kept | (smooth | asked_for) & (size > LEAST_SHEET))

    def adopts(self, host: np.ndarray, material: np.ndarray, intensity: np.ndarray) -> np.ndarray:
        return np.zeros(len(material), bool)

    @property
    def _darkest(self) -> float:
        """The dark tissue's share of the middle one's signal."""
        return float(self.levels[DARK] - self.levels[AIR]) / self._middle

    def _calm(self, signal: np.ndarray, wall: np.ndarray) -> np.ndarray:
        """1 where the log signal is even, 0 where it is not: at a dark cortex, a bright membrane or a step."""
        lift = max(0.0, (self._darkest - DARK_MARROW) / (1 - DARK_MARROW)) if self.marrow == DARK else 0.0
        log = np.log(((signal - lift) / (1 - lift)).clip(0) + np.float32(BLACK))
        mean = _blurred(log, wall)
        speckle = (self.noise / self._middle / (1 - lift)) ** 2 * np.exp(-2 * mean)
        variance = (_blurred(log * log, wall) - mean * mean - speckle).clip(0)
        return 1 / (1 + (variance / np.float32(CALM**2)) ** STEEPNESS)

    def _dark_bone(self, signal: np.ndarray, purity: np.ndarray, scale: np.ndarray, core: Box) -> np.ndarray:
        """The dark voxels round a calm, dark core. Tendons and marbled fat are as dark, but have none."""
        above = (signal - self._darkest) / (1 - self._darkest)
        dark = above < BRIGHTEST_MARROW
        cores = _blurred(purity * dark, CORE * scale) > 0.6
        return dark[core] & (_blurred(cores.astype(np.float32), RIM * scale) > FARTHEST + FADING * above[core].clip(0))


def _unfaded(volume: Volume, box: Box, rows: np.ndarray) -> np.ndarray:
    """A box in which the scan's last rows, and what lies past them, repeat the first row inside those."""
    shape = np.array(volume.grid.shape)
    inside = overlap(box, grown(whole(volume.grid.shape), -np.minimum(rows.astype(int), shape // 8)))
    margins = [(i.start - s.start, s.stop - i.stop) for i, s in zip(inside, box, strict=True)]
    return np.pad(read(volume.array, inside, np.float32), margins, "edge")


def _blurred(block: np.ndarray, sigma: np.ndarray) -> np.ndarray:
    """A blur, without the halo that it spoils."""
    valid = tuple(slice(h, n - h) for h, n in zip(filters.reach(sigma).tolist(), block.shape, strict=True))
    return np.ascontiguousarray(filters.smooth(block, sigma)[valid])
