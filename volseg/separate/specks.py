"""A seed on a speck of another name's structure means that speck. With its links, it would carry off far more."""

from __future__ import annotations

import numpy as np

from volseg.cluster.joining import UNNAMED
from volseg.cluster.linkage import AREA
from volseg.cluster.tree import MergeTree
from volseg.separate.graph import DEPTH, VOXELS, Graph
from volseg.separate.separation import Separation

FRINGE_DEPTH, FRINGE_VOXELS = 1.5, 100
"""The mean depth, or the size, below which a basin is only surface."""
SMALL, PROTRUDING = 0.02, 2.0
"""A speck is below this share of its structure, and its contact below this many times the square of its size."""


def without_speck_links(separation: Separation, names: np.ndarray, labels: np.ndarray, tree: MergeTree) -> Graph:
    """The graph with such specks cut off.

    Parameters
    ----------
    names, labels
        For each basin, its name, and its structure without seeds.
    tree
        The joins without seeds.
    """
    graph, voxels = separation.graph, separation.graph.sums[:, VOXELS]
    seeded = np.flatnonzero((names != UNNAMED) & (labels > 0))
    held, rows, counts = np.unique(
        np.column_stack([names[seeded], labels[seeded]]), axis=0, return_inverse=True, return_counts=True
    )
    depth, sizes = graph.sums[seeded, DEPTH] / voxels[seeded], np.bincount(labels, voxels)[labels[seeded]]
    # A name's home is the structure that holds most of its seeds, the deep ones counting for more.
    homes = dict(held[np.argsort(np.bincount(rows, depth, len(held)), kind="stable")].tolist())
    away = labels[seeded] != [homes[name] for name in names[seeded].tolist()]
    shared = np.bincount(list(homes.values()), minlength=labels.max() + 1)[labels[seeded]] > ~away
    slight = (depth < FRINGE_DEPTH) | (voxels[seeded] < FRINGE_VOXELS)

    specks = np.zeros(len(names), int)
    for row in np.flatnonzero(shared & ~away & (counts[rows] == 1) & (voxels[seeded] < SMALL * sizes)):
        members = _protrusion(separation, tree, seeded[row], SMALL * sizes[row], names)
        specks[members if len(members) else seeded[row : row + 1 if slight[row] else row]] = seeded[row]
    # Where every seed is on a speck, they must share the bulk out between them.
    specks[~np.isin(labels, labels[seeded[specks[seeded] == 0]])] = 0
    # A stroke that strays onto a speck of another material means no more than that either.
    by_size = seeded[np.argsort(voxels[seeded], kind="stable")]
    made_of = dict(zip(names[by_size].tolist(), graph.materials[by_size].tolist(), strict=True))
    strayed = graph.materials[seeded] != [made_of[name] for name in names[seeded].tolist()]
    fringe = seeded[away & (shared & slight | strayed & (voxels[seeded] < np.minimum(FRINGE_VOXELS, SMALL * sizes)))]
    specks[fringe] = fringe
    linked = np.equal(*specks[graph.pairs.T])
    return graph._replace(pairs=graph.pairs[linked], links=graph.links[linked])


def _protrusion(separation: Separation, tree: MergeTree, basin: int, most: float, names: np.ndarray) -> np.ndarray:
    """The basins of the largest subtree round one that sticks out of its structure, has no other seed, and is small."""
    graph, cell = separation.graph, separation.grid.aspect.prod()
    found, members, node = np.zeros(0, int), np.array([basin]), basin
    while (voxels := graph.sums[members, VOXELS].sum()) < most and (names[members] != UNNAMED).sum() == 1:
        contact = graph.links[np.not_equal(*np.isin(graph.pairs, members).T), AREA].sum()
        if voxels and contact < PROTRUDING * (voxels * cell) ** (2 / 3):
            found = members
        if basin >= tree.leaves or not len(joins := np.flatnonzero(tree.children == node) // 2):
            break
        node = tree.leaves + joins[0]
        members = np.flatnonzero(tree.cut(joins[0] + 1) == node)
    return found
