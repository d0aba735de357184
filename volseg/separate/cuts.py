"""The structures at any level of a separation, under a set of seeds."""

from __future__ import annotations

from functools import cached_property
from typing import NamedTuple

import numpy as np

from volseg.cluster.joining import UNNAMED
from volseg.cluster.tree import MergeTree
from volseg.core.seeds import BACKGROUND, Seeds
from volseg.separate.graph import SPECK, VOXELS, Graph
from volseg.separate.hierarchy import TOLERANCE, Hierarchy, arrange, kept_apart, unjoined
from volseg.separate.seeding import apply_seeds
from volseg.separate.separation import Separation
from volseg.separate.specks import without_speck_links

SUREST = 9.0
"""The greatest survival reported: beyond it a structure never changes."""
LOCAL = 0.05
"""Seeds whose structures hold less than this share of the basins have those alone joined anew."""


class Cut(NamedTuple):
    """One level. `labels` is the label of each basin; the other arrays have one entry per structure, largest first."""

    labels: np.ndarray
    voxels: np.ndarray
    materials: np.ndarray
    survivals: np.ndarray
    names: list[str | None]


class Rejoined(NamedTuple):
    """The tree under the seeds (z, y, x, name) that change it, and the name of each basin."""

    seeds: list[list[int]]
    separation: Separation
    hierarchy: Hierarchy
    names: np.ndarray


