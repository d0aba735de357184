"""A smooth, closed surface around each structure, with the same volume as its voxels."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from vtkmodules.util.numpy_support import numpy_to_vtk, vtk_to_numpy
from vtkmodules.vtkCommonDataModel import vtkImageData
from vtkmodules.vtkFiltersCore import vtkFlyingEdges3D, vtkWindowedSincPolyDataFilter

from volseg.measure.moments import index_boxes
from volseg.parallel import kernel, thread_map

if TYPE_CHECKING:
    from volseg.labelmap import LabelMap, Structure
    from volseg.volume import Box

PASS_BAND, ITERATIONS = 0.01, 30
"""Of the windowed sinc filter: enough to take the terraces out of 3 mm slices."""
MOST_SHIFT = 0.48
"""How far smoothing may move a vertex along an axis, in voxels. At a half, a wall one voxel thick could close up."""
BATCH = 256
"""Structures whose surfaces are held in memory at once."""


class Surface(NamedTuple):
    """Points (n, 3) in LPS millimetres, and triangles (m, 3) that run anticlockwise seen from outside."""

    points: np.ndarray
    triangles: np.ndarray

    def normals(self) -> np.ndarray:
        """The outward unit normal at each point."""
        sums = np.zeros_like(self.points)
        _add_normals(self.points, self.triangles, sums)
        return unit(sums)


def unit(vectors: np.ndarray) -> np.ndarray:
    """Vectors (n, 3) at length 1; one of no length stays 0."""
    return vectors / np.maximum(np.sqrt(np.einsum("ij,ij->i", vectors, vectors)), 1e-300)[:, None]


def surfaces(labelmap: LabelMap) -> Iterator[tuple[Structure, Surface]]:
    """Each structure with its surface, which is closed at the scan's border too."""
    labels, affine = labelmap.labels, labelmap.grid.affine
    mirrored = np.linalg.det(affine) < 0

    def place(job: tuple[Structure, Box]) -> tuple[Structure, Surface]:
        structure, box = job
        mask = np.zeros([axis.stop - axis.start + 2 for axis in box], np.uint8)
        mask[1:-1, 1:-1, 1:-1] = labels[box] == structure.label
        points, triangles = _wrap(mask, structure.voxels)
        points += [axis.start - 1 for axis in box[::-1]]
        triangles = triangles[:, ::-1].copy() if mirrored else triangles
        return structure, Surface(points @ affine[:3, :3].T + affine[:3, 3], triangles)

    jobs = list(zip(labelmap.structures, index_boxes(labelmap), strict=True))
    for start in range(0, len(jobs), BATCH):
        yield from thread_map(place, jobs[start : start + BATCH])


def _wrap(mask: np.ndarray, voxels: int) -> Surface:
    """The surface of a mask with an empty rim, in x, y, z indices: there a step is as high on every axis."""
    image = vtkImageData()
    image.SetDimensions(mask.shape[::-1])
    image.GetPointData().SetScalars(numpy_to_vtk(mask.ravel()))
    contour = vtkFlyingEdges3D()
    contour.SetInputData(image)
    contour.SetValue(0, 0.5)
    contour.ComputeNormalsOff()
    contour.ComputeScalarsOff()
    smoother = vtkWindowedSincPolyDataFilter()
    smoother.SetInputConnection(contour.GetOutputPort())
    smoother.SetPassBand(PASS_BAND)
    smoother.SetNumberOfIterations(ITERATIONS)
    smoother.NormalizeCoordinatesOn()
    smoother.Update()
    triangles = vtk_to_numpy(contour.GetOutput().GetPolys().GetConnectivityArray()).reshape(-1, 3).astype(np.int32)
    rough = vtk_to_numpy(contour.GetOutput().GetPoints().GetData()).astype(float)
    points = rough + (vtk_to_numpy(smoother.GetOutput().GetPoints().GetData()) - rough).clip(-MOST_SHIFT, MOST_SHIFT)

    # Smoothing shrinks what is small or thin. Where it has left little, the rough surface says which way is out.
    outward = np.zeros_like(points)
    _add_normals(points, triangles, outward)
    _add_normals(rough, triangles, outward)
    outward = unit(outward)
    return Surface(points + _offset_for_volume(points, triangles, outward, voxels) * outward, triangles)


@kernel
def _corner(points: np.ndarray, index: int) -> tuple[float, float, float]:
    return points[index, 0], points[index, 1], points[index, 2]


@kernel
def _cross(a: tuple[float, ...], b: tuple[float, ...]) -> tuple[float, float, float]:
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]


@kernel
def _add_normals(points: np.ndarray, triangles: np.ndarray, sums: np.ndarray) -> None:
    """Add the normals of the triangles around each point, weighted by area."""
    for triangle in range(len(triangles)):
        for k in range(3):
            # Around a point, the cross products of the opposite edges' ends add up to just that.
            a, b = triangles[triangle, (k + 1) % 3], triangles[triangle, (k + 2) % 3]
            normal = _cross(_corner(points, a), _corner(points, b))
            for axis in range(3):
                sums[triangles[triangle, k], axis] += normal[axis]


def _offset_for_volume(points: np.ndarray, triangles: np.ndarray, outward: np.ndarray, volume: float) -> float:
    """How far to move the points outward for the surface to enclose this volume."""
    # The volume is a cubic in the offset, and a point's summed normal is six times the volume's gradient there.
    by_points, by_outward = np.zeros((2, *points.shape))
    _add_normals(points, triangles, by_points)
    _add_normals(outward, triangles, by_outward)
    constant, linear = np.vdot(points, by_points) / 18, np.vdot(outward, by_points) / 6
    square, cube = np.vdot(points, by_outward) / 6, np.vdot(outward, by_outward) / 18
    low, high = (0.0, 1.0) if constant < volume else (-MOST_SHIFT, 0.0)
    while high - low > 1e-5:
        middle = (low + high) / 2
        too_small = constant + middle * (linear + middle * (square + middle * cube)) < volume
        low, high = (middle, high) if too_small else (low, middle)
    return low
