"""The estimator for the second paper (Liu et al., doi:10.3233/JIFS-152327)."""

from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClusterMixin
from sklearn.utils._param_validation import Interval, StrOptions
from sklearn.utils.validation import check_is_fitted, validate_data

from volseg.cluster.granules import NORMS, Granules, fit_granules, granularity_for


class GranularClustering(ClusterMixin, BaseEstimator):
    """Compact clusters, none wider than twice the granularity. The result depends on the order of the samples.

    Parameters
    ----------
    granularity
        The largest radius, in the samples' units. By default, half their mean distance from their mean.
    shape
        "hyperdiamond", "hypersphere" or "hypercube": a ball in the 1-, 2- or maximum norm.
    n_clusters
        Instead of a granularity: search for one that gives this many granules, or nearly.

    Attributes
    ----------
    labels_ : (n_samples,)
        The nearest granule of each sample, which also holds it.
    granules_
        A sequence of `Granule`, with the arrays `centres` and `radii`.
    granularity_
        The granularity used.

    Examples
    --------
    >>> GranularClustering(granularity=1).fit([[0], [1], [5], [6]]).predict([[4]]).tolist()
    [1]
    """

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        "granularity": [Interval(Real, 0, None, closed="left"), None],
        "shape": [StrOptions(set(NORMS))],
        "n_clusters": [Interval(Integral, 1, None, closed="left"), None],
    }

    def __init__(
        self, granularity: float | None = None, *, shape: str = "hypersphere", n_clusters: int | None = None
    ) -> None:
        self.granularity = granularity
        self.shape = shape
        self.n_clusters = n_clusters

    def fit(self, X: ArrayLike, y: None = None) -> Self:
        """Cover the rows of X with granules."""
        self._validate_params()
        if self.granularity is not None and self.n_clusters is not None:
            raise ValueError("give a granularity or n_clusters, not both")
        samples = validate_data(self, X, dtype=np.float64)
        if self.n_clusters:
            self.granularity_ = granularity_for(samples, self.n_clusters, self.shape)
        elif self.granularity is None:
            distances = np.linalg.norm(samples - samples.mean(axis=0), NORMS[self.shape], axis=1)
            self.granularity_ = float(distances.mean()) / 2
        else:
            self.granularity_ = self.granularity
        granules = fit_granules(samples, self.granularity_, self.shape)
        # A granule that others have overgrown is the nearest to no sample.
        used, labels = np.unique(granules.predict(samples), return_inverse=True)
        self.granules_ = Granules(granules.centres[used], granules.radii[used], self.shape)
        self.labels_ = labels.astype(np.int32)
        return self

    def predict(self, X: ArrayLike) -> np.ndarray:
        """The nearest granule of each row, by the signed distance."""
        check_is_fitted(self)
        return self.granules_.predict(validate_data(self, X, reset=False))
