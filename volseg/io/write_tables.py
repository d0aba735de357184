"""Write a dictionary of columns as CSV or JSON."""

import csv
import io
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

DIGITS = 8
"""Significant digits: enough for a micrometre a metre from the origin."""
FORMULA_STARTS = ("=", "+", "-", "@")
"""A spreadsheet runs a cell that begins with one of these, also after white space."""


def write_csv(table: Mapping[str, np.ndarray], path: Path) -> None:
    columns = [
        list(map(_cell, _plain(column))) if column.dtype == object else _plain(column) for column in table.values()
    ]
    text = io.StringIO()
    # Quoted, so that a spreadsheet which splits at semicolons does not find a formula in the middle of a name.
    csv.writer(text, quoting=csv.QUOTE_NONNUMERIC).writerows([list(table), *zip(*columns, strict=True)])
    # Excel garbles letters beyond ASCII unless the file begins with a byte-order mark.
    path.write_bytes(text.getvalue().encode("ascii" if text.getvalue().isascii() else "utf-8-sig", "replace"))


def write_json(table: Mapping[str, np.ndarray], path: Path) -> None:
    """A list with one object for each row."""
    path.write_text("[\n" + ",\n".join(_objects(table)) + "\n]\n", encoding="utf-8", errors="replace")


def write_summary(table: Mapping[str, np.ndarray], path: Path) -> None:
    """One object, or for a study a list of them."""
    if "scan" in table:
        write_json(table, path)
    else:
        path.write_text(_objects(table, indent=2)[0] + "\n", encoding="utf-8", errors="replace")


def as_row(values: Mapping[str, Any]) -> dict[str, np.ndarray]:
    return {name: np.array([value], object if isinstance(value, str) else None) for name, value in values.items()}


def _objects(table: Mapping[str, np.ndarray], indent: int | None = None) -> list[str]:
    encode = json.JSONEncoder(ensure_ascii=False, indent=indent).encode
    return [encode(dict(zip(table, row, strict=True))) for row in zip(*map(_plain, table.values()), strict=True)]


def _plain(column: np.ndarray) -> list[Any]:
    """Python values, with rounded numbers, also inside dictionaries, and None for those that are unknown."""
    if column.dtype.kind == "f":
        scale = 10 ** (DIGITS - np.ceil(np.log10(np.abs(column).clip(1e-12, 10**DIGITS))))
        rounded = (np.round(column * scale) / scale).astype(object)
        rounded[~np.isfinite(column)] = None
        return rounded.tolist()
    cells = column.tolist()
    if cells and isinstance(cells[0], dict):
        values = iter(_plain(np.array([value for cell in cells for value in cell.values()])))
        return [dict(zip(cell, values, strict=False)) for cell in cells]
    return cells


def _cell(value: Any) -> Any:
    if isinstance(value, str) and value.lstrip().startswith(FORMULA_STARTS):
        return "'" + value
    return json.dumps(value) if isinstance(value, dict) else value
