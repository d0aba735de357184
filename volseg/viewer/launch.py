"""Open the viewer wherever the user is."""

from __future__ import annotations

import asyncio
import os
import sys
import webbrowser
from contextlib import closing, suppress
from functools import partial
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from volseg.core.errors import VolsegError
from volseg.render.opengl import MISSING, opengl
from volseg.render.overlays import background_colour
from volseg.workspace.parallel import in_background

if TYPE_CHECKING:
    from volseg.core.labelmap import LabelMap
    from volseg.render.display_options import DisplayOptions
    from volseg.render.framing import Framing
    from volseg.viewer.controls import Opening
    from volseg.viewer.session import Session
    from volseg.viewer.web import WebViewer

INLINE_HEIGHT = 720
WINDOW_SIZE = (1100, 800)
"""In pixels."""
_inline_tasks: set[asyncio.Task[None]] = set()
"""An event loop keeps no task alive by itself."""


def in_window(labelmap: LabelMap, display: DisplayOptions, framing: Framing) -> None:
    """A plain PyVista window, until it is closed."""
    from volseg.render.scene import Scene, new_plotter

    if not opengl().has_display:
        raise VolsegError("there is no display for a window" if opengl().works else f"no window can open: {MISSING}")
    background = background_colour(framing.background)[:3]
    with closing(new_plotter(framing.size or WINDOW_SIZE, background, off_screen=False)) as plotter:
        Scene(labelmap.overview(), surfaces=opengl().in_software, **vars(display)).add_to(plotter).aim(
            plotter, framing.view
        )
        with suppress(KeyboardInterrupt):
            plotter.show()


def in_browser(session: Session, framing: Framing, port: int, remote: bool, opening: Opening | None = None) -> LabelMap:
    """Until Done or Ctrl-C, or unless it is `remote`, until the page is closed. Gives the corrected result."""
    viewer = _web_viewer(session, framing, opening)

    def announce(url: str) -> None:
        port = urlsplit(url).port
        print(f"The viewer is at {url}", flush=True)
        forwarding = f"From another machine, first run: ssh -L {port}:127.0.0.1:{port} THIS-MACHINE. " * remote
        print(f"{forwarding}Done on the page, or Ctrl-C, ends it.", flush=True)
        if opengl().has_display:  # some browsers return only when they are closed
            in_background(partial(webbrowser.open, url.replace(viewer.guard.key, viewer.guard.ticket())))

    try:
        with suppress(KeyboardInterrupt):
            asyncio.run(viewer.serve(port, announce, until_left=not remote))
    finally:
        if words := session.saver.farewell():
            print(words, file=sys.stderr)
    return session.result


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


def _web_viewer(session: Session, framing: Framing, opening: Opening | None = None) -> WebViewer:
    if not opengl().works:
        raise VolsegError(f"the viewer cannot start: {MISSING}")
    from volseg.viewer.controls import Controls

    controls = Controls(session, framing, opening)  # first, so that the work goes on while trame is imported
    from volseg.viewer.web import WebViewer

    return WebViewer(controls)
