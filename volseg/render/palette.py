"""The colours of a picture: each structure's own, or those of a column of the table."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from volseg.core.errors import VolsegError
from volseg.core.labelmap import LabelMap
from volseg.core.lookup import by_label
from volseg.render.figures import COLUMNS, figure
from volseg.workspace.blocks import whole

CONTEXT_COLOUR = (226, 196, 176)
UNMEASURED_COLOUR = (140, 140, 140)
MAP_RANGE = (0.08, 1.0)
"""The part of a colour map that is used: its darkest end would not show shading."""
MAP_PERCENTILES = (1, 50, 99)
"""Of a map's values, that its colour bar spans: a few odd voxels would leave the rest one colour."""
WIDEST_GAP = 3
"""Times the median. Surfaces that curve away from a joint would leave the joint itself one colour."""
BY_NEIGHBOUR = ("contact_areas", "gaps", "joint_space")
"""Columns that hold several values for each structure."""
TICKS = 8
"""The most steps of a colour bar. They are round numbers, so the bar reaches a little beyond the values."""


class Palette(NamedTuple):
    """The colour of each label, and what the colours mean.

    Attributes
    ----------
    colours
        The RGB bytes of each label. Label 0 has the colour of the context.
    key
        Words and their colours, for a legend. With a ramp, its evenly spaced ticks from low to high.
    title
        The column that the colours show, if any.
    ramp
        For a column of numbers, the colour map from low to high.
    shades
        For a map, each voxel's place on the ramp, from 1; 0 where it has no value.
    """

    colours: np.ndarray
    key: list[tuple[str, tuple[int, ...]]]
    title: str | None = None
    ramp: np.ndarray | None = None
    shades: np.ndarray | None = None

    def mapped(self, colours: np.ndarray, shades: np.ndarray | None, where: Any) -> np.ndarray:
        """The colours of the voxels `shades[where]`, overwritten with the map's wherever it has a value."""
        if shades is not None and self.ramp is not None:
            known = shades[where] > 0
            colours[known] = self.ramp[shades[where][known]]
        return colours


def by_structure(labelmap: LabelMap, shown: Sequence[int]) -> Palette:
    names = {s.label: s.name for s in labelmap.structures}
    colours = _lookup(labelmap, list(names), labelmap.colours[list(names)])
    return Palette(colours, [(names[label], tuple(colours[label].tolist())) for label in shown])


def by_column(labelmap: LabelMap, shown: Sequence[int], column: str, colour_map: str) -> Palette:
    """Numbers go through the colour map; words and yes or no each get a colour of their own."""
    from matplotlib import colormaps

    from volseg.measure.colours import palette
    from volseg.measure.maps import MAPS

    table = labelmap.table()
    usable = [*MAPS, *(name for name in table if name not in BY_NEIGHBOUR)]
    if column not in usable:
        raise VolsegError(f"cannot colour by {column!r}: the maps and columns are {', '.join(usable)}")
    if colour_map not in colormaps:
        raise VolsegError(f"{colour_map!r} is no matplotlib colour map: try viridis, plasma, turbo or coolwarm")
    ramp = colormaps[colour_map](np.linspace(*MAP_RANGE, 256), bytes=True)[:, :3]
    if column in MAPS:
        return _by_map(labelmap, shown, column, ramp)
    rows = np.isin(table["label"], shown)
    labels, values = table["label"][rows], table[column][rows]

    if values.dtype.kind not in "iuf":
        words, kinds = np.unique(["unknown" if value is None else str(value) for value in values], return_inverse=True)
        chosen = np.resize(palette(), (len(words), 3))
        colours = _lookup(labelmap, labels, chosen[kinds])
        return Palette(colours, list(zip(words.tolist(), map(tuple, chosen.tolist()), strict=True)), column)
    known, column = np.isfinite(values), COLUMNS.get(column, column).format(labelmap.grid.unit)
    if not known.any():
        return Palette(_lookup(labelmap, [], UNMEASURED_COLOUR), [("unknown", UNMEASURED_COLOUR)], column)
    low, high = float(values[known].min()), float(values[known].max())
    if low == high:
        colours = _lookup(labelmap, labels[known], ramp[-1])
        return Palette(colours, [(figure(low), tuple(ramp[-1].tolist()))], column)
    ticks = _ticks(low, high, integer=values.dtype.kind != "f")
    steps = np.rint(np.interp(values[known], ticks[[0, -1]], (0, 255))).astype(int)
    colours = _lookup(labelmap, labels[known], ramp[steps])
    return Palette(colours, [(figure(tick), ()) for tick in ticks], column, ramp)


def _by_map(labelmap: LabelMap, shown: Sequence[int], name: str, ramp: np.ndarray) -> Palette:
    from volseg.measure.maps import map_in

    values, labels = map_in(labelmap, name, whole(labelmap.grid.shape))
    known, title = np.isfinite(values) & np.isin(labels, shown), f"{name} ({labelmap.grid.unit})"
    grey, shades = _lookup(labelmap, [], UNMEASURED_COLOUR), np.zeros(values.shape, np.uint8)
    if not known.any():
        return Palette(grey, [("unknown", UNMEASURED_COLOUR)], title)
    low, middle, high = np.percentile(values[known], MAP_PERCENTILES)
    high = min(high, WIDEST_GAP * middle) if name == "gap" and middle > min(labelmap.grid.spacing) else high
    ticks = _ticks(low, max(high, low + min(labelmap.grid.spacing)))  # or an even wall would show its noise
    shades[known] = np.rint(np.interp(values[known], ticks[[0, -1]], (1, 255)))
    key = [*map(figure, ticks[:-1]), figure(ticks[-1]) + "+" * bool(values[known].max() > ticks[-1])]
    return Palette(grey, [(tick, ()) for tick in key], title, ramp, shades)


def _ticks(low: float, high: float, integer: bool = False) -> np.ndarray:
    from matplotlib.ticker import MaxNLocator

    return np.asarray(MaxNLocator(TICKS, steps=[1, 2, 5], integer=integer).tick_values(low, high))


def _lookup(labelmap: LabelMap, labels: ArrayLike, colours: ArrayLike) -> np.ndarray:
    """These colours for these labels, grey for the other structures, and that of the context for 0."""
    every = np.array([0, *(structure.label for structure in labelmap.structures)])
    rows = np.full((len(every), 3), UNMEASURED_COLOUR, np.uint8)
    rows[0], rows[every.searchsorted(labels)] = CONTEXT_COLOUR, colours
    return by_label(every, rows)
