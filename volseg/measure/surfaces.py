"""A smooth, closed surface around each structure, which keeps its volume and stays out of its neighbours."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from vtkmodules.util.numpy_support import numpy_to_vtk, vtk_to_numpy
from vtkmodules.vtkCommonDataModel import vtkImageData
from vtkmodules.vtkFiltersCore import vtkFlyingEdges3D

from volseg.core.errors import VolsegError
from volseg.core.labelmap import LabelMap, Structure
from volseg.measure.decimation import decimate
from volseg.measure.fairing import area_normals, faired
from volseg.measure.moments import Moments
from volseg.measure.shells import without_needless_shells
from volseg.workspace import memory
from volseg.workspace.blocks import bounds, corner, grown, overlap, whole
from volseg.workspace.parallel import kernel, thread_map, usable_cores

STACK_VOXELS = 1 << 16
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


class Surfaces(NamedTuple):
    """The surfaces of some structures, one after another.

    Attributes
    ----------
    points, triangles
        In LPS millimetres; anticlockwise, seen from outside.
    starts
        Each structure's first point and first triangle, and last the number of both: (n + 1, 2).
    """

    structures: list[Structure]
    points: np.ndarray
    triangles: np.ndarray
    starts: np.ndarray

    def normals(self) -> np.ndarray:
        """The outward unit normal at each point."""
        return unit(area_normals(self.points, self.triangles))

    def own_triangles(self) -> np.ndarray:
        """With each structure's points numbered from 0."""
        firsts = self.starts[:-1, 0].astype(np.uint32).repeat(3 * np.diff(self.starts[:, 1]))
        return self.triangles - firsts.reshape(-1, 3)


def unit(vectors: np.ndarray) -> np.ndarray:
    """Vectors (n, 3) at length 1; one of no length stays 0."""
    return vectors / np.maximum(np.sqrt(np.einsum("ij,ij->i", vectors, vectors)), 1e-300)[:, None]


def surfaces(labelmap: LabelMap, **meshing: Any) -> Iterator[Surfaces]:
    """Those of all structures in order, each closed at the scan's border too. The options are `Meshing`'s."""
    moments, at_once = labelmap.measures.moments, 4 * usable_cores()
    shapes = moments.high - moments.low + 3
    largest = shapes.prod(axis=1).max(initial=0)
    memory.require(BOX_BYTES * largest, "the surface of the largest structure", "separate a part of it with --box")
    held = isinstance(labelmap.store, np.ndarray)
    stacks = list(_stacks(shapes, STACK_VOXELS * held))
    labels = np.ascontiguousarray(labelmap.store) if held else labelmap.store
    wrap = partial(_wrap, labelmap, labels, moments, Meshing(**meshing))
    for start in range(0, len(stacks), at_once):  # so that not all surfaces are in memory together
        yield from thread_map(wrap, stacks[start : start + at_once])


def _stacks(shapes: np.ndarray, most: int) -> Iterator[slice]:
    start = 0
    while start < len(shapes):
        slots = np.maximum.accumulate(shapes[start : start + 1 + most // shapes[start].prod()]).prod(axis=1)
        count = max(int((slots * np.arange(1, len(slots) + 1) <= most).sum()), 1)
        yield slice(start, start := start + count)


def _wrap(labelmap: LabelMap, labels: Any, moments: Moments, meshing: Meshing, rows: slice) -> Surfaces:
    low, high, structures = moments.low[rows], moments.high[rows], labelmap.structures[rows]
    box = whole(labels.shape)
    if not isinstance(labels, np.ndarray):
        box = overlap(box, grown(bounds(np.vstack([low, high])), MARGIN))
    labels, origin = np.ascontiguousarray(labels[box]), corner(box)
    values = np.array([structure.label for structure in structures], labels.dtype)
    masks = np.zeros((len(low), *(high - low).max(axis=0) + 3), np.uint8)
    _fill_masks(labels, values, low - origin, high - origin, masks)
    points, triangles, owners = _contour(masks, low - 1)
    points, triangles, owners, left_out = without_needless_shells(points, triangles, owners, moments, meshing.cavities)
    points = points - origin[::-1] if origin.any() else points
    volumes, starts = moments.sizes[rows] - left_out, _starts(owners, triangles)
    points = faired(points, triangles, starts, volumes, meshing.smoothing, labels, values)

    affine = labelmap.grid.crop(box).affine
    points = (affine[:3, :3] @ points.T + affine[:3, 3:]).T.copy()
    if meshing.triangles:
        points, triangles, owners = decimate(points, triangles.astype(np.int64), owners, meshing.triangles)
        starts = _starts(owners, triangles)
    triangles = np.ascontiguousarray(triangles[:, ::-1] if np.linalg.det(affine) < 0 else triangles, np.uint32)
    return Surfaces(structures, points, triangles, starts)


def _starts(owners: np.ndarray, triangles: np.ndarray) -> np.ndarray:
    points = np.searchsorted(owners, np.arange(owners[-1] + 2))
    return np.column_stack([points, np.searchsorted(triangles[:, 0], points.astype(triangles.dtype))])


@kernel
def _fill_masks(labels: np.ndarray, values: np.ndarray, low: np.ndarray, high: np.ndarray, masks: np.ndarray) -> None:
    for k in range(len(values)):
        for z in range(high[k, 0] - low[k, 0] + 1):
            for y in range(high[k, 1] - low[k, 1] + 1):
                for x in range(high[k, 2] - low[k, 2] + 1):
                    masks[k, z + 1, y + 1, x + 1] = labels[low[k, 0] + z, low[k, 1] + y, low[k, 2] + x] == values[k]


def _contour(masks: np.ndarray, corners: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Points as x, y, z indices, triangles, and each point's mask, all in the order of the masks."""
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
    points = vtk_to_numpy(mesh.GetPoints().GetData())
    sizes = np.diff(np.searchsorted(points[:, 2], depth * np.arange(count + 1, dtype=points.dtype)))
    shifts = (corners[:, ::-1] - np.outer(np.arange(count), [0.0, 0, depth])).repeat(sizes, axis=0)
    triangles = vtk_to_numpy(mesh.GetPolys().GetConnectivityArray()).reshape(-1, 3)
    return shifts + points, triangles.astype(np.uint32), np.arange(count).repeat(sizes)
