"""What makes an image a label map, and how it lies on a scan."""

from __future__ import annotations

from pathlib import Path

import numpy as np

from volseg.core.errors import VolsegError, import_extra
from volseg.core.volume import Grid
from volseg.io.inputs.geometry import grid_of
from volseg.io.inputs.source import Source, check_memory

ON_A_VOXEL = 0.02
"""Voxels. Grids whose centres are nearer than this coincide but for the digits in their headers."""


def as_labels(array: np.ndarray) -> np.ndarray:
    """The same values in the narrowest unsigned type."""
    low, high = array.min(), array.max()
    if not (0 <= low <= high < 2**32) or (array.dtype.kind == "f" and any((plane % 1).any() for plane in array)):
        raise VolsegError(f"is no label map: it holds values from {low:g} to {high:g}, not whole numbers from 0 up")
    return array.astype(np.min_scalar_type(int(high)), copy=False)


def onto(labels: np.ndarray, source: Source, grid: Grid) -> np.ndarray:
    """Labels on a scan's grid. They may be stored flipped, with axes swapped, or cropped, as editors save them."""
    own = source.grid
    unplaced = not source.placed and (not own.spacing_known or np.allclose(own.spacing, grid.spacing, rtol=1e-3))
    difference = own.difference(grid)
    if difference is None or (own.shape == grid.shape and unplaced):
        return labels

    corners = np.vstack([np.zeros(3), np.diag(own.shape)])
    found = grid.to_indices(own.to_points(corners))
    steps = np.round((found[1:] - found[0]) / np.array(own.shape)[:, None]).astype(int)
    first = np.round(found[0]).astype(int)
    aligned = np.array_equal(abs(steps) @ abs(steps).T, np.eye(3))
    if source.placed and aligned and np.abs(first + corners @ steps - found).max() < ON_A_VOXEL:
        labels = np.flip(labels, tuple(np.flatnonzero(steps.sum(1) < 0))).transpose(abs(steps).argmax(0))
        start = np.minimum(first, first + np.subtract(own.shape, 1) @ steps)
        if (start >= 0).all() and (start + labels.shape <= grid.shape).all():
            margins = np.column_stack([start, grid.shape - start - labels.shape])
            return np.ascontiguousarray(np.pad(labels, margins))
    raise VolsegError(f"does not lie on the scan's grid: {difference}")


def open_dicom_seg(path: Path) -> Source | None:
    """A DICOM segmentation, or None if the file is something else."""
    import pydicom

    if pydicom.dcmread(path, force=True, specific_tags=["Modality"]).get("Modality") != "SEG":
        return None
    segmentation = import_extra("highdicom", "dicom-seg").seg.segread(path)
    geometry = segmentation.get_volume_geometry()
    if geometry is None:
        raise VolsegError("its slices are tilted or uneven; save the labels as .seg.nrrd or .nii.gz to read them back")
    names = {int(segment.SegmentNumber): str(segment.SegmentLabel) for segment in segmentation.SegmentSequence}
    grid, dtype = grid_of(geometry.spatial_shape, geometry.affine[:, [2, 1, 0, 3]]), np.min_scalar_type(max(names))
    check_memory(grid.shape, dtype)

    def slices(start: int, stop: int) -> np.ndarray:
        return segmentation.get_volume(combine_segments=True, skip_overlap_checks=True).array

    return Source("DICOM SEG", (path,), grid, dtype, slices, by_range=False, names=names)
