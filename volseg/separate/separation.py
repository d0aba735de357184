"""The voxel work, done once: phases, depth, basins and their graph. Every level and correction reuses it."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from volseg.core.volume import Box, Grid
from volseg.features import filters
from volseg.features.samples import extract, smoothed
from volseg.separate import orientation
from volseg.separate.basins import Basins, find_basins
from volseg.separate.depth import find_depth
from volseg.separate.fields import Fields, deep_and_pure
from volseg.separate.gaps import with_gaps_linked
from volseg.separate.graph import HIDDEN, VOXELS, Graph, build_graph
from volseg.separate.scope import Scope
from volseg.workspace.blocks import Store, Workspace, corner, grown, tiles, within

ORIENTATION_SMOOTHING = 2.0
"""In voxels: the blur of the structure tensor."""
DISORDER = 2.5
"""Where all orientations meet, the density is e^-this of what it would be."""


@dataclass(frozen=True, eq=False)
class Separation:
    """A scan as basins and their graph.

    Attributes
    ----------
    joinable
        If false, each basin is a structure as it is.
    """

    scope: Scope
    basins: Basins
    graph: Graph
    joinable: bool = True
    _materials: list[Store] = field(default_factory=list, repr=False)

    @property
    def grid(self) -> Grid:
        return self.scope.grid

    def materials(self, workspace: Workspace) -> Store:
        """The material of every voxel. Worked out on first use, since it is a byte a voxel that labels do not need."""
        if not self._materials:
            store = workspace.zeros(self.grid.shape, np.uint8)
            workspace.map("Finding materials", partial(_store_materials, self.scope, store), tiles(store.shape))
            self._materials.append(store)
        return self._materials[0]


def separate(scope: Scope, workspace: Workspace) -> Separation:
    """Find the basins of the wanted materials, and weigh their contacts."""
    grid = scope.grid
    phase, purity, probability = stores = [workspace.zeros(grid.shape, np.uint8) for _ in range(3)]
    workspace.map("Finding materials", partial(_store_cues, scope, stores), tiles(grid.shape))
    fields = Fields(phase, purity, probability, find_depth(phase, grid, workspace))
    density = partial(deep_and_pure, fields, grid, scope.weights.position)
    basins = find_basins(density, phase, grid, workspace)
    graph = build_graph(scope, fields, basins, workspace)
    if scope.oriented and (followed := orientation.passing_by(graph, grid.aspect.prod())).any():
        first, basins = basins, find_basins(partial(_orderly, scope, basins, followed, density), phase, grid, workspace)
        graph = orientation.oriented(
            build_graph(scope, fields, basins, workspace), np.r_[False, followed[first.at(basins.peaks[1:])]]
        )
    return narrowed(Separation(scope, basins, with_gaps_linked(graph, basins, scope)), workspace)


def _orderly(
    scope: Scope, basins: Basins, followed: np.ndarray, density: Callable[[Box], np.ndarray], box: Box
) -> np.ndarray:
    """The density, less where orientations meet in the basins that are `followed`, so that no new basin spans two."""
    sigma = ORIENTATION_SMOOTHING / scope.grid.aspect
    wide = grown(box, filters.reach(sigma))
    if not (inside := basins.read(wide, followed)).any():
        return density(box)
    samples, core = extract(scope.evidence.volume, wide, scope.evidence.prior.smoothing), within(box, wide)
    return density(box) * np.exp(-DISORDER * inside[core] * samples.disorder(inside, scope.step, sigma)[core] ** 3)


def narrowed(separation: Separation, workspace: Workspace) -> Separation:
    """Take the voxels outside the scope's range of intensities out of their basins, which keep their contacts."""
    scope, basins, graph = separation.scope, separation.basins, separation.graph
    if scope.intensity is None:
        return separation
    ends, peaks, sums = workspace.zeros(scope.grid.shape, np.uint16), basins.peaks.copy(), graph.sums.copy()
    blocks = [(box, basins.around(box)) for box in tiles(scope.grid.shape)]
    sums[:, HIDDEN] = sums[:, VOXELS]
    for present, counts, voxels in workspace.map("Narrowing", partial(_narrow, scope, ends), blocks):
        sums[present, HIDDEN] -= counts
        peaks[present] = voxels
    return replace(separation, basins=replace(basins, ends=ends, peaks=peaks), graph=graph._replace(sums=sums))


def _narrow(scope: Scope, ends: Store, block: tuple[Box, Basins]) -> tuple[np.ndarray, ...]:
    """Store a block's ends. Return the basins that are left in it, their sizes, and a voxel of each."""
    (box, basins), (low, high) = block, scope.intensity or ()
    intensity = smoothed(scope.evidence.volume, box, scope.evidence.prior.smoothing)
    ends[box] = left = basins.ends[box] * ((intensity >= low) & (intensity <= high))
    present, first, counts = np.unique(basins.read(box)[left > 0], return_index=True, return_counts=True)
    return present, counts, np.argwhere(left)[first] + corner(box)


def _store_cues(scope: Scope, stores: list[Store], box: Box) -> None:
    phase, purity, probability = scope.coded(box)
    if phase.any():
        stores[0][box], stores[1][box] = phase, purity
    if probability.any():
        stores[2][box] = probability


def _store_materials(scope: Scope, store: Store, box: Box) -> None:
    store[box] = scope.materials(box)
