"""What `segment` and `measure` share: go through several inputs, write each one's outputs, and gather their tables."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import click

from volseg import VolsegError
from volseg.cli.listing import listing, specimen
from volseg.cli.scan_options import Command, with_options
from volseg.cli.segment_options import PLACEHOLDER, say
from volseg.io import outputs as out

if TYPE_CHECKING:
    from volseg import LabelMap

MESHING_KEYS = ("cavities", "smoothing", "triangles")
_OPTIONS = (
    click.option("-o", "--output", "outputs", metavar="FILE", multiple=True, help="What to write. May be repeated."),
    click.option("--cavities", is_flag=True, default=None, help="Keep the walls of voids in the surfaces."),
    click.option("--smoothing", type=click.FloatRange(0, 2), metavar="S", help="Of surfaces: 0 to 2.  [default: 1]"),
    click.option("--triangles", type=click.IntRange(4), metavar="N", help="Reduce each surface to about N triangles."),
)


class Job(NamedTuple):
    """One input: its name in tables, its own outputs, and the options with that name in place of {scan}."""

    path: str
    name: str
    outputs: list[str]
    options: dict[str, Any]

    def files(self, *keys: str) -> list[str]:
        return [self.options[key] for key in keys if self.options.get(key)]


def output_options(command: Command) -> Command:
    return with_options(command, _OPTIONS)


def run_study(paths: Sequence[str], options: Mapping[str, Any], make: Callable[[Job, list[str]], LabelMap]) -> None:
    """`make` gives a job's label map, and is told all outputs that it must serve."""
    batch = len(paths) > 1
    combined = [path for path in options["outputs"] if batch and PLACEHOLDER not in path and _kind(path) == "table"]
    own = [path for path in options["outputs"] if path not in combined]
    jobs = [_job(path, name, own, options) for path, name in zip(paths, _names(paths), strict=True)]
    _check(jobs, combined, options)

    tables: dict[str, dict[str, Any]] = {path: {} for path in combined}
    failed = []
    for job in jobs:
        if batch:
            say(f"\n{job.path}", options)
        try:
            result = make(job, job.outputs + job.files("save_scan") + combined)
            faults = _write(result, job, combined)
            for path in combined:
                tables[path][job.name] = dict(out.table_for(result, path))
            del result  # or two scans would be in memory at once
            if faults:
                raise VolsegError("; ".join(faults))
        except Exception as error:
            if not batch:
                raise
            failed.append(job.path)
            cause = str(error) if isinstance(error, VolsegError) else repr(error)
            click.echo(f"Error: {cause}" if job.path in cause else f"Error: {job.path}: {cause}", err=True)
    for path in filter(tables.get, combined):
        from volseg.measure.table import combine

        out.save_table(combine(tables[path]), path)
        say(f"\nWrote {path}", options)
    if failed:
        raise VolsegError(f"{len(failed)} of {len(jobs)} scans failed: {', '.join(failed)}")


def _kind(path: str) -> str:
    return out.FORMATS[out.extension_of(path)].takes


def _names(scans: Sequence[str]) -> list[str]:
    """Each file's name without its extension, after as many folders as it takes to tell them apart."""
    paths = [Path(os.path.abspath(scan.replace("sample:", "", 1))) for scan in scans]  # noqa: PTH100 (keeps links)
    stems = [path.name if os.path.isdir(path) else Path(path.name.removesuffix(".gz")).stem for path in paths]  # noqa: PTH112
    stems = [stem.removesuffix(".seg").removesuffix(".labels") for stem in stems]
    for depth in range(max(len(path.parts) for path in paths) - 1):
        names = ["_".join((*p.parent.parts[:0:-1][:depth][::-1], stem)) for p, stem in zip(paths, stems, strict=True)]
        if len({name.casefold() for name in names}) == len(names):
            return names
    return [f"{number}_{stem}" for number, stem in enumerate(stems, 1)]


def _job(path: str, name: str, outputs: list[str], options: Mapping[str, Any]) -> Job:
    own = dict(options)
    for key in ("save_scan", "seeds", "mask", "probability", "scan"):
        if PLACEHOLDER in (own.get(key) or ""):
            own[key] = here = own[key].replace(PLACEHOLDER, name)
            beside = os.path.join(os.path.dirname(path.rstrip("/")), here)  # noqa: PTH118, PTH120
            if key != "save_scan" and not os.path.exists(here) and os.path.exists(beside):  # noqa: PTH110
                own[key] = beside
    return Job(path, name, [output.replace(PLACEHOLDER, name) for output in outputs], own)


def _check(jobs: Sequence[Job], combined: list[str], options: Mapping[str, Any]) -> None:
    """Refuse what can be seen to be wrong before any scan is read."""
    if (seeds := options.get("seeds")) and not any(os.path.exists(job.options["seeds"]) for job in jobs):  # noqa: PTH110
        raise VolsegError(f"no scan has a file {seeds}: there is no {jobs[0].options['seeds']}")
    for key in MESHING_KEYS:
        if options[key] is not None and "surfaces" not in map(_kind, options["outputs"]):
            raise click.UsageError(f"--{key} is for surfaces, and no output is .stl, .glb or .vtp")
    inputs = [file for job in jobs for file in (job.path, *job.files("seeds", "mask", "probability", "scan"))]
    folders, everything = list(filter(os.path.isdir, inputs)), list(combined)
    for path in combined:
        out.check_path(path)
    for job in jobs:
        for path in job.outputs:
            out.check_path(path)
        for path in job.files("save_scan"):
            out.check_path(path, out.SCAN_FORMATS)
        own = job.outputs + job.files("save_scan")
        # Which files in its own folder belong to a scan is known only once it is read.
        out.check_inputs_kept(own, (folder for folder in folders if folder != job.options.get("scan", job.path)))
        everything += own
    scans = {job.options.get("scan", job.path) for job in jobs}
    out.check_inputs_kept(everything, [file for file in inputs if not (file in folders and file in scans)])
    seen = set()
    for path in everything:
        if (place := os.path.realpath(path).casefold()) in seen:
            hint = f"; with several scans, put {PLACEHOLDER} in its name" if len(jobs) > 1 else ""
            raise VolsegError(f"{path} would be written twice{hint}")
        seen.add(place)


def _write(result: LabelMap, job: Job, combined: list[str]) -> list[str]:
    """Print the results and write the outputs. One that fails is returned, and the others still keep the work."""
    options, faults = job.options, []
    meshing = {key: options[key] for key in MESHING_KEYS if options[key] is not None}
    if not options["quiet"]:
        click.echo(listing(result))
    for path in job.outputs + job.files("save_scan"):
        try:
            if result.volume and path == options.get("save_scan"):
                out.save_scan(result.volume, path)
            else:
                result.save(path, **(meshing if _kind(path) == "surfaces" else {}))
            say(f"Wrote {path}", options)
        except VolsegError as error:
            faults.append(str(error))
    # Labels alone do not pay for the summary.
    if len(result) and not options["quiet"] and (not options["outputs"] or "table" in map(_kind, options["outputs"])):
        click.echo("\n" + specimen(result))
    return faults
