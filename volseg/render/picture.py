"""The way in: show a label map, or write a picture of it."""

from __future__ import annotations

import sys
from dataclasses import replace
from importlib.util import find_spec
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Any

from volseg.core.errors import VolsegError, import_extra
from volseg.io.atomic import whole_or_nothing
from volseg.io.outputs import AnyPath, check_inputs_kept, check_place, extension_of
from volseg.render.opengl import MISSING, opengl

if TYPE_CHECKING:
    from PIL import Image

    from volseg import LabelMap
    from volseg.render.framing import Framing
    from volseg.render.look import Look

STILLS = (".png", ".jpg", ".jpeg")
MOVIES = (".gif", ".mp4")
EXTENSIONS = {"3d": (*STILLS, *MOVIES, ".html"), "slices": STILLS, "diagnostic": STILLS}
"""For each kind of picture."""
MOVIE_VOXELS = 8_000_000
"""A turntable is small and moves, so more detail would cost time for nothing."""


def plot(
    labelmap: LabelMap,
    path: AnyPath | None = None,
    *,
    kind: str = "3d",
    web: bool = False,
    port: int = 0,
    save_to: AnyPath | None = None,
    **options: Any,
) -> Any:
    """Explore the structures, or write a picture of them.

    Parameters
    ----------
    labelmap
        A `Segmentation`, or any label map.
    path
        What to write: a picture (.png, .jpg), a turntable (.gif, .mp4) or a report (.html). With no path the viewer
        opens, in a window or inline in Jupyter; with no display, a new PNG is written in the current folder.
    kind
        "3d", "slices" for a sheet of slices, or "diagnostic" for the figure that explains a segmentation.
    web, port
        Serve the viewer to a browser until Ctrl-C, on this port of the loopback address, or on any free one.
    save_to
        Where the viewer's Save writes the labels. The seeds go beside them.
    **options
        What to show (see `Look`): show, hide, translucent, context, clip, clip_depth, explode, colour_by, colour_map.
        How (see `Framing`): view, size, background, legend, scale_bar, axes, frames.

    Returns
    -------
    The path that was written; or the label map with its corrections, once the viewer is closed. In Jupyter, the
    viewer, or a still picture if trame is not installed or the kind is not "3d".
    """
    from volseg.render.framing import look_and_framing

    if path is not None:
        return write_picture(labelmap, path, kind=kind, **options)
    look, framing = look_and_framing(options)
    notebook = _in_notebook()
    if kind == "3d" and (web or (opengl().works and find_spec("trame") if notebook else opengl().has_display)):
        from volseg.viewer import launch

        session = launch.Session(labelmap.overview(), look, save_to)
        if notebook:
            return launch.inline(session, framing, port)
        return launch.in_browser(session, framing, port) if web else launch.in_window(session, framing)
    if notebook:
        return still(labelmap, _drawable(kind, "The picture"), look, framing)
    written = write_picture(labelmap, unused_path("volseg", ".png").absolute(), kind=kind, **options)
    print(f"Wrote {written}", file=sys.stderr)
    return written


def _in_notebook() -> bool:
    return "IPython" in sys.modules and hasattr(sys.modules["IPython"].get_ipython(), "kernel")


def _drawable(kind: str, picture: object) -> str:
    """With no OpenGL, slices stand in for a 3-D picture."""
    if kind != "3d" or opengl().works:
        return kind
    print(f"{picture} shows slices only, because {MISSING}.", file=sys.stderr)
    return "slices"


def check_picture(path: AnyPath, kind: str = "3d") -> str:
    """The extension of a picture, once it is clear that it can be written."""
    if kind not in EXTENSIONS:
        raise VolsegError(f"the kind of picture must be one of {', '.join(EXTENSIONS)}, not {kind!r}")
    extension = extension_of(path, EXTENSIONS[kind])
    check_place(path)
    if extension == ".mp4":
        import_extra("imageio_ffmpeg", "video")
    return extension


def unused_path(stem: AnyPath, extension: str) -> Path:
    """A name for a file that nobody asked for by name, which must replace nothing."""
    names = (Path(f"{stem}{f'-{number}' * (number > 1)}{extension}") for number in count(1))
    return next(name for name in names if not name.exists() and not name.is_symlink())


def write_picture(labelmap: LabelMap, path: AnyPath, *, kind: str = "3d", **options: Any) -> Path:
    """Write what `plot` describes, whole or not at all."""
    from volseg.render.framing import look_and_framing

    look, framing = look_and_framing(options)
    path, extension = Path(path), check_picture(path, kind)
    check_inputs_kept([path], labelmap.volume.files if labelmap.volume else ())
    if extension in MOVIES and not opengl().works:
        path, extension = unused_path(path.with_suffix(""), ".png"), ".png"
    kind = _drawable(kind, path)
    if framing.background == "transparent" and extension not in (".png", ".html"):
        framing = replace(framing, background="white")

    with whole_or_nothing(path) as draft:
        if extension == ".html":
            from volseg.render.report import report

            draft.write_text(report(labelmap.overview(measured=True), look, framing), "utf-8", "replace")
        elif extension in MOVIES:
            _write_turntable(labelmap.overview(), look, framing, draft, extension)
        else:
            image = still(labelmap, kind, look, framing)
            (image if framing.background == "transparent" else image.convert("RGB")).save(draft, quality=95)
    return path


def still(labelmap: LabelMap, kind: str, look: Look, framing: Framing) -> Image.Image:
    """One picture of this kind."""
    if kind == "diagnostic":
        from volseg.render.diagnostic import diagnostic_image

        return diagnostic_image(labelmap, framing.size)
    labelmap = labelmap.overview()
    if kind == "slices":
        from volseg.render.slices import slice_sheet

        return slice_sheet(labelmap, look, framing)
    from volseg.render.scene import Scene
    from volseg.render.studio import photographs

    [picture] = photographs(Scene(labelmap, **vars(look)), framing)
    return picture


def _write_turntable(labelmap: LabelMap, look: Look, framing: Framing, path: Path, extension: str) -> None:
    from volseg.render.movie import write_gif, write_mp4
    from volseg.render.scene import Scene
    from volseg.render.studio import photographs

    # With no GPU, casting rays for every frame would take minutes.
    scene = Scene(labelmap, surfaces=opengl().in_software, voxels=MOVIE_VOXELS, **vars(look))
    write = write_gif if extension == ".gif" else write_mp4
    write(photographs(scene, framing, framing.frames), framing.frames, path)
