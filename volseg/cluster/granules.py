"""Granular computing clustering (Liu et al., doi:10.3233/JIFS-152327). A granule is a ball under a norm."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from volseg.workspace.parallel import kernel, thread_map

NORMS = {"hyperdiamond": 1.0, "hypersphere": 2.0, "hypercube": math.inf}

ROUNDING = 1e-9  # of a radius: a part that touches the boundary from within still counts as held
RIVALS = 128  # granules that `predict` lists around each one; a sample that needs more is compared with all
BATCH = 1 << 16  # samples a thread predicts at a time
RUNG, RUNGS = 0.8, 100  # the ratio and most steps of the descent to a granularity
BISECTIONS = 8  # between two rungs: finds it to 0.1 %


@dataclass(frozen=True, eq=False)
class Granule:
    """All that lies within `radius` of `centre`, in the norm of `shape`. A point is a granule of radius 0."""

    centre: np.ndarray
    radius: float = 0.0
    shape: str = "hypersphere"

    def __post_init__(self) -> None:
        object.__setattr__(self, "centre", np.array(self.centre, np.float64))
        object.__setattr__(self, "radius", float(self.radius))
        _norm(self.shape)
        if not self.radius >= 0:
            raise ValueError(f"a granule's radius must be 0 or more, not {self.radius}")

    def distance(self, other: Granule) -> float:
        """The margin between two granules: 0 if they touch, negative if they overlap."""
        return self._apart(other) - self.radius - other.radius

    def holds(self, other: Granule) -> bool:
        return self._apart(other) + other.radius <= self.radius * (1 + ROUNDING)

    def join(self, other: Granule) -> Granule:
        """The smallest granule that holds both."""
        radius, share = _join(self._apart(other), self.radius, other.radius)
        return Granule(self.centre + share * (other.centre - self.centre), radius, self.shape)

    def meet(self, samples: ArrayLike, granularity: float | None = None) -> Granules:
        """Divide this granule: finer ones, by default of half its radius at most, that hold the samples it holds."""
        granularity = self.radius / 2 if granularity is None else granularity
        if granularity > self.radius:
            raise ValueError(f"a granularity of {granularity} is not finer than the radius, {self.radius}")
        samples = np.asarray(samples, np.float64)
        apart = np.linalg.norm(samples - self.centre, _norm(self.shape), axis=1)
        return fit_granules(samples[apart <= self.radius * (1 + ROUNDING)], granularity, self.shape)

    def _apart(self, other: Granule) -> float:
        if (self.shape, self.centre.shape) != (other.shape, other.centre.shape):
            raise ValueError(f"granules must have the same shape and dimension, not {self} and {other}")
        return float(np.linalg.norm(self.centre - other.centre, _norm(self.shape)))


class Granules:
    """Granules of one shape: `centres` is (granules, features) and `radii` is (granules,)."""

    def __init__(self, centres: np.ndarray, radii: np.ndarray, shape: str) -> None:
        self.centres, self.radii, self.shape = centres, radii, shape
        self._rivals, self._margins = _list_rivals(centres, radii, _norm(shape))

    def __len__(self) -> int:
        return len(self.radii)

    def __getitem__(self, index: int) -> Granule:
        return Granule(self.centres[index], self.radii[index], self.shape)

    def predict(self, samples: np.ndarray, threads: int | None = None) -> np.ndarray:
        """The nearest granule (int32) of each row. Quickest when rows follow their neighbours, as voxels do."""
        if not len(self) or samples.shape[1:] != self.centres.shape[1:]:
            raise ValueError(f"samples of shape {samples.shape} do not fit centres of shape {self.centres.shape}")
        labels = np.empty(len(samples), np.int32)

        def label(start: int) -> None:
            batch = np.ascontiguousarray(samples[start : start + BATCH], np.float64)
            labels[start : start + BATCH] = _nearest(
                batch, self.centres, self.radii, NORMS[self.shape], self._rivals, self._margins
            )

        thread_map(label, range(0, len(samples), BATCH), threads)
        return labels


def fit_granules(samples: np.ndarray, granularity: float, shape: str = "hypersphere") -> Granules:
    """Each row in turn joins the nearest granule that can take it within `granularity`, or starts a new one.

    Trying only the very nearest would fringe every full granule with slivers.
    Takes time in proportion to samples times granules, and depends on the order of the rows.
    """
    if not granularity >= 0:
        raise ValueError(f"the granularity must be 0 or more, not {granularity}")
    samples = np.ascontiguousarray(samples, np.float64)
    return Granules(*_grow(samples, float(granularity), _norm(shape), len(samples)), shape)


def granularity_for(samples: np.ndarray, count: int, shape: str = "hypersphere") -> float:
    """The least granularity found at which `fit_granules` gives `count` granules, or else the nearest count."""
    samples, norm = np.ascontiguousarray(samples, np.float64), _norm(shape)
    counts: dict[float, int] = {}

    def count_at(granularity: float) -> int:
        counts[granularity] = len(_grow(samples, granularity, norm, 2 * count + 2)[1])
        return counts[granularity]

    # The count does not rise steadily, so go past it for three rungs before narrowing down.
    for rung in np.linalg.norm(np.ptp(samples, axis=0), norm) * RUNG ** np.arange(RUNGS):
        count_at(float(rung))
        if min(list(counts.values())[-3:]) > count:
            break
    high = min(granularity for granularity, found in counts.items() if found <= count)
    low = high * RUNG
    for _ in range(BISECTIONS):
        middle = (low + high) / 2
        low, high = (middle, high) if count_at(middle) > count else (low, middle)
    return min(counts, key=lambda granularity: (abs(counts[granularity] - count), granularity))


def _norm(shape: str) -> float:
    if shape not in NORMS:
        raise ValueError(f"the shape must be one of {', '.join(NORMS)}, not {shape!r}")
    return NORMS[shape]


@kernel
def _join(apart: float, radius_a: float, radius_b: float) -> tuple[float, float]:
    """The radius of a join, and where its centre lies from a (0) to b (1)."""
    if apart + radius_b <= radius_a:
        return radius_a, 0.0
    if apart + radius_a <= radius_b:
        return radius_b, 1.0
    radius = (apart + radius_a + radius_b) / 2
    return radius, (radius - radius_a) / apart


@kernel
def _apart(samples: np.ndarray, sample: int, centres: np.ndarray, granule: int, norm: float) -> float:
    total = 0.0
    for feature in range(samples.shape[1]):
        step = abs(samples[sample, feature] - centres[granule, feature])
        total = total + step * step if norm == 2 else total + step if norm == 1 else max(total, step)
    return math.sqrt(total) if norm == 2 else total


@kernel
def _search_all(
    samples: np.ndarray, sample: int, centres: np.ndarray, radii: np.ndarray, norm: float, granularity: float
) -> int:
    """The nearest of the granules whose join with a sample stays within `granularity`, or -1."""
    nearest, least = -1, math.inf
    for granule in range(len(radii)):
        apart = _apart(samples, sample, centres, granule, norm)
        if apart - radii[granule] < least and (apart + radii[granule]) / 2 <= granularity:
            nearest, least = granule, apart - radii[granule]
    return nearest


@kernel
def _grow(samples: np.ndarray, granularity: float, norm: float, most: int) -> tuple[np.ndarray, np.ndarray]:
    """Centres and radii. Gives up once there would be more than `most`."""
    centres, radii, count = np.empty((most, samples.shape[1])), np.zeros(most), 0
    for sample in range(len(samples)):
        nearest = _search_all(samples, sample, centres, radii[:count], norm, granularity)
        if nearest >= 0:
            radii[nearest], share = _join(_apart(samples, sample, centres, nearest, norm), radii[nearest], 0.0)
            for feature in range(samples.shape[1]):
                centres[nearest, feature] += share * (samples[sample, feature] - centres[nearest, feature])
        elif count == most:
            break
        else:
            for feature in range(samples.shape[1]):
                centres[count, feature] = samples[sample, feature]
            count += 1
    return centres[:count].copy(), radii[:count].copy()


def _list_rivals(centres: np.ndarray, radii: np.ndarray, norm: float) -> tuple[np.ndarray, np.ndarray]:
    """For each centre, the nearest granules and their distances from it, nearest first."""
    listed = min(RIVALS, len(radii))
    rivals, margins = np.empty((len(radii), listed), np.int64), np.empty((len(radii), listed))
    for granule, centre in enumerate(centres):
        distances = np.linalg.norm(centres - centre, norm, axis=1) - radii
        nearest = np.argpartition(distances, listed - 1)[:listed]
        rivals[granule] = nearest[np.argsort(distances[nearest])]
        margins[granule] = distances[rivals[granule]]
    return rivals, margins


@kernel
def _nearest(
    samples: np.ndarray, centres: np.ndarray, radii: np.ndarray, norm: float, rivals: np.ndarray, margins: np.ndarray
) -> np.ndarray:
    """Exact search from the last sample's granule: by the triangle inequality, only its close rivals can be nearer."""
    labels, nearest = np.empty(len(samples), np.int32), 0
    for sample in range(len(samples)):
        start = nearest
        reach = _apart(samples, sample, centres, start, norm)
        least = reach - radii[start]
        for rank in range(rivals.shape[1]):
            if margins[start, rank] - reach > least + ROUNDING * (reach + radii[start]):
                break
            rival = rivals[start, rank]
            distance = _apart(samples, sample, centres, rival, norm) - radii[rival]
            if distance < least or (distance == least and rival < nearest):
                nearest, least = rival, distance
        else:
            if len(radii) > rivals.shape[1]:
                nearest = max(_search_all(samples, sample, centres, radii, norm, math.inf), 0)
        labels[sample] = nearest
    return labels
