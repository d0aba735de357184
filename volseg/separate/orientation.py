"""Where bodies are long or flat and pass by one another, their orientation weighs in every link.

A basin's structure tensor gives its direction. Each group of touching bodies is first joined with it on trial, and
keeps it only if what comes out are fibres, tows or plates, and not the walls of a part or the struts of a lattice.
"""

from __future__ import annotations

from functools import partial
from typing import NamedTuple

import numpy as np

from volseg.cluster.joining import join
from volseg.cluster.linkage import AHEAD, AREA, NECK, PURE, WEIGHT
from volseg.cluster.sums import add_links, add_rows
from volseg.cluster.tree import components
from volseg.evidence.protocol import Prior
from volseg.separate.graph import MASS, SPECK, SURENESS, TENSOR, VOXELS, Graph

ORIENTED = Prior(cut=2.7, spread=0.35)
"""Where oriented bodies are likeliest to part."""
ANISOTROPIC, TRIED = 0.35, 0.35
"""The tensor of a long or flat basin has a least eigenvalue below the first share of its greatest; a grain's has 0.4. A
group is tried if the second share of it lies in such basins, as 0.4 of a noisy weave does."""
FEWEST = 24
"""A group of fewer basins has too few contacts to tell what it is."""
FLAT = 0.25
"""This share of the greatest eigenvalue counts against a direction, since a plate has none in its own plane."""
ACROSS = 3.0
"""A step straight across the orientation of both its ends is so many levels weaker than one along it."""
TURN, ASIDE = 8.0, 0.5
"""The levels lost in going on from one basin to another: by the squared sine of their angle, and by the square of how
far aside they lie, in their own radii."""
PLAIN, LEAST_AHEAD, BRIDGED = 0.4, 0.1, 0.05
"""Basins of so plain a direction, which lie so well ahead of each other, are linked through a crossing. The last is the
share of such a link that counts as a contact straight ahead."""
SLENDER = 3.5
"""The typical body is so many times longer than it is thick. Angular grains reach 2.7."""
HEAP, LONG = 15, 0.12
"""Bodies whose direction is less plain than the second number are flat, and count only in a heap of so many: a few
are the flanges of a shaft."""
RUNS_ON = 0.45
"""At most this share of the contacts runs on into the next body with no crease, as the walls of a part all do.
The share is less where not all bodies are slender."""
WOVEN, GAPLESS = 0.23, 0.33
"""Tows need neither creases nor length, if this share of the contacts lies across two whose directions cross. Their
mean purity is above the second number: the narrow gaps of an assembly look like a texture too."""
MISSING, SKEW, PARALLEL = 0.4, 0.3, 0.01
"""This share of the contacts lie out of the plane of the two axes, by so great a sine; a lattice's axes meet. Below the
last squared sine, two axes span no plane."""
UPPER = np.array([0, 1, 2, 0, 0, 1]), np.array([0, 1, 2, 1, 2, 2])
"""The entries of a symmetric matrix that are kept: zz, yy, xx, zy, zx, yx."""


