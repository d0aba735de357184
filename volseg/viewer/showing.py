"""Show a label map in the best way that the user's machine allows."""

from __future__ import annotations

import sys
from typing import Any

from volseg.core.labelmap import LabelMap
from volseg.io.outputs import AnyPath
from volseg.render.framing import display_and_framing
from volseg.render.opengl import opengl
from volseg.render.picture import still, unused_path, write_picture
from volseg.viewer import launch


def show_labelmap(
    labelmap: LabelMap, kind: str, web: bool, window: bool, port: int, save_to: AnyPath | None, **options: Any
) -> Any:
    """`LabelMap.plot` with no path."""
    display, framing = display_and_framing(options)
    notebook = _in_notebook()
    if kind == "3d" and window:
        launch.in_window(labelmap, display, framing)
        return labelmap
    if kind == "3d" and (web or (opengl().works if notebook else opengl().has_display)):
        from volseg.viewer.session import Session

        session = Session(labelmap, display, save_to)
        return launch.inline(session, framing, port) if notebook else launch.in_browser(session, framing, port, web)
    if notebook:
        return still(labelmap, kind, display, framing)
    written = write_picture(labelmap, unused_path("volseg", ".png").absolute(), kind=kind, **options)
    print(f"Wrote {written}", file=sys.stderr)
    return written


def _in_notebook() -> bool:
    return "IPython" in sys.modules and hasattr(sys.modules["IPython"].get_ipython(), "kernel")
