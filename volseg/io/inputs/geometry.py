"""Put slices that are skewed, tilted or unevenly spaced on a rectangular grid."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from volseg.core.errors import VolsegError
from volseg.core.volume import Grid
from volseg.io.inputs.choosing import listing
from volseg.io.inputs.repairs import repaired
from volseg.io.inputs.source import Source, by
from volseg.workspace.parallel import thread_map

MOST_MISPLACED = 0.5
"""Voxels. A skew that moves no voxel further is squared up in the header, and the voxels are kept as they are."""
MOST_UNEVEN = 0.2
"""Voxels. Rounded positions stay below this; one missing slice moves some by a third or more."""
ROUNDING = 0.02
"""Voxels. A misplacement that comes from the digits in a header, and is not worth a note."""
FINE_GAPS = 0.1
"""Uneven slices are resampled at this quantile of their gaps: the finest that is more than a stray overlap."""
MISSING = 1.5
"""A gap this many times as wide as one beside it has lost a slice, or begins a coarser part."""
HOLE = 5
"""A gap this many times as wide as those beside it was not scanned, and is left empty."""
SKEW = 1e-5
"""A cosine between axes that ITK still takes for a right angle."""


def is_square(affine: np.ndarray) -> bool:
    """Whether the axes of a matrix from index to point are at right angles."""
    with np.errstate(all="ignore"):
        direction = affine[:3, :3] / np.linalg.norm(affine[:3, :3], axis=0)
        return np.allclose(direction.T @ direction, np.eye(3), rtol=0, atol=SKEW)


def grid_of(shape: tuple[int, ...], affine: ArrayLike, spacing_known: bool = True) -> Grid:
    """The grid with a given matrix from (x, y, z) index to point."""
    matrix = np.asarray(affine, float)[:3]
    spacing = np.linalg.norm(matrix[:, :3], axis=0)
    if not (np.isfinite(matrix).all() and spacing.all() and abs(np.linalg.det(matrix[:, :3] / spacing)) > 0.01):
        raise VolsegError(f"its header gives no usable voxel size and orientation (voxels of {by(spacing)})")
    return Grid(shape, spacing, tuple(matrix[:, 3] + 0.0), matrix[:, :3] / spacing + 0.0, spacing_known)


def rectangular(source: Source, *, labels: bool = False) -> Source:
    """The same scan on an even grid with right angles. Labels are never blended."""
    grid, depth = source.grid, source.grid.shape[0]
    even = grid.to_points(np.arange(depth)[:, None] * [1, 0, 0])
    origins = even if source.origins is None else source.origins
    uneven = np.abs(grid.to_indices(origins) - grid.to_indices(even)).max() > MOST_UNEVEN
    square, misplaced = _squared(grid)
    if not uneven and misplaced <= MOST_MISPLACED:
        note = f"Its axes are slightly skewed, and were squared up: no voxel moves by over {misplaced:.2f} of its size."
        return replace(source, grid=square, origins=None).noting(*[note] * (misplaced > ROUNDING))

    resampler = _Resampler(source, origins, labels)
    notes = source.notes + resampler.notes()
    source = replace(source, by_range=False, origins=None, nifti_place=None)
    return replace(source, grid=resampler.grid, slices=resampler.slices, notes=notes)


def _squared(grid: Grid) -> tuple[Grid, float]:
    """The nearest grid with right angles, and the furthest that a voxel moves to it, in voxels."""
    direction = np.reshape(grid.direction, (3, 3))
    if np.allclose(direction.T @ direction, np.eye(3), rtol=0, atol=1e-6):
        return grid, 0.0
    # Long axes keep their direction best, and the centre stays where it is.
    extent = np.multiply(grid.shape[::-1], grid.spacing)
    left, _, right = np.linalg.svd(direction * (extent / extent.max()) ** 2)
    square = replace(grid, direction=tuple((left @ right).ravel()))
    centre = np.subtract(grid.shape, 1) / 2
    square = replace(square, origin=tuple(square.origin + grid.to_points(centre) - square.to_points(centre)))
    corners = 2 * centre * list(np.ndindex(2, 2, 2))
    return square, float(np.abs(square.to_indices(grid.to_points(corners)) - corners).max())


class _Resampler:
    """Shifts each slice within its own plane, then blends the two slices on either side of each new one."""

    def __init__(self, source: Source, origins: np.ndarray, labels: bool) -> None:
        self.source, self.labels = source, labels
        stored = source.grid
        axes, triangle = np.linalg.qr(stored.affine[:3, :3])
        axes *= np.sign(np.diag(triangle))  # x stays, y is in the slices' plane, and z is normal to it
        self.in_plane = (axes.T @ stored.affine[:3, :2])[:2]
        self.places = (origins - origins[0]) @ axes
        self.gaps, self.first_height = np.diff(self.places[:, 2]), origins[0] @ axes[:, 2]

        pixel = np.diag(self.in_plane)
        corners = (np.subtract(stored.shape[:0:-1], 1) * list(np.ndindex(2, 2))) @ self.in_plane.T
        self.low = np.round((self.places[:, :2].min(0) + corners.min(0)) / pixel) * pixel
        columns, rows = np.round((self.places[:, :2].max(0) + corners.max(0) - self.low) / pixel) + 1
        step = np.quantile(self.gaps, FINE_GAPS, method="lower") if self.gaps.size else abs(triangle[2, 2])
        count = round(self.places[-1, 2] / step)
        spacing = (*pixel, self.places[-1, 2] / count if count else step)
        origin = origins[0] + axes[:, :2] @ self.low
        self.grid = Grid((count + 1, rows, columns), spacing, origin, tuple(axes.ravel()), stored.spacing_known)

        beside = np.pad(self.gaps, 1, constant_values=step)
        self.holes = self.gaps > HOLE * np.maximum(beside[:-2], beside[2:])
        beside[[0, -1]] = np.inf
        self.missing = self.gaps > MISSING * np.minimum(beside[:-2], beside[2:])

    def notes(self) -> tuple[str, ...]:
        faults = []
        drift = np.ptp(self.places[:, :2], axis=0)
        if (drift > MOST_UNEVEN * np.diag(self.in_plane)).any():
            faults.append(f"tilted by {np.degrees(np.arctan2(np.hypot(*drift), self.places[-1, 2])):.1f} degrees")
        if self.gaps.size and np.ptp(self.gaps) > 0.01 * self.gaps.max():
            faults.append(f"uneven or missing ({self.gaps.min():.3g} to {self.gaps.max():.3g} mm apart)")
        note = (
            f"Its slices are {' and '.join(faults) or 'skewed'}, so it was resampled to true geometry: "
            f"{by(self.grid.shape[::-1])} voxels of {by(self.grid.spacing)} mm."
        )
        holes = [
            f"A stretch of {self.gaps[k]:.3g} mm has no slices, and was left empty: {self._between(k)}."
            for k in np.flatnonzero(self.holes)
        ]
        wide = [self._between(k) for k in np.flatnonzero(self.missing & ~self.holes)]
        return (
            note,
            *holes,
            *[f"Slices are missing or further apart {listing(wide, '; ')}."] * bool(wide),
        )

    def _between(self, gap: np.integer) -> str:
        """Files are not named, since their names may hold the patient's."""
        low, high = self.first_height + self.places[gap : gap + 2, 2]
        return f"between slices {gap + 1} and {gap + 2}, at {low:.6g} and {high:.6g} mm"

    def slices(self, start: int, stop: int) -> np.ndarray:
        stored = self.source.read()
        if not self.labels:  # padding and NaN would bleed into their neighbours
            stored, self.source.repairs[:] = repaired(stored, self.source.modality, in_place=True)
        empty = 0 if self.labels else float(np.quantile(stored[:, ::4, ::4], 0.01, method="lower"))
        result = np.empty((stop - start, *self.grid.shape[1:]), stored.dtype)
        heights = np.arange(start, stop) * self.grid.spacing[2]
        fractional = np.interp(heights, self.places[:, 2], np.arange(len(stored))).round(4)

        def fill(index: int) -> None:
            below, part = int(fractional[index]), float(fractional[index] % 1)
            nearest = below + (part > 0.5)
            in_hole = part > 0 and self.holes[below]
            if in_hole and abs(heights[index] - self.places[nearest, 2]) > self.grid.spacing[2] / 2:
                result[index] = empty
            elif self.labels or in_hole or part == 0:
                result[index] = self._rounded(self._shifted(stored, nearest, empty))
            else:
                lower, upper = (self._shifted(stored, below + k, empty) for k in (0, 1))
                result[index] = self._rounded(lower + part * (upper - lower))

        thread_map(fill, range(len(result)))
        return result

    def _rounded(self, plane: np.ndarray) -> np.ndarray:
        return plane if self.source.dtype.kind == "f" else plane.round()

    def _shifted(self, stored: np.ndarray, index: int, empty: float) -> np.ndarray:
        """One slice on the new grid's rows and columns."""
        import SimpleITK as sitk

        pixel = np.diag(self.in_plane)
        image = sitk.GetImageFromArray(stored[index])
        image.SetOrigin(((self.places[index, :2] - self.low) / pixel).round(4).tolist())
        image.SetDirection((self.in_plane / pixel[:, None]).ravel().tolist())
        resample = sitk.ResampleImageFilter()
        resample.SetSize(self.grid.shape[:0:-1])
        resample.SetInterpolator(sitk.sitkNearestNeighbor if self.labels else sitk.sitkLinear)
        resample.SetOutputPixelType(sitk.sitkFloat64)
        resample.SetDefaultPixelValue(empty)
        resample.SetNumberOfThreads(1)
        return sitk.GetArrayFromImage(resample.Execute(image))
