"""A label map in a few lines of text."""

from __future__ import annotations

from typing import TYPE_CHECKING

from volseg.core.names import one_line

if TYPE_CHECKING:
    from volseg import LabelMap

ROWS_SHOWN = 20
"""The largest structures, and no more than fit a terminal."""


def listing(labelmap: LabelMap) -> str:
    """A short table of the largest structures. It needs no pass over the voxels."""
    from volseg.render.figures import figure

    grid, shown = labelmap.grid, labelmap.structures[:ROWS_SHOWN]
    columns = {
        "label": [str(s.label) for s in shown],
        "name": [one_line(s.name) for s in shown],
        "material": [s.material or "" for s in shown],
        "voxels": [f"{s.voxels:,}" for s in shown],
        "volume (mm3)": [figure(s.voxels * grid.voxel_volume) if grid.spacing_known else "" for s in shown],
        "survival": ["" if s.survival is None else f"{s.survival:.1f}" for s in shown],
    }
    aligned = []
    for title, cells in columns.items():
        if any(cells):
            align = str.ljust if title in ("name", "material") else str.rjust
            aligned.append([align(cell, max(map(len, [title, *cells]))) for cell in [title, *cells]])
    lines = [f"{len(labelmap):,} structure{'' if len(labelmap) == 1 else 's'}"]
    lines += ["  ".join(row).rstrip() for row in zip(*aligned, strict=True)]
    if len(labelmap) > len(shown):
        lines.append(f"and {len(labelmap) - len(shown):,} more: -o table.csv lists them all")
    return "\n".join(lines)


def specimen(labelmap: LabelMap) -> str:
    from volseg.render.figures import summary_lines

    lines = summary_lines(labelmap.summary())
    return "\n".join(f"{title:{max(map(len, lines))}}  {text}" for title, text in lines.items())
