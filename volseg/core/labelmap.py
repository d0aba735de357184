"""Numbered structures on a scan's grid: what writers, measures and pictures work from."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from os import PathLike
from typing import TYPE_CHECKING, Any

import numpy as np

from volseg.core.errors import VolsegError
from volseg.core.volume import Grid, Volume

if TYPE_CHECKING:
    from volseg.measure.table import Table

NAMES_LISTED = 8
"""How many names a message lists, to stay one line."""


@dataclass(frozen=True)
class Structure:
    """One structure of a label map.

    Attributes
    ----------
    label
        Its value in the label array.
    name
        A seed's name, a name from the file, or "structure <label>".
    voxels
        Its size.
    material
        What it is made of ("bone", "material 2"), if known.
    survival
        How far the level can move before it splits or joins another: low values are doubtful. None if unknown.
    """

    label: int
    name: str
    voxels: int
    material: str | None = None
    survival: float | None = None


class LabelMap:
    """Numbered structures on a grid.

    Attributes
    ----------
    labels
        Unsigned integers, z, y, x; 0 is the background. Values may have gaps when they come from a file.
    grid
        Where they lie.
    structures
        One entry per label that occurs, in rising order of label.
    volume
        The scan, if there is one.
    """

    def __init__(
        self, labels: np.ndarray, grid: Grid, volume: Volume | None = None, names: Mapping[int, str] | None = None
    ) -> None:
        self.labels, self.grid, self.volume = labels, grid, volume
        values, counts = _count(labels)
        self.structures = [
            Structure(label, (names or {}).get(label, f"structure {label}"), voxels)
            for label, voxels in zip(values.tolist(), counts.tolist(), strict=True)
            if label
        ]

    def __len__(self) -> int:
        return len(self.structures)

    @property
    def context(self) -> np.ndarray | None:
        """A mask of what surrounds the structures and is drawn faintly (flesh), or None."""
        return None

    @cached_property
    def colours(self) -> np.ndarray:
        """`colours[label]` is that structure's uint8 RGB. Neighbours differ clearly."""
        from volseg.measure.colours import choose_colours

        return choose_colours(self)

    @property
    def consecutive(self) -> np.ndarray:
        """The labels with no gaps: `structures[k]` is k + 1. The same array as `labels` unless that has gaps."""
        values = [0] + [structure.label for structure in self.structures]
        if values[-1] == len(self):
            return np.ascontiguousarray(self.labels)
        lookup = np.zeros(values[-1] + 1, self.labels.dtype)
        lookup[values] = np.arange(len(values))
        return np.ascontiguousarray(lookup[self.labels])

    def select(self, wanted: str | int | Iterable[str | int]) -> list[int]:
        """The labels, in rising order, of structures given by name, number or range of numbers ("2-5").

        Raises
        ------
        VolsegError
            If one of them matches no structure.
        """
        items = wanted if isinstance(wanted, Iterable) and not isinstance(wanted, str) else [wanted]
        present = {structure.label for structure in self.structures}
        by_name: dict[str, set[int]] = {}
        for structure in self.structures:
            by_name.setdefault(structure.name, set()).add(structure.label)
        chosen: set[int] = set()
        for item in items:
            text = str(item).strip()
            low, _, high = text.partition("-")
            if isinstance(item, Iterable) and not isinstance(item, str):
                found = set(self.select(item))
            elif item in by_name:
                found = by_name[str(item)]
            elif text.isdecimal():
                found = present & {int(text)}
            elif low.isdecimal() and high.isdecimal():
                found = {label for label in present if int(low) <= label <= int(high)}
            else:
                found = {s.label for s in self.structures if s.name.casefold() == text.casefold()}
            if not found:
                listed = ", ".join(f"{s.label} ({s.name!r})" for s in self.structures[:NAMES_LISTED]) or "none"
                more = f" and {len(self) - NAMES_LISTED} more" if len(self) > NAMES_LISTED else ""
                raise VolsegError(f"there is no structure {text!r}; there are {listed}{more}")
            chosen |= found
        return sorted(chosen)

    def table(self) -> Table:
        """The measures of every structure, as a dictionary of columns. `.to_pandas()` makes it a data frame."""
        return self._table

    @cached_property
    def _table(self) -> Table:
        from volseg.measure.table import measure

        return measure(self)

    def save(self, path: str | PathLike[str]) -> None:
        """Write labels, surfaces, the table or a picture, as the extension says: whole or not at all."""
        from volseg.io.outputs import save

        save(self, path)

    def overview(self, measured: bool = False) -> LabelMap:
        """What a picture is drawn from: itself, unless it is too large. A picture that is `measured` needs it all."""
        return self

    def plot(self, *args: Any, **options: Any) -> Any:
        """Draw the structures. The arguments are those of `volseg.render.picture.plot`."""
        from volseg.render.picture import plot

        return plot(self, *args, **options)


def _count(labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The values that occur and how often. Sorting runs of equal voxels is far quicker than sorting voxels."""
    flat = labels.ravel()
    starts = np.r_[0, np.flatnonzero(flat[1:] != flat[:-1]) + 1]
    values, run_values = np.unique(flat[starts], return_inverse=True)
    return values, np.bincount(run_values, weights=np.diff(starts, append=flat.size)).astype(np.int64)
