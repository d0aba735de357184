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
KEPT_AREA = 0.4
"""Smoothing that leaves a point less than this share of its area is pinching off a wire, not taking out a step."""
BATCH = 256
"""Structures whose surfaces are held in memory at once."""


class Surface(NamedTuple):
    """Points (n, 3) in LPS millimetres, and triangles (m, 3) that run anticlockwise seen from outside."""

    points: np.ndarray
    triangles: np.ndarray

    def normals(self) -> np.ndarray:
        """The outward unit normal at each point."""
        return unit(_area_normals(self.points, self.triangles))


def unit(vectors: np.ndarray) -> np.ndarray:
    """Vectors (n, 3) at length 1; one of no length stays 0."""
    return vectors / np.maximum(np.sqrt(_dots(vectors, vectors)), 1e-300)[:, None]


def _dots(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return np.einsum("ij,ij->i", a, b)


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
    smooth = vtk_to_numpy(smoother.GetOutput().GetPoints().GetData()).astype(float)

    # Smoothing shrinks what is small or thin: hold it back where it would take most of the area, and make up the rest.
    before, after = _area_normals(rough, triangles), _area_normals(smooth, triangles)
    trust = (_dots(before, after) / (KEPT_AREA * _dots(before, before))).clip(0, 1)
    points = rough + trust[:, None] * (smooth - rough).clip(-MOST_SHIFT, MOST_SHIFT)
    outward = unit(before + after)
    return Surface(points + _offset_for_volume(points, triangles, outward, voxels) * outward, triangles)


@kernel
def _area_normals(points: np.ndarray, triangles: np.ndarray) -> np.ndarray:
    """For each point, the summed normals of its triangles, each as long as twice the triangle's area."""
    sums = np.zeros(points.shape)
    for triangle in range(len(triangles)):
        a, b, c = triangles[triangle, 0], triangles[triangle, 1], triangles[triangle, 2]
        for axis, u, v in ((0, 1, 2), (1, 2, 0), (2, 0, 1)):
            normal = (points[b, u] - points[a, u]) * (points[c, v] - points[a, v])
            normal -= (points[b, v] - points[a, v]) * (points[c, u] - points[a, u])
            sums[a, axis] += normal
            sums[b, axis] += normal
            sums[c, axis] += normal
    return sums


def _offset_for_volume(points: np.ndarray, triangles: np.ndarray, outward: np.ndarray, volume: float) -> float:
    """How far to move the points outward for the surface to enclose this volume."""
    # The volume is a cubic in the offset, and a point's summed normal is six times the volume's gradient there.
    by_points, by_outward = _area_normals(points, triangles), _area_normals(outward, triangles)
    constant, linear = np.vdot(points, by_points) / 18, np.vdot(outward, by_points) / 6
    square, cube = np.vdot(points, by_outward) / 6, np.vdot(outward, by_outward) / 18
    low, high = (0.0, 1.0) if constant < volume else (-MOST_SHIFT, 0.0)
    while high - low > 1e-5:
        middle = (low + high) / 2
        too_small = constant + middle * (linear + middle * (square + middle * cube)) < volume
        low, high = (middle, high) if too_small else (low, middle)
    return low
