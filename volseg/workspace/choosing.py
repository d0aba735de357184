"""Choose where the work on a scan runs."""

from __future__ import annotations

import sys
from contextlib import suppress
from os import PathLike
from typing import Any

import numpy as np

from volseg.core.errors import VolsegError, import_extra
from volseg.workspace import memory
from volseg.workspace.blocks import Progress, Workspace
from volseg.workspace.lazy import is_dask


def open_workspace(
    array: Any,
    scratch: str | PathLike[str] | None = None,
    scheduler: Any = None,
    threads: int | None = None,
    progress: Progress | None = None,
) -> Workspace:
    """Memory, if the array is there, the work fits and no other place is named. Else disk, if that will do."""
    held = isinstance(array, np.ndarray) and scratch is None and scheduler is None
    if held and memory.fits(memory.work_bytes(array.shape, 0)):
        return Workspace(threads, progress)
    try:
        for module in ("zarr", "dask.array", "locket"):
            import_extra(module, "dask")
    except VolsegError as error:
        raise VolsegError(f"to work on disk, as a scan that does not fit memory must, {error}") from error
    from volseg.workspace.dask_cluster import ClusterWorkspace
    from volseg.workspace.disk import on_threads, scratch_for, task_bytes

    folder = scratch_for(array.shape, array.dtype.itemsize, scratch)
    if scheduler is None:
        return on_threads(folder, array.shape, threads, progress)
    return ClusterWorkspace(folder, scheduler, task_bytes(array.shape), threads, progress)


def scheduler_of(scan: Any) -> Any:
    """For a Dask array, the client that the program has opened, if any."""
    with suppress(KeyError, ValueError):
        return sys.modules["distributed"].default_client() if is_dask(scan) else None
    return None
