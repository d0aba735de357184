"""Bone in CT. A bone is not one intensity but a wall and all that it encloses, so a network says where it is."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from volseg.core.volume import Box, Volume
from volseg.evidence.ct.calibration import AIR, FAT, MUSCLE
from volseg.evidence.ct.network import WorkingScan
from volseg.evidence.ct.search import Findings, search
from volseg.evidence.protocol import Bodies, Cues, Material, Prior
from volseg.features import filters
from volseg.features.samples import smoothed
from volseg.workspace.blocks import Workspace, extent, grown, read, within

BONE, METAL = 400.0, 2800.0
"""Hounsfield units: a typical bone, and what not even enamel stays above."""
PLAIN_JOINT = 0.2
"""The network's nearness at which a joint is likely."""
COARSE, WALL_CONTRAST = 2.0, 600.0
"""Where a working voxel is so many of the scan's, the grey values place the surface: a wall outshines flesh by this."""
SMALLEST_BONE, SMALL_BONE = 90, 1100
"""Working voxels: in a person, the last bone of a little toe, and a bone of the wrist."""
DISC = 2.3
"""Working voxels: the gap between two segments of the coccyx."""
SURE, SURER = 0.6, 0.8
"""The mean share that a bone must have, and that a small one must: most false finds are small and hesitant."""
TABLE_BLUR, TABLE_AIR = 2.3, 0.6
"""What has more than this share of air within so many working voxels is the table or clothing, not flesh."""


class _Skeleton(Prior):
    def fragments(self, bodies: Bodies) -> np.ndarray:
        slightness = np.exp(-bodies.volume * (SMALLEST_BONE / SMALL_BONE / self.smallest))
        return super().fragments(bodies) | (bodies.probability < SURE + (SURER - SURE) * slightness)

    def adopts(self, host: np.ndarray, material: np.ndarray, intensity: np.ndarray) -> np.ndarray:
        """A speck as dense as metal is part of its bone."""
        return (host == material) | (host == material - 1)


@dataclass(frozen=True, eq=False)
class Bones:
    """Whole bones and any implants, with the air and the flesh round them. `bone` is that material's number."""

    scan: WorkingScan
    findings: Findings
    materials: tuple[Material, ...]
    prior: Prior
    bone: int

    @property
    def volume(self) -> Volume:
        return self.scan.volume

    def cues(self, box: Box, wanted: tuple[int, ...]) -> Cues:
        no_flesh = self.bone == 1 or min(wanted, default=0) >= self.bone
        material = np.zeros(extent(box), np.uint8) if no_flesh else self._flesh(box)
        if not (near := self.scan.near(self.findings.share, box)):
            return Cues(material)
        part, share = within(near, box), self._share(near)
        inside = share > 0.5
        np.copyto(material[part], self.bone, where=inside)
        if self.bone + 1 < len(self.materials):
            material[part] += inside & (read(self.volume.array, near) > self.materials[-1].level)
        probability, nearness = np.ones(extent(box), np.float32), np.zeros(extent(box), np.float32)
        np.copyto(probability[part], share, where=inside)
        if wanted:
            meeting = self.scan.nearness(self.findings.nearness, near, PLAIN_JOINT)
            np.copyto(nearness[part], meeting, where=material[part] == self.bone)
        return Cues(material, probability, nearness)

    def _share(self, box: Box) -> np.ndarray:
        """On the scan's grid. Detail that the working grid is too coarse for moves the surface to the grey values'."""
        share = self.scan.on_scan(self.findings.share, box)
        if self.scan.sizes.max() > COARSE:
            blur = 0.5 * np.sqrt((self.scan.sizes**2 - 1).clip(0))
            fine = smoothed(self.volume, outer := grown(box, filters.reach(blur)))
            detail = (fine - filters.smooth(fine, blur))[within(box, outer)] * (self.scan.grey.gain / WALL_CONTRAST)
            share += 4 * share * (1 - share) * detail.clip(-0.25, 0.25)
        return share

    def _flesh(self, box: Box) -> np.ndarray:
        """Air, fat or soft tissue."""
        blur, (air, fat, soft) = TABLE_BLUR * self.scan.sizes, (material.level for material in self.materials[:3])
        outer = grown(box, filters.reach(blur))
        intensity, core = smoothed(self.volume, outer), within(box, outer)
        empty = intensity < (air + fat) / 2
        body = ~empty[core] & (filters.smooth(empty.astype(np.float32), blur)[core] < TABLE_AIR)
        return body * (1 + (intensity[core] > (fat + soft) / 2).astype(np.uint8))


def find_bones(scan: WorkingScan, workspace: Workspace) -> Bones:
    findings, grey = search(scan, workspace), scan.grey
    materials = [Material("air", grey.medium, structure=False)]
    if grey.signs:
        air = (
            max(grey.intensity(AIR), grey.darkest) if "air" in grey.signs else grey.intensity(AIR)
        )  # a window clips it
        materials = [
            Material("air", air, structure=False),
            Material("fat", max(grey.intensity(FAT), (air + grey.medium) / 2), structure=False, context=True),
            Material("soft tissue", grey.medium, structure=False, context=True),
        ]
    bone = len(materials)
    materials.append(Material("bone", grey.intensity(BONE)))
    if findings.densest > METAL - MUSCLE:
        materials.append(Material("metal", grey.intensity(METAL)))
    # The network has weighed the grey values already, so they count for nothing more in the similarity.
    prior = _Skeleton(
        cut=2.5,
        spread=0.3,
        smallest=SMALLEST_BONE * scan.step**3,
        least_probability=SURE,
        splinter=0.03,
        gap=DISC * scan.step,
        contrast=np.inf,
    )
    return Bones(scan, findings, tuple(materials), prior, bone)
