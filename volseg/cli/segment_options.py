"""The options that say how to separate a scan, and the run that `segment` and `render` share."""

from __future__ import annotations

import math
import re
import sys
import threading
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import volseg
from volseg.cli.scan_options import Command, with_options
from volseg.cli.streams import decoders_muted
from volseg.workspace.kernels import on_compiling
from volseg.workspace.parallel import thread_limit

if TYPE_CHECKING:
    from volseg import Segmentation, Volume
    from volseg.workspace.blocks import Progress

COMPILING = "Compiling for this computer. That takes up to 20 s, and is done once."
PLACEHOLDER = "{scan}"
LOAD_KEYS = ("spacing", "series", "frame", "shape", "dtype")
SEGMENT_KEYS = (
    *("structures", "level", "seeds", "kind", "probability", "material", "intensity", "mask", "box"),
    *("smallest", "weights", "by", "method", "threads", "scratch", "scheduler"),
)


class _Numbers(click.ParamType):
    """As many numbers as its name has parts, with commas between."""

    def __init__(self, name: str) -> None:
        self.name = name

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> tuple[float, ...]:
        try:
            numbers = tuple(map(float, re.split(r"\s*[,:]\s*|\s+", value.strip())))
        except ValueError:
            numbers = ()
        if len(numbers) != len(self.name.split(",")) or any(map(math.isnan, numbers)):
            self.fail(f"expected the numbers {self.name}, not {value!r}", param, ctx)
        return numbers


def _materials(ctx: click.Context, param: click.Parameter, values: tuple[str, ...]) -> list[int | str] | None:
    names = [name.strip() for value in values for name in value.split(",")]
    return [int(name) if name.isdecimal() else name for name in names] or None


def _limit_threads(ctx: click.Context, param: click.Parameter, threads: int | None) -> int | None:
    ctx.with_resource(thread_limit(threads))
    return threads


def _tell_of_compiling(ctx: click.Context, param: click.Parameter, quiet: bool) -> bool:
    ctx.with_resource(on_compiling(lambda: say(COMPILING, {"quiet": quiet})))
    return quiet


class _File(click.Path):
    """A file that exists, or with {scan} in its name one for each scan."""

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        return value if PLACEHOLDER in str(value) else super().convert(value, param, ctx)


_FILE = _File(exists=True)
_OPTIONS = (
    click.option("--structures", type=click.IntRange(1), metavar="N", help="Cut the tree where it gives N structures."),
    click.option("--level", type=float, metavar="L", help="Finer (down to about -4) or coarser (up to 4) than 0."),
    click.option("--seeds", type=_FILE, help="Named points: volseg JSON, 3D Slicer markups or painted labels."),
    click.option(
        "--kind", metavar="KIND", help="The evidence: materials, ct or mri.  [default: a guess, which is printed]"
    ),
    click.option(
        "--probability", type=_FILE, help="Separate where this map, from ilastik or a network, is above a half."
    ),
    click.option(
        "--material",
        multiple=True,
        callback=_materials,
        metavar="WHICH",
        help="What to separate: a material's number or name, dark or bright. May be repeated.",
    ),
    click.option("--intensity", type=_Numbers("LOW,HIGH"), help="Separate this range of intensities; inf is allowed."),
    click.option("--mask", type=_FILE, help="Separate only where this image is not 0."),
    click.option("--box", type=_Numbers("X0,X1,Y0,Y1,Z0,Z1"), help="Separate only inside this box, in LPS mm."),
    click.option("--smallest", type=click.IntRange(1), metavar="VOXELS", help="Leave out smaller structures."),
    click.option("--weights", type=_Numbers("I,G,P"), help="Of intensity, gradient and position.  [default: 1,1,1]"),
    click.option("--by", type=click.Choice(["structure", "material"]), help="What gets a label.  [default: structure]"),
    click.option("--method", type=click.Choice(["centroid", "granular"]), help="The clusterer.  [default: centroid]"),
)
_RUNNING = (
    click.option(
        "--threads",
        type=click.IntRange(1),
        callback=_limit_threads,
        metavar="N",
        help="Threads to use.  [default: every usable core]",
    ),
    click.option(
        "--scratch",
        type=click.Path(exists=True, file_okay=False),
        metavar="FOLDER",
        help="Work on disk, here.  [default: beside the output, if the scan does not fit memory]",
    ),
    click.option("--scheduler", metavar="ADDRESS", help="Work on this Dask cluster, as tcp://host:8786."),
    click.option("-q", "--quiet", is_flag=True, callback=_tell_of_compiling, help="Print nothing but errors."),
)


def segment_options(command: Command) -> Command:
    """Add the options of `volseg.segment`, and --quiet, to a command. Those that are not given are None."""
    return with_options(running_options(command), _OPTIONS)


def running_options(command: Command) -> Command:
    return with_options(command, _RUNNING)


def input_files(options: Mapping[str, Any]) -> list[str]:
    """The files that these options read."""
    return [options[key] for key in ("seeds", "mask", "probability") if options[key]]


def load_scan(path: str, options: Mapping[str, Any], outputs: Sequence[str] = ()) -> Volume:
    """Read a scan as a command's options say, unless it is too large, and print what was chosen or repaired."""
    from volseg.io.inputs.source import Request
    from volseg.io.unread import open_volume

    request = Request(**{key: options[key] for key in LOAD_KEYS})
    chunked = any(Path(output).suffix.lower() == ".zarr" for output in outputs)
    with decoders_muted():
        volume = open_volume(path, request, lazy=bool(options["scratch"] or options["scheduler"]), frugal=chunked)
    for note in volume.notes:
        say(note, options)
    return volume


def segment_scan(
    volume: Volume, options: Mapping[str, Any], outputs: Sequence[str] = (), progress: Progress | None = None
) -> Segmentation:
    """Separate a scan as a command's options say, with progress bars on a terminal, and print the notes."""
    given = {key: options[key] for key in SEGMENT_KEYS if options[key] is not None}
    if not volume.in_memory:
        given.setdefault("scratch", Path(outputs[0]).parent if outputs else None)
        say("Working a block at a time, with scratch files on disk.", options)
    with ExitStack() as open_bar:
        progress = progress or (_Bars(open_bar) if sys.stderr.isatty() and not options["quiet"] else None)
        segmentation = volseg.segment(volume, progress=progress, **given)
    say(f"Kind: {segmentation.kind}, since {segmentation.reason}.", options)
    for note in segmentation.volume.notes + segmentation.notes:
        if note not in volume.notes:
            say(note, options)
    return segmentation


def say(message: str, options: Mapping[str, Any]) -> None:
    """Tell the user something on standard error, unless --quiet is given."""
    if not options["quiet"]:
        click.echo(message, err=True)


class _Bars:
    """One progress bar for each stage. Worker threads may report."""

    def __init__(self, open_bar: ExitStack) -> None:
        self.open_bar, self.lock, self.stage = open_bar, threading.Lock(), ""

    def __call__(self, stage: str, done: int, total: int) -> None:
        with self.lock:
            if stage != self.stage:
                self.open_bar.close()
                bar = click.progressbar(length=total, label=f"{stage:24}", file=sys.stderr)
                self.stage, self.bar = stage, self.open_bar.enter_context(bar)
            self.bar.update(max(done - self.bar.pos, 0))
