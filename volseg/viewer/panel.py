"""The window's side panel. VTK has no lists or text fields, and no toolkit is sure to be there, so it is painted."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from PIL import Image, ImageDraw

from volseg.render.overlays import fitted, font
from volseg.viewer.controls import Button, Controls, Row, Slider
from volseg.viewer.tiles import Rect

WIDTH, STATUS_HEIGHT, MARGIN = 300, 28, 12
TEXT, ROW, SLIDER, BUTTON, MEASURE = 13, 22, 34, 28, 18
"""Heights in pixels."""
BUTTON_COLUMNS = 4
MEASURES_HEIGHT = 11 * MEASURE + 16
ROWS_PER_NOTCH = 3
PAPER, WELL, FACE, ACCENT = "#1f242b", "#171b21", "#343c47", "#2f6fb8"
INK, FAINT = "#e8ebf0", "#8b95a3"


class Content(NamedTuple):
    """All that is painted, so that a change shows as an inequality."""

    title: str
    sliders: list[Slider]
    buttons: list[Button]
    rows: list[Row]
    first_row: int
    name: str
    measures: list[tuple[str, str]]


class Panel:
    """Positions are in pixels from its top left corner, which is the window's."""

    def __init__(self, controls: Controls) -> None:
        self.controls, self.session = controls, controls.session
        self.places: dict[str, Rect] = {}
        """Where each slider, button, "row <label>" and "swatch <label>" was last painted."""
        self.typed = ""
        self.hint = ""
        self._clicks: dict[str, Callable[[bool], object]] = {}
        self._first_row, self._followed = 0, controls.selected_row()
        self._sliding: str | None = None

    def content(self, height: int) -> Content:
        controls, sliders, buttons = self.controls, self.controls.sliders(), self.controls.buttons()
        count = max(3, (height - self._list_top(sliders, buttons) - MEASURES_HEIGHT) // ROW)
        if (row := controls.selected_row()) != self._followed:
            self._followed = row
            if row is not None and not 0 <= row - self._first_row < count:
                self._first_row = row - count // 2
        self._first_row = first = max(0, min(self._first_row, len(self.session.labelmap) - count))
        name, measures = controls.measures()
        name = self.typed + "▏" if self.session.tool == "rename" else name
        return Content(controls.title(), sliders, buttons, controls.rows(first, count), first, name, measures)

    @staticmethod
    def _list_top(sliders: list[Slider], buttons: list[Button]) -> int:
        return MARGIN + len(sliders) * SLIDER + len(buttons) // BUTTON_COLUMNS * BUTTON + 36

    def paint(self, content: Content, height: int) -> Image.Image:
        image = Image.new("RGB", (WIDTH, height), PAPER)
        draw = ImageDraw.Draw(image)
        self.places, self._clicks = {}, {}
        for number, slider in enumerate(content.sliders):
            self._slider(draw, slider, MARGIN + number * SLIDER)
        for number, button in enumerate(content.buttons):
            row, column = divmod(number, BUTTON_COLUMNS)
            self._button(draw, button, column, MARGIN + len(content.sliders) * SLIDER + row * BUTTON + 4)
        top = self._list_top(content.sliders, content.buttons)
        bottom = max(height - MEASURES_HEIGHT, top + 3 * ROW)
        draw.text((MARGIN, top - 13), content.title, INK, font(TEXT, bold=True), "lm")
        draw.rectangle((0, top, WIDTH, bottom), WELL)
        for number, entry in enumerate(content.rows):
            self._row(draw, entry, top + number * ROW)
        if len(content.rows) < (total := len(self.session.labelmap)):
            start = top + (bottom - top - 12) * content.first_row / total
            draw.rectangle(
                (WIDTH - 5, start, WIDTH - 2, start + 12 + (bottom - top - 12) * len(content.rows) / total), FAINT
            )
        self._measures(draw, content, bottom + 16)
        return image

    def _slider(self, draw: ImageDraw.ImageDraw, slider: Slider, top: int) -> None:
        _pair(draw, slider.name, slider.text, top + 6)
        self.places[slider.name] = track = Rect(MARGIN + 6, top + 14, WIDTH - 2 * MARGIN - 12, 16)
        x, y = track.x + slider.share * track.width, top + 21
        draw.rounded_rectangle((track.x, y - 2, track.x + track.width, y + 2), 2, FACE)
        draw.rounded_rectangle((track.x, y - 2, x, y + 2), 2, ACCENT)
        draw.rounded_rectangle((x - 4, y - 7, x + 4, y + 7), 2, INK)

    def _button(self, draw: ImageDraw.ImageDraw, button: Button, column: int, top: int) -> None:
        pitch = (WIDTH - 2 * MARGIN + 4) // BUTTON_COLUMNS
        self.places[button.name] = x, y, width, height = Rect(MARGIN + column * pitch, top, pitch - 4, BUTTON - 4)
        self._clicks[button.name] = lambda _: self.controls.push(button.name)
        draw.rounded_rectangle(
            (x, y, x + width, y + height), 4, ACCENT if button.lit else FACE if button.enabled else WELL
        )
        draw.text(
            (x + width / 2, y + height / 2), button.name, INK if button.enabled else "#59626e", font(TEXT - 1), "mm"
        )

    def _row(self, draw: ImageDraw.ImageDraw, row: Row, top: int) -> None:
        self.places[f"swatch {row.label}"] = Rect(0, top, MARGIN + 18, ROW)
        self.places[f"row {row.label}"] = Rect(MARGIN + 18, top, WIDTH - MARGIN - 18, ROW)
        self._clicks[f"swatch {row.label}"] = lambda _: self.controls.toggle(row.label)
        self._clicks[f"row {row.label}"] = partial(self.controls.choose, row.label)
        if row.selected:
            draw.rectangle((0, top, WIDTH, top + ROW - 1), ACCENT)
        draw.rounded_rectangle(
            (MARGIN, top + 4, MARGIN + 13, top + 17), 3, None if row.hidden else row.colour, row.colour
        )
        room = WIDTH - 2 * MARGIN - 30 - font(TEXT - 1).getlength(row.volume)
        draw.text(
            (MARGIN + 21, top + ROW / 2), fitted(row.name, TEXT, room), FAINT if row.hidden else INK, font(TEXT), "lm"
        )
        draw.text((WIDTH - MARGIN, top + ROW / 2), row.volume, INK if row.selected else FAINT, font(TEXT - 1), "rm")

    def _measures(self, draw: ImageDraw.ImageDraw, content: Content, top: int) -> None:
        if self.session.tool == "rename":
            draw.rounded_rectangle((MARGIN - 4, top - 11, WIDTH - MARGIN + 4, top + 10), 3, WELL, ACCENT)
        name = fitted(content.name or "Nothing selected", TEXT, WIDTH - 2 * MARGIN, bold=True)
        draw.text((MARGIN, top), name, INK if content.name else FAINT, font(TEXT, bold=bool(content.name)), "lm")
        for number, (title, value) in enumerate(content.measures, 1):
            _pair(draw, title, value, top + 3 + number * MEASURE)

    def _name_at(self, x: int, y: int) -> str | None:
        # A slider's knob reaches past the ends of its track.
        return next(
            (name for slack in (0, -6, 6) for name, rect in self.places.items() if rect.holds(x + slack, y)), None
        )

    def press(self, x: int, y: int, shift: bool) -> None:
        name = self._name_at(x, y)
        if name in self._clicks:
            self._clicks[name](shift)
        else:
            self._sliding = name
            self.move(x, y)

    def move(self, x: int, y: int) -> None:
        if self._sliding:
            track = self.places[self._sliding]
            self.controls.slide(self._sliding, (x - track.x) / track.width)
        name = self._name_at(x, y)
        self.hint = next((button.hint for button in self.controls.buttons() if button.name == name), "")

    def release(self) -> None:
        self._sliding, self.hint = None, ""

    def scroll(self, notches: int) -> None:
        self._first_row -= ROWS_PER_NOTCH * notches

    def type(self, key: str) -> None:
        """A character, or the name of a key that has none."""
        if self.session.tool != "rename" or key == "Escape":
            self.typed = ""
            self.controls.type(key)
        elif key in ("Return", "KP_Enter"):
            name, self.typed = self.typed, ""
            self.session.attempt(lambda: self.session.rename(name))
        elif key == "BackSpace":
            self.typed = self.typed[:-1]
        elif len(key) == 1:
            self.typed += key


def _pair(draw: ImageDraw.ImageDraw, title: str, value: str, y: int) -> None:
    draw.text((MARGIN, y), title, FAINT, font(TEXT - 1), "lm")
    draw.text((WIDTH - MARGIN, y), fitted(value, TEXT - 1, WIDTH / 2), INK, font(TEXT - 1), "rm")


def status_bar(message: str, urgent: bool, width: int) -> Image.Image:
    image = Image.new("RGB", (width, STATUS_HEIGHT), ACCENT if urgent else PAPER)
    ImageDraw.Draw(image).text(
        (MARGIN, STATUS_HEIGHT / 2), fitted(message, TEXT, width - 2 * MARGIN), INK, font(TEXT), "lm"
    )
    return image
