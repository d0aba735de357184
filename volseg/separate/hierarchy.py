"""From the basin graph to structures: join, find the level that survives, and clear away what is no structure."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from volseg.cluster.joining import UNNAMED, join
from volseg.cluster.linkage import AREA, NECK, PURE, SPECKS_FIRST, WEIGHT
from volseg.cluster.survival import longest_survivals
from volseg.cluster.tree import MergeTree, components
from volseg.evidence.protocol import Bodies, Prior
from volseg.separate.graph import CORE, DEEP, SURENESS, VOXELS, Graph
from volseg.separate.orientation import ORIENTED
from volseg.separate.packs import mixed, packs_and_lattices
from volseg.separate.scope import Scope
from volseg.separate.similarity import of_centroids

TOLERANCE = 0.02
"""A partition survives while its number of structures changes by less than this share."""
FINEST, COARSEST = -1.9, 4.0
"""The levels searched, in spreads from the likeliest cut. Below them nothing has joined yet, which lasts too."""
FEW, IN_A_PACK, ELSEWHERE = 20, 0.75, 0.5
"""A partition counts for more as its number of structures grows past the first, by these powers of it: the flanges of a
beam are no pack. In a lattice it does not."""
SPLINTER_LEVELS = 2.0
"""How far above the default level a splinter is still taken for part of its neighbour: more, the slighter it is."""
MINOR = 0.1
"""The joining of a body below this share of the typical size changes no partition."""
NETWORK, THROATS = 40, Prior(cut=-0.3, spread=0.4)
"""So many connected basins of pore, in a porous specimen, are a network. It parts at every throat, though the window
between two cells of a foam is nearly as wide as they are."""
UNDIVIDED = Prior(cut=6.0, spread=0.3)
"""Past the most grazing contact."""
NOOK = 0.03
"""A pore of a network, or an oriented body, below this share of the typical one in its group is part of another."""


class Hierarchy(NamedTuple):
    """Every level of a separation.

    Attributes
    ----------
    tree
        The joins of the basins. The surviving level is at height 0, and finite heights all differ.
    owners
        The basin that each goes with: itself, the host of a fragment, or 0 if it is part of no structure.
    cuts
        The level that survives round each basin, before that shift.
    raw
        The joins as they were made, before fragments were adopted and levels shifted.
    """

    tree: MergeTree
    owners: np.ndarray
    cuts: np.ndarray
    raw: MergeTree

    @property
    def kept(self) -> np.ndarray:
        return self.owners > 0


def arrange(
    graph: Graph, scope: Scope, speck: int, names: np.ndarray | None = None, cuts: np.ndarray | None = None
) -> Hierarchy:
    """Join the basins. With `names`, the priors of seeds, pass the `cuts` found without them."""
    count, materials, voxels = len(graph.sums), graph.materials, graph.sums[:, VOXELS]
    prior = scope.evidence.prior
    names = np.full(count, UNNAMED) if names is None else names
    alike = materials[graph.pairs[:, 0]] == materials[graph.pairs[:, 1]]
    links = graph.links[alike, :DEEP].astype(float)
    basins = graph.bodies(np.arange(count), scope.grid.voxel_volume)
    # A smooth neck holds a solid together, but not pores, nor the blur round another material.
    held = (materials > 0) & ~prior.fragments(basins) & (prior.lattices and scope.weights.gradient > 0)
    links[:, PURE] *= held[graph.pairs[alike]].all(axis=1)
    if unit := scope.weights.intensity / scope.contrast:
        links[:, :AREA] *= of_centroids(graph.pairs[alike], links[:, WEIGHT], graph.sums[:, CORE], unit)[:, None]
    raw = join(graph.pairs[alike], links, graph.nodes(speck), NECK, names)

    pairs = touching = raw.links()
    roots = np.unique(raw.cut(len(raw.heights)), return_inverse=True)[1]
    network = np.bincount(roots, (materials == 0) & bool(scope.envelope and scope.envelope.porous)) >= NETWORK
    oriented = np.bincount(roots, graph.sums[:, SURENESS]) > 0
    if cuts is None:
        undivided = np.bincount(roots, np.isin(materials, prior.undivided)) > 0
        solid = (np.bincount(roots, materials) > 0) & ~oriented & ~undivided
        packs, lattices = packs_and_lattices(graph, raw, roots) if prior.lattices else (False, False)
        kinds = np.select([undivided, oriented, network], [3, 2, 1])
        cut, spread = np.array([(each.cut, each.spread) for each in (prior, THROATS, ORIENTED, UNDIVIDED)])[kinds].T
        powers = np.select([solid & packs, solid & lattices], [IN_A_PACK, 0], ELSEWHERE)
        cuts = _surviving(raw, voxels, mixed(graph, roots, solid & packs)[roots], cut, spread, powers)
    else:  # seeds tie groups that are cut at different levels
        cuts, touching = _extended(cuts, graph.pairs[alike], count, prior), raw.contacts(graph.pairs[alike])
    heights = np.where(raw.heights < -SPECKS_FIRST / 2, -np.inf, raw.heights - cuts[touching[:, 0]])
    order = np.argsort(heights, kind="stable")
    pairs, heights = pairs[order], heights[order]
    default = MergeTree.from_links(count, pairs, heights)

    nodes, groups = np.unique(default.cut(default.joins_at(0.0)), return_inverse=True)
    named = np.bincount(groups, names != UNNAMED) > 0
    bodies = graph.bodies(groups, scope.grid.voxel_volume)
    fragments = prior.fragments(bodies) | (bodies.voxels < speck) | _splinters(default, voxels, prior.splinter)[nodes]
    nooks = (network | oriented)[roots] & (
        bodies.voxels[groups] < NOOK * _typical(roots, voxels, bodies.voxels[groups])[roots]
    )
    fragments[groups[nooks]] = True
    foreign = prior.foreign(bodies) & ~named
    owners = _adopt_fragments(graph, basins, (fragments & ~named & ~foreign)[groups], foreign[groups], prior)
    guests = owners != np.arange(count)
    adopted = np.flatnonzero(guests & (owners > 0))
    # An adopted fragment keeps its later joins, but they may not tie its host to another material.
    usable = (materials[owners[pairs]] == materials[pairs]).all(axis=1) & ((heights > 0) | ~guests[pairs].any(axis=1))
    pairs = np.r_[np.column_stack([adopted, owners[adopted]]), owners[pairs[usable]]]
    heights = np.r_[np.full(len(adopted), -np.inf), heights[usable] + 1e-12 * np.arange(usable.sum())]
    tree = MergeTree.from_links(count, pairs, heights)
    if named.any():  # nor may they tie two names
        tree = kept_apart(tree.links(), tree.heights, names)
    return Hierarchy(tree, owners, cuts, raw)


def kept_apart(links: np.ndarray, heights: np.ndarray, names: np.ndarray) -> MergeTree:
    """The tree of these `links` with the basins of each name joined, and without the joins that would tie two names."""
    named = np.flatnonzero(names != UNNAMED)
    named = named[np.argsort(names[named], kind="stable")]
    pairs = np.r_[np.column_stack([named[:-1], named[1:]]), links]
    heights, chain = np.r_[np.full(len(named[1:]), -np.inf), heights], np.arange(len(named[1:]))
    # With all names joined from the start, a join that would tie two of them is passed over.
    rows = MergeTree.from_links(len(names), pairs, np.arange(len(pairs))).heights
    rows = np.delete(rows, chain[np.diff(names[named]) != 0])
    return MergeTree.from_links(len(names), pairs[rows], heights[rows])


def unjoined(graph: Graph, names: np.ndarray) -> Hierarchy:
    """The one level of a partition that is no tree: only seeds join its parts."""
    tree = kept_apart(graph.pairs[:0], np.zeros(0), names)
    return Hierarchy(tree, np.arange(tree.leaves) * (graph.sums[:, VOXELS] > 0), np.zeros(0), tree)


def _surviving(
    tree: MergeTree, voxels: np.ndarray, roots: np.ndarray, cut: np.ndarray, spread: np.ndarray, powers: np.ndarray
) -> np.ndarray:
    """For each basin, the level in the middle of the longest-lived partition of its group among the `roots`.

    What does not touch a group has no say in its cut. Levels are measured on a scale that is widest at the `cut`
    that is expected of it. That, its `spread` and the `powers` are indexed by the numbers in `roots`.
    """
    sizes, owners = tree.totals(voxels), roots[tree.links()[:, 0]]
    lowest, pieces = (cut + FINEST * spread)[roots], np.zeros(len(roots))
    for level in np.unique(lowest):
        pieces = np.where(lowest == level, sizes[tree.cut(tree.joins_at(level))], pieces)
    typical = _typical(roots, voxels, pieces)
    major = sizes[tree.children].min(axis=1) >= MINOR * typical[owners]
    scaled = np.tanh((tree.heights[major] - cut[owners[major]]) / (2 * spread[owners[major]]))
    finest, coarsest = np.tanh([FINEST / 2, COARSEST / 2])
    lasting = longest_survivals(owners[major], scaled, len(cut), finest, coarsest, TOLERANCE, FEW, powers)
    return (cut + 2 * spread * np.arctanh(lasting.mean(axis=1)))[roots]


def _typical(roots: np.ndarray, voxels: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """For each group, the mean size of the body that a voxel lies in."""
    return np.bincount(roots, voxels * sizes) / np.bincount(roots, voxels).clip(1)


def _extended(cuts: np.ndarray, pairs: np.ndarray, count: int, prior: Prior) -> np.ndarray:
    """The cuts for `count` basins: those that seeds have added take them from a group that they touch."""
    roots, of_root = components(count, pairs), np.full(count, prior.cut)
    of_root[roots[: len(cuts)]] = cuts
    return np.r_[cuts, of_root[roots[len(cuts) :]]]


def _splinters(tree: MergeTree, voxels: np.ndarray, share: float) -> np.ndarray:
    """Which nodes are below a share of the one that they join, and join it soon after the default level."""
    sizes, splinters = tree.totals(voxels), np.zeros(tree.leaves + len(tree.heights), bool)
    slightness = np.log((share * sizes[tree.children[:, ::-1]]).clip(1e-9) / sizes[tree.children].clip(1))
    splinters[tree.children] = (slightness > 0) & (tree.heights[:, None] < SPLINTER_LEVELS * (1 + slightness))
    return splinters


def _adopt_fragments(
    graph: Graph, basins: Bodies, fragment: np.ndarray, foreign: np.ndarray, prior: Prior
) -> np.ndarray:
    """The basin that each basin goes with: itself; for a fragment, one of a structure that it touches, or else 0."""
    owners = np.where(fragment | foreign, 0, np.arange(len(fragment)))
    pairs, area = np.r_[graph.pairs, graph.pairs[:, ::-1]], np.tile(graph.links[:, AREA], 2)
    order = np.flatnonzero(fragment[pairs[:, 0]])
    guest, neighbour = pairs[order[np.argsort(-area[order], kind="stable")]].T
    # Each basin goes its own way, so that a shell round two parts does not join them.
    while True:
        host = owners[neighbour]
        offers = (
            (owners[guest] == 0)
            & (host > 0)
            & prior.adopts(basins.material[host], basins.material[guest], basins.intensity[guest])
        )
        taken, first = np.unique(guest[offers], return_index=True)
        if not len(taken):
            return owners
        owners[taken] = host[offers][first]
