"""Measures as they are read at a glance."""

from typing import Any

from volseg.core.labelmap import LabelMap

COLUMNS = {
    "material": "material",
    "volume": "volume ({}³)",
    "surface_area": "surface ({}²)",
    "major_length": "length ({})",
    "sphericity": "sphericity",
    "intensity_mean": "mean intensity",
    "contacts": "contacts",
    "nearest_gap": "nearest gap ({})",
    "cut_by_border": "cut by border",
    "survival": "survival",
}
"""The columns of the table that the report and the viewer show, and their titles with room for the unit."""


def unit_of(labelmap: LabelMap) -> str:
    return "mm" if labelmap.grid.spacing_known else "voxel"


def cell(value: Any) -> str:
    """A value of the table for reading; empty if it is unknown."""
    if value is None or value != value:
        return ""
    if isinstance(value, bool):
        return "yes" if value else "no"
    return value if isinstance(value, str) else figure(value)


def figure(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"
