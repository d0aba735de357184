"""The structures at any level of a separation, under a set of seeds."""

from __future__ import annotations

from functools import cached_property
from typing import NamedTuple

import numpy as np

from volseg.cluster.joining import UNNAMED
from volseg.core.seeds import BACKGROUND, Seeds
from volseg.separate.graph import SPECK, VOXELS, Graph
from volseg.separate.hierarchy import TOLERANCE, Hierarchy, arrange, kept_apart, unjoined
from volseg.separate.seeding import apply_seeds
from volseg.separate.separation import Separation
from volseg.separate.specks import without_speck_links

SUREST = 9.0
"""The greatest survival reported: beyond it a structure never changes."""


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
            basin_names = np.full(len(separation.graph.sums), UNNAMED)
            self.hierarchy: Hierarchy = self._arrange(separation, separation.graph, basin_names)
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
            self.hierarchy = self.hierarchy._replace(
                tree=kept_apart(tree, tree.contacts(separation.graph.pairs), names)
            )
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
        graph, labels = separation.graph, plain._default_labels
        if separation.joinable:
            added = plain.separation.basins.at(separation.basins.peaks[len(labels) :])
            graph = without_speck_links(separation, names, np.r_[labels, labels[added]], plain.hierarchy.raw)
        return Rejoined(seeds, separation, self._arrange(separation, graph, names), names)

    @cached_property
    def _default_labels(self) -> np.ndarray:
        return self.at(0.0).labels

    def _arrange(self, separation: Separation, graph: Graph, names: np.ndarray) -> Hierarchy:
        if not separation.joinable:
            return unjoined(graph, names)
        cuts = None if self.unseeded is self else self.unseeded.hierarchy.cuts
        return arrange(graph, separation.scope, min(SPECK, self.smallest or SPECK), names, cuts)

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
        nodes = np.unique(tops)
        nodes = nodes[self._shown[nodes]]
        nodes = nodes[np.argsort(-self._sizes[nodes], kind="stable")]
        label_of = np.zeros(len(self._sizes), np.min_scalar_type(len(nodes)))
        label_of[nodes] = np.arange(1, len(nodes) + 1)

        born, dies = np.r_[np.full(tree.leaves, -np.inf), tree.heights], np.full(len(self._sizes), np.inf)
        dies[tree.children] = tree.heights[:, None]
        survivals = np.minimum(level - born[nodes], dies[nodes] - level).clip(max=SUREST)
        materials = np.zeros(len(self._sizes), np.int64)
        by_size = np.argsort(graph.sums[:, VOXELS], kind="stable")
        materials[tops[by_size]] = graph.materials[by_size]  # the largest basin's
        names = [self.names[k] if k != UNNAMED else None for k in self._names[nodes].tolist()]
        return Cut(label_of[tops], self._sizes[nodes].astype(np.int64), materials[nodes], survivals, names)


def _several(keys: np.ndarray, values: np.ndarray) -> np.ndarray:
    """For each row, whether its key comes with more than one value."""
    return np.bincount(np.unique(np.column_stack([keys, values]), axis=0)[:, 0])[keys] > 1
