"""From the similarity graph to a merge tree, whose heights are the logarithms of the steps at which centroids meet."""

from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import minimum_spanning_tree

from volseg.cluster.joining import UNNAMED, join
from volseg.cluster.linkage import MEETING_TIME, OBSERVED
from volseg.cluster.neighbourhood import Graph, nearest
from volseg.cluster.priors import Priors, linked_groups
from volseg.cluster.tree import MergeTree
from volseg.workspace.parallel import kernel

COLLAPSE = 40.0  # steps times samples: the small groups that meet sooner are the leaves, about 8 samples each
STALLED = 0.02  # the collapse ends when a round would join less than this share of the groups
LOOK = 1.02  # the iteration looks for meetings whenever its steps have grown by this factor
NEVER = 50.0  # log steps: where parts that no link connects meet, later than any others
REMOTENESS = 8.0  # power of the distance in their meeting time: it outweighs their masses


class Meetings(NamedTuple):
    """A solver's tree, the leaf that each node lies in, the leaves that touch in each join, and its steps."""

    tree: MergeTree
    leaves: np.ndarray
    contacts: np.ndarray
    steps: int


def multilevel(graph: Graph, priors: Priors, fewest_leaves: int) -> Meetings:
    """Collapse small groups, then always join the two groups that would meet first."""
    weights, masses = graph.weights, graph.weights.sum(axis=1) + graph.own
    sizes: np.ndarray = np.ones(len(masses))
    leaves, names = np.arange(len(masses)), priors.names
    rounds = 0
    while True:
        rounds += 1
        groups = _pair_up(weights.indptr, weights.indices, weights.data, masses, sizes, names != UNNAMED)
        count = groups.max() + 1
        if count < fewest_leaves or count >= (1 - STALLED) * len(groups):
            break
        weights = sparse.csr_array(_contract(weights.indptr, weights.indices, weights.data, groups), (count, count))
        masses, sizes, leaves = np.bincount(groups, masses), np.bincount(groups, sizes), groups[leaves]
        names = names[np.unique(groups, return_index=True)[1]]
    links = sparse.triu(weights).tocoo()
    pairs = np.column_stack(links.coords)
    bridges, delays = _bridges(pairs, _means(graph.points, leaves))
    strengths = np.r_[links.data, masses[bridges].min(axis=1) * np.exp(-delays)]
    pairs = np.r_[pairs, bridges]
    tree = join(pairs, strengths[:, None], masses[:, None], MEETING_TIME, names, priors.apart)
    return Meetings(tree, leaves, tree.contacts(pairs[np.argsort(-strengths)]), rounds)


def iterate(graph: Graph, priors: Priors, step: float, epsilon: float, steps: int) -> Meetings:
    """The paper's iteration. Linked groups join for good once their centroids are within `epsilon` neighbourhoods."""
    count = len(graph.points)
    first, second = sparse.triu(graph.weights).tocoo().coords
    lengths = np.linalg.norm(graph.points[first] - graph.points[second], axis=1)
    close = (epsilon * graph.width) ** 2 / (graph.density[first] * graph.density[second])
    pairs, met = np.column_stack([first, second]), np.empty(len(first))
    groups, waiting, looked = np.arange(count), np.arange(len(pairs)), 0
    for number, positions in enumerate(islice(centroids(graph, step), steps), start=1):
        if number < min(LOOK * looked, steps):
            continue
        ends, centres, looked = groups[pairs[waiting]], _means(positions, groups), number
        apart = np.square(centres[ends[:, 0]] - centres[ends[:, 1]]).sum(axis=1) / close[waiting]
        # Should the steps run out, those still farthest apart count as the last to meet.
        met[waiting] = np.where(apart <= 1, number, (number + 1) * apart)
        groups = linked_groups(ends[apart <= 1], len(centres))[groups]
        waiting = waiting[groups[first[waiting]] != groups[second[waiting]]]
        if not len(waiting):
            break
    # Of the links that meet at one step, the shorter comes first.
    met += lengths / (2 * lengths.max(initial=0.0) + 1)
    links = (first.astype(np.int32), second.astype(np.int32))  # older SciPy takes no other type here
    forest = minimum_spanning_tree(sparse.csr_array((met, links), (count, count))).tocoo()
    bridges, delays = _bridges(pairs, graph.points)
    pairs, levels = np.r_[np.column_stack(forest.coords), bridges], np.r_[np.log(forest.data * step), delays]
    tree = join(pairs, levels[:, None], np.ones((count, 1)), OBSERVED, *priors)
    return Meetings(tree, np.arange(count), tree.contacts(pairs), looked)


