"""Load scans and label maps. The readers are in `volseg.io.inputs`."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from volseg.core.errors import VolsegError
from volseg.core.volume import Grid, StoredPlace, Volume
from volseg.io.inputs.geometry import rectangular
from volseg.io.inputs.opening import opened
from volseg.io.inputs.repairs import repaired
from volseg.io.inputs.source import Request, Source, voxel_type

UNKNOWN_SPACING = "The voxel size is unknown, so lengths are in voxels; --spacing sets it."

Spacing = float | Sequence[float]


def load(
    path: str | PathLike[str],
    *,
    spacing: Spacing | None = None,
    series: str | int | None = None,
    frame: int | None = None,
    shape: Sequence[int] | None = None,
    dtype: DTypeLike | None = None,
) -> Volume:
    """Read a scan.

    Parameters
    ----------
    path
        A file, a folder, a zip file, or a sample: "sample:engine", and likewise knee, grains, foam or casting.
    spacing
        The voxel size along x, y, z in millimetres, in place of the file's. One number makes cubes.
    series
        Which of several series, stacks or arrays: its number or name, or a part of its description.
    frame
        Which time point, echo or channel, from 0.
    shape, dtype
        The size of a raw file along x, y, z, with x running fastest, and its voxel type.

    Returns
    -------
    Volume
        On an even grid with right angles. Its `notes` say what was chosen or repaired.

    Raises
    ------
    VolsegError
        If the scan is damaged, ambiguous or too large, in one line that names the file and the cause.

    Examples
    --------
    >>> load("sample:knee").grid.spacing
    (1.0, 1.0, 1.25)
    """
    with open_scan(path, Request(triple(spacing), series, frame, shape, dtype)) as source:
        return read_volume(source)


def read_volume(source: Source) -> Volume:
    array, repairs = repaired(source.read(), source.modality, in_place=True)
    if source.compact and array.dtype == np.int32 and array.min() >= -(2**15) and array.max() < 2**15:
        array = array.astype(np.int16)
    notes = (*source.notes, *source.repairs, *repairs)
    return Volume(array, source.grid, source.modality, notes, source.files, source.format)


@contextmanager
def open_scan(path: str | PathLike[str], request: Request) -> Iterator[Source]:
    """A scan's size, type and geometry, and a way to read its slices. NaN and undeclared padding are still in them."""
    file, notes = Path(path), []
    if str(path).startswith("sample:"):
        from volseg_samples import FILES

        if (name := str(path).removeprefix("sample:")) not in FILES:
            raise VolsegError(f"there is no {path}; the samples are {', '.join(f'sample:{key}' for key in FILES)}")
        file, notes = FILES[name], [f"{path} is simulated; it is not a real scan."]
    elif not str(path):
        raise VolsegError("the scan's path is empty")
    with opened(file, request) as stored:
        source = rectangular(stored, labels=request.labels).noting(*notes)
        object.__setattr__(source.grid, "stored", StoredPlace(source.format, source.unit, source.nifti_place))
        source = replace(source, grid=respaced(source.grid, request.spacing))
        yield source if source.grid.spacing_known else source.noting(UNKNOWN_SPACING)


def as_volume(scan: Any, *, spacing: Spacing | None = None) -> Volume:
    """A path, `Volume`, SimpleITK image, PyVista `ImageData` or array (z, y, x) as a `Volume`.

    The voxels are shared with `scan`, and are never changed. They are copied only where they need a repair, or are
    not contiguous or of a native type.
    """
    if isinstance(scan, str | PathLike):
        return load(scan, spacing=spacing)
    from volseg.io.inputs.in_memory import from_object

    try:
        volume = scan if isinstance(scan, Volume) else from_object(scan)
    except VolsegError as error:
        raise VolsegError(f"the {type(scan).__name__} given as a scan: {error}") from error
    array = np.ascontiguousarray(volume.array, voxel_type(volume.array.dtype))
    array, repairs = repaired(array, volume.modality, in_place=False)
    if array is volume.array and spacing is None:
        return volume
    notes = tuple(note for note in volume.notes if spacing is None or note != UNKNOWN_SPACING)
    return replace(volume, array=array, grid=respaced(volume.grid, triple(spacing)), notes=notes + repairs)


def read_labels(path: str | PathLike[str], volume: Volume | None = None) -> tuple[np.ndarray, Source]:
    """The voxels of a label file, and its grid, names and colours, as `volseg.load_labels` describes."""
    from volseg.io.inputs.labels import as_labels, onto

    with open_scan(path, Request(labels=True)) as source:
        labels = as_labels(source.read())
        labels = onto(labels, source, volume.grid) if volume else labels
    return labels, replace(source, grid=volume.grid) if volume else source


def triple(spacing: Spacing | None) -> tuple[float, ...] | None:
    if spacing is None:
        return None
    try:
        return Grid((1, 1, 1), tuple(np.broadcast_to(np.asarray(spacing, float), 3))).spacing
    except (TypeError, ValueError):
        raise VolsegError(f"the spacing must be one number or three (x, y, z), not {spacing!r}") from None


def respaced(grid: Grid, spacing: Sequence[float] | None) -> Grid:
    return grid if spacing is None else replace(grid, spacing=tuple(spacing), spacing_known=True)
