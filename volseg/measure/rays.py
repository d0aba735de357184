"""Rays through a window: where the labels end along them, and where the grey values say that the edge really is.

Points are in the window's indices. A ray's unit of length is the width of a voxel as seen along it, so that an edge
is blurred over about as many units in every direction, on thick slices too.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from volseg.measure.keyed import rows_of
from volseg.measure.voxels import UNSEEN
from volseg.workspace.parallel import kernel

PROFILE = 3.0
"""Units to either side of an edge that its blur reaches."""
SAMPLES = 4
"""On each side."""
NOISE_BAND = 0.15
"""Of the contrast. A local level this near to the structure's typical one is taken to be that one, which is surer."""
FAINTEST = 0.3
"""Of the contrast. A label that ends at a smaller step ends at no edge, and is taken as it is."""
MOST_SHIFT = 1.5
"""Units that an edge may lie from the end of its label."""
ASIDE = 1.25
"""Voxels to either side over which a surface's curvature is taken."""


class Rays(NamedTuple):
    """Starts (n, 3), and the step (n, 3) in indices and the length (n,) in millimetres of one unit."""

    points: np.ndarray
    steps: np.ndarray
    units: np.ndarray

    @classmethod
    def along(cls, points: np.ndarray, directions: np.ndarray, steps: np.ndarray) -> Rays:
        """Directions are of length 1 in space."""
        if steps.min() == steps.max():
            return cls(points, directions, np.full(len(points), steps[0]))
        units = np.sqrt(directions**2 @ steps**2)
        return cls(points, directions * units[:, None] / steps, units)

    def where(self, keep: np.ndarray) -> Rays:
        return Rays(*rows_of(self, keep))

    def moved(self, by: np.ndarray | float) -> Rays:
        return self._replace(points=self.points + np.reshape(by, (-1, 1)) * self.steps)

    def turned(self) -> Rays:
        return self._replace(steps=-self.steps)

    def run(
        self, labels: np.ndarray, through: np.ndarray, reach: np.ndarray | float, behind: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """How many units each ray stays in the label `through`, or infinity, and the label that it then meets.

        A ray that starts on a face may first cross a corner of what lies `behind` it.
        """
        reach = np.broadcast_to(reach, len(through)).astype(float)
        return _run(labels, self.points, self.steps, through, through if behind is None else behind, reach)

    def profile(self, grey: np.ndarray, places: np.ndarray | list[float]) -> np.ndarray:
        """The scan (n, m) at places along each ray: (m,) for all alike, or (n, m)."""
        return _profile(grey, self.points, self.steps, np.ascontiguousarray(np.atleast_2d(places), float))

    def valley(self, grey: np.ndarray, levels: np.ndarray) -> np.ndarray:
        """How many units ahead or behind the deepest dip between two peaks lies; 0 if there is none."""
        places = np.arange(-2 * PROFILE, 2 * PROFILE + 0.1, 0.5)
        shares, side = (self.profile(grey, places) - levels[:, 1:]) / -np.diff(levels), len(places) // 4
        around = sliding_window_view(shares, 2 * side + 1, axis=1)
        dips = np.minimum(around[..., :side].max(axis=2), around[..., side + 1 :].max(axis=2)) - around[..., side]
        return places[side + dips.argmax(axis=1)] * (dips.max(axis=1) > NOISE_BAND)

    def bend(self, grey: np.ndarray, spacing: np.ndarray) -> np.ndarray:
        """The Laplacian of the scan along the surface at each start: the slope across it times its curvature."""
        normals = self.steps * spacing**2
        first = np.cross(normals, np.eye(3)[np.abs(normals).argmin(axis=1)])
        total = -4 * self.profile(grey, [0.0])[:, 0]
        for tangents in (first, np.cross(normals, first)):
            tangents = tangents / np.sqrt(np.einsum("ij,ij->i", tangents, tangents))[:, None]
            total += self._replace(steps=tangents).profile(grey, [-ASIDE, ASIDE]).sum(axis=1)
        return total / ASIDE**2

    def to_edge(
        self, labels: np.ndarray, grey: np.ndarray, owners: np.ndarray, others: np.ndarray, levels: np.ndarray
    ) -> np.ndarray:
        """`edge`, for rays that start between their `owners` and `others`, with `levels` by structure."""
        solid = self.turned().run(labels, owners, 2 * PROFILE, others)[0]
        clear = self.run(labels, 0 * owners, 2 * PROFILE, owners)[0]
        return self.edge(grey, levels.take(owners, axis=0), solid, clear) * (others != UNSEEN)

    def edge(self, grey: np.ndarray, levels: np.ndarray, solid: np.ndarray, clear: np.ndarray) -> np.ndarray:
        """How many units ahead the edge lies, for rays that start where a label ends and point away from it.

        Blur moves material but keeps its sum, so the edge is put where a sharp step would give the same sum over the
        profile. A profile ends half way through a thin wall or gap, where as much is blurred in as out.

        Parameters
        ----------
        levels
            The typical intensity (n, 2) inside and outside; NaN if unknown.
        solid, clear
            How far the label reaches back, and the background ahead.
        """
        back, ahead = np.minimum(solid / 2, PROFILE), np.minimum(clear / 2, PROFILE)
        inside, outside = levels.T.astype(np.float32)
        (full, top), (empty, bottom) = (
            self._side(grey, -back, inside, outside),
            self._side(grey, ahead, outside, inside),
        )
        step = np.maximum(top + bottom - 1, FAINTEST)
        shifts = (ahead * (bottom - empty) - back * (top - full)) / step
        return np.where(step > np.float32(FAINTEST), shifts.clip(-MOST_SHIFT, MOST_SHIFT), 0)

    def _side(
        self, grey: np.ndarray, lengths: np.ndarray, own: np.ndarray, other: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """One side of an edge, as a share of the way from the `other` level to its `own`: its mean, and its level."""
        scale, total, peak = 1 / (own - other), np.zeros_like(own), np.full_like(own, -np.inf)
        for values in self.profile(grey, np.outer((np.arange(SAMPLES) + 0.5) / SAMPLES, lengths).T).T:
            peak = np.maximum(peak, shares := (values - other) * scale)
            total += np.maximum(shares, peak - NOISE_BAND / 2)  # what is behind a peak, as marrow is, is no edge
        typical = (np.abs(peak - 1) < NOISE_BAND) | ((np.abs(lengths) < PROFILE) & (peak < 1))
        return total / SAMPLES, np.where(typical, 1, peak - NOISE_BAND / 4)


@kernel
def _run(
    labels: np.ndarray,
    points: np.ndarray,
    steps: np.ndarray,
    through: np.ndarray,
    behind: np.ndarray,
    reach: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    lengths, met = np.full(len(points), np.inf), np.zeros(len(points), np.int32)
    for ray in range(len(points)):
        # From voxel to voxel (Amanatides and Woo 1987): `z_end` is where the ray leaves the present slice.
        dz, dy, dx = steps[ray, 0], steps[ray, 1], steps[ray, 2]
        z = int(points[ray, 0] + 0.5 + 1e-6 * dz)
        y = int(points[ray, 1] + 0.5 + 1e-6 * dy)
        x = int(points[ray, 2] + 0.5 + 1e-6 * dx)
        z_way, y_way, x_way = 1 if dz > 0 else -1, 1 if dy > 0 else -1, 1 if dx > 0 else -1
        z_span, y_span, x_span = 1 / (abs(dz) + 1e-12), 1 / (abs(dy) + 1e-12), 1 / (abs(dx) + 1e-12)
        z_end = (0.5 + (z - points[ray, 0]) * z_way + 1e-9) * z_span
        y_end = (0.5 + (y - points[ray, 1]) * y_way + 1e-9) * y_span
        x_end = (0.5 + (x - points[ray, 2]) * x_way + 1e-9) * x_span
        length, entered = 0.0, False
        while (
            length < reach[ray] and 0 <= z < labels.shape[0] and 0 <= y < labels.shape[1] and 0 <= x < labels.shape[2]
        ):
            label = labels[np.uint64(z), np.uint64(y), np.uint64(x)]
            if label == through[ray]:
                entered = True
            elif entered or label != behind[ray] or length > 1:
                lengths[ray], met[ray] = length, label
                break
            if z_end < min(y_end, x_end):
                length, z, z_end = z_end, z + z_way, z_end + z_span
            elif y_end < x_end:
                length, y, y_end = y_end, y + y_way, y_end + y_span
            else:
                length, x, x_end = x_end, x + x_way, x_end + x_span
    return lengths, met


@kernel
def _between(place: float, size: int) -> tuple[np.uint64, np.uint64, np.float32]:
    """Unsigned, so that no index is checked for counting from the end."""
    place = min(max(place, 0.0), size - 1.0)
    return np.uint64(int(place)), np.uint64(min(int(place) + 1, size - 1)), np.float32(place - int(place))


@kernel
def _profile(grey: np.ndarray, points: np.ndarray, steps: np.ndarray, places: np.ndarray) -> np.ndarray:
    """`places` has a row for each ray, or one for all."""
    values = np.empty((len(points), places.shape[1]), np.float32)
    for ray in range(len(points)):
        for k in range(places.shape[1]):
            place = places[min(ray, len(places) - 1), k]
            z0, z1, dz = _between(points[ray, 0] + place * steps[ray, 0], grey.shape[0])
            y0, y1, dy = _between(points[ray, 1] + place * steps[ray, 1], grey.shape[1])
            x0, x1, dx = _between(points[ray, 2] + place * steps[ray, 2], grey.shape[2])
            a = grey[z0, y0, x0] + dx * (grey[z0, y0, x1] - grey[z0, y0, x0])
            b = grey[z0, y1, x0] + dx * (grey[z0, y1, x1] - grey[z0, y1, x0])
            c = grey[z1, y0, x0] + dx * (grey[z1, y0, x1] - grey[z1, y0, x0])
            d = grey[z1, y1, x0] + dx * (grey[z1, y1, x1] - grey[z1, y1, x0])
            a, c = a + dy * (b - a), c + dy * (d - c)
            values[ray, k] = a + dz * (c - a)
    return values
