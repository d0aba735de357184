"""The viewer in a browser, through trame. The pictures are drawn here, so the scan never leaves this machine."""

from __future__ import annotations

import asyncio
import os
import secrets
import socket
import time
from collections.abc import Callable
from functools import partial
from importlib.resources import files
from typing import Any

import numpy as np
from trame.app import get_server
from trame.ui.html import DivLayout
from trame.widgets import client, html

from volseg.core.errors import VolsegError
from volseg.core.labelmap import LabelMap
from volseg.render.framing import Framing
from volseg.render.report import data_uri
from volseg.viewer.canvas import Canvas
from volseg.viewer.controls import Controls
from volseg.viewer.guard import guard
from volseg.viewer.session import Session
from volseg.viewer.tiles import Rect

HOST = "127.0.0.1"
IDLE_SECONDS = 0.02
"""Between looks at the session."""
PATIENCE_SECONDS = 1.0
"""A frame waits this long for the browser to show the one before, so that a slow link does not fall behind."""
SIDE_RANGE = (120, 4096)
"""Of the canvas, in pixels."""
ROWS_SENT = 80
"""Of the list, from the first that is scrolled into view."""
MOUSE_BUTTONS = {0: "left", 1: "middle", 2: "right"}


class WebViewer:
    """Serves one session on the loopback address.

    Attributes
    ----------
    url
        Where it is, with the key that opens it. Known once it is served.
    """

    def __init__(self, session: Session, framing: Framing) -> None:
        self.session, self.canvas = session, Canvas(session, framing, off_screen=True)
        self.controls = Controls(self.canvas)
        self.url = ""
        self._key = secrets.token_hex(16)
        self._open, self._first_row, self._sent = True, 0, 0.0
        self._followed: int | None = None
        self._server = get_server(f"volseg-{id(self)}", client_type="vue3")
        self._build_page()

    @property
    def labelmap(self) -> LabelMap:
        """The result, with the corrections made so far."""
        return self.session.labelmap

    def close(self) -> None:
        self._open = False

    def __repr__(self) -> str:
        return "<volseg viewer: .labelmap is the corrected result, .close() ends it>"

    def _build_page(self) -> None:
        session, canvas, controls, server = self.session, self.canvas, self.controls, self._server
        # All that a browser can ask for. None of it takes a file name.
        requests: dict[str, Callable[..., object]] = {
            "press": lambda x, y, button, shift: canvas.press(x, y, MOUSE_BUTTONS.get(button, "middle"), shift),
            "move": canvas.move,
            "release": canvas.release,
            "scroll": canvas.scroll,
            "slide": controls.slide,
            "push": controls.push,
            "type": controls.type,
            "choose": self._choose,
            "toggle": controls.toggle,
            "rename": session.rename,
            "list": lambda row: setattr(self, "_first_row", max(0, int(row))),
            "shown": lambda: setattr(self, "_sent", 0.0),
        }
        for name, request in requests.items():
            server.trigger(name)(partial(self._attempt, request))
        server.state.update({"trame__title": "volseg", "area": None, "frame": None, "followed_row": 0})
        self._send_panel()
        with DivLayout(server):
            client.Style(files(__package__).joinpath("page.css").read_text("utf-8"))
            html.Div(files(__package__).joinpath("page.html").read_text("utf-8"))
        server.controller.on_server_bind.add(lambda bound: guard(bound.app, self._key))

    def _choose(self, label: int, adding: bool) -> None:
        self.controls.choose(label, adding)
        self._followed = self.controls.selected_row()  # so that the list does not scroll from under the mouse

    def _attempt(self, request: Callable[..., object], *arguments: Any) -> None:
        self.session.attempt(partial(request, *arguments))

    async def serve(self, port: int, announce: Callable[[str], object]) -> None:
        """Until `close`, or until the task is cancelled. Port 0 takes a free one."""
        server = self._server
        try:
            _check_port(port)
            # trame would read this program's own command line, where a --host could open it to the network.
            server.cli.parse_known_args = partial(
                server.cli.parse_known_args, [f"--authKey={self._key}", f"--host={HOST}"]
            )
            os.environ.setdefault("WSLINK_READY_MSG", "")
            server.start(port=port, exec_mode="task", thread=True, open_browser=False, timeout=0, backend="aiohttp")
            await server.ready
            self.url = f"http://{HOST}:{server.port}/?key={self._key}"
            announce(self.url)
            while self._open:
                with server.state:
                    drawn = self._send_frame()
                    self._send_panel()
                await asyncio.sleep(0.002 if drawn else IDLE_SECONDS)
        finally:
            await server.stop()
            self.controls.close()

    def _send_frame(self) -> bool:
        area = self._server.state.area
        if not area or time.monotonic() - self._sent < PATIENCE_SECONDS:
            return False
        size = np.clip([area["size"]["width"], area["size"]["height"]], *SIDE_RANGE).astype(int).tolist()
        window = self.canvas.plotter.render_window
        window.SetSize(size)
        if not self.canvas.update(Rect(0, 0, *size)):
            return False
        window.Render()
        frame = data_uri(self.canvas.picture(), "JPEG")
        if frame != self._server.state.frame:
            self._server.state.frame, self._sent = frame, time.monotonic()
        return True

    def _send_panel(self) -> None:
        controls, state, count = self.controls, self._server.state, len(self.labelmap)
        name, measures = controls.measures()
        first = min(self._first_row, max(0, count - 1))
        if (row := controls.selected_row()) not in (None, self._followed):
            state.followed_row = row
        self._followed = row
        state.update(
            {
                "sliders": [slider._asdict() for slider in controls.sliders()],
                "buttons": [button._asdict() for button in controls.buttons()],
                "rows": [row._asdict() for row in controls.rows(first, ROWS_SENT)],
                "first_row": first,
                "row_count": count,
                "title": controls.title(),
                "name": name,
                "measures": measures,
                "tool": self.session.tool,
                "message": self.session.message,
            }
        )


def _check_port(port: int) -> None:
    try:
        socket.create_server((HOST, port)).close()
    except OSError as error:
        raise VolsegError(f"cannot listen on port {port}: {os.strerror(error.errno or 0)}") from error
