"""One figure that shows why a scan was separated as it was."""

from __future__ import annotations

import numpy as np
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullFormatter
from PIL import Image
from scipy import ndimage

from volseg.core.correctable import Correctable
from volseg.core.errors import VolsegError
from volseg.core.labelmap import LabelMap
from volseg.render.figures import figure
from volseg.render.upright import is_hounsfield

SIZE = (1440, 560)
"""In pixels."""
WIDTH_INCHES = 12
SMOOTHING_BINS, FAINTEST = 1.0, 0.03
"""The arch of a rare material is a few scattered voxels; spread a little, and down to this count, it shows."""
MARK, LINE, BAND = "#c2410c", "#1d4e89", "#d9efdd"


def diagnostic_figure(segmentation: LabelMap, size: tuple[int, int] | None = None) -> Figure:
    """The materials in the histogram of intensity and gradient, and the number of structures against the level."""
    if not isinstance(segmentation, Correctable):
        raise VolsegError(
            "the diagnostic figure shows how volseg separated a scan, so it cannot be made from a label file"
        )
    width, height = size or SIZE
    both = Figure((WIDTH_INCHES, WIDTH_INCHES * height / width), dpi=width / WIDTH_INCHES, layout="constrained")
    left, right = both.subplots(1, 2)
    _materials(left, segmentation)
    _levels(right, segmentation)
    return both


def diagnostic_image(segmentation: LabelMap, size: tuple[int, int] | None = None) -> Image.Image:
    pixels, shape = FigureCanvasAgg(diagnostic_figure(segmentation, size)).print_to_buffer()
    return Image.frombytes("RGBA", shape, pixels)


def _materials(axes: Axes, segmentation: Correctable) -> None:
    counts, intensities, gradients = segmentation.histogram
    smooth = ndimage.gaussian_filter(counts.T.astype(float), SMOOTHING_BINS)
    shades = LogNorm(FAINTEST, max(1, smooth.max()))
    mesh = axes.pcolormesh(intensities, gradients, np.ma.masked_less(smooth, FAINTEST), norm=shades, cmap="PuBu")
    axes.figure.colorbar(mesh, ax=axes, label="voxels", pad=0.01)
    for name, level in zip(segmentation.material_names, segmentation.material_levels, strict=True):
        axes.axvline(level, color=MARK, linewidth=1.2, linestyle="--")
        axes.annotate(
            f"{name} ({figure(level)})",
            (level, 0.98),
            xycoords=("data", "axes fraction"),
            xytext=(4 if level < np.mean(intensities) else -13, 0),
            textcoords="offset points",
            rotation=90,
            va="top",
            color=MARK,
            bbox={"facecolor": "white", "edgecolor": "none", "alpha": 0.8, "pad": 1},
            parse_math=False,
        )
    margin = 0.02 * (np.ptp(intensities) or 1)
    axes.set_xlim(intensities[0] - margin, intensities[-1] + margin)
    unit = " (HU)" if is_hounsfield(segmentation.volume) else ""
    axes.set(title="Materials: the feet of the arches", xlabel=f"intensity{unit}", ylabel="gradient")


def _levels(axes: Axes, segmentation: Correctable) -> None:
    levels, counts = segmentation.counts()
    lowest, highest = segmentation.level_range
    here = np.searchsorted(levels, segmentation.level)
    levels, counts = np.insert(levels, here, segmentation.level), np.insert(counts, here, len(segmentation))
    axes.step(levels, counts, where="mid", color=LINE)
    axes.axvspan(
        *np.clip(segmentation.surviving, lowest - 1, highest + 1), color=BAND, label="survives longest", zorder=0
    )
    axes.plot(segmentation.level, len(segmentation), "o", color=MARK, label=f"this result: {len(segmentation):,}")
    if min(counts) > 0 and max(counts) > 10 * min(counts):
        axes.set_yscale("log")
        axes.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
        axes.yaxis.set_minor_formatter(NullFormatter())
    else:
        axes.yaxis.set_major_locator(MaxNLocator(integer=True))
    axes.yaxis.set_major_formatter(FuncFormatter(lambda count, _: f"{count:,.0f}"))
    axes.set(title="Structures at each level", xlabel="finer  ←  level  →  coarser", ylabel="structures")
    axes.grid(alpha=0.25)
    axes.legend(loc="upper right")
