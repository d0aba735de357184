"""Measures as they are read at a glance."""

from typing import Any

from volseg.core.names import one_line

COLUMNS = {
    "material": "material",
    "volume": "volume ({}³)",
    "surface_area": "surface ({}²)",
    "length": "length ({})",
    "thickness_median": "thickness ({})",
    "sphericity": "sphericity",
    "intensity_mean": "mean intensity",
    "voids": "voids",
    "contacts": "contacts",
    "nearest_gap": "nearest gap ({})",
    "cut_by_border": "cut by border",
    "survival": "survival",
}
"""The columns of the table that the report and the viewer show, and their titles with room for the unit."""


def summary_lines(summary: dict[str, Any]) -> dict[str, str]:
    """A specimen's summary as titles and texts, without what is unknown."""
    lines = {"structures": f"{summary['count']:,}, of which {summary['whole']:,} whole"}
    if cell(summary["porosity"]):
        lines["porosity"] = "{porosity:.2%} ({open_porosity:.2%} open, {closed_porosity:.2%} closed)".format(**summary)
        lines["envelope"] = f"{figure(summary['envelope_volume'])} cubic {summary['unit']}"
        lines["materials"] = ", ".join(f"{one_line(name)} {share:.1%}" for name, share in summary["materials"].items())
    for by in ("number", "volume") if summary["whole"] else ():
        sizes = ", ".join(figure(summary[f"d{percent}_by_{by}"]) for percent in (10, 50, 90))
        lines[f"D10, D50, D90 by {by}"] = f"{sizes} {summary['unit']}"
    return lines | ({"mean coordination": figure(summary["mean_coordination"])} if summary["whole"] else {})


def cell(value: Any) -> str:
    """A value of the table for reading; empty if it is unknown."""
    if value is None or value != value:
        return ""
    if isinstance(value, bool):
        return "yes" if value else "no"
    return value if isinstance(value, str) else figure(value)


def figure(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"
