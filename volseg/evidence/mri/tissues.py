"""Bones, cartilage and menisci in MRI. Their signals change with the sequence, so a network says where they are."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from volseg.core.volume import Box, Volume
from volseg.evidence.even.materials import nearest_level
from volseg.evidence.mri.femoral_cartilage import on_the_femur
from volseg.evidence.mri.marrow import Marrow, learn_marrow
from volseg.evidence.mri.network import TISSUES, Findings, WorkingScan, search
from volseg.evidence.mri.signal import Signal
from volseg.evidence.protocol import Bodies, Cues, Material, Prior
from volseg.features.samples import smoothed
from volseg.workspace.blocks import Workspace, extent, within

FLESH = ("air", "dark", "middle", "bright")
"""The materials that are told by their signal. `TISSUES` follow them."""
BONE = len(FLESH)
DARKER, BRIGHTER = 0.45, 1.6
"""The third tissue is too thin to measure. Against the middle one: fluid and cortex; or else fluid and cartilage."""
UNDIVIDED = ("femoral cartilage", "patellar cartilage", "meniscus")
"""The two tibial plates may seem to meet between the spines of the tibia, and must then be parted."""
PLAIN_JOINT = 0.06
"""The network's nearness at which a joint is likely."""
SMALLEST_BONE, SMALLEST_PLATE, LEAST_CARTILAGE, FILM = 1500, 450, 1000, 1.4
"""Working voxels."""
LEAST_BONE = 0.01
"""The share of a limb or a trunk that is plainly bone, at least."""
SURE_BONE, SURE_PLATE = 0.7, 0.56
"""The mean share that a body must have. A plate is nearly all surface."""
VOID, SURE_VOID = 1 / 3, 0.85
"""A bone with less than the first share of the signal of marrow must have the second."""


@dataclass(frozen=True, eq=False, kw_only=True)
class _Joint(Prior):
    """`void` is the intensity below which a body is more like a loop of bowel full of gas than like marrow."""

    void: float

    def foreign(self, bodies: Bodies) -> np.ndarray:
        """Flesh that passes for bone is hesitant, and is no part of a bone that it touches."""
        needed = np.where(bodies.intensity < self.void, SURE_VOID, SURE_BONE)
        hesitant = (bodies.material == BONE) & (bodies.probability < needed)
        return super().foreign(bodies) | hesitant & ~self._slight(bodies)

    def fragments(self, bodies: Bodies) -> np.ndarray:
        return super().fragments(bodies) | self._slight(bodies)

    def _slight(self, bodies: Bodies) -> np.ndarray:
        return (bodies.material == BONE) & (bodies.volume < self.smallest * SMALLEST_BONE / SMALLEST_PLATE)


@dataclass(frozen=True, eq=False, kw_only=True)
class _Organ(Prior):
    """The fluid over a brain would hide it. `film` is the mean depth of such fluid, in voxels."""

    film: float

    def foreign(self, bodies: Bodies) -> np.ndarray:
        return super().foreign(bodies) | (bodies.material == FLESH.index("dark")) & (bodies.depth < self.film)


@dataclass(frozen=True, eq=False)
class Tissues:
    """`volume` has its bias field undone."""

    volume: Volume
    scan: WorkingScan
    findings: Findings
    materials: list[Material]
    prior: Prior
    marrow: Marrow | None = None

    def cues(self, box: Box, wanted: tuple[int, ...]) -> Cues:
        material = np.zeros(extent(box), np.uint8)
        if min(wanted, default=0) < BONE:
            levels = np.array([each.level for each in self.materials[:BONE]])
            material = nearest_level(smoothed(self.volume, box), levels)
        if not self.findings.shares:
            return Cues(material)
        total, most, nearness = np.zeros((3, *extent(box)), np.float32)
        tissue = np.zeros_like(material)
        for number, store in enumerate(self.findings.shares, BONE):
            if near := self.scan.near(store, box):
                part = within(near, box)
                share = self.marrow.share(near) if self.marrow and number == BONE else self.scan.on_scan(store, near)
                share *= share > 0.25  # or it would matter where the box ends
                np.copyto(tissue[part], number, where=share > most[part])
                np.maximum(most[part], share, out=most[part])
                total[part] += share
        inside = total > 0.5
        np.copyto(material, tissue, where=inside)
        if wanted and (near := self.scan.near(self.findings.shares[0], box)):
            part, meeting = within(near, box), self.scan.nearness(self.findings.nearness, near, PLAIN_JOINT)
            np.copyto(nearness[part], meeting, where=material[part] == BONE)
        return Cues(material, np.where(inside, total.clip(max=1), np.float32(1)), nearness)


def find_tissues(scan: WorkingScan, signal: Signal, workspace: Workspace) -> Tissues:
    """With no bone, as in a brain, the tissues that their signals tell apart are the structures."""
    findings = search(scan, signal.body, workspace)
    body = np.count_nonzero(np.asarray(signal.body.values)) * np.prod(signal.body.factors / scan.sizes)
    if findings.plain[0] < max(SMALLEST_BONE, LEAST_BONE * body):
        materials = [each._replace(structure=each.context) for each in _flesh(signal, suppressed=False)]
        film = FILM * scan.step / min(scan.volume.grid.spacing)
        organ = _Organ(smallest=SMALLEST_BONE * scan.step**3, undivided=tuple(range(BONE)), film=film)
        return Tissues(signal.evened, scan, findings._replace(shares=[]), materials, organ)

    # Without the femur's plate, which is the largest, this is no knee or no sequence for cartilage.
    shows_cartilage = findings.plain[1] > LEAST_CARTILAGE
    findings = on_the_femur(findings) if shows_cartilage else findings._replace(shares=findings.shares[:1])
    materials = _flesh(signal, suppressed=findings.levels[0] - signal.air < signal.low)
    materials += map(Material, TISSUES[: len(findings.shares)], findings.levels.tolist())
    prior = _Joint(
        void=signal.air + VOID * float(findings.levels[0] - signal.air),
        cut=1.7,
        spread=0.3,
        smallest=SMALLEST_PLATE * scan.step**3,
        least_probability=SURE_PLATE,
        splinter=0.03,
        contrast=np.inf,
        undivided=tuple(BONE + TISSUES.index(name) for name in UNDIVIDED),
    )
    marrow = learn_marrow(scan, findings.shares[0], signal, workspace)
    return Tissues(signal.evened, scan, findings, materials, prior, marrow)


def _flesh(signal: Signal, suppressed: bool) -> list[Material]:
    """Muscle is the middle tissue, whether fat outshines it or is `suppressed`, as dark marrow shows."""
    _, air, low, high, _ = signal
    signals = (0, low, high, BRIGHTER * high) if suppressed else (0, DARKER * low, low, high)
    return [Material(name, air + above, False, above > 0) for name, above in zip(FLESH, signals, strict=True)]
