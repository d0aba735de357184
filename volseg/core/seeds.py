"""Priors: named points that say what belongs together and what does not."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from volseg.core.errors import VolsegError
from volseg.core.names import plain
from volseg.core.volume import Grid

BACKGROUND = "background"
"""Seeds of this name remove what they lie in."""


def tidy_name(name: str) -> str:
    """Names that look the same are the same, in memory as in a file."""
    name = plain(name)
    return BACKGROUND if name.casefold() == BACKGROUND else name


class Seed(NamedTuple):
    """A point, x, y, z in LPS millimetres, in the structure of this name."""

    name: str
    at: tuple[float, float, float]

    def __str__(self) -> str:
        return f"{self.name!r} at ({', '.join(f'{v:g}' for v in self.at)})"


@dataclass(frozen=True)
class Seeds:
    """Points with one name end up in one structure; points with different names never do.

    `level` is where the tree was cut when they were placed, and where it is cut again unless told otherwise.
    `grid` is that of the scan that they were placed on, if known.
    `notes` say what their file held that is not among them, one sentence each.
    """

    points: tuple[Seed, ...] = ()
    level: float = 0.0
    grid: Grid | None = field(default=None, compare=False, repr=False)
    notes: tuple[str, ...] = field(default=(), compare=False, repr=False)

    def __post_init__(self) -> None:
        tidy = {name: tidy_name(name) for name in {name for name, _ in self.points}}
        if not all(tidy.values()):
            raise VolsegError("a name cannot be empty")
        if any(name != tidied for name, tidied in tidy.items()):
            object.__setattr__(self, "points", tuple(Seed(tidy[name], at) for name, at in self.points))

    def __len__(self) -> int:
        return len(self.points)

    def voxels(self, grid: Grid) -> np.ndarray:
        """The array index (n, 3) of each point.

        Raises
        ------
        VolsegError
            If a point lies outside the grid, two names fall on one voxel, or the scan has another voxel size than
            when they were placed.
        """
        if self.grid and self.grid.shape == grid.shape and not np.allclose(self.grid.spacing, grid.spacing, 1e-3, 0):
            then, now = (",".join(f"{size:g}" for size in each.spacing) for each in (self.grid, grid))
            raise VolsegError(f"the seeds were placed with a voxel size of {then}, not {now}: give --spacing {then}")
        nearest = np.floor(grid.to_indices(np.reshape([seed.at for seed in self.points], (-1, 3))) + 0.5)
        inside = ((nearest >= 0) & (nearest < grid.shape)).all(axis=1)
        if not inside.all():
            raise VolsegError(f"seed {self.points[inside.argmin()]} lies outside the scan (points are LPS millimetres)")
        indices = nearest.astype(np.int64)
        first_on: dict[int, Seed] = {}
        for seed, voxel in zip(self.points, np.ravel_multi_index(tuple(indices.T), grid.shape).tolist(), strict=True):
            if (other := first_on.setdefault(voxel, seed)).name != seed.name:
                raise VolsegError(f"seeds {other} and {seed} lie on the same voxel")
        return indices
