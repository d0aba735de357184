"""What is to be separated, and where."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import reduce
from typing import TYPE_CHECKING

import numpy as np

from volseg.core.errors import VolsegError
from volseg.core.volume import Box, Grid
from volseg.evidence.protocol import Cues, Evidence
from volseg.features.samples import EVEN, Weights
from volseg.separate.basins import IN_SEAM
from volseg.separate.fields import CERTAIN
from volseg.workspace.blocks import Workspace, extent, occupied, whole

if TYPE_CHECKING:
    from volseg.features.envelope import Envelope

EDGE_PURITY = 0.3
"""The purity of a voxel that is as likely another material. Above 0, so that a thin wall still holds together."""


@dataclass(frozen=True, eq=False)
class Region:
    """Where to separate: where `mask` is not 0, inside `limits`, and where no data are `missing`.

    The limits are x0, x1, y0, y1, z0, z1 in LPS millimetres.
    """

    mask: np.ndarray | None = None
    limits: Sequence[float] | None = None
    missing: Callable[[Box], np.ndarray] | None = None

    @property
    def is_everything(self) -> bool:
        return self.mask is None and self.limits is None and self.missing is None

    def check(self, grid: Grid) -> None:
        """Refuse a box that misses the scan, as one in RAS or in voxels often does."""
        if self.limits is not None:
            corners = grid.to_points(np.argwhere(np.ones((2, 2, 2))) * np.subtract(grid.shape, 1))
            spans, limits = np.column_stack([corners.min(0), corners.max(0)]), np.reshape(self.limits, (3, 2))
            if ((limits.max(axis=1) < spans[:, 0]) | (limits.min(axis=1) > spans[:, 1])).any():
                whole = ",".join(f"{end:g}" for end in spans.ravel())
                raise VolsegError(f"the box lies outside the scan, which spans {whole} in LPS millimetres")

    def inside(self, grid: Grid, box: Box) -> np.ndarray:
        inside = np.ones(extent(box), bool) if self.mask is None else self.mask[box] != 0
        if self.limits is not None:
            z, y, x = np.ogrid[box]
            for row, (low, high) in zip(grid.affine, np.sort(np.reshape(self.limits, (3, 2))), strict=False):
                position = (row[0] * x + row[3]) + (row[1] * y + row[2] * z)
                inside &= (position >= low) & (position <= high)
        return inside if self.missing is None else inside & ~self.missing(box)


@dataclass(frozen=True, eq=False)
class Scope:
    """What is separated: the `wanted` materials of some evidence, inside a region.

    Bodies are found whole, and then only their voxels within the range of `intensity` are labelled. The background is
    wanted only as pores, which lie in the specimen's `envelope`.
    """

    evidence: Evidence
    wanted: tuple[int, ...]
    region: Region = field(default_factory=Region)
    weights: Weights = EVEN
    intensity: Sequence[float] | None = None
    envelope: Envelope | None = None

    @property
    def grid(self) -> Grid:
        return self.evidence.volume.grid

    @property
    def step(self) -> float:
        """The least difference between the levels of two materials."""
        steps = np.diff(np.unique([material.level for material in self.evidence.materials]))
        return float(steps.min()) if len(steps) else 1.0

    @property
    def contrast(self) -> float:
        """The unit of intensity."""
        return self.evidence.prior.contrast or self.step

    @property
    def oriented(self) -> bool:
        """Orientation comes from the gradient, so it goes with that weight."""
        return self.evidence.prior.oriented and self.weights.gradient > 0

    def materials(self, box: Box) -> np.ndarray:
        return self._cues(box, ()).material

    def enveloped(self, workspace: Workspace) -> Scope:
        """With the envelope, if the pores are wanted."""
        if 0 not in self.wanted:
            return self
        from volseg.features.envelope import find_envelope

        return replace(self, envelope=find_envelope(self._solid, self.grid, workspace))

    def _solid(self, box: Box) -> np.ndarray:
        solid = self.materials(box) > 0
        return solid & ~self.region.missing(box) if self.region.missing else solid

    def phase(self, box: Box, material: np.ndarray, inside: np.ndarray) -> np.ndarray:
        """The material plus 1 where it is wanted and `inside` the region. Open pores end at the envelope."""
        chosen = reduce(np.logical_or, (material == k for k in self.wanted), False) & inside
        if self.envelope and self.envelope.porous:
            chosen &= (material > 0) | self.envelope.inside(box)
        return (material + 1) * chosen

    def coded(self, box: Box) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The phase, the purity and the probability in a box, as `Fields` holds them."""
        if not (inside := self.region.inside(self.grid, box)).any():
            return inside.view(np.uint8), np.ones(inside.shape, np.uint8), inside.view(np.uint8)
        material, probability, nearness = self._cues(box, self.wanted)
        phase = self.phase(box, material, inside)
        purity, sure = np.ones_like(phase), np.zeros_like(phase)
        if part := occupied(phase > 0, whole(phase.shape)):
            # In place, since each pass over a block counts.
            clear = np.array(np.asarray(probability)[part] if np.ndim(probability) else probability, np.float32)
            apart = np.array(np.broadcast_to(nearness, phase.shape)[part], np.float32)
            if self.evidence.prior.least_probability:
                sure[part] = clear.clip(0, 1) * CERTAIN + 0.5
            if 0 in self.wanted:  # the probability of a pore is that it is not the air round the specimen
                sure[phase == 1] = CERTAIN * (self.envelope.inside(box)[phase == 1] if self.envelope else 1)
            clear *= 2 - 2 * EDGE_PURITY
            clear += 2 * EDGE_PURITY - 1
            clear.clip(EDGE_PURITY, 1, out=clear)
            np.subtract(1, apart, out=apart).clip(0, 1, out=apart)
            if self.weights != EVEN:
                clear, apart = clear**self.weights.intensity, apart**self.weights.gradient
            purity[part] += (clear * apart * 254).astype(np.uint8)  # never 0, so that every voxel has some density
            if self.evidence.prior.sheet < 1:
                phase[part] += IN_SEAM * ((apart < 1 - self.evidence.prior.sheet) & (phase[part] > 0))
        return phase, purity, sure

    def _cues(self, box: Box, wanted: tuple[int, ...]) -> Cues:
        """The evidence may be a user's, so what it says is checked before a kernel relies on it."""
        material, *others = self.evidence.cues(box, wanted)
        material, count = np.asarray(material), min(len(self.evidence.materials), IN_SEAM - 1)
        if (shapes := {material.shape, *(np.shape(cue) or extent(box) for cue in others)}) != {extent(box)}:
            raise VolsegError(f"the evidence gave cues of shapes {sorted(shapes)} for a box of shape {extent(box)}")
        if not 0 <= material.min() <= material.max() < count:
            raise VolsegError(f"the evidence gave materials {material.min()} to {material.max()}, but has {count}")
        if any(np.isnan(np.max(cue)) for cue in others):
            raise VolsegError("the evidence gave a probability or a nearness that is NaN")
        return Cues(material.astype(np.uint8, copy=False), *others)
