"""Bone in a calibrated CT scan of a body. A bone is not one intensity: it is a bright wall and all that it encloses."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from volseg.core.volume import Box, Grid, Volume
from volseg.evidence.ct.joints import find_joints
from volseg.evidence.ct.marrow import AIR_BELOW, Scan, find_marrow
from volseg.evidence.even.materials import EvenMaterials
from volseg.evidence.protocol import Cues, Material, Prior
from volseg.features.coarse import Coarse, pooled
from volseg.features.samples import SMOOTHING, smoothed
from volseg.features.subsample import Subsample
from volseg.workspace.blocks import Store, Workspace, occupied, read, within

AIR, FAT, SOFT_TISSUE, BONE = range(4)
LEVELS = np.array([-1000.0, -100.0, 45.0, 400.0])
"""In Hounsfield units, as are the next three."""
FLESH_BINS = np.arange(-160, 130, 10)
RANGES = ((-140, -60), (-60, 10), (10, 90))
"""Of fat, of the trough between, and of muscle: what shows a scan to be of a body."""
AIR_RANGE = (-1100, -900)
WATER_LEVELS = (0.0, 1024.0, 1000.0)
"""Where water may lie: unsigned files keep the scanner's offset."""
HUMAN_VOXELS = (0.1, 8.0)
"""Millimetres. Outside this range the animal, or the unit, is another, and a voxel is taken for a millimetre."""
WORKING_VOXEL = 1.15
"""Millimetres. Finer voxels are pooled up to this size to find marrow and joints, which are no finer."""
MOST_NOISE = 12.0
"""Hounsfield units that the blur may leave in muscle."""
SMALLEST_BONE = 200.0
"""Cubic millimetres: about the last bone of a little toe."""
PLAIN = 0.96
"""The probability of bone that is neither dense, which makes it 1, nor near the air, which lowers it."""
LEAST_DENSE, UNDER_FLESH = 0.015, 0.1
"""The least share of a bone that is dense, and the share of air nearby beyond which a voxel counts against it."""
THINNEST_BONE = 0.6
"""Millimetres of mean depth. Thinner things are calcified vessels, markers and the table's skin."""
TABLE = 0.6
"""Flesh with more than this share of air near it is the table or clothing."""


@dataclass(frozen=True, eq=False)
class Bones:
    """Air, fat, soft tissue and whole bones.

    Attributes
    ----------
    purity
        On the working grid: 0 outside bone, from 1 in a joint to 255 inside it.
    airy
        The share of air near each voxel of the scan.
    """

    volume: Volume
    materials: tuple[Material, ...]
    prior: Prior
    purity: Coarse
    airy: Coarse

    def cues(self, box: Box, wanted: tuple[int, ...]) -> Cues:
        bone, purity = self._bone(box)
        material = bone * np.uint8(BONE)
        if wanted != (BONE,):
            flesh = EvenMaterials(self.volume, self.materials[:BONE], self.prior.smoothing).cues(box, ()).material
            material = np.where(bone, material, flesh * (self.airy.on(box) < TABLE))
        probability = np.ones(bone.shape, np.float32)
        if BONE in wanted and (near := occupied(bone, box)):
            # A bone has some dense wall, which a vessel full of contrast lacks, and lies under flesh, unlike the table.
            dense = (self.materials[SOFT_TISSUE].level + self.materials[BONE].level) / 2
            exposed = (self.airy.on(near) - UNDER_FLESH).clip(0) / np.float32(UNDER_FLESH)
            signs = (smoothed(self.volume, near, self.prior.smoothing) > dense) - exposed
            np.copyto(probability[within(near, box)], PLAIN + (1 - PLAIN) * signs, where=bone[within(near, box)])
        return Cues(material, probability, (1 - purity) * bone)

    def _bone(self, box: Box) -> tuple[np.ndarray, np.ndarray]:
        if (self.purity.factors == 1).all():
            purity = read(self.purity.values, box)
            return purity > 0, purity * np.float32(1 / 255)
        share = self.purity.on(box, lambda purity: purity > 0)
        return share > 0.5, (self.purity.on(box) / (255 * share.clip(0.5))).clip(0, 1)


