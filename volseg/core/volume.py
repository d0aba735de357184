"""The scan: an array, and where it lies in space.

Arrays and indices are z, y, x. Points, spacings and directions are x, y, z in LPS millimetres, as in ITK.
`Grid` is the one place that converts between the two.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from volseg.core.errors import VolsegError

if TYPE_CHECKING:
    import pyvista as pv
    import SimpleITK as sitk

Box = tuple[slice, ...]
"""A part of an array: one slice per axis, with explicit starts and stops."""


class StoredPlace(NamedTuple):
    """How a file spells a grid. Labels that spell it alike lie on their scan in every program."""

    format: str
    unit: float
    """Its length in millimetres."""
    nifti: bytes | None
    """A NIfTI header with the file's qform, sform and unit."""


@dataclass(frozen=True)
class Grid:
    """Where the voxels of an array lie.

    Attributes
    ----------
    shape
        Voxels along z, y, x.
    spacing
        Voxel size along x, y, z, in millimetres.
    origin
        Centre of the first voxel.
    direction
        A 3 x 3 matrix, row by row, whose columns are the directions of the x, y and z index.
    spacing_known
        False if the file gave no voxel size: the spacing is then 1, and lengths are in voxels.
    """

    shape: tuple[int, ...]
    spacing: tuple[float, ...] = (1.0, 1.0, 1.0)
    origin: tuple[float, ...] = (0.0, 0.0, 0.0)
    direction: tuple[float, ...] = (1.0, 0.0, 0.0, 0.0, 1.0, 0.0, 0.0, 0.0, 1.0)
    spacing_known: bool = True
    stored: ClassVar[StoredPlace | None] = None
    """Set on a grid that was read from a file. It is no field, so a grid that is made from that one has none."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "shape", tuple(int(n) for n in self.shape))
        for name in ("spacing", "origin", "direction"):
            object.__setattr__(self, name, tuple(float(v) for v in np.ravel(getattr(self, name))))
        if len(self.shape) != 3 or 0 in self.shape:
            raise VolsegError(f"a scan needs three axes that are not empty, but its shape is {self.shape}")
        if len(self.spacing) != 3 or not all(0 < s < np.inf for s in self.spacing):
            raise VolsegError(f"the spacing must be three positive numbers (x, y, z), not {self.spacing}")

    @property
    def steps(self) -> np.ndarray:
        """Voxel size along the array's axes, z, y, x."""
        return np.array(self.spacing[::-1])

    @property
    def aspect(self) -> np.ndarray:
        """Voxel size along z, y, x, in units of the finest."""
        return self.steps / min(self.spacing)

    @property
    def unit(self) -> str:
        """Of lengths."""
        return "mm" if self.spacing_known else "voxel"

    @property
    def voxel_volume(self) -> float:
        return float(np.prod(self.spacing))

    @property
    def affine(self) -> np.ndarray:
        """The 4 x 4 matrix from an (x, y, z) index to a point."""
        matrix = np.eye(4)
        matrix[:3, :3] = np.reshape(self.direction, (3, 3)) * self.spacing
        matrix[:3, 3] = self.origin
        return matrix

    def to_points(self, indices: ArrayLike) -> np.ndarray:
        """Array indices (..., 3) as points (..., 3)."""
        return np.asarray(indices)[..., ::-1] @ self.affine[:3, :3].T + self.origin

    def to_indices(self, points: ArrayLike) -> np.ndarray:
        """Points (..., 3) as fractional array indices (..., 3)."""
        return ((np.asarray(points) - self.origin) @ np.linalg.inv(self.affine[:3, :3]).T)[..., ::-1]

    def crop(self, box: Box) -> Grid:
        """The grid of `array[box]`."""
        origin = self.to_points([s.start for s in box])
        return replace(self, shape=tuple(s.stop - s.start for s in box), origin=tuple(origin))

    def difference(self, other: Grid) -> str | None:
        """What sets another grid apart from this one, in words, or None if they are the same."""
        if self.shape != other.shape:
            return f"size {self.shape[::-1]} against {other.shape[::-1]}"
        # Headers hold single precision, so a saved grid comes back slightly changed.
        tolerances = {"spacing": 1e-4 * min(self.spacing), "origin": 1e-2 * min(self.spacing), "direction": 1e-4}
        for name, tolerance in tolerances.items():
            ours, theirs = getattr(self, name), getattr(other, name)
            if not np.allclose(ours, theirs, rtol=1e-6, atol=tolerance):
                return f"{name} {_rounded(ours)} against {_rounded(theirs)}"
        return None

    def to_sitk(self, array: np.ndarray) -> sitk.Image:
        """An array on this grid as a SimpleITK image."""
        import SimpleITK as sitk

        image = sitk.GetImageFromArray(array, isVector=False)
        image.SetSpacing(self.spacing)
        image.SetOrigin(self.origin)
        image.SetDirection(self.direction)
        return image

    def to_pyvista(self, **arrays: np.ndarray) -> pv.ImageData:
        """Arrays on this grid as the point data of a PyVista image. The first is the active one."""
        import pyvista as pv

        image = pv.ImageData(
            dimensions=self.shape[::-1],
            spacing=self.spacing,
            origin=self.origin,
            direction_matrix=np.reshape(self.direction, (3, 3)),
        )
        for name, array in arrays.items():
            image.point_data[name] = array.reshape(-1, *array.shape[3:])
        return image


def _rounded(values: tuple[float, ...]) -> str:
    return "(" + ", ".join(f"{v:.6g}" for v in values) + ")"


@dataclass(frozen=True, eq=False)
class Volume:
    """A scan.

    Attributes
    ----------
    array
        Intensities, z, y, x.
    grid
        Where they lie.
    modality
        The DICOM modality ("CT", "MR"), if the file says.
    notes
        What loading chose or repaired, one sentence each.
    files
        Every file that was read. For DICOM, the series in slice order.
    format
        The kind of file, in words ("DICOM", "NIfTI").
    """

    array: np.ndarray
    grid: Grid
    modality: str | None = None
    notes: tuple[str, ...] = ()
    files: tuple[Path, ...] = ()
    format: str | None = None

    def __post_init__(self) -> None:
        if self.array.shape != self.grid.shape:
            raise VolsegError(f"the array has shape {self.array.shape}, but its grid has {self.grid.shape}")

    @property
    def in_memory(self) -> bool:
        """False for a scan that is too large: `array` is then a stand-in of its shape and type."""
        return isinstance(self.array, np.ndarray)

    def to_sitk(self) -> sitk.Image:
        return self.grid.to_sitk(self.array)

    def to_pyvista(self) -> pv.ImageData:
        return self.grid.to_pyvista(intensity=self.array)
