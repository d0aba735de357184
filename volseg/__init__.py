"""Show every adjacent structure of a scan in its own colour."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from volseg.core.errors import VolsegError

if TYPE_CHECKING:
    from volseg.core.labelmap import LabelMap
    from volseg.core.seeds import Seed, Seeds
    from volseg.core.volume import Grid, Volume
    from volseg.io.scans import load, load_labels
    from volseg.pipeline import segment
    from volseg.segmentation import Segmentation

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
    "Grid": "core.volume",
    "LabelMap": "core.labelmap",
    "Seed": "core.seeds",
    "Seeds": "core.seeds",
    "Segmentation": "segmentation",
    "Volume": "core.volume",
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
