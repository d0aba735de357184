"""Priors: named points that say what belongs together and what does not."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

import numpy as np

from volseg.core.errors import VolsegError
from volseg.core.names import plain
from volseg.core.paint import Paint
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
    `painted` are voxels that lie on top of whatever the points and the level give, the later on the earlier.
    `options` are keywords of `segment` that were chosen with them, and hold unless they are given anew.
    `colours` are the voxel count and "#rrggbb" of each structure, for a result whose counts are just these.
    """

    points: tuple[Seed, ...] = ()
    level: float = 0.0
    grid: Grid | None = field(default=None, compare=False, repr=False)
    notes: tuple[str, ...] = field(default=(), compare=False, repr=False)
    painted: tuple[Paint, ...] = field(default=(), repr=False)
    options: tuple[tuple[str, Any], ...] = field(default=(), repr=False)
    colours: tuple[tuple[int, str], ...] = field(default=(), compare=False, repr=False)

    def __post_init__(self) -> None:
        tidy = {name: tidy_name(name) for name in self.names}
        if not all(tidy.values()):
            raise VolsegError("a name cannot be empty")
        if any(name != tidied for name, tidied in tidy.items()):
            object.__setattr__(self, "points", tuple(Seed(tidy[name], at) for name, at in self.points))
            object.__setattr__(self, "painted", tuple(paint._replace(name=tidy[paint.name]) for paint in self.painted))

    def __len__(self) -> int:
        return len(self.points) + len(self.painted)

    @property
    def names(self) -> set[str]:
        return {seed.name for seed in self.points} | {paint.name for paint in self.painted}

    def on(self, grid: Grid) -> Self:
        """These seeds, once it is clear that they fit a scan, with the paint in that scan's indices."""
        self.voxels(grid)
        if self.painted and self.grid and self.grid.difference(grid):
            return replace(self, painted=tuple(paint.moved(self.grid, grid) for paint in self.painted), grid=grid)
        for paint in self.painted:
            if min(paint.corner) < 0 or (np.add(paint.corner, paint.shape) > grid.shape).any():
                raise VolsegError(f"{paint.name!r} is painted outside the scan")
        return self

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
