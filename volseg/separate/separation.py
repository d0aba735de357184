"""The voxel work, done once: phases, depth, basins and their graph. Every level and correction reuses it."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import partial

import numpy as np

from volseg.core.volume import Box, Volume
from volseg.features.samples import Weights
from volseg.separate.basins import IN_SEAM, Basins, Fields, deep_and_pure, find_basins
from volseg.separate.depth import find_depth
from volseg.separate.graph import Graph, build_graph
from volseg.separate.phases import Phases
from volseg.separate.scope import Region
from volseg.workspace.blocks import Store, Workspace, tiles


@dataclass(frozen=True, eq=False)
class Separation:
    """A scan as basins and their graph.

    `volume` is the scan with uneven brightness undone. If `joinable` is false, each basin is a structure as it is.
    """

    volume: Volume
    phases: Phases
    weights: Weights
    basins: Basins
    graph: Graph
    joinable: bool = True
    _materials: list[Store] = field(default_factory=list, repr=False)

    def materials(self, workspace: Workspace) -> Store:
        """The material of every voxel. Worked out on first use, since it is a byte a voxel that labels do not need."""
        if not self._materials:
            store = workspace.zeros(self.volume.grid.shape, np.uint8)
            fill = partial(_store_materials, self.volume, self.phases, store)
            workspace.map("Finding materials", fill, tiles(store.shape))
            self._materials.append(store)
        return self._materials[0]


def separate(volume: Volume, phases: Phases, region: Region, weights: Weights, workspace: Workspace) -> Separation:
    """Find the basins of the solid materials inside a region, and weigh their contacts."""
    phase, purity = (workspace.zeros(volume.grid.shape, np.uint8) for _ in range(2))
    classify = partial(_classify, volume, phases, region, weights, phase, purity)
    workspace.map("Finding materials", classify, tiles(volume.grid.shape))
    fields = Fields(phase, purity, find_depth(phase, volume.grid, workspace))
    basins = find_basins(partial(deep_and_pure, fields, volume.grid, weights.position), phase, volume.grid, workspace)
    return Separation(volume, phases, weights, basins, build_graph(volume, phases, fields, basins, weights, workspace))


def solid_phase(material: np.ndarray, phases: Phases, inside: np.ndarray) -> np.ndarray:
    """1 + the material where that is to be separated, else 0."""
    solid = np.zeros(material.shape, bool)
    for number in phases.solid:
        solid |= material == number
    return (material + 1) * (solid & inside)


def as_stored(purity: np.ndarray) -> np.ndarray:
    """Purity as one byte that is never 0, so that every solid voxel has some density."""
    return (purity * 254 + 1).astype(np.uint8)


def _classify(
    volume: Volume, phases: Phases, region: Region, weights: Weights, phase: Store, purity: Store, box: Box
) -> None:
    inside = region.inside(volume.grid, box)
    if inside.any():
        material, pure = phases.classify(volume, box, weights)
        solid = solid_phase(material, phases, inside)
        phase[box] = solid + IN_SEAM * ((pure < phases.seam_purity) & (solid > 0))
        purity[box] = as_stored(pure)


def _store_materials(volume: Volume, phases: Phases, store: Store, box: Box) -> None:
    store[box] = phases.materials(volume, box)
