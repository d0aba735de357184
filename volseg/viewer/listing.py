"""The table of structures: sorted, filtered, and sent a few rows at a time, since there may be many thousands."""

from __future__ import annotations

import re
from collections.abc import Callable
from concurrent.futures import Future
from functools import partial
from typing import Any, NamedTuple, cast

import numpy as np

from volseg.core.correctable import Correctable
from volseg.core.labelmap import LabelMap
from volseg.render.figures import COLUMNS, cell
from volseg.render.palette import BY_NEIGHBOUR
from volseg.viewer.doubt import doubts
from volseg.viewer.session import Session
from volseg.workspace.parallel import in_background

MOST_ROWS = 200
"""In one answer."""


class Query(NamedTuple):
    """`measure` is the column of the user's choice, which `low` and `high` bound. `text` is sought in words."""

    sort: str = "label"
    descending: bool = False
    text: str = ""
    measure: str = "voxels"
    low: float | None = None
    high: float | None = None

    @property
    def is_bounded(self) -> bool:
        return self.low is not None or self.high is not None


class Listing:
    """Costly columns are measured on another thread, one at a time, once `measure` is called."""

    def __init__(self, session: Session) -> None:
        self.session, self.query, self.detailed = session, Query(), False
        self._labelmap: LabelMap | None = None
        self._known: dict[str, np.ndarray] = {}
        self._job: tuple[LabelMap, str, Future[np.ndarray]] | None = None
        self._ordered: tuple[object, np.ndarray] = None, np.zeros(0, int)
        self._anchor = 0

    @property
    def columns(self) -> dict[str, np.ndarray]:
        """Those that are known by now."""
        if self._labelmap is not (labelmap := self.session.labelmap):
            structures, self._labelmap = labelmap.structures, labelmap
            self._known = {
                "label": np.array([s.label for s in structures], np.int64),
                "name": np.array([s.name for s in structures], object),
                "voxels": np.array([s.voxels for s in structures], np.int64),
                "doubt": doubts(labelmap) if isinstance(labelmap, Correctable) else np.full(len(labelmap), np.nan),
            }
        return self._known

    def choices(self) -> dict[str, str]:
        """Every measure, and its title."""
        labelmap = self.session.labelmap
        names = ["voxels", *COLUMNS, *labelmap.table(), *["doubt"] * self.session.editable]
        left_out = {"label", "name", "colour", "unit", *BY_NEIGHBOUR}
        return {n: COLUMNS.get(n, n.replace("_", " ")).format(labelmap.grid.unit) for n in names if n not in left_out}

    def ask(self, **changes: Any) -> None:
        query = self.query._replace(**changes)
        if query.measure in self.choices() and query.sort in (*self.columns, query.measure):
            self.query = query

    @property
    def missing(self) -> list[str]:
        wanted = [self.query.measure, *(COLUMNS if self.detailed and self.session.selected else ())]
        return [name for name in wanted if name not in self.columns and len(self.session.labelmap)]

    def measure(self, start: bool) -> None:
        """Take in a column that is ready, and perhaps start on the next."""
        if self._job and self._job[2].done():
            (labelmap, name, job), self._job = self._job, None
            if labelmap is self.session.labelmap:
                self.columns[name] = np.full(len(labelmap), np.nan)  # so that a failure is not tried for ever
                self.columns[name] = job.result()
        if start and not self._job and (missing := self.missing):
            labelmap = self.session.labelmap
            self._job = labelmap, missing[0], in_background(partial(labelmap.table().__getitem__, missing[0]))

    @property
    def content(self) -> tuple[object, ...]:
        return self.session.labelmap, self.query, len(self.columns)

    @property
    def order(self) -> np.ndarray:
        """The indices of the structures that pass the filter, as they are listed."""
        if self._ordered[0] != self.content:
            self._ordered = self.content, self._arranged()
        return self._ordered[1]

    def _arranged(self) -> np.ndarray:
        query, columns = self.query, self.columns
        values, passing = columns.get(query.measure), np.ones(len(columns["label"]), bool)
        numeric = values is not None and values.dtype.kind in "iuf"
        if query.is_bounded and values is None:
            passing[:] = False  # nothing can be acted on until it is known to pass
        elif query.is_bounded and numeric:
            low, high = -np.inf if query.low is None else query.low, np.inf if query.high is None else query.high
            passing = np.asarray((cast(np.ndarray, values) >= low) & (cast(np.ndarray, values) <= high))
        if text := query.text.strip().casefold():
            words = [columns["name"], *([] if values is None or numeric else [list(map(cell, values.tolist()))])]
            passing &= np.array([text in " ".join(row).casefold() for row in zip(*words, strict=True)], bool)
        keys = columns.get(query.sort, columns["label"])
        if keys.dtype.kind == "O":  # shorter runs of digits first, so that "rib 2" comes before "rib 10"
            keys = np.unique([_natural(cell(key)) for key in keys], return_inverse=True)[1]
        order = np.argsort(keys * (-1.0 if query.descending else 1.0), kind="stable")
        return order[passing[order]]

    @property
    def labels(self) -> list[int]:
        return self.columns["label"][self.order].tolist()

    def rows(self, first: int, count: int, colour_of: Callable[[int], str]) -> list[dict[str, Any]]:
        session, columns, selected = self.session, self.columns, set(self.session.selected)
        rows = self.order[max(first, 0) :][: min(count, MOST_ROWS)]
        measured = columns[self.query.measure][rows].tolist() if self.query.measure in columns else ["…"] * len(rows)
        return [
            {"label": label, "name": name, "value": cell(value), "doubt": None if doubt != doubt else round(doubt, 2)}
            | {"colour": colour_of(label), "hidden": label in session.hidden, "selected": label in selected}
            for label, name, doubt, value in zip(
                *(columns[key][rows].tolist() for key in ("label", "name", "doubt")), measured, strict=True
            )
        ]

    @property
    def current_row(self) -> int:
        """Where the last selected structure is listed, or -1."""
        found = np.flatnonzero(np.isin(self.columns["label"][self.order], self.session.selected[-1:]))
        return int(found[0]) if len(found) else -1

    def choose(self, label: int, adding: bool = False, spanning: bool = False) -> None:
        """A click on a row. With `spanning`, it selects all rows from the last plain click to here."""
        labels = self.labels
        if label not in labels:
            return
        anchored = self._anchor in labels and self._anchor in self.session.selected
        if spanning and (anchored or self.current_row >= 0):
            start, stop = labels.index(self._anchor) if anchored else self.current_row, labels.index(label)
            self._anchor = labels[start]
            self.session.selected = tuple(labels[start : stop + 1] if start <= stop else labels[stop : start + 1][::-1])
        else:
            self._anchor = label
            self.session.click(label, adding)

    def step(self, rows: int, spanning: bool) -> None:
        if labels := self.labels:
            self.choose(labels[min(max(self.current_row + rows, 0), len(labels) - 1)], spanning=spanning)

    def details(self) -> dict[str, Any] | None:
        """Of the last selected structure."""
        if not self.session.selected:
            return None
        columns, unit = self.columns, self.session.labelmap.grid.unit
        row = columns["label"].searchsorted(self.session.selected[-1])
        cells = [
            (title.format(unit), cell(columns[name][[row]].tolist()[0]) if name in columns else "…")
            for name, title in COLUMNS.items()
            if self.detailed
        ]
        return {"name": columns["name"][row], "measures": [pair for pair in cells if pair[1]]}


def _natural(text: str) -> str:
    return re.sub(r"\d+", lambda digits: digits[0].zfill(12), text.casefold())
