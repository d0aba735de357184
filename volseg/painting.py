"""Corrections that give voxels to a structure outright: the brush, hints and cuts."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from volseg.core.correctable import Correctable
from volseg.core.errors import VolsegError
from volseg.core.paint import Paint
from volseg.core.seeds import BACKGROUND, Seed, Seeds, tidy_name
from volseg.separate import brush
from volseg.workspace.blocks import corner, tiles


class Paintable(Correctable):
    """The part of `Segmentation` that paints. Points and directions are x, y, z in LPS millimetres."""

    _recognised: dict[int, str]

    @abstractmethod
    def _free(self, name: str, labels: list[int]) -> str: ...
    @abstractmethod
    def _new_names(self) -> tuple[str, str]: ...

    def paint(
        self,
        label: int | str | None,
        path: ArrayLike,
        radius: float,
        normal: ArrayLike | None = None,
        hint: bool = False,
    ) -> Self:
        """Give a structure every voxel within `radius` of a point, or of a path of points. They stay so at any level.

        `label` is a structure, a new name, None for a new structure, or 0 to erase. With a `normal` the brush is a
        disc in the slice across that direction, and without it a ball. A `hint` also takes what lies with the stroke
        on one side of the image's edges, nearby and in 3-D.
        """
        if not 0 < radius < np.inf:
            raise VolsegError(f"the radius of the brush must be a positive number, not {radius}")
        voxels = brush.stroke(self.grid, _points(path), radius, None if normal is None else _direction(normal))
        if not len(voxels):
            raise VolsegError("the stroke lies outside the scan")
        if label is None or label == 0 or (isinstance(label, str) and not self._has(label)):
            named, name = self, self._new_names()[0] if label is None else tidy_name(str(label or BACKGROUND))
            number = 0 if name == BACKGROUND else -1
        else:
            named, name = self._held(number := self._one(label))
        if hint:
            voxels = brush.hinted(self.volume, lambda box: np.asarray(self.store[box]) == number, voxels, radius)
        return named._painted(Paint.of(name, voxels))

    def cut(self, label: int | str, point: ArrayLike, normal: ArrayLike, name: str | None = None) -> Self:
        """Part a structure along the plane through a point. The smaller part gets a new name."""
        voxels = self._voxels(number := self._one(label))
        beyond = (self.grid.to_points(voxels) - _points(point)[0]) @ _direction(normal) > 0
        if beyond.all() or not beyond.any():
            raise VolsegError(f"the cut does not cross {self.structures[number - 1].name}")
        named, kept = self._held(number)
        new = named._free(name, []) if name else named._new_names()[0]
        return named._parted(voxels, beyond if 2 * beyond.sum() <= len(beyond) else ~beyond, (kept, new))

    def _split_painted(self, label: int, ends: tuple[Seed, Seed]) -> Self:
        """What the tree holds of the structure is split as ever, and its paint goes to the nearer part."""
        from scipy.spatial import KDTree

        (first, a), (second, b) = ends
        old, voxels = self.structures[label - 1].name, self._voxels(label)
        erased = tuple(paint._replace(name=BACKGROUND) if paint.name == old else paint for paint in self.seeds.painted)
        with suppress(VolsegError):  # an end lies on paint
            parts = self.with_seeds(replace(self.seeds, painted=erased)).split(a, b, (first, second))
            found, places = np.asarray(parts.labels)[tuple(voxels.T)], voxels * self.grid.aspect
            nearest = found[found > 0][KDTree(places[found > 0]).query(places[found == 0])[1]]
            return parts._parted(voxels[found == 0], nearest == parts.select(second)[0], (first, second))
        beyond = brush.beyond_neck(voxels, self.grid, Seeds(ends).voxels(self.grid))
        return self.rename(label, first)._parted(voxels, beyond, (first, second))

    def _parted(self, voxels: np.ndarray, second: np.ndarray, names: tuple[str, str]) -> Self:
        sides = zip(names, (~second, second), strict=True)
        return self._painted(*(Paint.of(name, voxels[side]) for name, side in sides if side.any()))

    def _painted(self, *paints: Paint) -> Self:
        return self.with_seeds(replace(self.seeds, painted=(*self.seeds.painted, *paints), notes=()))

    def _held(self, label: int) -> tuple[Self, str]:
        """The result with a name on this structure, by which paint finds it at every level, and that name."""
        if (name := self.structures[label - 1].name) in self.seeds.names:
            return self, name
        name = self._recognised.get(label) or self._new_names()[0]
        return self.rename(label, name), name

    def _has(self, label: str) -> bool:
        with suppress(VolsegError):
            return bool(self.select(label))
        return False

    def _one(self, label: int | str) -> int:
        if len(chosen := self.select(label)) != 1:
            raise VolsegError(f"one structure is painted or cut at a time, but {label!r} is {len(chosen)}")
        return chosen[0]

    def _voxels(self, label: int) -> np.ndarray:
        masks = ((np.asarray(self.store[box]) == label, box) for box in tiles(self.grid.shape))
        return np.concatenate([np.argwhere(mask) + corner(box) for mask, box in masks if mask.any()])


def _points(points: ArrayLike | Sequence[float]) -> np.ndarray:
    with suppress(ValueError, TypeError):
        array = np.atleast_2d(np.asarray(points, float))
        if array.shape[1:] == (3,) and len(array) and np.isfinite(array).all():
            return array
    raise VolsegError("a point or a direction must be three finite numbers: x, y, z")


def _direction(normal: ArrayLike) -> np.ndarray:
    if not (direction := _points(normal)[0]).any():
        raise VolsegError("a direction cannot be 0, 0, 0")
    return direction