def water_level(subsample: Subsample, modality: str | None) -> float | None:
    """The intensity of water, if a scan is a calibrated CT of flesh with bone in it."""
    for water in WATER_LEVELS if modality in (None, "CT") else ():
        units = subsample.intensity - np.float32(water)
        body = units > AIR_BELOW
        if not len(units) or np.mean(units > 250) < 1e-4:
            continue
        # Every edge against air passes through the values of fat, so only flat samples count.
        flat = units[body & (subsample.gradient <= 2 * np.quantile(subsample.gradient[body], 0.25))]
        shares = np.histogram(flat, FLESH_BINS)[0] / len(flat)
        fat, between, muscle = (shares[(FLESH_BINS[:-1] >= low) & (FLESH_BINS[:-1] < high)] for low, high in RANGES)
        lean = modality == "CT" and body.all()  # a crop from deep inside a limb
        fleshy = shares.sum() > 0.5 and muscle.sum() > 0.03 and (fat.sum() > 0.001 or lean)
        # Noise round 0 has such values too, and an offset is a guess: so each needs a further sign.
        two_tissues = between.min() < 0.5 * min(fat.max(), muscle.max())
        in_air = not body.all() and AIR_RANGE[0] < np.median(units[~body]) < AIR_RANGE[1]
        if fleshy and (two_tissues and in_air if water else two_tissues or in_air or modality == "CT"):
            return water
    return None


def find_bones(volume: Volume, subsample: Subsample, water: float, workspace: Workspace) -> Bones:
    """Find the marrow and the joints of a scan for which `water_level` gave a level."""
    grid = volume.grid
    human = grid.spacing_known and HUMAN_VOXELS[0] <= min(grid.spacing) <= HUMAN_VOXELS[1]
    steps = grid.steps if human else grid.aspect
    factors = np.maximum(WORKING_VOXEL // steps, 1).astype(int)
    muscle = np.abs(subsample.intensity - (water + LEVELS[SOFT_TISSUE])) < 40
    noise = float(np.quantile(subsample.gradient[muscle], 0.3)) * subsample.step if muscle.any() else 0.0
    # Noise falls about as the first power of the blur, and as much again for pooling.
    smoothing = float(np.clip(SMOOTHING * noise / (MOST_NOISE * factors.max()), SMOOTHING, 3 * SMOOTHING))

    units: Any = _InUnits(volume.array, factors, water)
    scan = Scan(Volume(units, Grid(units.shape, tuple((steps * factors)[::-1]))), smoothing)
    parts, airy = find_marrow(scan, workspace)
    air, fat, soft, bone = (LEVELS + water).tolist()
    materials = (
        Material("air", air, structure=False),
        Material("fat", fat, structure=False, context=True),
        Material("soft tissue", soft, structure=False, context=True),
        Material("bone", bone),
    )
    prior = Prior(
        cut=2.4,
        spread=0.4,
        smallest=SMALLEST_BONE * grid.voxel_volume / steps.prod(),
        thinnest=0.5 + THINNEST_BONE / steps.min(),
        least_probability=PLAIN + (1 - PLAIN) * LEAST_DENSE,
        splinter=0.02,
        smoothing=smoothing * factors.max(),
    )
    purity = Coarse(find_joints(scan, parts, workspace), factors)
    return Bones(volume, materials, prior, purity, airy._replace(factors=airy.factors * factors))


@dataclass(frozen=True, eq=False)
class _InUnits:
    """A scan read in Hounsfield units on the working grid."""

    array: Store
    factors: np.ndarray
    water: float

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple((-(-np.array(self.array.shape) // self.factors)).tolist())

    def __getitem__(self, cells: Box) -> np.ndarray:
        box = tuple(slice(s.start * f, s.stop * f) for s, f in zip(cells, self.factors.tolist(), strict=True))
        units = pooled(read(self.array, box, np.float32), self.factors)
        units -= self.water
        return np.maximum(units, float(LEVELS[AIR]), out=units)
