"""`volseg segment`."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from volseg.cli.scan_options import scan_options
from volseg.cli.segment_options import load_scan, say, segment_options, segment_scan
from volseg.cli.study import Job, output_options, run_study
from volseg.io.outputs import check_output

if TYPE_CHECKING:
    from volseg import LabelMap


@click.command()
@click.argument("scans", metavar="SCAN...", nargs=-1, required=True)
@output_options
@click.option("--save-scan", metavar="FILE", help="Also write the scan as it was loaded, on the grid of the labels.")
@segment_options
@scan_options
def segment(scans: tuple[str, ...], **options: Any) -> None:
    """Separate the structures of a scan, list them, and write what each -o asks for by its extension.

    \b
      Labels     .nii .nii.gz .nrrd .mha .mhd .tif .vti .ome.zarr
      Named      .seg.nrrd (3D Slicer), .label (ITK-SNAP), .dcm (DICOM SEG)
      Surfaces   .stl (a folder with one file for each structure), .glb, .vtp
      Tables     .csv .json; NAME.contacts.csv, NAME.voids.csv, NAME.summary.json
      Pictures   .png, .html (a report)

    Label 0 is the background, and 1 the largest structure.

    With several scans, {scan} in a file name stands for each scan's name, and a table without it holds them all.
    That goes for --seeds and --mask too. A scan that fails does not stop the others, but the exit status is then 1.

    \b
    Examples:
      volseg segment sample:knee -o labels.nii.gz
      volseg segment knee_dicom/ -o bones.seg.nrrd -o bones.stl -o bones.csv
      volseg segment grains/ --spacing 0.005 --level -1 -o grains.tif
      volseg segment cement.nii --material dark -o pores.csv
      volseg segment big.ome.zarr -o labels.ome.zarr
      volseg segment *.nii.gz -o "labels/{scan}.nii.gz" -o all.csv
      volseg segment *.nii.gz --seeds "{scan}.seeds.json" -o all.csv -o all.summary.csv
    """
    run_study(scans, options, _separate)
    if not options["outputs"] and not options["save_scan"]:
        say("Nothing was written: add -o labels.nii.gz to keep the labels.", options)


def _separate(job: Job, outputs: list[str]) -> LabelMap:
    options = job.options
    if options["seeds"] and not Path(options["seeds"]).exists():  # not every scan of a study needs correcting
        say(f"There is no {options['seeds']}, so nothing is corrected.", options)
        options = options | {"seeds": None}
    volume = load_scan(job.path, options, job.outputs + job.files("save_scan"))
    for path in outputs:
        check_output(path, volume)
    return segment_scan(volume, options, outputs)
