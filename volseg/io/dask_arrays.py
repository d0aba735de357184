"""Scans that a program holds as Dask or Zarr arrays."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import Any

from volseg.core.errors import VolsegError, import_extra
from volseg.core.volume import Grid, Volume
from volseg.io.inputs.choosing import choose_volume
from volseg.io.inputs.source import voxel_type
from volseg.workspace import memory
from volseg.workspace.lazy import is_dask


def from_chunks(scan: Any, *, lazy: bool) -> Volume:
    """Such an array, or a `Volume` of one. It is computed if there is memory to separate it, unless `lazy`."""
    array: Any = scan.array if isinstance(scan, Volume) else scan
    array = getattr(array, "data", array) if is_dask(array) else import_extra("dask.array", "dask").from_zarr(array)
    if any(map(math.isnan, array.shape)):
        raise VolsegError("the Dask array's shape is unknown: call its compute_chunk_sizes() first")
    try:
        array = choose_volume(array, None)[0].astype(voxel_type(array.dtype))
    except VolsegError as error:
        raise VolsegError(f"the array given as a scan: {error}") from error
    if not lazy and memory.suits(array.shape, array.dtype.itemsize, frugal=True):
        array = array.compute()
    return (
        replace(scan, array=array)
        if isinstance(scan, Volume)
        else Volume(array, Grid(array.shape, spacing_known=False))
    )
