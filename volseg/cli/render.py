"""`volseg render`: separate a scan and show it."""

from __future__ import annotations

import re
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from volseg.cli.listing import listing
from volseg.cli.scan_options import scan_options
from volseg.cli.segment_options import SEGMENT_KEYS, input_files, load_scan, say, segment_options, segment_scan
from volseg.core.errors import VolsegError
from volseg.io.outputs import LABEL_FORMATS, check_inputs_kept, check_path
from volseg.render.opengl import MISSING, opengl
from volseg.render.picture import check_picture, unused_path, write_picture
from volseg.workspace.parallel import in_background

if TYPE_CHECKING:
    from volseg import LabelMap, Volume
    from volseg.render.display_options import DisplayOptions
    from volseg.workspace.blocks import Progress

PICTURE_KEYS = (
    *("show", "hide", "translucent", "context", "clip", "clip_depth", "explode", "colour_by", "colour_map"),
    *("view", "size", "background", "legend", "scale_bar", "axes", "frames"),
)
VIEWER_KEYS = ("web", "window", "port", "save_to")


def _side(ctx: click.Context, param: click.Parameter, value: str | None) -> str | list[str] | None:
    return value.split(",") if value and "," in value else value


def _size(ctx: click.Context, param: click.Parameter, value: str | None) -> tuple[int, int] | None:
    if value is None:
        return None
    if not (sides := re.fullmatch(r"(\d{1,9})(?:\s*[xX,]\s*(\d{1,9}))?", value.strip())):
        raise click.BadParameter(f"expected WIDTHxHEIGHT in pixels, such as 1600x1200, not {value!r}")
    return int(sides[1]), int(sides[2] or sides[1])


@click.command()
@click.argument("scan", required=False)
@click.option(
    "-o", "--output", "outputs", metavar="FILE", multiple=True, help="Write this, and open no viewer. May be repeated."
)
@click.option("--web", is_flag=True, help="Serve the viewer even with no display, as through ssh.")
@click.option("--window", is_flag=True, help="Open a plain window for a quick look, with no editing.")
@click.option("--port", type=click.IntRange(0, 65535), metavar="N", help="For the viewer.  [default: any free one]")
@click.option("--save-to", metavar="FILE", help="Where the viewer saves the labels.  [default: volseg.seg.nrrd]")
@click.option("--slices", metavar="FILE", help="Write a sheet of slices.")
@click.option("--diagnostic", metavar="FILE", help="Write the figure that explains the materials and the level.")
@click.option("--labels", type=click.Path(exists=True), help="Draw this label map, and separate nothing.")
@click.option("--show", metavar="WHICH", multiple=True, help="Draw only these: names, numbers or ranges, as 1,3-5.")
@click.option("--hide", metavar="WHICH", multiple=True, help="Leave these out.")
@click.option(
    "--translucent", metavar="WHICH", multiple=True, help="Draw these like glass, or none.  [default: housings]"
)
@click.option("--context/--no-context", default=None, help="Draw flesh faintly.  [default: unless --show or --explode]")
@click.option("--clip", metavar="SIDE", callback=_side, help="Cut this side away; sides are as for --view.")
@click.option("--clip-depth", type=float, metavar="SHARE", help="How much --clip cuts, from 0 to 1.  [default: 0.5]")
@click.option("--explode", type=float, metavar="SHARE", help="Move the structures apart; try 0.5.")
@click.option("--colour-by", "--color-by", "colour_by", metavar="WHAT", help="thickness, gap or a table column.")
@click.option(
    "--colour-map", "--color-map", "colour_map", metavar="NAME", help="A matplotlib colour map.  [default: viridis]"
)
@click.option("--view", metavar="SIDE", callback=_side, help="front, back, left, right, top, bottom, or X,Y,Z.")
@click.option("--size", metavar="WxH", callback=_size, help="In pixels.")
@click.option("--background", metavar="COLOUR", help="A name, #rrggbb, or transparent.")
@click.option("--legend/--no-legend", default=None, help="Say what the colours mean.")
@click.option("--scale-bar", is_flag=True, default=None, help="Add a scale bar.")
@click.option("--axes", is_flag=True, default=None, help="Add a marker of orientation.")
@click.option("--frames", type=int, metavar="N", help="Pictures in a turntable.  [default: 60]")
@segment_options
@scan_options
def render(
    scan: str | None,
    outputs: tuple[str, ...],
    slices: str | None,
    diagnostic: str | None,
    labels: str | None,
    **options: Any,
) -> None:
    """Separate the structures of a scan and show each in its own colour.

    The viewer opens in a browser. With no display, a new PNG is written in the current folder.
    -o writes a picture (.png, .jpg), a turntable (.gif, .mp4) or a report (.html).

    \b
    Examples:
      volseg render sample:engine
      volseg render knee_dicom/ --web
      volseg render knee_dicom/ -o knee.png --legend --scale-bar --background white
      volseg render engine.nii.gz --explode 0.8 -o engine.gif
      volseg render grains/ --clip top --colour-by volume -o sizes.png -o report.html
      volseg render scan.nii.gz --labels labels.nii.gz --hide 1 --view left -o inside.png
    """
    from volseg.core.correctable import Correctable
    from volseg.render.framing import display_and_framing

    if not scan and not labels:
        raise click.UsageError("give a SCAN, or a label map with --labels")
    separating = [key for key in SEGMENT_KEYS if key != "threads" and options[key] is not None]
    if labels and (needless := [*separating, *(["diagnostic"] if diagnostic else [])]):
        raise click.UsageError(f"--{needless[0]} does not go with --labels, which are drawn as they are")
    picture = {key: options[key] for key in PICTURE_KEYS if options[key] not in (None, ())}
    display_and_framing(picture)
    jobs = [(path, "3d") for path in outputs] + [
        job for job in ((slices, "slices"), (diagnostic, "diagnostic")) if job[0]
    ]
    paths = [str(path) for path, _ in jobs]
    for path, kind in jobs:
        check_picture(str(path), kind)
    if len({Path(path).resolve() for path in paths}) < len(paths):
        raise click.UsageError("two pictures would be written to one file")
    viewer = {key: options[key] for key in VIEWER_KEYS if options[key]}
    if jobs and viewer:
        raise click.UsageError(
            f"--{next(iter(viewer)).replace('_', '-')} is for the viewer, which does not open when a picture is written"
        )
    if "window" in viewer and len(viewer) > 1:
        raise click.UsageError("--window only shows the result: --web, --port and --save-to are for the viewer")
    if "port" in viewer:
        viewer["web"] = True
    if "save_to" in viewer:
        check_path(viewer["save_to"], LABEL_FORMATS)
        paths.append(viewer["save_to"])
    check_inputs_kept(paths, [*input_files(options), *filter(None, [labels])])

    trial = None if jobs else in_background(opengl)  # beside the reading, as it takes a while
    volume, labels = _inputs(scan, labels, paths, options)
    if trial:
        if not trial.result().works:
            say(f"The viewer cannot start, because {MISSING}.", options)
        if not (opengl().works and ("web" in viewer or opengl().has_display)):
            jobs = [(str(unused_path("volseg", ".png").resolve()), "3d")]
        elif volume and volume.in_memory and not labels and "window" not in viewer:
            _view_at_once(volume, paths, picture, options)
            return
    labelmap = _labelmap(volume, labels, paths, options)
    if not isinstance(drawn := labelmap.overview(), Correctable):  # whose notes were said as it was made
        for note in drawn.notes:
            say(note, options)
    picture = _with_labels(picture, labelmap)

    if not jobs:
        labelmap.plot(**viewer, **picture)
    for path, kind in jobs:
        say(f"Wrote {write_picture(labelmap, str(path), kind=kind, **picture)}", options)


