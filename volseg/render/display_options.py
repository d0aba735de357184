"""What a picture shows, and how."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass

from volseg.core.errors import VolsegError
from volseg.core.labelmap import LabelMap
from volseg.render.enclosure import enclosing
from volseg.render.palette import Palette, by_column, by_structure
from volseg.render.upright import Side, direction_of

Picks = Collection[int | str] | int | str
"""Structures, by number or by name."""


@dataclass(frozen=True)
class DisplayOptions:
    """What a picture shows. Every function that draws takes these as keyword arguments.

    Attributes
    ----------
    show, hide
        Draw only these structures, and leave these out.
    translucent
        Draw these like glass. By default, those that enclose others.
    context
        Draw flesh faintly. By default, unless structures are picked with `show`, or moved.
    clip
        The side to cut away: "front", "back", "left", "right", "top", "bottom", or a direction x, y, z.
    clip_depth
        How much of it, from 0 to 1.
    explode
        Move each structure outwards by this share of its distance from the middle.
    colour_by, colour_map
        Colour by "thickness", "gap" or this column of the table, through this matplotlib colour map.
    """

    show: Picks | None = None
    hide: Picks = ()
    translucent: Picks | None = None
    context: bool | None = None
    clip: Side | None = None
    clip_depth: float = 0.5
    explode: float = 0.0
    colour_by: str | None = None
    colour_map: str = "viridis"

    def __post_init__(self) -> None:
        if self.clip is not None:
            direction_of(self.clip)
        if not 0 <= self.clip_depth <= 1:
            raise VolsegError(f"the clip depth must lie between 0 and 1, not {self.clip_depth}")
        if not 0 <= self.explode <= 10:
            raise VolsegError(f"explode must lie between 0 and 10, not {self.explode}")

    def shown(self, labelmap: LabelMap) -> list[int]:
        """The labels that are drawn, in rising order."""
        every = [structure.label for structure in labelmap.structures]
        return sorted(set(every if self.show is None else _labels(labelmap, self.show)) - _labels(labelmap, self.hide))

    def see_through(self, labelmap: LabelMap) -> list[int]:
        """The labels that are drawn translucent."""
        shown = self.shown(labelmap)
        if self.translucent is None:
            return enclosing(labelmap.labels, shown)
        return sorted(_labels(labelmap, self.translucent).intersection(shown))

    def has_context(self) -> bool:
        return self.show is None and not self.explode if self.context is None else self.context

    def palette(self, labelmap: LabelMap) -> Palette:
        if self.colour_by is None:
            return by_structure(labelmap, self.shown(labelmap))
        return by_column(labelmap, self.shown(labelmap), self.colour_by, self.colour_map)


def _labels(labelmap: LabelMap, picks: Picks) -> set[int]:
    return set(labelmap.select(picks))
