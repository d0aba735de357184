"""Write a picture of a label map."""

from __future__ import annotations

import sys
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Any

from volseg.core.errors import VolsegError, import_extra
from volseg.io.atomic import whole_or_nothing
from volseg.io.outputs import AnyPath, check_inputs_kept, check_place, extension_of
from volseg.render.opengl import MISSING, opengl

if TYPE_CHECKING:
    from PIL import Image

    from volseg.core.labelmap import LabelMap
    from volseg.render.display_options import DisplayOptions
    from volseg.render.framing import Framing

STILLS = (".png", ".jpg", ".jpeg")
MOVIES = (".gif", ".mp4")
EXTENSIONS = {"3d": (*STILLS, *MOVIES, ".html"), "slices": STILLS, "diagnostic": STILLS}
"""For each kind of picture."""
MOVIE_VOXELS = 8_000_000
"""A turntable is small and moves, so more detail would cost time for nothing."""


def drawable_kind(kind: str, picture: object) -> str:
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
    """Write what `LabelMap.plot` describes, whole or not at all."""
    from volseg.render.framing import display_and_framing

    display, framing = display_and_framing(options)
    path, extension = Path(path), check_picture(path, kind)
    check_inputs_kept([path], labelmap.volume.files if labelmap.volume else ())
    if extension in MOVIES and not opengl().works:
        path, extension = unused_path(path.with_suffix(""), ".png"), ".png"
    kind = drawable_kind(kind, path)
    if framing.background == "transparent" and extension not in (".png", ".html"):
        framing = replace(framing, background="white")

    with whole_or_nothing(path) as draft:
        if extension == ".html":
            from volseg.render.report import report

            draft.write_text(report(labelmap, display, framing), "utf-8", "replace")
        elif extension in MOVIES:
            _write_turntable(labelmap.overview(), display, framing, draft, extension)
        else:
            image = still(labelmap, kind, display, framing)
            (image if framing.background == "transparent" else image.convert("RGB")).save(draft, quality=95)
    return path


def still(labelmap: LabelMap, kind: str, display: DisplayOptions, framing: Framing) -> Image.Image:
    """One picture of this kind."""
    if kind == "diagnostic":
        from volseg.render.diagnostic import diagnostic_image

        return diagnostic_image(labelmap, framing.size)
    labelmap = labelmap.overview()
    if kind == "slices":
        from volseg.render.slices import slice_sheet

        return slice_sheet(labelmap, display, framing)
    from volseg.render.offscreen import render_frames
    from volseg.render.scene import Scene

    [picture] = render_frames(Scene(labelmap, **vars(display)), framing)
    return picture


def _write_turntable(labelmap: LabelMap, display: DisplayOptions, framing: Framing, path: Path, extension: str) -> None:
    from volseg.render.movie import write_gif, write_mp4
    from volseg.render.offscreen import render_frames
    from volseg.render.scene import Scene

    # With no GPU, casting rays for every frame would take minutes.
    scene = Scene(labelmap, surfaces=opengl().in_software, voxels=MOVIE_VOXELS, **vars(display))
    write = write_gif if extension == ".gif" else write_mp4
    write(render_frames(scene, framing, framing.frames), framing.frames, path)
