"""Multilevel centroid learning: join the two groups that would meet first, and go on with the smaller graph."""

import heapq

import numpy as np

from volseg.cluster.linkage import height
from volseg.cluster.tree import MergeTree
from volseg.workspace.parallel import kernel

UNNAMED = -1


def join(
    pairs: np.ndarray,
    link_sums: np.ndarray,
    node_sums: np.ndarray,
    rule: int,
    names: np.ndarray | None = None,
    apart: np.ndarray | None = None,
) -> MergeTree:
    """Join the nodes of a graph, the earliest meeting first, until no link is left.

    Parameters
    ----------
    pairs : (m, 2) integers
        The nodes of each link. No pair occurs twice, and no node is linked to itself.
    link_sums : (m, j) floats
    node_sums : (n, k) floats
        What `rule` reads. They add up when groups join.
    rule
        One of the rules in `volseg.cluster.linkage`.
    names : (n,) integers, optional
        Priors: nodes of one name are joined at every level, nodes of different names at none. -1 is no name.
    apart : (p, 2) integers, optional
        Only these pairs of names are kept apart, not all.
    """
    count = len(node_sums)
    names = np.full(count, UNNAMED) if names is None else names
    named = np.flatnonzero(names != UNNAMED)
    distinct, ranks = np.unique(names[named], return_inverse=True)
    numbers = np.full(count, UNNAMED)
    numbers[named] = ranks
    barred = ~np.eye(len(distinct), dtype=bool)
    if apart is not None:
        first, second = np.searchsorted(distinct, apart).T
        barred[:] = False
        barred[first, second] = barred[second, first] = True
    kept, absorbed, heights = _join(
        np.array(pairs, np.int64).reshape(-1),
        np.array(link_sums, np.float64, order="C"),
        np.array(node_sums, np.float64, order="C"),
        rule,
        numbers,
        barred,
    )
    order = np.argsort(heights, kind="stable")
    named = named[np.argsort(names[named], kind="stable")]
    same = names[named[1:]] == names[named[:-1]]
    priors = np.column_stack([named[:-1][same], named[1:][same]])
    return MergeTree.from_links(
        count,
        np.concatenate([priors, np.column_stack([kept, absorbed])[order]]),
        np.concatenate([np.full(len(priors), -np.inf), heights[order]]),
    )


@kernel
def _join(
    ends: np.ndarray,
    links: np.ndarray,
    nodes: np.ndarray,
    rule: int,
    names: np.ndarray,
    barred: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The joins in the order made. Link e has ends 2e and 2e + 1; each node chains its ends through `following`."""
    first, degree = np.full(len(nodes), -1), np.zeros(len(nodes), np.int64)
    following = np.empty(len(ends), np.int64)
    for end in range(len(ends)):
        following[end], first[ends[end]] = first[ends[end]], end
        degree[ends[end]] += 1
    alive, due = np.ones(len(links), np.bool_), np.empty(len(links))
    for link in range(len(links)):
        due[link] = height(rule, nodes[ends[2 * link]], nodes[ends[2 * link + 1]], links[link])
    queue = [(due[link], link) for link in range(len(links))]
    heapq.heapify(queue)

    kept, absorbed, heights = np.empty(len(nodes), np.int64), np.empty(len(nodes), np.int64), np.empty(len(nodes))
    formed, joins = np.full(len(nodes), -np.inf), 0
    alias = np.arange(len(barred))  # the name that each name has become
    while queue:
        queued, link = heapq.heappop(queue)
        if not alive[link] or queued != due[link]:
            continue
        a, b = ends[2 * link], ends[2 * link + 1]
        both_named = min(names[a], names[b]) != UNNAMED
        if both_named and barred[alias[names[a]], alias[names[b]]]:
            continue
        # The larger group's links are not revisited when it grows, so look again now.
        due[link] = height(rule, nodes[a], nodes[b], links[link])
        if due[link] > queued:
            heapq.heappush(queue, (due[link], link))
            continue
        if both_named:
            _merge_names(alias[names[a]], alias[names[b]], alias, barred)
        if degree[a] < degree[b]:
            a, b = b, a
        formed[a] = max(due[link], formed[a], formed[b])
        kept[joins], absorbed[joins], heights[joins] = a, b, formed[a]
        joins += 1
        alive[link], names[a] = False, max(names[a], names[b])
        degree[a] -= 1
        for k in range(nodes.shape[1]):
            nodes[a, k] += nodes[b, k]

        end = first[b]
        while end >= 0:
            link, after = end // 2, following[end]
            if alive[link]:
                other = ends[end ^ 1]
                few, many = (other, a) if degree[other] < degree[a] else (a, other)
                twin = _link_between(few, many, first, following, ends, alive)
                if twin < 0:
                    ends[end], following[end], first[a] = a, first[a], end
                    degree[a] += 1
                else:
                    for k in range(links.shape[1]):
                        links[twin, k] += links[link, k]
                    alive[link], link = False, twin
                    degree[other] -= 1
                due[link] = height(rule, nodes[a], nodes[other], links[link])
                heapq.heappush(queue, (due[link], link))
            end = after
    return kept[:joins], absorbed[:joins], heights[:joins]


@kernel
def _merge_names(kept: int, absorbed: int, alias: np.ndarray, barred: np.ndarray) -> None:
    for name in range(len(alias)):
        if alias[name] == absorbed:
            alias[name] = kept
        if barred[absorbed, name]:
            barred[kept, name] = barred[name, kept] = True


@kernel
def _link_between(
    node: int, other: int, first: np.ndarray, following: np.ndarray, ends: np.ndarray, alive: np.ndarray
) -> int:
    """The link between two nodes, or -1. Drops the dead ends that it passes from `node`'s chain."""
    before, end = -1, first[node]
    while end >= 0:
        if not alive[end // 2]:
            if before < 0:
                first[node] = following[end]
            else:
                following[before] = following[end]
        elif ends[end ^ 1] == other:
            return end // 2
        else:
            before = end
        end = following[end]
    return -1
