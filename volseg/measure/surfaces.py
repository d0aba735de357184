"""A smooth, closed surface around each structure, with the same volume as its voxels."""

from __future__ import annotations

import math
from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from vtkmodules.util.numpy_support import numpy_to_vtk, vtk_to_numpy
from vtkmodules.vtkCommonDataModel import vtkImageData
from vtkmodules.vtkFiltersCore import vtkFlyingEdges3D, vtkWindowedSincPolyDataFilter

from volseg.measure.moments import index_boxes
from volseg.workspace.parallel import kernel, thread_map, usable_cores

if TYPE_CHECKING:
    from volseg.core.labelmap import LabelMap, Structure
    from volseg.core.volume import Box

PASS_BAND, ITERATIONS = 0.01, 30
"""Of the windowed sinc filter: enough to take the terraces out of 3 mm slices."""
MOST_SHIFT = 0.48
"""How far smoothing may move a vertex along an axis, in voxels. At a half, a wall one voxel thick could close up."""
KEPT_AREA = 0.4
"""Smoothing that leaves a point less than this share of its area is pinching off a wire, not taking out a step."""
STACK_VOXELS = 1 << 18
"""Small structures go through VTK together, stacked up to this size: a call costs more than a grain's surface."""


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
    stacks, at_once = list(_stacks(labelmap)), 4 * usable_cores()
    for start in range(0, len(stacks), at_once):  # so that not all surfaces are in memory together
        for finished in thread_map(partial(_wrap, labelmap), stacks[start : start + at_once]):
            yield from finished


def _stacks(labelmap: LabelMap) -> Iterator[list[tuple[Structure, Box]]]:
    stack: list[tuple[Structure, Box]] = []
    slot = [0, 0, 0]
    for structure, box in zip(labelmap.structures, index_boxes(labelmap), strict=True):
        shape = [axis.stop - axis.start + 2 for axis in box]
        slot = list(map(max, slot, shape))
        if stack and (len(stack) + 1) * math.prod(slot) > STACK_VOXELS:
            yield stack
            stack, slot = [], shape
        stack.append((structure, box))
    if stack:
        yield stack


def _wrap(labelmap: LabelMap, stack: list[tuple[Structure, Box]]) -> list[tuple[Structure, Surface]]:
    """Works in x, y, z indices, where a step is as high on every axis, and places the surfaces last."""
    structures, boxes = zip(*stack, strict=True)
    low, high = np.array([[(axis.start, axis.stop) for axis in box] for box in boxes]).transpose(2, 0, 1)
    masks = np.zeros((len(stack), *(high - low).max(axis=0) + 2), np.uint8)
    for mask, (structure, box), (depth, rows, columns) in zip(masks, stack, (high - low).tolist(), strict=True):
        mask[1 : depth + 1, 1 : rows + 1, 1 : columns + 1] = labelmap.labels[box] == structure.label
    owners, rough, smooth, triangles = _contour(masks)
    starts = np.searchsorted(owners, np.arange(len(stack) + 1))

    # Smoothing shrinks what is small or thin: hold it back where it would take most of the area, and make up the rest.
    before, after = _area_normals(rough, triangles), _area_normals(smooth, triangles)
    trust = (_dots(before, after) / (KEPT_AREA * _dots(before, before))).clip(0, 1)
    points = rough + trust[:, None] * (smooth - rough).clip(-MOST_SHIFT, MOST_SHIFT)
    outward = unit(before + after)
    offsets = _offsets_for_volumes(points, triangles, outward, starts[:-1], np.array([s.voxels for s in structures]))
    points += offsets[owners, None] * outward

    affine = labelmap.grid.affine
    points = (points + (low[:, ::-1] - 1).take(owners, axis=0)) @ affine[:3, :3].T + affine[:3, 3]
    triangle_owners = owners[triangles[:, 0]]
    triangles = (triangles[:, ::-1] if np.linalg.det(affine) < 0 else triangles) - starts[triangle_owners, None]
    parts = np.split(triangles.astype(np.int32), np.searchsorted(triangle_owners, np.arange(1, len(stack))))
    return list(zip(structures, map(Surface, np.split(points, starts[1:-1]), parts), strict=True))


def _contour(masks: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Each point's mask, its place in that mask before and after smoothing, and the triangles, all in mask order."""
    count, depth, rows, columns = masks.shape
    image = vtkImageData()
    image.SetDimensions(columns, rows, count * depth)
    image.GetPointData().SetScalars(numpy_to_vtk(masks.ravel()))
    contour = vtkFlyingEdges3D()
    contour.SetInputData(image)
    contour.SetValue(0, 0.5)
    contour.ComputeNormalsOff()
    contour.ComputeScalarsOff()
    contour.Update()
    mesh = contour.GetOutput()
    rough = vtk_to_numpy(mesh.GetPoints().GetData())
    owners = rough[:, 2].astype(np.int64) // depth
    rough[:, 2] -= owners * depth  # in VTK's array, whose single precision is too coarse far up the stack
    mesh.GetPoints().Modified()
    smoother = vtkWindowedSincPolyDataFilter()
    smoother.SetInputData(mesh)
    smoother.SetPassBand(PASS_BAND)
    smoother.SetNumberOfIterations(ITERATIONS)
    smoother.NormalizeCoordinatesOn()
    smoother.Update()
    smooth = vtk_to_numpy(smoother.GetOutput().GetPoints().GetData())
    triangles = vtk_to_numpy(mesh.GetPolys().GetConnectivityArray()).reshape(-1, 3)
    return owners, rough.astype(float), smooth.astype(float), triangles.astype(np.int32)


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


def _offsets_for_volumes(
    points: np.ndarray, triangles: np.ndarray, outward: np.ndarray, starts: np.ndarray, volumes: np.ndarray
) -> np.ndarray:
    """How far to move each surface outward for it to enclose its volume. Its points begin at `starts`."""
    # The volume is a cubic in the offset, and a point's summed normal is six times the volume's gradient there.
    by_points, by_outward = _area_normals(points, triangles), _area_normals(outward, triangles)
    terms = (points, by_points, 18), (outward, by_points, 6), (points, by_outward, 6), (outward, by_outward, 18)
    constant, linear, square, cube = (np.add.reduceat(_dots(a, b), starts) / divisor for a, b, divisor in terms)
    offsets = np.where(constant < volumes, 0, -MOST_SHIFT)
    for step in 0.5 ** np.arange(1, 18):
        trial = offsets + step
        offsets = np.where(constant + trial * (linear + trial * (square + trial * cube)) < volumes, trial, offsets)
    return offsets
