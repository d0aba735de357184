"""The distributions of size, shape and orientation among a specimen's structures."""

from __future__ import annotations

import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from PIL import Image

from volseg.core.labelmap import LabelMap
from volseg.render.diagnostic import LINE, MARK

FEWEST = 5
"""Whole structures that make a distribution."""


def distribution_image(labelmap: LabelMap) -> Image.Image | None:
    """Of the structures that are not cut off, if there are enough."""
    table, whole = labelmap.table(), ~labelmap.table()["cut_by_border"]
    if whole.sum() < FEWEST:
        return None
    figure = Figure((12, 3.6), dpi=120, layout="constrained")
    size, shape, poles = (figure.add_subplot(1, 3, k, polar=k == 3) for k in (1, 2, 3))
    diameters, dots = table["equivalent_diameter"][whole], np.clip(3000 / whole.sum(), 1, 20)
    size.ecdf(diameters, color=LINE, label="by number")
    size.ecdf(diameters, table["volume"][whole], color=MARK, label="by volume")
    size.set(title="Size", xlabel=f"equivalent diameter ({labelmap.grid.unit})", ylabel="share that is smaller")
    size.set_yticks([0, 0.1, 0.5, 0.9, 1])
    size.grid(alpha=0.25)
    size.legend(loc="lower right")
    major, middle, minor = (table[f"{axis}_length"][whole] for axis in ("major", "middle", "minor"))
    shape.scatter(minor / middle, middle / major, dots, LINE, alpha=0.6, linewidths=0, clip_on=False)
    shape.set(title="Shape", xlabel="flat  ←  minor / middle axis", ylabel="long  ←  middle / major axis")
    shape.set(xlim=(0, 1), ylim=(0, 1), xticks=[0, 2 / 3, 1], yticks=[0, 2 / 3, 1])
    shape.set(xticklabels=["0", "2/3", "1"], yticklabels=["0", "2/3", "1"])
    shape.grid(alpha=0.25)
    # Lambert's equal-area projection of the upper half sphere, in which no preferred direction is an even spread.
    x, y, z = (table[f"major_{axis}"][whole] * np.copysign(1, table["major_z"][whole]) for axis in "xyz")
    poles.scatter(np.arctan2(y, x), np.sqrt(1 - z.clip(max=1)), dots, LINE, alpha=0.6, linewidths=0, clip_on=False)
    poles.set(title="Major axis, seen along z", ylim=(0, 1), xticks=np.arange(4) * np.pi / 2)
    poles.set(
        xticklabels=["x", "y", "", ""], yticks=np.sqrt(1 - np.cos(np.radians([30, 60]))), yticklabels=["30°", "60°"]
    )
    pixels, pixel_size = FigureCanvasAgg(figure).print_to_buffer()
    return Image.frombytes("RGBA", pixel_size, pixels)