class _Shapes(NamedTuple):
    """Of basins or bodies. `tensors` have a greatest eigenvalue of 1, and `plainness` runs from 0 to 1."""

    centres: np.ndarray
    covariances: np.ndarray
    tensors: np.ndarray
    least: np.ndarray
    directions: np.ndarray
    plainness: np.ndarray

    @classmethod
    def of(cls, sums: np.ndarray) -> _Shapes:
        moments = sums[:, MASS + 1 : VOXELS] / sums[:, [MASS]].clip(1e-9)
        covariances = _symmetric(moments[:, 3:]) - moments[:, :3, None] * moments[:, None, :3]
        values, vectors = np.linalg.eigh(tensors := _symmetric(sums[:, TENSOR]) + 1e-9 * np.eye(3))
        least, middle = (values[:, :2] / values[:, 2:]).T
        plainness = (middle - least) / (middle + least + FLAT)
        return cls(moments[:, :3], covariances, tensors / values[:, 2, None, None], least, vectors[..., 0], plainness)

    @property
    def along(self) -> np.ndarray:
        """The variance along the direction."""
        return _form(self.covariances, self.directions)

    def across(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        """1 where the step from a to b is across the orientation of both, and 0 where it is along either."""
        steps = _unit(self.centres[a] - self.centres[b])
        return np.minimum(_form(self.tensors[a], steps), _form(self.tensors[b], steps))

    def ahead(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        """1 where a and b lie on one line and point along it."""
        steps, radii = self.centres[a] - self.centres[b], np.einsum("nii->n", self.covariances) - self.along + 0.5
        u, v = self.directions[a], self.directions[b]
        aside = (2 * _dot(steps, steps) - _dot(steps, u) ** 2 - _dot(steps, v) ** 2) / (radii[a] + radii[b])
        return np.exp(-ASIDE * aside - TURN * (1 - _dot(u, v) ** 2))


def passing_by(graph: Graph, cell: float) -> np.ndarray:
    """Which basins are in a group of fibres, tows or plates. A voxel holds `cell` cubes of the finest axis."""
    solid = _within(graph, graph.materials > 0)
    voxels, shapes = graph.sums[:, VOXELS], _Shapes.of(graph.sums)
    groups = components(len(voxels), graph.pairs[solid])
    tried = (
        (_mean(groups, shapes.least < ANISOTROPIC, voxels) > TRIED) & (np.bincount(groups, voxels > SPECK) >= FEWEST)
    )[groups]
    if not tried.any():
        return tried
    trial, within = _weighed(graph, shapes, tried), _within(graph, tried)
    tree = join(trial.pairs[within], trial.links[within], trial.nodes(SPECK), NECK)
    bodies = np.unique(tree.cut(tree.joins_at(ORIENTED.cut - ORIENTED.spread)), return_inverse=True)[1]
    return tried & _pass_by(graph, shapes, bodies, groups, cell)[groups]


def oriented(graph: Graph, basins: np.ndarray) -> Graph:
    """The graph with directions in place of some basins' tensors, and with links to match."""
    shapes = _Shapes.of(graph.sums)
    return _bridged(_weighed(graph, shapes, basins), shapes, basins)


def _within(graph: Graph, basins: np.ndarray) -> np.ndarray:
    """Which links join two of some basins, and are in one material."""
    return basins[graph.pairs].all(axis=1) & np.equal(*graph.materials[graph.pairs.T])


def _weighed(graph: Graph, shapes: _Shapes, basins: np.ndarray) -> Graph:
    within = _within(graph, basins)
    sums, links, (a, b), plain = graph.sums.copy(), graph.links.copy(), graph.pairs[within].T, shapes.plainness
    sums[:, TENSOR] = shapes.directions[:, UPPER[0]] * shapes.directions[:, UPPER[1]]
    sums[:, TENSOR] *= (basins * plain * sums[:, VOXELS])[:, None]
    sums[:, SURENESS] = basins * ((plain / (1 - plain)) ** 1.5 + 1e-6)
    links[within, AHEAD] = links[within, WEIGHT] * np.minimum(plain[a], plain[b]) ** 2 * shapes.ahead(a, b)
    links[within, WEIGHT] *= np.exp(-ACROSS * shapes.across(a, b))
    return graph._replace(sums=sums, links=links)


def _pass_by(graph: Graph, basins: _Shapes, bodies: np.ndarray, groups: np.ndarray, cell: float) -> np.ndarray:
    """For each group, whether its `bodies` are slender and only touch in passing."""
    between = np.equal(*groups[graph.pairs.T]) & np.not_equal(*bodies[graph.pairs.T])
    (a, b), weights, areas = graph.pairs[between].T, graph.links[between, WEIGHT], graph.links[between, AREA]
    shapes, voxels = _Shapes.of(add_rows(bodies, graph.sums, bodies.max() + 1)), graph.sums[:, VOXELS]
    thickness, _, length = np.sqrt(np.linalg.eigvalsh(shapes.covariances).clip(0.1)).T
    heap = np.bincount(groups, voxels) > HEAP * _mean(groups, np.bincount(bodies, voxels)[bodies], voxels)
    counted = heap[groups] | (shapes.plainness[bodies] > LONG)
    slender = _mean(groups, counted & (length > SLENDER * thickness)[bodies], voxels)

    steps, axes = _unit(basins.centres[a] - basins.centres[b]), shapes.directions[bodies[a]]
    normals, across = np.cross(axes, shapes.directions[bodies[b]]), basins.across(a, b)
    angled, long = _dot(normals, normals), np.minimum(*shapes.plainness[[bodies[a], bodies[b]]]) > LONG
    sines = np.where(angled > PARALLEL, _dot(steps, _unit(normals)) ** 2, 1 - _dot(steps, axes) ** 2)
    density = graph.sums[:, MASS] / (voxels.clip(1) * cell)
    uncreased = areas * np.minimum(density[a], density[b])
    # The walls of an extrusion lie side by side as well, so only a crease tells parallel fibres from them.
    through = weights / uncreased * (1 - across * (angled > PARALLEL))
    mean = partial(_mean, groups[a], count=len(slender))
    skew, runs_on = mean(sines > SKEW**2, weights), mean(through, uncreased)
    crossing, purity = mean(across * long * (angled > 0.5), areas), mean(graph.links[between, PURE] / areas, areas)
    woven = (crossing > WOVEN) & (purity > GAPLESS) & (skew > 1 - MISSING)
    return woven | (skew > MISSING) & (slender > 0.5) & (runs_on < RUNS_ON * slender)


def _bridged(graph: Graph, shapes: _Shapes, basins: np.ndarray) -> Graph:
    """With links of no area across one basin or two, since those at a crossing can go with only one fibre."""
    from scipy import sparse

    count, (a, b) = len(graph.sums), graph.pairs[_within(graph, basins)].T
    contacts = sparse.csr_array((np.ones(2 * len(a), bool), (np.r_[a, b], np.r_[b, a])), (count, count))
    sections = graph.sums[:, MASS] / np.sqrt(12 * shapes.along.clip(0) + 1)
    plain = basins & (graph.sums[:, VOXELS] > SPECK) & (shapes.plainness > PLAIN)
    pairs, links = [graph.pairs], [graph.links]
    for some in np.array_split(np.flatnonzero(plain), plain.sum() // 20_000 + 1):  # to bound the memory
        beyond = (near := contacts[some]) @ contacts
        rows, b = (beyond + beyond @ contacts > near).nonzero()
        a, b = np.array([some[rows], b])[:, (some[rows] < b) & plain[b]]
        ahead = shapes.ahead(a, b)
        pairs.append(np.column_stack([a, b])[ahead > LEAST_AHEAD])
        weights = (ahead * np.minimum(sections[a], sections[b]))[ahead > LEAST_AHEAD]
        links.append(np.outer(weights, [1, BRIDGED, 0, 0, 0]))
    return Graph(graph.sums, graph.boxes, *add_links(np.concatenate(pairs), np.concatenate(links)))


def _mean(groups: np.ndarray, values: np.ndarray, weights: np.ndarray, count: int = 0) -> np.ndarray:
    return np.bincount(groups, values * weights, count) / np.bincount(groups, weights, count).clip(1e-12)


def _symmetric(entries: np.ndarray) -> np.ndarray:
    return entries[:, [[0, 3, 4], [3, 1, 5], [4, 5, 2]]]


def _dot(u: np.ndarray, v: np.ndarray) -> np.ndarray:
    return np.einsum("ni,ni->n", u, v)


def _form(matrices: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    return np.einsum("ni,nij,nj->n", vectors, matrices, vectors)


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / (np.linalg.norm(vectors, axis=1, keepdims=True) + 1e-12)
