"""Open the viewer wherever the user is."""

from __future__ import annotations

import asyncio
import os
import sys
import webbrowser
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from volseg.core.errors import VolsegError, import_extra
from volseg.render.opengl import MISSING, opengl
from volseg.viewer.session import Session

if TYPE_CHECKING:
    from volseg.core.labelmap import LabelMap
    from volseg.render.framing import Framing
    from volseg.viewer.web import WebViewer

INLINE_HEIGHT = 760
"""In pixels."""
_inline_tasks: set[asyncio.Task[None]] = set()
"""An event loop keeps no task alive by itself."""


def in_window(session: Session, framing: Framing) -> LabelMap:
    """Until the window is closed. Gives the result with its corrections."""
    from volseg.viewer.window import Window

    with _farewell(session):
        Window(session, framing).run()
    return session.labelmap


def in_browser(session: Session, framing: Framing, port: int) -> LabelMap:
    """Until Ctrl-C. Gives the result with its corrections."""

    def announce(url: str) -> None:
        port = urlsplit(url).port
        print(f"The viewer is at {url}", flush=True)
        print(
            f"From another machine, first run: ssh -L {port}:127.0.0.1:{port} THIS-MACHINE. Ctrl-C ends it.", flush=True
        )
        if opengl().has_display:
            webbrowser.open(url)

    with _farewell(session):
        asyncio.run(_web_viewer(session, framing).serve(port, announce))
    return session.labelmap


def inline(session: Session, framing: Framing, port: int) -> WebViewer:
    """Under a notebook's cell. It answers whenever the kernel is not busy."""
    from IPython.display import IFrame, Pretty, display

    viewer, output = _web_viewer(session, framing), display(Pretty("Starting the viewer"), display_id=True)

    def announce(url: str) -> None:
        if prefix := os.environ.get("JUPYTERHUB_SERVICE_PREFIX"):  # the browser is on another machine
            url = f"{prefix}proxy/{urlsplit(url).port}/?{urlsplit(url).query}"
        output.update(IFrame(url, "100%", framing.size[1] if framing.size else INLINE_HEIGHT))

    async def serve() -> None:
        try:
            await viewer.serve(port, announce)
            output.update(Pretty(session.saver.farewell() or "The viewer is closed."))
        except VolsegError as error:
            output.update(Pretty(str(error)))

    task = asyncio.ensure_future(serve())
    _inline_tasks.add(task)
    task.add_done_callback(_inline_tasks.discard)
    return viewer


def _web_viewer(session: Session, framing: Framing) -> WebViewer:
    import_extra("trame", "web")
    if not opengl().works:
        raise VolsegError(f"the viewer cannot start: {MISSING}")
    from volseg.viewer.web import WebViewer

    return WebViewer(session, framing)


@contextmanager
def _farewell(session: Session) -> Iterator[None]:
    """Ctrl-C is one more way to close the viewer."""
    try:
        with suppress(KeyboardInterrupt):
            yield
    finally:
        if words := session.saver.farewell():
            print(words, file=sys.stderr)
