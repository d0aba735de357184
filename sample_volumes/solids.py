"""Solids as signed distances in millimetres, negative inside, and a scanner to look at them."""

from collections.abc import Iterable, Mapping, Sequence
from functools import reduce

import numpy as np
from scipy import ndimage

from volseg.core.volume import Grid, Volume
from volseg.labelmap import LabelMap

Point = Sequence[float]


class Space:
    """The voxel centres of an upright grid, and solids sampled at them."""

    def __init__(self, low: Point, high: Point, spacing: Point) -> None:
        axes = [np.arange(a, b, step, dtype=np.float32) for a, b, step in zip(low, high, spacing, strict=True)]
        self.grid = Grid(tuple(len(axis) for axis in axes[::-1]), tuple(spacing), tuple(low))
        self.z, self.y, self.x = np.meshgrid(*axes[::-1], indexing="ij", sparse=True)

    def _from(self, point: Point) -> list[np.ndarray]:
        return [self.x - point[0], self.y - point[1], self.z - point[2]]

    def ellipsoid(self, centre: Point, radii: Point) -> np.ndarray:
        scaled = [offset / radius for offset, radius in zip(self._from(centre), radii, strict=True)]
        size = _length(scaled)
        slope = _length(offset / radius for offset, radius in zip(scaled, radii, strict=True))
        return (size - 1) * (size + 1e-6) / (slope + 1e-6 / min(radii))

    def box(self, centre: Point, half_sizes: Point, rounding: float) -> np.ndarray:
        sides = zip(self._from(centre), half_sizes, strict=True)
        return _corner([abs(offset) - half for offset, half in sides], rounding)

    def cylinder(self, axis: str, centre: Point, radius: float, length: float, rounding: float = 1) -> np.ndarray:
        offsets = self._from(centre)
        along = offsets.pop("xyz".index(axis))
        return _corner([_length(offsets) - radius, abs(along) - length / 2], rounding)

    def limb(self, start: Point, end: Point, start_radius: float, end_radius: float) -> np.ndarray:
        """A tapering rod with round ends."""
        offsets, run = self._from(start), np.subtract(end, start).tolist()
        part = np.clip(sum(o * r for o, r in zip(offsets, run, strict=True)) / sum(r * r for r in run), 0, 1)
        radius = start_radius + part * (end_radius - start_radius)
        return _length(o - part * r for o, r in zip(offsets, run, strict=True)) - radius

    def filled(self, solid: np.ndarray) -> np.ndarray:
        """The part of each voxel that a solid fills."""
        return np.clip(0.5 - solid / self.grid.voxel_volume ** (1 / 3), 0, 1)

    def blurred(self, values: np.ndarray, sigma: float) -> np.ndarray:
        return ndimage.gaussian_filter(values, sigma / self.grid.steps)

    def texture(self, random: np.random.Generator, sigma: float) -> np.ndarray:
        """Noise of unit spread, with a grain of `sigma` millimetres."""
        noise = self.blurred(random.standard_normal(self.grid.shape, np.float32), sigma)
        return noise / noise.std()

    def label_map(self, parts: Mapping[str, np.ndarray], scan: np.ndarray) -> LabelMap:
        """The exact labels of a scan's parts, largest first."""
        names = dict(enumerate(sorted(parts, key=lambda name: -np.count_nonzero(parts[name] < 0)), 1))
        labels = np.zeros(self.grid.shape, np.uint8)
        for label, name in names.items():
            labels[parts[name] < 0] = label
        return LabelMap(labels, self.grid, Volume(scan, self.grid), names)


def _length(components: Iterable[np.ndarray]) -> np.ndarray:
    return np.sqrt(sum(component**2 for component in components))


def _corner(sides: list[np.ndarray], rounding: float) -> np.ndarray:
    """What lies inside all of some sides that meet at right angles."""
    outside = _length(np.maximum(side + rounding, 0) for side in sides)
    return outside + np.minimum(reduce(np.maximum, sides) + rounding, 0) - rounding


def join(*solids: np.ndarray, fillet: float = 1) -> np.ndarray:
    """The union of solids, with the creases between them filled in."""
    return reduce(lambda a, b: np.minimum(a, b) - np.maximum(fillet - abs(a - b), 0) ** 2 / (4 * fillet), solids)


def carve(solid: np.ndarray, *tools: np.ndarray, gap: float = 0, fillet: float = 1) -> np.ndarray:
    """A solid, less whatever lies within `gap` of the tools."""
    return -join(-solid, reduce(np.minimum, tools) - gap, fillet=fillet)
