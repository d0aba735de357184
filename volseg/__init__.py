"""Show every adjacent structure of a scan in its own colour."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from volseg.errors import VolsegError

if TYPE_CHECKING:
    from volseg.io.scans import load, load_labels
    from volseg.labelmap import LabelMap
    from volseg.pipeline import segment
    from volseg.seeds import Seed, Seeds
    from volseg.segmentation import Segmentation
    from volseg.volume import Grid, Volume

__version__ = "0.1.0"
__all__ = [
    "Grid",
    "LabelMap",
    "Seed",
    "Seeds",
    "Segmentation",
    "VolsegError",
    "Volume",
    "load",
    "load_labels",
    "segment",
]

# Imported on first use, so that `volseg --help` does not wait for numpy.
_HOMES = {
    "Grid": "volume",
    "LabelMap": "labelmap",
    "Seed": "seeds",
    "Seeds": "seeds",
    "Segmentation": "segmentation",
    "Volume": "volume",
    "load": "io.scans",
    "load_labels": "io.scans",
    "segment": "pipeline",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'volseg' has no attribute {name!r}")
    return getattr(import_module(f"volseg.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
