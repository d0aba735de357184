"""`volseg measure`."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from volseg.cli.scan_options import scan_options
from volseg.cli.segment_options import load_scan, running_options, say
from volseg.cli.streams import decoders_muted
from volseg.cli.study import Job, output_options, run_study
from volseg.io.outputs import check_output

if TYPE_CHECKING:
    from volseg import LabelMap


@click.command()
@click.argument("labels", metavar="LABELS...", nargs=-1, required=True)
@click.option("--scan", metavar="SCAN", help="The scan, whose grey values place each edge to a fraction of a voxel.")
@output_options
@running_options
@scan_options
def measure(labels: tuple[str, ...], **options: Any) -> None:
    """Measure any label file, and write what each -o asks for: all that `volseg segment` can.

    With several files, {scan} in a file name stands for each one's name without .seg or .labels, and a table without
    it holds them all. A file that fails does not stop the others, but the exit status is then 1.

    \b
    Examples:
      volseg measure bones.seg.nrrd --scan knee_dicom/ -o bones.csv -o bones.stl
      volseg measure pores.tif --spacing 0.005 -o pores.contacts.csv -o report.html
      volseg measure *.seg.nrrd --scan "{scan}.nii.gz" -o all.csv -o all.summary.csv
    """
    run_study(labels, options, _open)


def _open(job: Job, outputs: list[str]) -> LabelMap:
    from volseg.io.inputs.source import Request
    from volseg.io.scans import UNKNOWN_SPACING, open_scan, read_labels, respaced
    from volseg.io.staging import copied, staged
    from volseg.io.unread import Unread
    from volseg.labelmap import LabelMap, coloured
    from volseg.workspace import memory
    from volseg.workspace.choosing import open_workspace

    options, request = job.options, Request(labels=True)
    # The labels are matched to the scan as it is stored, and --spacing then holds for both.
    volume = load_scan(options["scan"], options | {"spacing": None}) if options["scan"] else None
    for path in outputs:
        check_output(path, volume)
    with decoders_muted():
        with open_scan(job.path, request) as source:
            grid = volume.grid if volume else source.grid
            large = (
                options["scratch"] or options["scheduler"] or not memory.suits(grid.shape, source.dtype.itemsize, False)
            )
            in_parts = large and source.dtype.kind == "u" and not source.grid.difference(grid)
            notes = [note for note in source.notes if note != UNKNOWN_SPACING or not (volume or options["spacing"])]
        labels = Unread(job.path, request, grid.shape, source.dtype) if in_parts else read_labels(job.path, volume)[0]
    for note in notes:
        say(note, options)
    grid, largest = respaced(grid, options["spacing"]), volume.array if volume and not volume.in_memory else labels
    beside = Path(outputs[0]).parent if outputs and (large or largest is not labels) else None
    workspace = open_workspace(largest, options["scratch"] or beside, options["scheduler"], options["threads"])
    volume = volume and staged(replace(volume, grid=grid), workspace)
    return coloured(LabelMap(copied(labels, workspace), grid, volume, source.names, workspace), source.colours)
