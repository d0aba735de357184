"""The viewer's sliders, buttons and lists, written once. A window paints them; a browser makes HTML of them."""

from __future__ import annotations

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from volseg.render.figures import COLUMNS, cell, figure, unit_of
from volseg.render.slices import default_window
from volseg.viewer.canvas import Canvas

if TYPE_CHECKING:
    from volseg.core.labelmap import LabelMap

LEVEL_DIGITS = 1
"""The slider's levels are round, so that one can be typed after --level, and 0 can be found again."""
MOST_EXPLODED = 2.0
NEXT_GREY = {"off": "beside", "beside": "alone", "alone": "off"}


class Slider(NamedTuple):
    name: str
    text: str
    share: float
    """Where it stands, from 0 to 1."""


class Button(NamedTuple):
    name: str
    key: str
    hint: str
    enabled: bool
    lit: bool


class Row(NamedTuple):
    label: int
    name: str
    colour: str
    volume: str
    hidden: bool
    selected: bool


class _Range(NamedTuple):
    low: float
    high: float
    value: float
    text: str
    set: Callable[[float], object]


class _Action(NamedTuple):
    key: str
    hint: str
    run: Callable[[], object]
    enabled: bool = True
    lit: bool = False


class Controls:
    """Everything is addressed by name, and what is not offered now does nothing."""

    def __init__(self, canvas: Canvas) -> None:
        self.canvas, self.session = canvas, canvas.session
        self._first_window = default_window(self.session.labelmap.volume)
        self._has_context = self.session.labelmap.context is not None
        self._measurer = ThreadPoolExecutor(1)
        self._measured: tuple[LabelMap, Future[dict[str, Any]]] | None = None

    def _ranges(self) -> dict[str, _Range]:
        session, canvas, display = self.session, self.canvas, self.session.display
        ranges = {}
        if session.editable:
            level = session.segmentation.level if session.wanted_level is None else session.wanted_level
            low, high = session.segmentation.level_range
            ranges["Finer - coarser"] = _Range(
                low, high, level, f"{level:.1f}", lambda v: session.set_level(round(v, LEVEL_DIGITS) + 0.0)
            )
        depth = 0 if display.clip is None else display.clip_depth
        ranges["Explode"] = _Range(
            0,
            MOST_EXPLODED,
            display.explode,
            f"{display.explode:.0%}",
            self._fitted(lambda v: session.restyle(explode=round(v, 2))),
        )
        ranges["Cut away"] = _Range(0, 1, depth, f"{depth:.0%}", self._cut)
        if session.labelmap.volume:
            (low, high), (black, white) = self._first_window, canvas.window
            span, level, width = high - low, (black + white) / 2, white - black
            ranges["Grey level"] = _Range(
                low - span / 2, high + span / 2, level, figure(level), partial(canvas.set_window, width=width)
            )
            ranges["Grey window"] = _Range(
                span / 100, 2 * span, width, figure(width), partial(canvas.set_window, level)
            )
        return ranges

    def _fitted(self, change: Callable[..., object]) -> Callable[..., None]:
        def change_and_fit(*values: float) -> None:
            change(*values)
            self.canvas.viewport.keep_in_view()

        return change_and_fit

    def _cut(self, depth: float) -> None:
        """A new cut starts from the side that faces the camera most."""
        side, towards = self.session.display.clip, self.canvas.viewport.pose.frame[2]
        if side is None:
            side = tuple(np.sign(towards) * np.eye(3)[np.abs(towards).argmax()])
        self.session.restyle(clip=side if round(depth, 2) else None, clip_depth=round(depth, 2))

    def _actions(self) -> dict[str, _Action]:
        session, canvas, viewport = self.session, self.canvas, self.canvas.viewport
        some, edit, flesh = bool(session.selected), session.editable, session.display.has_context()
        return {
            "Hide": _Action(
                "h", "Hide the selection, or show it again", lambda: session.toggle_hidden(session.selected), some
            ),
            "Isolate": _Action("i", "Show only the selection", self._fitted(session.isolate), some),
            "Fade": _Action("f", "Make the selection translucent, or solid again", session.fade, some),
            "Show all": _Action("a", "Show every structure as at first", self._fitted(session.show_all)),
            "Merge": _Action("m", "Join structures into one", session.merge, edit, session.tool == "merge"),
            "Split": _Action(
                "p",
                "Part a structure between two clicked points",
                lambda: session.use("split"),
                edit,
                session.tool == "split",
            ),
            "Remove": _Action("x", "Make the selection background", session.remove, edit and some),
            "Rename": _Action(
                "n",
                "Name the selected structure",
                lambda: session.use("rename"),
                edit and some,
                session.tool == "rename",
            ),
            "Undo": _Action("z", "Take back the last correction", session.undo, bool(session.past)),
            "Redo": _Action("y", "Make it again", session.redo, bool(session.future)),
            "Save": _Action(
                "s", "Write the labels and the seeds file", session.save, edit, bool(session.saver.unsaved)
            ),
            "Reset": _Action("r", "Go back to the first view and grey window", canvas.reset),
            "Front": _Action("1", "Look from the front", lambda: viewport.fit("front")),
            "Back": _Action("2", "Look from the back", lambda: viewport.fit("back")),
            "Left": _Action("3", "Look from the left", lambda: viewport.fit("left")),
            "Top": _Action("4", "Look from the top", lambda: viewport.fit("top")),
            "Grey": _Action(
                "g",
                "The plain grey rendering: beside, alone or off",
                lambda: setattr(canvas, "grey", NEXT_GREY[canvas.grey]),
                session.labelmap.volume is not None,
                canvas.grey != "off",
            ),
            "Slices": _Action(
                "l",
                "Large slices",
                lambda: setattr(canvas, "large_slices", not canvas.large_slices),
                lit=canvas.large_slices,
            ),
            "Flesh": _Action(
                "c",
                "Flesh as faint context",
                lambda: session.restyle(context=not flesh),
                self._has_context,
                self._has_context and flesh,
            ),
            "Volume": _Action(
                "v",
                "Cast rays through the volume, or draw its surfaces",
                lambda: setattr(viewport, "ray_cast", not viewport.ray_cast),
                lit=viewport.ray_cast,
            ),
        }

    def sliders(self) -> list[Slider]:
        return [
            Slider(name, r.text, float(np.interp(r.value, (r.low, r.high), (0, 1))))
            for name, r in self._ranges().items()
        ]

    def buttons(self) -> list[Button]:
        return [
            Button(name, a.key, f"{a.hint} ({a.key.upper()})", a.enabled, a.lit) for name, a in self._actions().items()
        ]

    def slide(self, name: str, share: float) -> None:
        if slider := self._ranges().get(name):
            slider.set(float(np.interp(share, (0, 1), (slider.low, slider.high))))

    def push(self, name: str) -> None:
        if (action := self._actions().get(name)) and action.enabled:
            self.session.attempt(action.run)

    def type(self, key: str) -> None:
        """A key outside a text field."""
        if key == "Escape":
            if self.session.tool is None:
                self.session.selected = ()
            self.session.use(None)
        for button in self.buttons():
            if button.key == key.lower():
                self.push(button.name)

    def choose(self, label: int, adding: bool) -> None:
        """A click on a row of the list."""
        self.canvas.go_to(self.session.labelmap.select(label)[0])
        self.session.click(label, None, adding)

    def toggle(self, label: int) -> None:
        """A click on a row's colour."""
        self.session.toggle_hidden(self.session.labelmap.select(label))

    def title(self) -> str:
        count, hidden = len(self.session.labelmap), len(self.session.hidden)
        return f"{count:,} structure{'s' * (count != 1)}" + f", {hidden:,} hidden" * bool(hidden)

    def rows(self, first: int, count: int) -> list[Row]:
        """A part of the list, which may be many thousands long."""
        session, colours = self.session, self.canvas.slices.palette.colours
        return [
            Row(
                s.label,
                s.name,
                f"#{colours[s.label].tobytes().hex()}",
                self._size(s.voxels),
                s.label in session.hidden,
                s.label in session.selected,
            )
            for s in session.labelmap.structures[first : first + count]
        ]

    def selected_row(self) -> int | None:
        """Where the last selected structure stands in the list."""
        last = self.session.selected[-1:]
        return next(k for k, s in enumerate(self.session.labelmap.structures) if s.label in last) if last else None

    def _size(self, voxels: int) -> str:
        grid = self.session.labelmap.grid
        return f"{figure(voxels * grid.voxel_volume)} mm³" if grid.spacing_known else f"{voxels:,} voxels"

    def measures(self) -> tuple[str, list[tuple[str, str]]]:
        """The name of the last selected structure, and its measures once the table has been made."""
        labelmap, row = self.session.labelmap, self.selected_row()
        if row is None:
            return "", []
        wanted = self._measured is None or (self._measured[0] is not labelmap and self._measured[1].done())
        if wanted and self.canvas.viewport.at_rest:  # the picture comes first
            self._measured = labelmap, self._measurer.submit(lambda: {name: labelmap.table()[name] for name in COLUMNS})
        name = labelmap.structures[row].name
        if self._measured is None or self._measured[0] is not labelmap or not self._measured[1].done():
            return name, [("measuring", "…")]
        table, unit = self._measured[1].result(), unit_of(labelmap)
        cells = (
            (title.format(unit), cell(table[column][row : row + 1].tolist()[0])) for column, title in COLUMNS.items()
        )
        return name, [(title, text) for title, text in cells if text]

    def close(self) -> None:
        self._measurer.shutdown(wait=False, cancel_futures=True)
        self.canvas.close()
