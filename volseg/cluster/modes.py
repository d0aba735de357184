"""Small clusters that overlap: they meet too soon for the level that suits the rest, so each is tested by itself."""

from itertools import chain

import numpy as np

from volseg.cluster.neighbourhood import Graph
from volseg.cluster.tree import MergeTree

LOWEST = -2.0  # level: joins below it are within a neighbourhood or two, and are not tested
OUTLAST = 1.0  # levels: in a long or curved cluster chance joins follow each other closely, and none stands out so far
FEWEST = 15  # samples: a smaller side is a fringe, with no shape to test
MOST = 2000  # samples: more add nothing to a test
SEPARATION = 3.0  # standard deviations between two modes: the valley between equal ones is then a third deep
EM_STEPS = 20


def joins_between_modes(tree: MergeTree, level: float, graph: Graph, leaves: np.ndarray, smallest: int) -> list[int]:
    """The joins below a level to undo: those that unite two modes, and stand well above the joins of chance."""
    sizes = tree.totals(np.bincount(leaves))
    heights = np.r_[np.full(tree.leaves, -np.inf), tree.heights]
    chosen = np.unique(tree.cut(tree.joins_at(level)))
    inliers = np.flatnonzero(~graph.outliers)
    bases = tree.cut(tree.joins_at(min(LOWEST, level)))[leaves[inliers]]
    members = inliers[np.argsort(bases, kind="stable")]
    starts = np.r_[0, np.bincount(bases, minlength=len(heights)).cumsum()]

    def samples(node: int) -> np.ndarray:
        waiting, parts = [node], []
        while waiting:
            if heights[node := waiting.pop()] > LOWEST:
                waiting += tree.children[node - tree.leaves].tolist()
            else:
                parts.append(members[starts[node] : starts[node + 1]])
        return np.concatenate(parts)

    def undone(top: int) -> tuple[list[int], float]:
        """The joins to undo under a node, and the level of the highest that stays."""
        node, fringe = top, -np.inf
        while heights[node] > LOWEST:
            sides = tree.children[node - tree.leaves]
            if sizes[sides].min() < max(FEWEST, smallest):
                node, fringe = sides[sizes[sides].argmax()], heights[top]
                continue
            step = int(sizes[node] // MOST) + 1
            if are_two_modes(*(graph.points[samples(side)[::step]] for side in sides)):
                (first, first_stays), (second, second_stays) = map(undone, sides)
                if heights[node] - (stays := max(first_stays, second_stays)) > OUTLAST:
                    return [*first, *second, node - tree.leaves], max(stays, fringe)
            break
        return [], heights[top]

    joins, highest = zip(*map(undone, chosen.tolist()), strict=True)
    # Where most samples lie in clusters with high chance joins, a gap in a small one is likely chance too.
    usual = np.quantile(highest, 0.5, weights=sizes[chosen], method="inverted_cdf")
    return [join for join in chain(*joins) if tree.heights[join] - usual > OUTLAST]


def are_two_modes(first: np.ndarray, second: np.ndarray) -> bool:
    """Whether, along Fisher's axis, two distinct Gaussians fit better by BIC than one does, and than an even spread."""
    count, features = len(first) + len(second), first.shape[1]
    if min(len(first), len(second)) < 2:
        return False
    within = np.r_[first - first.mean(axis=0), second - second.mean(axis=0)]
    scatter = within.T @ within
    # With few samples for its features, an axis that is not shrunk would part any two groups.
    scatter += np.trace(scatter) / count * np.eye(features)
    along = np.r_[first, second] @ np.linalg.solve(scatter, first.mean(axis=0) - second.mean(axis=0))
    if not along.std():
        return False
    along = (along - along.mean()) / along.std()
    one_mode = -count * min(np.log(2 * np.pi * np.e) / 2, np.log(np.ptp(along)))
    shares = np.repeat(np.eye(2), [len(first), len(second)], axis=1)
    for _ in range(EM_STEPS):
        masses = shares.sum(axis=1, keepdims=True) + np.finfo(float).eps
        means = shares @ along[:, None] / masses
        squares = np.square(along - means)
        # One more sample, a third of a deviation off, keeps a mode from shrinking to a point.
        variances = ((shares * squares).sum(axis=1, keepdims=True) + 0.1) / (masses + 1)
        if np.ptp(means) <= SEPARATION * np.sqrt(variances.mean()):
            return False
        logs = np.log(masses / count) - (np.log(2 * np.pi * variances) + squares / variances) / 2
        likelihoods = np.logaddexp(*logs)
        shares = np.exp(logs - likelihoods)
    return bool(likelihoods.sum() - one_mode > 3 / 2 * np.log(count))  # for three more parameters
