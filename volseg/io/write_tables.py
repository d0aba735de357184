"""Write a dictionary of columns as CSV or JSON."""

import csv
import json
import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

DIGITS = 8
"""Significant digits: enough for a micrometre a metre from the origin."""
FORMULA_STARTS = ("=", "+", "-", "@")
"""A spreadsheet runs a cell that begins with one of these, also after white space."""


def write_csv(table: Mapping[str, np.ndarray], path: Path) -> None:
    columns = [[_cell(_plain(value)) for value in column.tolist()] for column in table.values()]
    is_ascii = all(cell.isascii() for column in columns for cell in column if isinstance(cell, str))
    # Excel garbles other letters unless the file begins with a byte-order mark.
    with path.open("w", encoding="ascii" if is_ascii else "utf-8-sig", errors="replace", newline="") as file:
        csv.writer(file, quoting=csv.QUOTE_NONNUMERIC).writerows([list(table), *zip(*columns, strict=True)])


def write_json(table: Mapping[str, np.ndarray], path: Path) -> None:
    """A list with one object for each row."""
    rows = zip(*(map(_plain, column.tolist()) for column in table.values()), strict=True)
    lines = [json.dumps(dict(zip(table, row, strict=True)), ensure_ascii=False) for row in rows]
    path.write_text("[\n" + ",\n".join(lines) + "\n]\n", encoding="utf-8", errors="replace")


def _plain(value: Any) -> Any:
    if isinstance(value, float):
        return float(f"{value:.{DIGITS}g}") if math.isfinite(value) else None
    return {key: _plain(item) for key, item in value.items()} if isinstance(value, dict) else value


def _cell(value: Any) -> Any:
    if isinstance(value, str) and value.lstrip().startswith(FORMULA_STARTS):
        return "'" + value
    return json.dumps(value) if isinstance(value, dict) else value