def transition_matrix(graph: Graph) -> sparse.csr_array:
    """P, the row-normalised similarity. A self-link as strong as all other links keeps its eigenvalues in [0, 1]."""
    degrees = graph.weights.sum(axis=1)
    own = np.maximum(degrees, graph.own)
    return (sparse.diags_array(1 / (degrees + own)) @ (graph.weights + sparse.diags_array(own))).tocsr()


def centroids(graph: Graph, step: float = 1.0) -> Iterator[np.ndarray]:
    """The centroids after each update C <- C + step (P C - C), equation 15. A step of 1 gives C <- P C, equation 14."""
    transition, positions = transition_matrix(graph), graph.points
    while True:
        positions = positions + step * (transition @ positions - positions)
        yield positions


def _bridges(pairs: np.ndarray, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Links from each part of a graph to the nearest other, until all is one, and the level of each."""
    parts, bridges, lengths = linked_groups(pairs, len(points)), [np.empty((0, 2), int)], [np.empty(0)]
    while parts.max():
        centres, member = _means(points, parts), np.unique(parts, return_index=True)[1]
        distances, others = nearest(centres, centres, 1)
        own = np.arange(len(centres))
        # Concentric parts can each be found as their own nearest.
        others = np.where(others[:, 0] == own, (own + 1) % len(own), others[:, 0])
        links, once = np.unique(np.sort(np.column_stack([own, others])), axis=0, return_index=True)
        bridges.append(member[links])
        lengths.append(distances[once, 0])
        parts = linked_groups(links, len(centres))[parts]
    length = np.concatenate(lengths)
    return np.concatenate(bridges), NEVER + REMOTENESS * np.log(length / length.min(initial=np.inf))


def _means(points: np.ndarray, groups: np.ndarray) -> np.ndarray:
    members = sparse.csc_array((1 / np.bincount(groups)[groups], groups, np.arange(len(groups) + 1)))
    return members @ points


@kernel
def _pair_up(
    starts: np.ndarray,
    others: np.ndarray,
    weights: np.ndarray,
    masses: np.ndarray,
    sizes: np.ndarray,
    alone: np.ndarray,
) -> np.ndarray:
    """New group numbers: two groups that are each other's first choice share one.

    The choice is by meeting time times size. By time alone, the largest group would swallow its surroundings.
    """
    choice = np.full(len(masses), -1)
    for a in range(len(masses)):
        least = COLLAPSE
        for link in range(starts[a], starts[a + 1]):
            b = others[link]
            cost = masses[a] * masses[b] * (sizes[a] + sizes[b]) / ((masses[a] + masses[b]) * weights[link])
            if (cost < least or (cost == least and b < choice[a])) and not (alone[a] or alone[b]):
                choice[a], least = b, cost
    groups, count = np.empty(len(masses), np.int64), 0
    for a in range(len(masses)):
        if 0 <= choice[a] < a and choice[choice[a]] == a:
            groups[a] = groups[choice[a]]
        else:
            groups[a], count = count, count + 1
    return groups


@kernel
def _contract(
    starts: np.ndarray, others: np.ndarray, weights: np.ndarray, groups: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The summed links between groups of one or two nodes, as the three arrays of a CSR matrix."""
    count = groups.max() + 1
    members = np.full((count, 2), -1)
    for node in range(len(groups)):
        members[groups[node], 0 if members[groups[node], 0] < 0 else 1] = node
    sums, targets, rows = np.empty_like(weights), np.empty_like(others), np.zeros(count + 1, starts.dtype)
    place, end = np.full(count, -1), 0
    for group in range(count):
        for node in members[group]:
            if node < 0:
                continue
            for link in range(starts[node], starts[node + 1]):
                target = groups[others[link]]
                if place[target] >= rows[group]:
                    sums[place[target]] += weights[link]
                elif target != group:
                    place[target], targets[end], sums[end] = end, target, weights[link]
                    end += 1
        rows[group + 1] = end
    return sums[:end], targets[:end], rows
