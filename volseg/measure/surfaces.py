"""A smooth, closed surface around each structure, which keeps its volume and stays out of its neighbours."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from vtkmodules.util.numpy_support import numpy_to_vtk, vtk_to_numpy
from vtkmodules.vtkCommonDataModel import vtkImageData
from vtkmodules.vtkFiltersCore import vtkFlyingEdges3D, vtkWindowedSincPolyDataFilter

from volseg.core.errors import VolsegError
from volseg.core.labelmap import LabelMap, Structure
from volseg.core.volume import Box
from volseg.measure.decimation import decimate
from volseg.measure.moments import Moments, find_moments
from volseg.measure.shells import keep_apart, kept_shells
from volseg.measure.voxels import Voxels
from volseg.workspace import memory
from volseg.workspace.blocks import grown, read
from volseg.workspace.parallel import kernel, thread_map, usable_cores

PASS_BAND, ITERATIONS = 0.01, 30
"""Of the windowed sinc filter: enough to take the terraces out of 3 mm slices."""
MOST_SHIFT = 0.48
"""How far smoothing may move a vertex along an axis, in voxels. At a half, a wall one voxel thick could close up."""
KEPT_AREA = 0.4
"""Smoothing that leaves a point less than this share of its area is pinching off a wire, not taking out a step."""
STACK_VOXELS = 1 << 18
"""Small structures go through VTK together, stacked up to this size: a call costs more than a grain's surface."""
BOX_BYTES = 8
"""What a surface takes to make, for each voxel of its box."""
MARGIN = 3
"""Voxels round a structure's box that tell where its neighbours are."""


@dataclass(frozen=True)
class Meshing:
    """How surfaces are made.

    Attributes
    ----------
    cavities
        Keep the walls of voids as inner shells.
    smoothing
        From 0, for none, through the usual 1, to 2.
    triangles
        Reduce each surface to about this many.
    """

    cavities: bool = False
    smoothing: float = 1.0
    triangles: int | None = None

    def __post_init__(self) -> None:
        if not 0 <= self.smoothing <= 2:
            raise VolsegError(f"the smoothing must lie between 0 and 2, not {self.smoothing}")
        if self.triangles is not None and self.triangles < 4:
            raise VolsegError(f"a closed surface needs at least 4 triangles, not {self.triangles}")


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


def surfaces(labelmap: LabelMap, **meshing: Any) -> Iterator[tuple[Structure, Surface]]:
    """Each structure with its surface, which is closed at the scan's border too. The options are `Meshing`'s."""
    voxels = Voxels.of(labelmap)
    moments = find_moments(voxels, labelmap.workspace)
    stacks, at_once = list(_stacks(labelmap, moments.boxes())), 4 * usable_cores()
    largest = (moments.high - moments.low + 1).prod(axis=1).max(initial=0)
    memory.require(BOX_BYTES * largest, "the surface of the largest structure", "separate a part of it with --box")
    wrap = partial(_wrap, voxels, moments, Meshing(**meshing))
    for start in range(0, len(stacks), at_once):  # so that not all surfaces are in memory together
        for finished in thread_map(wrap, stacks[start : start + at_once]):
            yield from finished


def _stacks(labelmap: LabelMap, boxes: list[Box]) -> Iterator[list[tuple[Structure, Box]]]:
    stack: list[tuple[Structure, Box]] = []
    slot = [0, 0, 0]
    for structure, box in zip(labelmap.structures, boxes, strict=True):
        shape = [axis.stop - axis.start + 2 for axis in box]
        slot = list(map(max, slot, shape))
        if stack and (len(stack) + 1) * math.prod(slot) > STACK_VOXELS:
            yield stack
            stack, slot = [], shape
        stack.append((structure, box))
    if stack:
        yield stack


def _wrap(
    voxels: Voxels, moments: Moments, meshing: Meshing, stack: list[tuple[Structure, Box]]
) -> list[tuple[Structure, Surface]]:
    """Works in x, y, z indices, where a step is as high on every axis, and places the surfaces last."""
    structures, boxes = zip(*stack, strict=True)
    rows = np.searchsorted(voxels.numbers, [structure.label for structure in structures])
    low, shapes = moments.low[rows], moments.high[rows] - moments.low[rows] + 1 + 2 * MARGIN
    sides = np.zeros((len(stack), *shapes.max(axis=0)), np.int8)  # 1 for the structure, -1 for any other
    for side, structure, box, (depth, height, width) in zip(sides, structures, boxes, shapes.tolist(), strict=True):
        labels = read(voxels.labels, grown(box, MARGIN), beyond="constant")
        side[:depth, :height, :width] = 2 * (labels == structure.label).view(np.int8) - (labels > 0).view(np.int8)
    inner = (slice(None), *[slice(MARGIN - 1, 1 - MARGIN)] * 3)
    owners, rough, smooth, triangles = _contour((sides[inner] > 0).view(np.uint8), meshing.smoothing)
    kept, left_out = kept_shells(rough + (low[:, ::-1] - 1)[owners], triangles, rows[owners], moments, meshing.cavities)
    triangles = (np.cumsum(kept, dtype=np.int32) - 1)[triangles[kept[triangles[:, 0]]]]
    owners, rough, smooth = owners[kept], rough[kept], smooth[kept]
    starts = np.searchsorted(owners, np.arange(len(stack) + 1))

    # Smoothing shrinks what is small or thin: hold it back where it would take most of the area, and make up the rest.
    before, after = _area_normals(rough, triangles), _area_normals(smooth, triangles)
    trust = (_dots(before, after) / (KEPT_AREA * _dots(before, before))).clip(0, 1)
    points = rough + trust[:, None] * (smooth - rough).clip(-MOST_SHIFT, MOST_SHIFT)
    outward = unit(before + after)
    volumes = moments.sizes[rows] - left_out[rows]
    for _ in range(2):  # a second time, for what a structure gave up to its neighbours
        points += _offsets_for_volumes(points, triangles, outward, starts[:-1], volumes)[owners, None] * outward
        keep_apart(points, outward, _dots(points - rough, outward), owners, sides, MARGIN - 1)

    affine = voxels.grid.affine
    points = (points + (low[:, ::-1] - 1).take(owners, axis=0)) @ affine[:3, :3].T + affine[:3, 3]
    if meshing.triangles:
        points, triangles, owners = decimate(points, triangles, owners, meshing.triangles)
        starts = np.searchsorted(owners, np.arange(len(stack) + 1))
    triangle_owners = owners[triangles[:, 0]]
    triangles = (triangles[:, ::-1] if np.linalg.det(affine) < 0 else triangles) - starts[triangle_owners, None]
    parts = np.split(triangles.astype(np.int32), np.searchsorted(triangle_owners, np.arange(1, len(stack))))
    return list(zip(structures, map(Surface, np.split(points, starts[1:-1]), parts), strict=True))


def _contour(masks: np.ndarray, smoothing: float) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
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
    smoother.SetPassBand(PASS_BAND**smoothing)
    smoother.SetNumberOfIterations(round(ITERATIONS * smoothing**2))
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
