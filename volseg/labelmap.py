"""Numbered structures on a scan's grid: what writers, measures and pictures work from."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from volseg.volume import Grid, Volume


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
        values, counts = np.unique(labels, return_counts=True)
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
