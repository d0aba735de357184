"""Numbered structures on a scan's grid: what writers, measures and pictures work from."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from os import PathLike
from typing import Any

import numpy as np

from volseg.core.errors import VolsegError
from volseg.core.lookup import by_label
from volseg.core.volume import Box, Grid, Volume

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
        A seed's name, that of a recognised part of a knee, a name from the file, or "structure <label>".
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


class LabelMap(ABC):
    """What writers, measures and pictures may ask of a label map. `volseg.LabelMap` implements it, by calling them.

    Attributes
    ----------
    store
        The labels, read by boxes: unsigned integers, z, y, x, in memory or on disk. 0 is the background.
    workspace
        The `Workspace` that runs block functions over `store` and `volume.array`.
    grid
        Where they lie.
    structures, numbers
        One entry per label that occurs, and those labels, in rising order. Labels from a file may have gaps.
    volume
        The scan, if there is one.
    notes
        What the user should know about it, one sentence each.
    region
        Which voxels of a box were separated, if not all.
    """

    store: Any
    workspace: Any
    grid: Grid
    structures: list[Structure]
    numbers: np.ndarray
    volume: Volume | None
    notes: tuple[str, ...] = ()
    region: Callable[[Box], np.ndarray] | None = None

    def __len__(self) -> int:
        return len(self.numbers)

    @property
    def context(self) -> np.ndarray | None:
        """A mask of what surrounds the structures and is drawn faintly (flesh), or None."""
        return None

    @cached_property
    @abstractmethod
    def labels(self) -> np.ndarray: ...

    @cached_property
    @abstractmethod
    def colours(self) -> np.ndarray: ...

    @cached_property
    @abstractmethod
    def measures(self) -> Any: ...

    @abstractmethod
    def table(self) -> Any: ...

    @abstractmethod
    def contacts(self) -> Any: ...

    @abstractmethod
    def voids(self) -> Any: ...

    @abstractmethod
    def summary(self) -> dict[str, Any]: ...

    @abstractmethod
    def overview(self) -> LabelMap: ...

    @abstractmethod
    def save(self, path: str | PathLike[str]) -> None: ...

    @property
    def consecutive(self) -> np.ndarray:
        """The labels with no gaps: `structures[k]` is k + 1. The same array as `labels` unless that has gaps."""
        values = np.r_[0, self.numbers]
        if values[-1] == len(self):
            return np.ascontiguousarray(self.labels)
        return np.ascontiguousarray(by_label(values, np.arange(len(values), dtype=self.labels.dtype))[self.labels])

    def select(self, wanted: str | int | Iterable[str | int]) -> list[int]:
        """The labels, in rising order, of structures given by name, number or range of numbers ("2-5").

        Raises
        ------
        VolsegError
            If one of them matches no structure.
        """
        items = list(wanted) if isinstance(wanted, Iterable) and not isinstance(wanted, str) else [wanted]
        present = set(self.numbers.tolist())
        by_name: dict[str, set[int]] = {}
        for structure in () if all(isinstance(item, int) for item in items) else self.structures:
            by_name.setdefault(structure.name, set()).add(structure.label)
        chosen: set[int] = set()
        for item in items:
            text = str(item).strip()
            low, _, high = text.partition("-")
            if isinstance(item, Iterable) and not isinstance(item, str):
                found = set(self.select(item))
            elif item in by_name:
                found = by_name[str(item)]
            elif (number := text.casefold().removeprefix("structure ")).isdecimal():
                found = present & {int(number)}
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
