"""`volseg info`: what a scan is, and what loading it chose or repaired."""

from __future__ import annotations

import json
import math
from typing import TYPE_CHECKING, Any

import click

from volseg.cli.scan_options import scan_options
from volseg.cli.streams import decoders_muted

if TYPE_CHECKING:
    from volseg.core.volume import Volume

OBLIQUE = 1e-3
"""A direction cosine below this is rounding."""


@click.command()
@click.argument("scan")
@scan_options
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object, for scripts.")
def info(scan: str, as_json: bool, **options: Any) -> None:
    """Show what volseg finds in SCAN, and what it chose or repaired. No patient details are printed.

    \b
    Examples:
      volseg info knee_dicom/
      volseg info export.zip --series 3 --json
      volseg info part.raw --shape 512,512,300 --dtype uint16 --spacing 0.02
    """
    from volseg.io.inputs.source import Request
    from volseg.io.unread import open_volume

    with decoders_muted():
        facts = _facts(open_volume(scan, Request(**options)))
    click.echo(json.dumps(facts, indent=2) if as_json else _text(facts))


def _facts(volume: Volume) -> dict[str, Any]:
    """Triples are x, y, z."""
    grid, direction = volume.grid, volume.grid.direction
    columns = [direction[axis::3] for axis in range(3)]
    nearest = [max((abs(part), "RAI"[k] if part < 0 else "LPS"[k]) for k, part in enumerate(c)) for c in columns]
    return {
        "format": volume.format,
        "files": len(volume.files),
        "modality": volume.modality,
        "size": grid.shape[::-1],
        "spacing": grid.spacing,
        "spacing_known": grid.spacing_known,
        "unit": "mm" if grid.spacing_known else "voxels",
        "origin": grid.origin,
        "direction": direction,
        "orientation": "".join(letter for _, letter in nearest),
        "oblique": sum(abs(part) > OBLIQUE for part in direction) > 3,
        "dtype": volume.array.dtype.name,
        "bytes": math.prod(grid.shape) * volume.array.dtype.itemsize,
        "range": (volume.array.min().item(), volume.array.max().item()) if volume.in_memory else None,
        "notes": volume.notes,
    } | _kind(volume)


def _kind(volume: Volume) -> dict[str, Any]:
    """The evidence that `segment` would take, and what it would leave out as no data."""
    if not volume.in_memory:
        return {"kind": None, "reason": "the scan is too large to be read here; a run prints it"}
    from volseg.evidence.kinds import choose_kind
    from volseg.features.no_data import measured
    from volseg.workspace.blocks import Workspace

    scan, notes = measured(volume, workspace := Workspace())
    kind, reason, _ = choose_kind(scan, workspace)
    return {"kind": kind, "reason": reason, "notes": volume.notes + notes}


def _text(facts: dict[str, Any]) -> str:
    from volseg.io.inputs.source import by

    intensities = "not read: the scan is too large"
    if facts["range"]:
        low, high = facts["range"]
        intensities = f"{low:g} to {high:g}" if low < high else f"{low:g} everywhere: the scan is blank"
    rows = {
        "Format": facts["format"] + (f", {facts['files']:,} files" if facts["files"] > 1 else ""),
        "Modality": facts["modality"],
        "Size": f"{by(facts['size'])} voxels of {facts['dtype']}, {facts['bytes'] / 1e6:,.1f} MB",
        "Voxel size": f"{by(facts['spacing'])} mm" if facts["spacing_known"] else "unknown",
        "Intensities": intensities,
        "Kind": f"{facts['kind'] or 'not known'}, since {facts['reason']}",
    }
    if facts["spacing_known"]:
        rows["Extent"] = by([n * size for n, size in zip(facts["size"], facts["spacing"], strict=True)]) + " mm"
        rows["Origin"] = ", ".join(f"{part:.6g}" for part in facts["origin"]) + " mm (LPS)"
        rows["Axes towards"] = facts["orientation"] + ", oblique" * facts["oblique"]
    lines = [*rows.items(), *(("Note", note) for note in facts["notes"])]
    return "\n".join(f"{name:14}{value}" for name, value in lines if value)
