"""The clusterers of the two papers. They know no files."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from volseg.core.errors import import_extra

if TYPE_CHECKING:
    from volseg.cluster.centroid_learning import CentroidLearning
    from volseg.cluster.granular_clustering import GranularClustering
    from volseg.cluster.granules import Granule

__all__ = ["CentroidLearning", "GranularClustering", "Granule"]

# Imported on first use: separating a scan needs the merge tree, but not scikit-learn.
_HOMES = {"CentroidLearning": "centroid_learning", "GranularClustering": "granular_clustering", "Granule": "granules"}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'volseg.cluster' has no attribute {name!r}")
    if name != "Granule":
        import_extra("sklearn", "cluster")
    return getattr(import_module(f"volseg.cluster.{_HOMES[name]}"), name)
