"""How a picture is taken."""

from __future__ import annotations

from dataclasses import dataclass, fields
from typing import Any

from volseg.core.errors import VolsegError
from volseg.render.display_options import DisplayOptions
from volseg.render.overlays import DARK, background_colour
from volseg.render.upright import Side, direction_of

SIDE_RANGE = (64, 8192)
"""In pixels."""


@dataclass(frozen=True)
class Framing:
    """How a picture is taken. `plot` takes these as keyword arguments.

    Attributes
    ----------
    view
        The side to look from: "front", "back", "left", "right", "top", "bottom", or a direction x, y, z.
    size
        Width and height in pixels. By default they follow the shape of what is shown.
    background
        A colour's name, "#rrggbb" or "transparent".
    legend, scale_bar, axes
        Add names and colours, a bar of known length, and a marker of orientation.
    frames
        The number of pictures in a turntable.
    """

    view: Side | None = None
    size: tuple[int, int] | None = None
    background: str = DARK
    legend: bool = False
    scale_bar: bool = False
    axes: bool = False
    frames: int = 60

    def __post_init__(self) -> None:
        background_colour(self.background)
        if self.view is not None:
            direction_of(self.view)
        if self.size is not None:
            if len(self.size) != 2 or not all(SIDE_RANGE[0] <= side <= SIDE_RANGE[1] for side in self.size):
                raise VolsegError(
                    f"width and height must be from {SIDE_RANGE[0]} to {SIDE_RANGE[1]} pixels, not {self.size}"
                )
            object.__setattr__(self, "size", tuple(map(int, self.size)))
        if self.frames < 2:
            raise VolsegError(f"a turntable needs at least 2 frames, not {self.frames}")


def display_and_framing(options: dict[str, Any]) -> tuple[DisplayOptions, Framing]:
    """Share keyword arguments out. Colours that show a column get a legend, as they mean nothing without."""
    names = {field.name for field in fields(Framing)}
    display = DisplayOptions(**{name: value for name, value in options.items() if name not in names})
    given = {name: value for name, value in options.items() if name in names}
    return display, Framing(**{"legend": display.colour_by is not None, **given})
