"""The viewer in a window."""

from __future__ import annotations

import sys
import time
from typing import NamedTuple

from vtkmodules.vtkRenderingCore import vtkRenderWindowInteractor

from volseg.render.framing import Framing
from volseg.viewer.canvas import Canvas
from volseg.viewer.controls import Controls
from volseg.viewer.panel import STATUS_HEIGHT, WIDTH, Panel, status_bar
from volseg.viewer.session import Session
from volseg.viewer.tiles import Rect, Tile

IDLE_SECONDS = 0.015
"""Between looks at the mouse when nothing was drawn."""
SMALLEST = (WIDTH + 120, STATUS_HEIGHT + 120)
"""A smaller window is not drawn."""
BUTTONS = {
    f"{button.title()}Button{kind}Event": button
    for button in ("left", "middle", "right")
    for kind in ("Press", "DoubleClick")
}
RELEASES = tuple(f"{button}ButtonReleaseEvent" for button in ("Left", "Middle", "Right"))
NOTCHES = {"MouseWheelForwardEvent": 1, "MouseWheelBackwardEvent": -1}


class _Event(NamedTuple):
    name: str
    x: int
    y: int
    shift: bool
    key: str


class Window:
    """The canvas, with a painted panel on its left and a status bar below."""

    def __init__(self, session: Session, framing: Framing) -> None:
        self.session, self.canvas = session, Canvas(session, framing, off_screen=False)
        self.controls = Controls(self.canvas)
        self.panel = Panel(self.controls)
        self.open = True
        self._window = self.canvas.plotter.render_window
        self._window.SetWindowName("volseg")
        self._side, self._status = Tile(self._window), Tile(self._window)
        self._events: list[_Event] = []
        # An interactor of our own: PyVista's binds keys and mouse buttons, and renders when it likes.
        self._interactor = vtkRenderWindowInteractor()
        self._interactor.SetInteractorStyle(None)
        self._interactor.SetRenderWindow(self._window)
        self._interactor.EnableRenderOff()
        for name in (*BUTTONS, *RELEASES, *NOTCHES, "MouseMoveEvent", "KeyPressEvent", "ExposeEvent", "ExitEvent"):
            self._interactor.AddObserver(name, self._note)
        self._interactor.Initialize()

    def _note(self, interactor: vtkRenderWindowInteractor, name: str) -> None:
        """Only noted here, because VTK swallows what its callbacks raise."""
        (x, y), key = interactor.GetEventPosition(), ""
        if name == "KeyPressEvent":
            key = interactor.GetKeyCode() or ""
            key = key if key and key.isprintable() else interactor.GetKeySym() or ""
        shift = bool(interactor.GetShiftKey() or interactor.GetControlKey())
        self._events.append(_Event(name, x, self._window.GetSize()[1] - 1 - y, shift, key))

    def run(self) -> None:
        """Until the window is closed."""
        try:
            while self.open:
                if not self.step():
                    time.sleep(IDLE_SECONDS)
        finally:
            self.controls.close()
            if sys.platform == "darwin":  # a closed window stays on the screen until its events are handled
                self._interactor.ProcessEvents()

    def step(self) -> bool:
        """Act on all input since the last frame, and draw the next if anything has changed."""
        self._interactor.ProcessEvents()
        events, self._events = self._events, []
        for event in events:
            self.session.attempt(lambda: self._handle(event))  # noqa: B023 (called at once)
        # On macOS the close button sends no ExitEvent: it only marks the interactor as done.
        if not self.open or self._interactor.GetDone():
            self.open = False
            return False
        width, height = self._window.GetSize()
        if width < SMALLEST[0] or height < SMALLEST[1]:
            return False
        changed = self.canvas.update(Rect(WIDTH, 0, width - WIDTH, height - STATUS_HEIGHT))
        if self._side.is_stale(Rect(0, 0, WIDTH, height), content := self.panel.content(height), self.session.tool):
            self._side.show(self.panel.paint(content, height))
            changed = True
        line = (self.panel.hint or self.session.message, self.session.tool is not None)
        if self._status.is_stale(Rect(WIDTH, height - STATUS_HEIGHT, width - WIDTH, STATUS_HEIGHT), line):
            self._status.show(status_bar(*line, width - WIDTH))
            changed = True
        if changed or any(event.name == "ExposeEvent" for event in events):
            self._window.Render()
        return changed

    def _handle(self, event: _Event) -> None:
        name, x, y, shift, key = event
        if name == "ExitEvent" or (key == "q" and self.session.tool != "rename"):
            self.open = False
        elif name == "KeyPressEvent":
            self.panel.type(key)
        elif name == "MouseMoveEvent":
            self.panel.move(x, y)
            self.canvas.move(x, y)
        elif name in RELEASES:
            self.panel.release()
            self.canvas.release()
        elif name in NOTCHES and x < WIDTH:
            self.panel.scroll(NOTCHES[name])
        elif name in NOTCHES:
            self.canvas.scroll(x, y, NOTCHES[name], shift)
        elif name in BUTTONS and x >= WIDTH:
            self.canvas.press(x, y, BUTTONS[name], shift)
        elif BUTTONS.get(name) == "left":
            self.panel.press(x, y, shift)
