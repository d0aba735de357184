"""The viewer's page, served through trame. The pictures are drawn here, so the scan never leaves this machine."""

from __future__ import annotations

import asyncio
import os
import socket
import time
from collections.abc import Callable
from concurrent.futures import Future
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
from trame.app import get_server
from trame.ui.vuetify3 import VAppLayout
from trame.widgets import html

from volseg.core.errors import VolsegError
from volseg.core.labelmap import LabelMap
from volseg.viewer import exporting
from volseg.viewer.controls import Controls
from volseg.viewer.guard import Guard
from volseg.viewer.views import View
from volseg.workspace.parallel import in_background

HOST = "127.0.0.1"
POLL_SECONDS = 0.02
"""Between looks at what the other threads have made."""
RELOAD_SECONDS = 5
"""With no page open for longer than a reload takes, the user has left."""
SIDE_RANGE = (16, 4096)
"""Of a view, in pixels."""
PAGE = Path(__file__).with_name("page")
THEME = {"background": "#0e1116", "surface": "#1a1f27", "primary": "#62a8ff", "warning": "#f5b544", "error": "#ff7a70"}
THEME |= {"on-primary": "#0e1116", "surface-bright": "#9aa5b4"}
FIELD = {"variant": "outlined", "density": "compact", "hideDetails": True, "color": "primary"}
VUETIFY = {
    "theme": {"defaultTheme": "dark", "themes": {"dark": {"colors": THEME}}},
    "defaults": {
        "global": {"ripple": False},
        "VTextField": FIELD,
        "VSelect": FIELD,
        "VBtn": {"variant": "text", "size": "small"},
        "VSlider": {"hideDetails": True, "density": "compact", "color": "primary", "thumbSize": 14, "trackSize": 3},
        "VSwitch": {"hideDetails": True, "density": "compact", "color": "primary"},
    },
}


class WebViewer:
    """Serves one session on the loopback address.

    Attributes
    ----------
    url
        Where it is, with the key that opens it. Known once it is served.
    """

    def __init__(self, controls: Controls) -> None:
        self.controls, self.session, self.guard = controls, controls.session, Guard()
        self.url, self._open = "", True
        self._exports: dict[int, Future[tuple[str, bytes]]] = {}
        self._numbers = count(1)
        self._server = server = get_server(f"volseg-{id(self)}", client_type="vue3")
        requests: dict[str, Callable[..., object]] = {
            "act": self._act,
            "frame": self._frame,
            "probe": controls.views.probe,
            "rows": partial(controls.listing.rows, colour_of=controls.colour_of),
            "export": self._export,
            "download": self._download,
            "done": self.close,
        }
        for name, request in requests.items():
            server.trigger(name)(request)
        server.state.trame__title = "volseg"
        server.state.templates = {path.stem: path.read_text("utf-8") for path in PAGE.glob("*.html")}
        self._publish()
        with VAppLayout(server, vuetify_config=VUETIFY):
            html.Div('<volseg-viewer :scan="scan" :ui="ui" :stamps="stamps" />')
        scripts = [f"page/{name}.js" for name in ("common", "view", "table", "page")]
        server.enable_module(
            {
                "serve": {"page": str(PAGE)},
                "scripts": [(path, {"serial": "page"}) for path in scripts],
                "styles": ["page/page.css"],
                "vue_use": ["volseg"],
            }
        )
        server.controller.on_server_bind.add(lambda bound: self.guard.protect(bound.app))

    @property
    def labelmap(self) -> LabelMap:
        """The result, with the corrections made so far."""
        return self.session.result

    def close(self) -> None:
        self._open = False

    def __repr__(self) -> str:
        return "<volseg viewer: .labelmap is the corrected result, .close() ends it>"

    def _publish(self) -> None:
        controls = self.controls
        self._server.state.update({"scan": controls.description(), "ui": controls.state(), "stamps": controls.stamps()})

    def _act(self, name: str, *arguments: Any) -> int:
        """Gives the selected row, since the answer may reach the page before the new state does."""
        self.controls.act(name, *arguments)
        self._publish()
        return self.controls.listing.current_row

    def _frame(self, view: View, size: list[int], held: int | None) -> dict[str, Any]:
        width, height = np.clip(size, *SIDE_RANGE).astype(int).tolist()
        return self.controls.frame(view, (width, height), held)

    def _export(self, extension: str) -> int | None:
        """Start a download and give its number. A page's requests are answered in turn, so none may wait for it."""
        session, viewport, framing = self.session, self.controls.views.viewport, self.controls.framing
        if not viewport or not any(extension in group for group in exporting.offered(session.result).values()):
            return None
        if session.proposal:
            session.say("first accept the two parts, or cancel", refused=True)
            return None
        picture = {**vars(session.display), "view": tuple(viewport.pose.frame[2]), "background": framing.background}
        export = partial(exporting.export, session.result, extension, **picture)
        self._exports[number := next(self._numbers)] = in_background(export)
        return number

    def _download(self, number: int) -> tuple[str, bytes] | str | None:
        """The file, "wait", or None if it has failed."""
        return self.session.attempt(self._exports.pop(number).result) if self._exports[number].done() else "wait"

    async def serve(self, port: int, announce: Callable[[str], object], until_left: bool = False) -> None:
        """Until `close`, or if `until_left` until the last page is closed. Port 0 takes a free one."""
        server, guard = self._server, self.guard
        try:
            _check_port(port)
            # trame would read this program's own command line, where a --host could open it to the network.
            server.cli.parse_known_args = partial(
                server.cli.parse_known_args, [f"--authKey={guard.key}", f"--host={HOST}"]
            )
            os.environ.setdefault("WSLINK_READY_MSG", "")
            server.options["ws_heart_beat"] = 0  # or a page that waits 30 s for a busy kernel is dropped
            server.start(port=port, exec_mode="task", thread=True, open_browser=False, timeout=0, backend="aiohttp")
            await server.ready
            self.url = f"http://{HOST}:{server.port}/?key={guard.key}"
            announce(self.url)
            while self._open and not (until_left and time.monotonic() - guard.left_at > RELOAD_SECONDS):
                with server.state:
                    self.controls.update()
                    self._publish()
                await asyncio.sleep(POLL_SECONDS)
        finally:
            await server.stop()
            self.controls.close()


def _check_port(port: int) -> None:
    try:
        socket.create_server((HOST, port)).close()
    except OSError as error:
        raise VolsegError(f"cannot listen on port {port}: {os.strerror(error.errno or 0)}") from error
