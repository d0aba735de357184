"""`volseg segment`."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from volseg import VolsegError
from volseg.cli.scan_options import scan_options
from volseg.cli.segment_options import input_files, load_scan, say, segment_options, segment_scan
from volseg.core.names import one_line
from volseg.io import outputs as out

if TYPE_CHECKING:
    from volseg import LabelMap

PLACEHOLDER = "{scan}"
ROWS_SHOWN = 20
"""The largest structures, and no more than fit a terminal."""


@click.command()
@click.argument("scans", metavar="SCAN...", nargs=-1, required=True)
@click.option("-o", "--output", "outputs", metavar="FILE", multiple=True, help="What to write. May be repeated.")
@click.option("--save-scan", metavar="FILE", help="Also write the scan as it was loaded, on the grid of the labels.")
@segment_options
@scan_options
def segment(scans: tuple[str, ...], outputs: tuple[str, ...], save_scan: str | None, **options: Any) -> None:
    """Separate the structures of a scan, list them, and write what each -o asks for by its extension.

    \b
      Labels     .nii .nii.gz .nrrd .mha .mhd .tif .vti .ome.zarr
      Named      .seg.nrrd (3D Slicer), .label (ITK-SNAP), .dcm (DICOM SEG)
      Surfaces   .stl (a folder with one file for each structure), .glb, .vtp
      Table      .csv .json
      Pictures   .png, .html (a report)

    Label 0 is the background, and 1 the largest structure.

    With several scans, {scan} in a file name stands for each scan's name, and a table without it holds them all.
    A scan that fails does not stop the others, but the exit status is then 1.

    \b
    Examples:
      volseg segment sample:knee -o labels.nii.gz
      volseg segment knee_dicom/ -o bones.seg.nrrd -o bones.stl -o bones.csv
      volseg segment grains/ --spacing 0.005 --level -1 -o grains.tif
      volseg segment cement.nii --material dark -o pores.csv
      volseg segment big.ome.zarr -o labels.ome.zarr
      volseg segment *.nii.gz -o "labels/{scan}.nii.gz" -o all.csv
    """
    batch = len(scans) > 1
    combined = [path for path in outputs if batch and PLACEHOLDER not in path and _is_table(path)]
    separate = [path for path in outputs if path not in combined]
    names = _scan_names(scans)
    jobs = [
        (
            scan,
            [path.replace(PLACEHOLDER, name) for path in separate],
            save_scan and save_scan.replace(PLACEHOLDER, name),
        )
        for scan, name in zip(scans, names, strict=True)
    ]
    _check(jobs, combined, input_files(options))

    tables, failed = {}, []
    for name, (scan, paths, scan_copy) in zip(names, jobs, strict=True):
        if batch:
            say(f"\n{scan}", options)
        try:
            result = _run(scan, paths, scan_copy, combined, options)
            if combined:
                tables[name] = result.table()
            del result  # or two scans would be in memory at once
        except Exception as error:
            if not batch:
                raise
            failed.append(scan)
            cause = str(error) if isinstance(error, VolsegError) else repr(error)
            click.echo(f"Error: {cause}" if scan in cause else f"Error: {scan}: {cause}", err=True)
    for path in combined if tables else ():
        from volseg.measure.table import combine

        out.save_table(combine(tables), path)
        say(f"\nWrote {path}", options)
    if failed:
        raise VolsegError(f"{len(failed)} of {len(scans)} scans failed: {', '.join(failed)}")


def _is_table(path: str) -> bool:
    return out.extension_of(path) in out.TABLE_FORMATS


def _scan_names(scans: Sequence[str]) -> list[str]:
    """Each scan's file name without its extension, after as many folders as it takes to tell them apart."""
    paths = [Path(os.path.abspath(scan.replace("sample:", "", 1))) for scan in scans]  # noqa: PTH100 (keeps links)
    stems = [path.name if os.path.isdir(path) else Path(path.name.removesuffix(".gz")).stem for path in paths]  # noqa: PTH112
    for depth in range(max(len(path.parts) for path in paths) - 1):
        names = ["_".join((*p.parent.parts[:0:-1][:depth][::-1], stem)) for p, stem in zip(paths, stems, strict=True)]
        if len({name.casefold() for name in names}) == len(names):
            return names
    return [f"{number}_{stem}" for number, stem in enumerate(stems, 1)]


