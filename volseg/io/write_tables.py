"""Write a dictionary of columns as CSV or JSON."""

import csv
import io
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import orjson

from volseg.measure.table import rounded

FORMULA_STARTS = ("=", "+", "-", "@")
"""A spreadsheet runs a cell that begins with one of these, also after white space."""


def write_csv(table: Mapping[str, np.ndarray], path: Path) -> None:
    text = io.StringIO()
    # Quoted, so that a spreadsheet which splits at semicolons does not find a formula in the middle of a name.
    csv.writer(text, quoting=csv.QUOTE_NONNUMERIC).writerows(
        [list(table), *zip(*map(_cells, table.values()), strict=True)]
    )
    # Excel garbles letters beyond ASCII unless the file begins with a byte-order mark.
    path.write_bytes(text.getvalue().encode("ascii" if text.getvalue().isascii() else "utf-8-sig", "replace"))


def write_json(table: Mapping[str, np.ndarray], path: Path) -> None:
    """A list with one object for each row."""
    path.write_bytes(b"[\n%b\n]\n" % b",\n".join(_objects(table)))


def write_summary(table: Mapping[str, np.ndarray], path: Path) -> None:
    """One object, or for a study a list of them."""
    if "scan" in table:
        write_json(table, path)
    else:
        path.write_bytes(orjson.dumps(orjson.loads(_objects(table)[0]), option=orjson.OPT_INDENT_2) + b"\n")


def as_row(values: Mapping[str, Any]) -> dict[str, np.ndarray]:
    return {name: np.array([value], object if isinstance(value, str) else None) for name, value in values.items()}


def _objects(table: Mapping[str, np.ndarray]) -> list[bytes]:
    row = b"{%b}" % b",".join(orjson.dumps(name).replace(b"%", b"%%") + b":%b" for name in table)
    return [row % cells for cells in zip(*map(_as_json, table.values()), strict=True)]


def _as_json(column: np.ndarray) -> list[bytes]:
    """The text of each cell. A whole column of numbers is encoded at once, and unknown ones become null."""
    if column.dtype.kind in "fiub" and len(column):
        numbers = np.ascontiguousarray(rounded(column) if column.dtype.kind == "f" else column)
        return orjson.dumps(numbers, option=orjson.OPT_SERIALIZE_NUMPY)[1:-1].split(b",")
    # A file's name may hold bytes that are no UTF-8.
    cells = [cell.encode(errors="replace").decode() if isinstance(cell, str) else cell for cell in column.tolist()]
    # Each is copied, because orjson leaves kilobytes of room in what it returns.
    return [bytes(memoryview(orjson.dumps(cell, option=orjson.OPT_NON_STR_KEYS))) for cell in cells]


def _cells(column: np.ndarray) -> list[Any]:
    if column.dtype.kind == "f":
        return np.where(np.isfinite(column), rounded(column), np.array(None)).tolist()
    return list(map(_cell, column.tolist())) if column.dtype == object else column.tolist()


def _cell(value: Any) -> Any:
    if isinstance(value, str) and value.lstrip().startswith(FORMULA_STARTS):
        return "'" + value
    return orjson.dumps(value, option=orjson.OPT_NON_STR_KEYS).decode() if isinstance(value, dict) else value
