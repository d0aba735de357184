"""Show every adjacent structure of a scan in its own colour."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from volseg.core.errors import VolsegError
from volseg.core.version import __version__

if TYPE_CHECKING:
    from volseg.core.seeds import Seed
    from volseg.core.volume import Grid, Volume
    from volseg.io.inputs.choosing import grey_of
    from volseg.io.inputs.in_memory import from_vtk
    from volseg.io.scans import load
    from volseg.labelmap import LabelMap, load_labels
    from volseg.measure.table import Table
    from volseg.pipeline import segment
    from volseg.seeds import Seeds
    from volseg.segmentation import Segmentation

__all__ = [
    "Grid",
    "LabelMap",
    "Seed",
    "Seeds",
    "Segmentation",
    "Table",
    "VolsegError",
    "Volume",
    "__version__",
    "from_vtk",
    "grey_of",
    "load",
    "load_labels",
    "segment",
]

# Imported on first use, so that `volseg --help` does not wait for numpy.
_HOMES = {
    "Grid": "core.volume",
    "LabelMap": "labelmap",
    "Seed": "core.seeds",
    "Seeds": "seeds",
    "Segmentation": "segmentation",
    "Table": "measure.table",
    "Volume": "core.volume",
    "from_vtk": "io.inputs.in_memory",
    "grey_of": "io.inputs.choosing",
    "load": "io.scans",
    "load_labels": "labelmap",
    "segment": "pipeline",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'volseg' has no attribute {name!r}")
    return getattr(import_module(f"volseg.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
