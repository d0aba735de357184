"""Partitions of the voxels that are no tree: by material, and by the granules of the second paper."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from volseg.core.volume import Box
from volseg.features.samples import extract
from volseg.separate.basins import Basins
from volseg.separate.fields import Fields
from volseg.separate.graph import build_graph
from volseg.separate.scope import Scope
from volseg.separate.separation import Separation, narrowed
from volseg.workspace.blocks import Store, Workspace, corner, tiles

SUBSAMPLE = 20_000
"""Voxels that granules are fitted on."""
GRANULARITY = 1.0
"""The largest radius of a granule at level 0: one step between materials, or a quarter of the scan."""
MOST_GRANULES = 2_000
"""The finest partition that is fitted, to stay within seconds."""

Numbering = Callable[[Box, np.ndarray], np.ndarray]
"""The part (from 1) of each voxel of a box, given its phase; 0 where that is 0."""


@dataclass(frozen=True, eq=False)
class Partitioner:
    """Cuts the wanted materials into parts that are taken as they are."""

    scope: Scope

    def by_material(self, workspace: Workspace) -> Separation:
        return self._separation(_own_phase, len(self.scope.evidence.materials), workspace)

    def by_granules(self, workspace: Workspace, level: float, count: int | None) -> tuple[Separation, float]:
        """Granules fitted on a subsample, at a level or near a count, and the level that they were fitted at."""
        from volseg.cluster.granules import fit_granules, granularity_for

        boxes = tiles(self.scope.grid.shape)
        share = 10 * SUBSAMPLE / np.prod(self.scope.grid.shape, dtype=float)
        samples = np.concatenate(workspace.map("Sampling", partial(self._subsample, share), boxes))
        samples = np.random.default_rng(0).permutation(samples)[:SUBSAMPLE]
        if not len(samples):
            return self.by_material(workspace), level
        if count is not None:
            level = 2 * float(np.log(max(granularity_for(samples, min(count, MOST_GRANULES)), 1e-9) / GRANULARITY))
        granules = fit_granules(samples, GRANULARITY * np.exp(np.clip(level, -50, 50) / 2))
        numbering = partial(self._nearest_granule, partial(granules.predict, threads=1))
        return self._separation(numbering, len(granules), workspace), level

    def _phase(self, box: Box) -> np.ndarray:
        return self.scope.phase(box, self.scope.materials(box), self.scope.region.inside(self.scope.grid, box))

    def _rows(self, box: Box, where: np.ndarray) -> np.ndarray:
        """The weighted samples of some voxels of a box."""
        grid, contrast, weights = self.scope.grid, self.scope.contrast, self.scope.weights
        quarter = (grid.steps * grid.shape).max() / 4
        units = np.array([contrast, contrast / min(grid.spacing), quarter, quarter, quarter])
        scales = np.array([*weights, *[weights.position] * 2]) / units
        return extract(self.scope.evidence.volume, box, self.scope.evidence.prior.smoothing).rows(where) * scales

    def _subsample(self, share: float, box: Box) -> np.ndarray:
        phase = self._phase(box)
        return self._rows(box, (phase > 0) & (np.random.default_rng(corner(box)).random(phase.shape) < share))

    def _nearest_granule(self, predict: Callable[[np.ndarray], np.ndarray], box: Box, phase: np.ndarray) -> np.ndarray:
        numbers = np.zeros(phase.shape, np.uint16)
        numbers[phase > 0] = 1 + predict(self._rows(box, phase > 0))
        return numbers

    def _separation(self, numbering: Numbering, count: int, workspace: Workspace) -> Separation:
        shape, boxes = self.scope.grid.shape, tiles(self.scope.grid.shape)
        fields = Fields(*(workspace.zeros(shape, np.uint8) for _ in Fields._fields))
        ends = workspace.zeros(shape, np.uint16)
        members = workspace.map("Labelling", partial(self._number, numbering, count, fields, ends), boxes)
        peaks = np.zeros((count + 1, 3), np.int64)
        for parts, voxels in members:
            peaks[parts] = voxels
        table = np.arange(count + 1, dtype=np.int32)
        basins = Basins(ends, {tuple(corner(box).tolist()): table for box in boxes}, peaks)
        graph = build_graph(self.scope, fields, basins, workspace)
        return narrowed(Separation(self.scope, basins, graph, joinable=False), workspace)

    def _number(
        self, numbering: Numbering, count: int, fields: Fields, ends: Store, box: Box
    ) -> tuple[np.ndarray, ...]:
        """Store a block's parts; return those that occur, and a voxel of each."""
        phase = self._phase(box)
        numbers = numbering(box, phase)
        ends[box], fields.phase[box], fields.purity[box] = numbers, phase, np.full_like(phase, 255)
        member = np.full(count + 1, -1)
        member[numbers.ravel()] = np.arange(numbers.size)
        parts = np.flatnonzero(member >= 0)
        return parts, np.column_stack(np.unravel_index(member[parts], numbers.shape)) + corner(box)


def _own_phase(box: Box, phase: np.ndarray) -> np.ndarray:
    return phase.astype(np.uint16)