def _view_at_once(volume: Volume, outputs: list[str], picture: dict[str, Any], options: dict[str, Any]) -> None:
    """The page shows the grey scan while it is separated."""
    import numpy as np

    from volseg.labelmap import LabelMap
    from volseg.render.framing import display_and_framing
    from volseg.viewer.launch import in_browser
    from volseg.viewer.session import Session

    def separate(progress: Progress) -> tuple[LabelMap, DisplayOptions]:
        labelmap = _labelmap(volume, None, outputs, options, progress)
        return labelmap, display_and_framing(_with_labels(picture, labelmap))[0]

    session = Session(LabelMap(np.zeros(volume.grid.shape, np.uint8), volume.grid, volume), save_to=options["save_to"])
    port = options["port"] or 0
    in_browser(session, display_and_framing(picture)[1], port, bool(options["web"] or port), separate)


def _inputs(
    scan: str | None, labels: str | None, outputs: list[str], options: dict[str, Any]
) -> tuple[Volume | None, str | None]:
    from volseg.io.inputs.ome_zarr import is_label_image, is_zarr

    if scan and not labels and is_zarr(Path(scan)) and is_label_image(Path(scan)):
        scan, labels = None, scan
    volume = load_scan(scan, options) if scan else None
    check_inputs_kept(outputs, volume.files if volume else ())
    return volume, labels


def _labelmap(
    volume: Volume | None,
    labels: str | None,
    outputs: list[str],
    options: dict[str, Any],
    progress: Progress | None = None,
) -> LabelMap:
    from volseg.labelmap import load_drawable

    if labels:
        drawn = load_drawable(labels, volume)
        if drawn.notes and any(path.lower().endswith(".html") for path in outputs):
            raise VolsegError(
                "a report needs every voxel, and these labels are too large; write it with volseg measure"
            )
        return drawn
    assert volume
    segmentation = segment_scan(volume, options, outputs, progress)
    if not options["quiet"]:
        click.echo(listing(segmentation))
    return segmentation


def _with_labels(picture: dict[str, Any], labelmap: LabelMap) -> dict[str, Any]:
    return picture | {key: _picks(picture[key], labelmap) for key in ("show", "hide", "translucent") if key in picture}


def _picks(values: tuple[str, ...], labelmap: LabelMap) -> list[int]:
    """Commas part the picks, unless they belong to a name."""
    names = {structure.name for structure in labelmap.structures}
    picks = [pick for value in values for pick in ([value] if value in names else value.split(","))]
    return labelmap.select(pick for pick in picks if pick != "none" or pick in names)
