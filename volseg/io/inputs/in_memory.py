"""Scans that a program already holds: SimpleITK images, VTK and PyVista images, and arrays."""

from __future__ import annotations

import sys
from typing import Any

import numpy as np

from volseg.core.errors import VolsegError
from volseg.core.volume import Grid, Volume
from volseg.io.inputs.choosing import check_axes, choose_series, choose_volume, grey_of
from volseg.io.inputs.geometry import grid_of


def from_object(scan: Any) -> Volume:
    """A view of any of these. A library that is not imported yet cannot have made the object."""
    if isinstance(scan, getattr(sys.modules.get("SimpleITK"), "Image", ())):
        return _from_sitk(scan)
    if hasattr(scan, "GetPointData"):
        return from_vtk(scan)
    if not (hasattr(scan, "__array__") or isinstance(scan, list | tuple)):
        raise VolsegError(
            f"a scan is a path, a Volume, a SimpleITK image, a PyVista ImageData or an array, not {type(scan).__name__}"
        )
    array, _ = choose_volume(np.asarray(scan), None)
    return Volume(array, Grid(array.shape, spacing_known=False))


def _from_sitk(image: Any) -> Volume:
    from volseg.io.inputs.itk import affine_of, array_of

    size = image.GetSize()
    check_axes(size[::-1])
    array = array_of(image).reshape(*size[::-1], -1)
    array, _ = choose_volume(grey_of(array), None)
    modality = image.GetMetaData("0008|0060").strip() if image.HasMetaDataKey("0008|0060") else None
    return Volume(array, grid_of(array.shape, affine_of(image)), modality)


def from_vtk(image: Any, name: str | int | None = None) -> Volume:
    """The named, active or only array of an image. Cell data lies at the cells' centres."""
    from vtkmodules.util.numpy_support import vtk_to_numpy

    if not image.IsA("vtkImageData"):
        raise VolsegError(f"a scan must be on a regular grid (ImageData), not {type(image).__name__}")
    arrays, active = {}, []
    for on_cells, data in enumerate((image.GetPointData(), image.GetCellData())):
        for array in filter(None, map(data.GetArray, range(data.GetNumberOfArrays()))):
            key = array.GetName() or "unnamed"
            key += " on cells" * (key in arrays)
            arrays[key] = ("cell data" if on_cells else "point data", (array, on_cells))
            active += [key] * (array is data.GetScalars())
    if not arrays:
        raise VolsegError("the image holds no point or cell array")
    if len(active) == 2 and getattr(image, "active_scalars_info", None):  # PyVista knows which was set last
        active = active[image.active_scalars_info.association.name == "CELL" :]
    array, on_cells = arrays[choose_series(arrays, name, active[0] if active else None, "arrays")][1]

    shape = tuple(max(1, points - on_cells) for points in image.GetDimensions()[::-1])
    matrix = image.GetIndexToPhysicalMatrix()
    affine = np.array([[matrix.GetElement(row, column) for column in range(4)] for row in range(3)])
    first = np.add(image.GetExtent()[::2], on_cells * np.greater(image.GetDimensions(), 1) / 2)
    affine[:, 3] += affine[:, :3] @ first
    return Volume(grey_of(vtk_to_numpy(array).reshape(*shape, -1)), grid_of(shape, affine))