class Cuts:
    """A separation with its merge tree, ready to be cut.

    Parameters
    ----------
    smallest
        Voxels below which an unseeded structure is left out.
    before
        Cuts of the same separation, under other seeds or none. These keep their levels, and what they can of the tree.
    """

    unseeded: Cuts
    separation: Separation
    hierarchy: Hierarchy
    _rejoined: Rejoined

    def __init__(
        self, separation: Separation, smallest: int | None, seeds: Seeds | None = None, before: Cuts | None = None
    ) -> None:
        self.smallest, self.unseeded = smallest, before.unseeded if before else self
        points = seeds.points if seeds else ()
        self.names = [BACKGROUND, *sorted({seed.name for seed in points} - {BACKGROUND})]
        if seeds and before:
            number = {name: k for k, name in enumerate(self.names)}
            basin_names = self._obey(before, seeds.voxels(separation.grid), np.array([number[s.name] for s in points]))
        else:
            self.separation, graph = separation, separation.graph
            basin_names = np.full(len(graph.sums), UNNAMED)
            self.hierarchy = (self._arrange if separation.joinable else unjoined)(graph, basin_names)
            self._rejoined = Rejoined([], separation, self.hierarchy, basin_names)
        self.separation = separation = self._rejoined.separation

        tree, named = self.hierarchy.tree, basin_names != UNNAMED
        self._sizes = tree.totals(separation.graph.labelled * self.hierarchy.kept)
        seeded = tree.totals(named)
        # A node holds one name at most, so the mean is that name.
        self._names = np.where(seeded > 0, tree.totals(basin_names * named) / seeded.clip(1), UNNAMED).astype(np.int64)
        self._shown = np.where(seeded > 0, self._names > 0, self._sizes >= (smallest or 1))

    def _obey(self, before: Cuts, voxels: np.ndarray, numbers: np.ndarray) -> np.ndarray:
        """Set the hierarchy, and return each basin's name. Seeds that only name whole structures join nothing anew."""
        contested = self.unseeded._contested(voxels, numbers)
        order = np.array([*dict.fromkeys([0, *numbers[contested].tolist()]), UNNAMED])  # which a new name leaves alike
        ranks = np.zeros(len(self.names), np.int64)
        ranks[order[:-1]] = np.arange(len(order) - 1)
        key = np.column_stack([voxels, ranks[numbers]])[contested].tolist()
        known = [cuts._rejoined for cuts in (before, self.unseeded) if cuts._rejoined.seeds == key]
        self._rejoined = known[0] if known else self._rejoin(key)
        _, separation, self.hierarchy, ranked = self._rejoined
        names = order[ranked]
        if not contested.all():
            names[separation.basins.at(voxels[~contested])] = numbers[~contested]
            tree = self.hierarchy.tree
            tree = kept_apart(tree.contacts(separation.graph.pairs), tree.heights, names)
            self.hierarchy = self.hierarchy._replace(tree=tree)
        return names

    def _contested(self, voxels: np.ndarray, numbers: np.ndarray) -> np.ndarray:
        """Which seeds have a name that shares a structure, spans materials, or claims what is no structure."""
        basins = self.separation.basins.at(voxels)
        labels = self._default_labels[basins]
        if not (self.separation.joinable and labels.all()):
            return np.ones(len(voxels), bool)
        shared, mixed = _several(labels, numbers), _several(numbers, self.separation.graph.materials[basins])
        return np.isin(numbers, numbers[shared | mixed | (self.hierarchy.owners[basins] != basins)])

    def _rejoin(self, seeds: list[list[int]]) -> Rejoined:
        plain, rows = self.unseeded, np.array(seeds)
        separation, names = apply_seeds(plain.separation, rows[:, :3].copy(), rows[:, 3], 0, plain.hierarchy.kept)
        if not separation.joinable:
            return Rejoined(seeds, separation, unjoined(separation.graph, names), names)
        origins = np.arange(len(plain._default_labels))
        origins = np.r_[origins, plain.separation.basins.at(separation.basins.peaks[len(origins) :])]
        labels = plain._default_labels[origins]
        graph = without_speck_links(separation, names, labels, plain.hierarchy.raw)
        touched = np.isin(labels, seeded := labels[names != UNNAMED])
        if seeded.all() and touched.mean() < LOCAL:
            return Rejoined(seeds, separation, plain._rejoined_within(graph, names, origins, touched), names)
        return Rejoined(seeds, separation, self._arrange(graph, names, plain.hierarchy.cuts), names)

    def _rejoined_within(self, graph: Graph, names: np.ndarray, origins: np.ndarray, touched: np.ndarray) -> Hierarchy:
        """Join the `touched` basins anew, and keep all other joins. `origins` are the basins that they came from."""
        own, rows, plain = np.flatnonzero(np.r_[True, touched[1:]]), touched.cumsum(), self.hierarchy
        inner = np.flatnonzero(touched[graph.pairs[:, 0]] & touched[graph.pairs[:, 1]])
        part = Graph(graph.sums[own], graph.boxes[own], rows[graph.pairs[inner]], graph.links[inner])
        local, owners = self._arrange(part, names[own], plain.cuts[origins[own]]), plain.owners[origins]
        owners[own] = own[local.owners]

        added = np.arange(plain.tree.leaves, len(origins))
        links = np.r_[np.column_stack([added, origins[added]]), plain.tree.links()]
        whole = MergeTree.from_links(len(origins), links, np.r_[np.full(len(added), -np.inf), plain.tree.heights])
        links = whole.contacts(graph.pairs)
        outer = ~touched[links].all(axis=1) & (owners[links] > 0).all(axis=1)
        links, heights = np.r_[links[outer], own[local.tree.contacts(part.pairs)]], whole.heights[outer]
        order = np.argsort(heights := np.r_[heights, local.tree.heights], kind="stable")
        return plain._replace(tree=kept_apart(links[order], heights[order], names), owners=owners)

    @cached_property
    def _default_labels(self) -> np.ndarray:
        return self.at(0.0).labels

    def _arrange(self, graph: Graph, names: np.ndarray, cuts: np.ndarray | None = None) -> Hierarchy:
        return arrange(graph, self.unseeded.separation.scope, min(SPECK, self.smallest or SPECK), names, cuts)

    def with_seeds(self, seeds: Seeds) -> Cuts:
        return Cuts(self.unseeded.separation, self.smallest, seeds, self) if seeds.points else self.unseeded

    def counts(self) -> tuple[np.ndarray, np.ndarray]:
        """A level within each partition of the tree, rising, and the number of structures there."""
        tree = self.hierarchy.tree
        changes = self._shown[tree.leaves :].astype(int) - self._shown[tree.children].sum(axis=1)
        counts = self._shown[: tree.leaves].sum() + np.r_[0, changes.cumsum()]
        heights = tree.heights[(first := tree.joins_at(-np.inf)) :]
        if not len(heights):
            return np.zeros(1), counts[first:]
        return np.r_[heights[0] - 0.5, (heights[:-1] + heights[1:]) / 2, heights[-1] + 0.5], counts[first:]

    def surviving(self) -> tuple[float, float]:
        """The levels round 0 between which the number of structures stays within the tolerance."""
        tree = self.hierarchy.tree
        first, counts = tree.joins_at(-np.inf), self.counts()[1]
        edges, count = np.r_[-SUREST, tree.heights[first:], SUREST], counts[tree.joins_at(0.0) - first]
        same = np.flatnonzero(np.abs(counts - count) <= TOLERANCE * count)
        return float(edges[same[0]]), float(edges[same[-1] + 1])

    def at(self, level: float) -> Cut:
        tree, graph = self.hierarchy.tree, self.separation.graph
        tops = tree.cut(tree.joins_at(level))
        nodes = np.flatnonzero(self._shown & (np.bincount(tops, minlength=len(self._shown)) > 0))
        nodes = nodes[np.argsort(-self._sizes[nodes], kind="stable")]
        label_of = np.zeros(len(self._sizes), np.min_scalar_type(len(nodes)))
        label_of[nodes] = np.arange(1, len(nodes) + 1)

        born, dies = np.r_[np.full(tree.leaves, -np.inf), tree.heights], np.full(len(self._sizes), np.inf)
        dies[tree.children] = tree.heights[:, None]
        survivals = np.minimum(level - born[nodes], dies[nodes] - level).clip(max=SUREST)
        largest = np.zeros(len(self._sizes), np.int64)  # basin, and its material
        np.maximum.at(largest, tops, graph.sums[:, VOXELS].astype(np.int64) << 16 | graph.materials + 1)
        names = np.array([*self.names, None], object)[self._names[nodes]].tolist()
        return Cut(label_of[tops], self._sizes[nodes].astype(np.int64), largest[nodes] % 2**16 - 1, survivals, names)


def _several(keys: np.ndarray, values: np.ndarray) -> np.ndarray:
    """For each row, whether its key comes with more than one value."""
    return np.bincount(np.unique(np.column_stack([keys, values]), axis=0)[:, 0])[keys] > 1
