"""The structures at any level of a separation, under a set of seeds."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from volseg.cluster.joining import UNNAMED
from volseg.core.seeds import BACKGROUND, Seeds
from volseg.separate.graph import SPECK, VOXELS, Graph
from volseg.separate.hierarchy import TOLERANCE, Hierarchy, arrange, unjoined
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


class Cuts:
    """A separation with its merge tree, ready to be cut.

    Parameters
    ----------
    smallest
        Voxels below which an unseeded structure is left out.
    unseeded
        The cuts of the same separation with no seeds, whose levels these keep.
    """

    def __init__(
        self, separation: Separation, smallest: int | None, seeds: Seeds | None = None, unseeded: Cuts | None = None
    ) -> None:
        self.smallest, self.unseeded = smallest, unseeded or self
        points = seeds.points if seeds else ()
        self.names = [BACKGROUND, *sorted({seed.name for seed in points} - {BACKGROUND})]
        basin_names = np.full(len(separation.graph.sums), UNNAMED)
        if seeds:
            number = {name: k for k, name in enumerate(self.names)}
            numbers = np.array([number[seed.name] for seed in points])
            kept = self.unseeded.hierarchy.kept
            separation, basin_names = apply_seeds(separation, seeds.voxels(separation.grid), numbers, 0, kept)
        self.separation = separation
        graph = separation.graph
        if seeds and separation.joinable:
            labels = self.unseeded.at(0.0).labels
            added = self.unseeded.separation.basins.at(separation.basins.peaks[len(labels) :])
            graph = without_speck_links(
                separation, basin_names, np.r_[labels, labels[added]], self.unseeded.hierarchy.raw
            )
        self.hierarchy: Hierarchy = self._arrange(graph, basin_names)

        tree, named = self.hierarchy.tree, basin_names != UNNAMED
        self._sizes = tree.totals(separation.graph.labelled * self.hierarchy.kept)
        seeded = tree.totals(named)
        # A node holds one name at most, so the mean is that name.
        self._names = np.where(seeded > 0, tree.totals(basin_names * named) / seeded.clip(1), UNNAMED).astype(np.int64)
        self._shown = np.where(seeded > 0, self._names > 0, self._sizes >= (smallest or 1))

    def _arrange(self, graph: Graph, names: np.ndarray) -> Hierarchy:
        if not self.separation.joinable:
            return unjoined(graph, names)
        cuts = None if self.unseeded is self else self.unseeded.hierarchy.cuts
        return arrange(graph, self.separation.scope, min(SPECK, self.smallest or SPECK), names, cuts)

    def with_seeds(self, seeds: Seeds) -> Cuts:
        return Cuts(self.unseeded.separation, self.smallest, seeds, self.unseeded) if seeds.points else self.unseeded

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
