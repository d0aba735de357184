"""Write a picture of a label map."""

from __future__ import annotations

from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Any

from volseg.core.errors import VolsegError, import_extra
from volseg.io.atomic import whole_or_nothing
from volseg.io.outputs import AnyPath, check_inputs_kept, check_place, extension_of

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
            (image if framing.background == "transparent" else image.convert("RGB")).save(
                draft, quality=95, compress_level=3
            )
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
    from volseg.render.frames import render_frames
    from volseg.render.layers import build_layers

    [picture] = render_frames(labelmap, build_layers(labelmap, display), framing)
    return picture


def _write_turntable(labelmap: LabelMap, display: DisplayOptions, framing: Framing, path: Path, extension: str) -> None:
    from volseg.render.frames import render_frames
    from volseg.render.layers import build_layers
    from volseg.render.movie import write_gif, write_mp4

    drawn = build_layers(labelmap, display, MOVIE_VOXELS)
    write = write_gif if extension == ".gif" else write_mp4
    write(render_frames(labelmap, drawn, framing, framing.frames), framing.frames, path)
