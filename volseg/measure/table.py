"""Columns by name, each worked out when it is first read."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from volseg.core.errors import import_extra

if TYPE_CHECKING:
    import pandas as pd

DIGITS = 8
"""Significant digits in files and dictionaries: enough for a micrometre a metre from the origin."""


class Table(dict[str, Any]):
    """Columns by name, each an array with one entry for each row. An unknown number is NaN.

    A costly column is stored as the function that measures it, and is measured when it is first read.
    """

    def __getitem__(self, name: str) -> np.ndarray:
        if callable(column := super().__getitem__(name)):
            self[name] = column = column().view()
            column.flags.writeable = False  # the label map hands the same table to every caller
        return column

    def __iter__(self) -> Iterator[str]:  # with this, `dict(table)` and `{**table}` go through __getitem__
        return super().__iter__()

    get, items, values = Mapping.get, Mapping.items, Mapping.values  # type: ignore[assignment]

    def pop(self, name: str, *default: Any) -> Any:
        self.get(name)
        return super().pop(name, *default)

    def __repr__(self) -> str:
        return repr(dict(self))

    def rows(self) -> list[dict[str, Any]]:
        """One dictionary of plain Python values for each row."""
        columns = [column.tolist() for column in self.values()]
        return [dict(zip(self, row, strict=True)) for row in zip(*columns, strict=True)]

    def to_pandas(self) -> pd.DataFrame:
        return import_extra("pandas", "table").DataFrame(dict(self))


def rounded(values: np.ndarray) -> np.ndarray:
    scale = 10 ** (DIGITS - np.ceil(np.log10(np.abs(values, dtype=float).clip(1e-12, 10**DIGITS))))
    return np.round(values * scale) / scale


def combine(tables: Mapping[str, Mapping[str, np.ndarray]]) -> Table:
    """The tables of several scans as one, with the scan's name in a first column."""
    names = list(next(iter(tables.values())))
    scans = np.repeat(np.array(list(tables), object), [len(table[names[0]]) for table in tables.values()])
    return Table(scan=scans, **{name: np.concatenate([table[name] for table in tables.values()]) for name in names})
