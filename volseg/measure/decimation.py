"""Fewer triangles for closed surfaces, which stay closed and manifold. Neither of VTK's two filters keeps to that.

Edges are collapsed in order of their quadric error (Garland and Heckbert 1997), many at a time.
"""

from __future__ import annotations

import numpy as np
from scipy import sparse

CHEAPEST = 0.25
"""The share of the edges that may be collapsed in one round."""
EVENNESS = 1e-3
"""How much a new point is drawn to the middle of its edge, which keeps triangles on flat ground well shaped."""
MOST_TURN = 0.3
"""The least cosine by which a collapse may turn a triangle."""


def decimate(
    points: np.ndarray, triangles: np.ndarray, owners: np.ndarray, most: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The same three arrays with at most so many triangles for each owner of points, as far as its shape allows."""
    origin, random, share = points.mean(axis=0), np.random.default_rng(0), CHEAPEST
    points, quadrics = points - origin, np.zeros((len(points), 4, 4))
    normals = _normals(points, triangles)
    planes = np.column_stack([normals, -np.sum(normals * points[triangles[:, 0]], axis=1)])
    planes /= np.sqrt(np.linalg.norm(normals, axis=1, keepdims=True)) + 1e-300
    np.add.at(quadrics, triangles, (planes[:, :, None] * planes[:, None])[:, None])
    while share < 4 and ((excess := np.bincount(owners[triangles[:, 0]]) - most) > 0).any():
        a, b = triangles.ravel(), np.roll(triangles, 1, axis=1).ravel()
        links = sparse.csr_array((np.ones(len(a), np.int32), (a, b)), (len(points),) * 2)
        wanted, degrees = (a < b) & (excess[owners[a]] > 0), np.diff(links.indptr)
        # The surface stays manifold if the ends share just two neighbours, and it is no tetrahedron.
        wanted[wanted] = links[a[wanted]].multiply(links[b[wanted]]).sum(axis=1) == 2
        a, b = (ends[wanted & (degrees[a] + degrees[b] > 6)] for ends in (a, b))
        places, costs = _best_places(quadrics[a] + quadrics[b], points[a], points[b])
        edges = random.permutation(np.argsort(costs)[: int(share * len(a)) + 1])
        a, b, places, rank = a[edges], b[edges], places[edges], np.arange(len(edges))
        first = np.full(len(points), len(edges))
        np.minimum.at(first, np.r_[a, b], np.r_[rank, rank])
        np.minimum.at(first, triangles, first[triangles].min(axis=1, keepdims=True))
        chosen = np.flatnonzero((first[a] == rank) & (first[b] == rank))  # no two of them move one triangle

        moved, edge_at = points.copy(), np.full(len(points), -1)
        moved[a[chosen]] = moved[b[chosen]] = places[chosen]
        edge_at[a[chosen]] = edge_at[b[chosen]] = chosen
        bent = triangles[(edge_at[triangles] >= 0).sum(axis=1) == 1]
        old, new = _normals(points, bent), _normals(moved, bent)
        turned = np.sum(old * new, axis=1) <= MOST_TURN * np.linalg.norm(old, axis=1) * np.linalg.norm(new, axis=1)
        chosen = np.setdiff1d(chosen, edge_at[bent[turned]])
        chosen = chosen[np.argsort(owners[a[chosen]], kind="stable")]
        whose = owners[a[chosen]]
        chosen = chosen[2 * (np.arange(len(chosen)) - np.searchsorted(whose, whose)) < excess[whose]]

        a, b, target = a[chosen], b[chosen], np.arange(len(points))
        points[a], quadrics[a], target[b] = places[chosen], quadrics[a] + quadrics[b], a
        kept, triangles = target == np.arange(len(points)), target[triangles]
        triangles = (np.cumsum(kept) - 1)[triangles[(triangles != np.roll(triangles, 1, axis=1)).all(axis=1)]]
        points, quadrics, owners = points[kept], quadrics[kept], owners[kept]
        share = CHEAPEST if len(chosen) else 1.5 * share
    return points + origin, triangles, owners


def _normals(points: np.ndarray, triangles: np.ndarray) -> np.ndarray:
    a, b, c = points[triangles.T]
    return np.cross(b - a, c - a)


def _best_places(quadrics: np.ndarray, a: np.ndarray, b: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each edge, the point nearest to the planes that its ends stand for, and the error there."""
    pull = EVENNESS * np.einsum("ijj->i", quadrics[:, :3, :3])[:, None] + 1e-300
    sides = pull * (a + b) / 2 - quadrics[:, :3, 3]
    places = np.linalg.solve(quadrics[:, :3, :3] + pull[:, None] * np.eye(3), sides[..., None])[..., 0]
    full = np.column_stack([places, np.ones(len(places))])
    return places, np.einsum("ij,ijk,ik->i", full, quadrics, full) + np.sum(pull * (a - b) ** 2, axis=1)