def _check(jobs: Sequence[tuple[str, list[str], str | None]], combined: list[str], inputs: list[str]) -> None:
    """Refuse what can be seen to be wrong before any scan is read."""
    scans = [scan for scan, _, _ in jobs]
    folders = [scan for scan in scans if os.path.isdir(scan)]  # noqa: PTH112
    everything = list(combined)
    for path in combined:
        out.check_path(path)
    for scan, paths, scan_copy in jobs:
        for path in paths:
            out.check_path(path)
        if scan_copy:
            out.check_path(scan_copy, out.SCAN_FORMATS)
        own = [*paths, *filter(None, [scan_copy])]
        # Which files in its own folder belong to a scan is known only once it is read.
        out.check_inputs_kept(own, (folder for folder in folders if folder != scan))
        everything += own
    out.check_inputs_kept(everything, [*inputs, *(scan for scan in scans if scan not in folders)])
    seen = set()
    for path in everything:
        if (place := os.path.realpath(path).casefold()) in seen:
            hint = f"; with several scans, put {PLACEHOLDER} in its name" if len(jobs) > 1 else ""
            raise VolsegError(f"{path} would be written twice{hint}")
        seen.add(place)


def _run(scan: str, paths: list[str], scan_copy: str | None, later: list[str], options: Mapping[str, Any]) -> LabelMap:
    own = [*paths, *filter(None, [scan_copy])]
    volume = load_scan(scan, options, own)
    for path in own + later:
        out.check_output(path, volume)
    result = segment_scan(volume, options, own + later)
    if not options["quiet"]:
        click.echo(summary(result))
    faults = []
    for path in own:
        try:
            if path == scan_copy:
                out.save_scan(result.volume, path)
            else:
                result.save(path)
            say(f"Wrote {path}", options)
        except VolsegError as error:  # the other outputs still keep the work
            faults.append(str(error))
    if not volume.in_memory and any(map(_is_table, paths + later)) and "surface_area" not in result.table():
        say("The table has no areas, contacts, gaps or voids: they need all the labels in memory.", options)
    if faults:
        raise VolsegError("; ".join(faults))
    if not own and not later:
        say("Nothing was written: add -o labels.nii.gz to keep the labels.", options)
    return result


def summary(labelmap: LabelMap) -> str:
    """A short table of the largest structures. It needs no pass over the voxels."""
    from volseg.render.figures import figure

    grid, shown = labelmap.grid, labelmap.structures[:ROWS_SHOWN]
    columns = {
        "label": [str(s.label) for s in shown],
        "name": [one_line(s.name) for s in shown],
        "material": [s.material or "" for s in shown],
        "voxels": [f"{s.voxels:,}" for s in shown],
        "volume (mm3)": [figure(s.voxels * grid.voxel_volume) if grid.spacing_known else "" for s in shown],
        "survival": ["" if s.survival is None else f"{s.survival:.1f}" for s in shown],
    }
    aligned = []
    for title, cells in columns.items():
        if any(cells):
            align = str.ljust if title in ("name", "material") else str.rjust
            aligned.append([align(cell, max(map(len, [title, *cells]))) for cell in [title, *cells]])
    lines = [f"{len(labelmap):,} structure{'' if len(labelmap) == 1 else 's'}"]
    lines += ["  ".join(row).rstrip() for row in zip(*aligned, strict=True)]
    if len(labelmap) > len(shown):
        lines.append(f"and {len(labelmap) - len(shown):,} more: -o table.csv lists them all")
    return "\n".join(lines)
