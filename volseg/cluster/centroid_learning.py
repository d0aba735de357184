"""The estimator for the first paper (Li, Zhang, Chen 2019, doi:10.1155/2019/1530618)."""

from __future__ import annotations

import warnings
from numbers import Integral, Real
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClusterMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils._param_validation import Interval, StrOptions
from sklearn.utils.validation import check_is_fitted, validate_data

from volseg.cluster import solvers
from volseg.cluster.joining import UNNAMED
from volseg.cluster.labelling import NOISE, by_size, find_noise, settle
from volseg.cluster.modes import joins_between_modes
from volseg.cluster.neighbourhood import build_graph
from volseg.cluster.priors import Priors, checked_pairs
from volseg.cluster.stability import LEVELS, in_order, stable_partitions, survival_levels, surviving_level

if TYPE_CHECKING:
    from matplotlib.axes import Axes

LEAVES_PER_CLUSTER = 4  # the multilevel solver keeps at least this many, so that the count asked for can be cut


class CentroidLearning(ClusterMixin, BaseEstimator):
    """Clusters of any shape and density, and their number, by letting centroids drift together.

    Parameters
    ----------
    n_clusters
        The number of clusters. By default, that of the partition that survives longest.
    n_neighbors
        The size of a neighbourhood. A set of n distinct samples uses at most sqrt(2 n).
    significance
        The level at which noise and outliers are recognised. 0 turns that off.
    metric
        "learned" shrinks the directions in which neighbourhoods are widest; "euclidean" takes samples as they are.
    min_cluster_size
        Smaller groups go to the cluster next to them, or are noise.
    allow_single_cluster
        Whether one cluster may win over a weak division. With no division at all, the answer is one cluster anyway.
    solver
        "multilevel", or the paper's iteration: "adaptive" (equation 14) or "step" (equation 15).
    step_size
        Of the "step" solver, up to 1.
    epsilon, max_iter
        For the iteration: the share of a neighbourhood's width within which centroids join, and the most steps.

    Attributes
    ----------
    labels_ : (n_samples,)
        0 is the largest cluster, and -1 is noise.
    n_clusters_
        How many there are.
    partitions_
        The stable partitions, the longest-lived first, each with `n_clusters`, `low`, `high` and `survival`.
    n_iter_
        The steps, or the multilevel rounds, that the solver took.

    Examples
    --------
    >>> from sklearn.datasets import make_moons
    >>> CentroidLearning().fit(make_moons(300, noise=0.05, random_state=0)[0]).n_clusters_
    2
    """

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        "n_clusters": [Interval(Integral, 1, None, closed="left"), None],
        "n_neighbors": [Interval(Integral, 1, None, closed="left")],
        "significance": [Interval(Real, 0, 1, closed="left")],
        "metric": [StrOptions({"learned", "euclidean"})],
        "min_cluster_size": [Interval(Integral, 1, None, closed="left")],
        "allow_single_cluster": ["boolean"],
        "solver": [StrOptions({"multilevel", "adaptive", "step"})],
        "step_size": [Interval(Real, 0, 1, closed="right")],
        "epsilon": [Interval(Real, 0, None, closed="neither")],
        "max_iter": [Interval(Integral, 1, None, closed="left")],
    }

    def __init__(
        self,
        n_clusters: int | None = None,
        *,
        n_neighbors: int = 15,
        significance: float = 0.05,
        metric: str = "learned",
        min_cluster_size: int = 3,
        allow_single_cluster: bool = False,
        solver: str = "multilevel",
        step_size: float = 0.5,
        epsilon: float = 0.3,
        max_iter: int = 10_000,
    ) -> None:
        self.n_clusters = n_clusters
        self.n_neighbors = n_neighbors
        self.significance = significance
        self.metric = metric
        self.min_cluster_size = min_cluster_size
        self.allow_single_cluster = allow_single_cluster
        self.solver = solver
        self.step_size = step_size
        self.epsilon = epsilon
        self.max_iter = max_iter

    def fit(self, X: ArrayLike, y: None = None, *, same: ArrayLike = (), different: ArrayLike = ()) -> Self:
        """Cluster the rows of X.

        `same` and `different` are pairs of row numbers that must, or must not, share a cluster. A pair of `same` joins
        the two clusters that it lies in; a pair of `different` in one cluster divides it between them.
        """
        self._validate_params()
        samples = validate_data(self, X, dtype=np.float64)
        pairs = checked_pairs(same, len(samples)), checked_pairs(different, len(samples))
        self._graph, self._nodes = build_graph(samples, self.n_neighbors, self.significance, self.metric == "learned")
        self._solve(*pairs, level=None)
        return self._label()

    def correct(self, *, same: ArrayLike = (), different: ArrayLike = ()) -> Self:
        """Add pairs, as in `fit`, to a fitted result. The level, or `n_clusters` if it is set, stays."""
        check_is_fitted(self)
        count = len(self._nodes)
        pairs = np.r_[self._same, checked_pairs(same, count)], np.r_[self._different, checked_pairs(different, count)]
        self._solve(*pairs, level=self._level)
        return self._label()

    def labels_at(self, n_clusters: int) -> np.ndarray:
        """The labels of another cut of the tree. Where that count is out of reach, the nearest, and a warning."""
        check_is_fitted(self)
        tree = self._tree
        joins = int(np.clip(tree.leaves - n_clusters, tree.joins_at(-np.inf), len(tree.heights)))
        if tree.leaves - joins != n_clusters:
            message = f"{n_clusters} clusters cannot be had from these samples and priors: giving {tree.leaves - joins}"
            warnings.warn(message, ConvergenceWarning, stacklevel=2)
        labels = settle(self._graph, np.unique(tree.cut(joins), return_inverse=True)[1][self._leaves], self._named)
        labels[find_noise(self._graph, labels, self.significance) & ~self._named] = NOISE
        return by_size(labels[self._nodes])

    def plot_survival(self, ax: Axes | None = None) -> Axes:
        """Draw the number of clusters against the level, with the chosen partition marked."""
        import matplotlib.pyplot as plt

        check_is_fitted(self)
        ax = ax or plt.subplots()[1]
        steps = sorted(self.partitions_, reverse=True)
        edges = np.clip([partition.low for partition in steps] + [np.inf], *LEVELS)
        ax.stairs([partition.n_clusters for partition in steps], edges, baseline=None, color="0.3")
        for count, low, high, survival in steps:
            if count == self.n_clusters_:
                label = f"{count} clusters survive for {survival:.2f}"
                ax.plot(np.clip([low, high], *LEVELS), [count, count], color="C3", linewidth=4, label=label)
                ax.legend(loc="upper right")
        ax.set(xlabel="level", ylabel="clusters", ylim=(0, 1.4 * steps[0].n_clusters))
        ax.locator_params(axis="y", integer=True)
        return ax

    def _solve(self, same: np.ndarray, different: np.ndarray, level: float | None) -> None:
        graph, priors = self._graph, Priors.from_pairs(self._nodes, same, different)
        fewest = LEAVES_PER_CLUSTER * (self.n_clusters or 1)
        if self.solver == "multilevel":
            meetings = solvers.multilevel(graph, priors, fewest)
        else:
            step = self.step_size if self.solver == "step" else 1.0
            meetings = solvers.iterate(graph, priors, step, self.epsilon, self.max_iter)
        smallest = self.min_cluster_size if len(graph.points) >= 2 * fewest else 1
        levels = survival_levels(meetings.tree, np.bincount(meetings.leaves, graph.counts), smallest)
        tree, contacts = in_order(meetings.tree.leaves, meetings.contacts, levels)
        self._level: float = surviving_level(tree, self.allow_single_cluster) if level is None else level
        # Modes stay apart for as long as the chosen partition lasts.
        levels, end = tree.heights.copy(), tree.heights[tree.joins_at(self._level) :].min(initial=LEVELS[1])
        levels[undone := joins_between_modes(tree, self._level, graph, meetings.leaves, smallest)] = end
        self._tree = in_order(tree.leaves, contacts, levels)[0] if undone else tree
        self._same, self._different, self._named = same, different, priors.names != UNNAMED
        self._leaves, self.n_iter_ = meetings.leaves, meetings.steps
        self.partitions_ = stable_partitions(self._tree, self.allow_single_cluster)

    def _label(self) -> Self:
        self.labels_ = self.labels_at(self.n_clusters or self._tree.leaves - self._tree.joins_at(self._level))
        self.n_clusters_ = int(self.labels_.max()) + 1
        return self
