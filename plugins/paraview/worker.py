"""The child process: answers ParaView's requests until its input closes. Imports no VTK."""

from __future__ import annotations

import json
import os
import re
import sys
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import asdict
from typing import Any

import numpy as np
from volseg_plugins.images import facts_of, with_facts
from volseg_plugins.paraview.messages import Message, receive, send

import volseg
from volseg import Grid, Seeds, Segmentation, VolsegError, Volume, grey_of

BACKGROUND = (128, 128, 128, 40)
"""RGBA. Faint, not clear: or a Threshold that still includes the background would show nothing at all."""
QUICK_COLUMNS = r"label|name|material|colour|survival|voxels|unit|volume|equivalent_diameter|(centroid|min|max)_."
"""Those that every Apply measures, since they cost next to nothing."""
NAMES_LISTED = 20


class Worker:
    """Keeps the scan and its tree, so that a new level, new seeds or new display options separate nothing again."""

    def __init__(self, progress: Callable[[str, int, int], None]) -> None:
        self.progress = progress
        self.scan: Message = {}
        self.scope: Message | None = None
        self.cut: tuple[int | None, float | None] | None = None
        self.result: Segmentation

    def load(self, path: str, **options: Any) -> Message:
        self.progress("Reading", 0, 1)
        volume = volseg.load(path, **options)
        summary = "\n".join(volume.notes)
        return {"array": volume.array, "grid": asdict(volume.grid), "facts": facts_of(volume), "summary": summary}

    def segment(
        self,
        scan: Message | None,
        scope: Message,
        seeds: str | None,
        structures: int,
        level: float,
        display: Message,
        measures: Sequence[str] = (),
        specimen: bool = False,
    ) -> Message:
        """`scan` is None if it is the same as last time. Zero structures, and a level of zero, are the default."""
        from volseg.render.rgba import LIGHTING, colour_key, coloured_volume

        if scan is not None:
            self.scan, self.scope = scan, None
        volume = _volume(**self.scan)
        priors = Seeds.load(seeds, volume.grid) if seeds else Seeds()
        priors.voxels(volume.grid)  # a seed that lies outside is told before any work
        saved = {key: value for key, value in priors.options if not (key == "material" and scope.get("intensity"))}
        scope = saved | {key: value for key, value in scope.items() if value is not None}
        if scope != self.scope:
            self.progress("Separating", 0, 1)
            self.result = volseg.segment(volume, progress=self.progress, **scope)
            self.scope, self.cut = scope, (None, 0.0)
        if (priors.points, priors.painted) != (self.result.seeds.points, self.result.seeds.painted):
            self.result, self.cut = self.result.with_seeds(priors), None
        if (cut := (structures, None) if structures else (None, level or priors.level)) != self.cut:
            self.result, self.cut = self.result.at(*cut), cut

        result, labels = self.result, np.asarray(self.result.labels)
        self.progress("Measuring", 0, 1)
        table = {name: _plain(result.table()[name]) for name in _columns(result, measures)}
        maps = {name: result.map(name) for name in filter(None, [display.get("colour_by")])}
        whole = _flat(result.summary()) if specimen else {}
        self.progress("Drawing", 0, 1)
        rgba, grid, opacity = coloured_volume(result.overview(), **display)
        style = {"opacity": opacity, "step": grid.spacing[0], "lighting": LIGHTING}
        picture = {"rgba": rgba, "grid": asdict(grid), "style": style}
        colours = np.pad(result.colours, ((0, 0), (0, 1)), constant_values=255)
        colours[0] = BACKGROUND
        lines = [f"Colours, dark to bright: {colour_key(result.overview(), **display)}"] if maps else []
        lines += [f"{name}: {value if isinstance(value, str) else f'{value:.4g}'}" for name, value in whole.items()]
        return {
            "labels": labels,
            "colours": colours,
            "maps": maps,
            "table": table,
            "specimen": {
                name: [value] if isinstance(value, str) else np.array([value]) for name, value in whole.items()
            },
            "picture": picture,
            "summary": _summary(result, lines),
        }


def _volume(array: np.ndarray, grid: Message, facts: dict[str, str]) -> Volume:
    try:
        return with_facts(Volume(grey_of(array), Grid(array.shape[:3], **grid)), facts)
    except VolsegError as error:
        raise VolsegError(f"the input array: {error}") from error


def _columns(result: Segmentation, measures: Sequence[str]) -> list[str]:
    """In the table's order."""
    known = list(result.table())
    if unknown := [name for name in measures if name not in (*known, "all")]:
        raise VolsegError(f"there is no measure {unknown[0]!r}; say all, or any of {', '.join(known)}")
    return [name for name in known if name in measures or "all" in measures or re.fullmatch(QUICK_COLUMNS, name)]


def _flat(summary: dict[str, Any]) -> dict[str, Any]:
    shares = {f"share of {name}": share for name, share in summary["materials"].items()}
    return {name: value for name, value in summary.items() if name != "materials"} | shares


def _plain(column: np.ndarray) -> np.ndarray | list[str]:
    """Numbers or text, which is all that ParaView's tables hold."""
    if column.dtype != object:
        return column.astype(np.uint8) if column.dtype == bool else column
    return [json.dumps(cell) if isinstance(cell, dict) else cell or "" for cell in column]


def _summary(result: Segmentation, more: list[str]) -> str:
    low, high = result.level_range
    named = [s for s in result.structures if s.name != f"structure {s.label}"]
    materials = zip(result.material_names, result.material_levels, strict=True)
    return "\n".join(
        [
            f"Structures: {len(result)} at level {result.level:.3g}",
            *(f"  {s.label}: {s.name}" for s in named[:NAMES_LISTED]),
            *["  and more in the table"] * (len(named) > NAMES_LISTED),
            *more,
            f"Kind: {result.kind}, since {result.reason}",
            f"Useful levels: {low:.2g} to {high:.2g}",
            "Materials:",
            *(f"  {name}, near {typical:.4g}" for name, typical in materials),
            *result.volume.notes,
            *result.notes,
        ]
    )


def _for_panel(message: str) -> str:
    """Name ParaView's properties in place of the command's options."""
    return re.sub(r"(?<= )--(kind|series|frame|spacing|shape|dtype)\b", lambda option: option[1].title(), message)


def main() -> None:
    # Whatever a library prints must not get in among the answers.
    answers, lock = os.fdopen(os.dup(sys.stdout.fileno()), "wb"), threading.Lock()
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())

    def progress(stage: str, done: int, total: int) -> None:
        with lock:
            send(answers, {"progress": (stage, done / total)})

    worker = Worker(progress)
    with suppress(EOFError, BrokenPipeError):
        while True:
            request = receive(sys.stdin.buffer)
            try:
                send(answers, getattr(worker, request.pop("job"))(**request))
            except VolsegError as error:
                send(answers, {"error": _for_panel(str(error))})


if __name__ == "__main__":
    main()
