"""The colours of a picture: each structure's own, or those of a column of the table."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from volseg.core.errors import VolsegError
from volseg.core.labelmap import LabelMap
from volseg.core.lookup import by_label
from volseg.render.figures import COLUMNS, figure, unit_of

CONTEXT_COLOUR = (226, 196, 176)
UNMEASURED_COLOUR = (140, 140, 140)
MAP_RANGE = (0.08, 1.0)
"""The part of a colour map that is used: its darkest end would not show shading."""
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
    """

    colours: np.ndarray
    key: list[tuple[str, tuple[int, ...]]]
    title: str | None = None
    ramp: np.ndarray | None = None


def by_structure(labelmap: LabelMap, shown: Sequence[int]) -> Palette:
    names = {s.label: s.name for s in labelmap.structures}
    colours = _lookup(labelmap, list(names), labelmap.colours[list(names)])
    return Palette(colours, [(names[label], tuple(colours[label].tolist())) for label in shown])


def by_column(labelmap: LabelMap, shown: Sequence[int], column: str, colour_map: str) -> Palette:
    """Numbers go through the colour map; words and yes or no each get a colour of their own."""
    from matplotlib import colormaps
    from matplotlib.ticker import MaxNLocator

    from volseg.measure.colours import palette

    table = labelmap.table()
    usable = [name for name, values in table.items() if not (len(values) and isinstance(values[0], dict))]
    if column not in usable:
        raise VolsegError(f"cannot colour by {column!r}: the columns are {', '.join(usable)}")
    if colour_map not in colormaps:
        raise VolsegError(f"{colour_map!r} is no matplotlib colour map: try viridis, plasma, turbo or coolwarm")
    rows = np.isin(table["label"], shown)
    labels, values = table["label"][rows], table[column][rows]

    if values.dtype.kind not in "iuf":
        words, kinds = np.unique(["unknown" if value is None else str(value) for value in values], return_inverse=True)
        chosen = np.resize(palette(), (len(words), 3))
        colours = _lookup(labelmap, labels, chosen[kinds])
        return Palette(colours, list(zip(words.tolist(), map(tuple, chosen.tolist()), strict=True)), column)
    known, column = np.isfinite(values), COLUMNS.get(column, column).format(unit_of(labelmap))
    if not known.any():
        return Palette(_lookup(labelmap, [], UNMEASURED_COLOUR), [("unknown", UNMEASURED_COLOUR)], column)
    ramp = colormaps[colour_map](np.linspace(*MAP_RANGE, 256), bytes=True)[:, :3]
    low, high = float(values[known].min()), float(values[known].max())
    if low == high:
        colours = _lookup(labelmap, labels[known], ramp[-1])
        return Palette(colours, [(figure(low), tuple(ramp[-1].tolist()))], column)
    ticks = np.asarray(MaxNLocator(TICKS, steps=[1, 2, 5], integer=values.dtype.kind != "f").tick_values(low, high))
    steps = np.rint(np.interp(values[known], ticks[[0, -1]], (0, 255))).astype(int)
    colours = _lookup(labelmap, labels[known], ramp[steps])
    return Palette(colours, [(figure(tick), ()) for tick in ticks], column, ramp)


def _lookup(labelmap: LabelMap, labels: ArrayLike, colours: ArrayLike) -> np.ndarray:
    """These colours for these labels, grey for the other structures, and that of the context for 0."""
    every = np.array([0, *(structure.label for structure in labelmap.structures)])
    rows = np.full((len(every), 3), UNMEASURED_COLOUR, np.uint8)
    rows[0], rows[every.searchsorted(labels)] = CONTEXT_COLOUR, colours
    return by_label(every, rows)
