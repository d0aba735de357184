"""Tells a pack from a lattice. A pack's bodies are convex and meet at necks; a lattice's struts meet at its nodes."""

from __future__ import annotations

import numpy as np

from volseg.cluster.linkage import AREA
from volseg.cluster.sums import add_rows
from volseg.cluster.tree import MergeTree, components
from volseg.separate.graph import DEEP, DEPTH, VOXELS, Graph

TRIAL = 0.1
"""The level at which a group is looked at: grains and struts are whole, and few have joined another."""
CONVEX = 0.77
"""The mean solidity of a pack's bodies is above this. Lobed grains have 0.8, and trabeculae 0.5 to 0.75."""
NODES, OPEN = 1.0, 0.65
"""Contacts that lie so many times as deep as their bodies do are nodes: the necks of a pack have 0.5 to 0.9. The
group's own solidity must be below the second number, since cells that fill space have no necks either."""


def packs_and_lattices(graph: Graph, tree: MergeTree, groups: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Which groups of basins are packs, and which are lattices. Many are neither."""
    bodies, voxels = np.unique(tree.cut(tree.joins_at(TRIAL)), return_inverse=True)[1], graph.sums[:, VOXELS]
    solidity = graph.bodies(bodies, 1).solidity[bodies]
    size, depth, convex = (np.bincount(groups, each) for each in (voxels, graph.sums[:, DEPTH], voxels * solidity))
    between = np.equal(*groups[graph.pairs.T]) & np.not_equal(*bodies[graph.pairs.T])
    contacts = add_rows(groups[graph.pairs[between, 0]], graph.links[between], len(size))
    lattices = contacts[:, DEEP] * size > NODES * depth * contacts[:, AREA]
    lattices &= graph.bodies(groups, 1).solidity < OPEN
    return (convex > CONVEX * size) & ~lattices, lattices


def mixed(graph: Graph, groups: np.ndarray, packs: np.ndarray) -> np.ndarray:
    """For each group, the first of the `packs` that touch it or one another: grains of all materials are one pack."""
    ends = groups[graph.pairs[packs[groups[graph.pairs]].all(axis=1)]]
    touching = components(len(packs), ends)
    return np.unique(touching, return_index=True)[1][touching]
