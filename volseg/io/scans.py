"""Load scans and label maps."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np

from volseg.errors import VolsegError
from volseg.labelmap import LabelMap
from volseg.volume import Grid, Volume


def _from_sitk(image: Any, files: tuple[Path, ...] = ()) -> Volume:
    import SimpleITK as sitk

    array = sitk.GetArrayFromImage(image)
    return Volume(array, Grid(array.shape, image.GetSpacing(), image.GetOrigin(), image.GetDirection()), files=files)


def load(
    path: Any, *, spacing: Any = None, series: Any = None, frame: Any = None, shape: Any = None, dtype: Any = None
) -> Volume:
    """Read a scan."""
    import SimpleITK as sitk

    if str(path).startswith("sample:"):
        import volseg_samples

        path = Path(volseg_samples.__file__).with_name(f"simulated_{str(path)[7:]}.nii.gz")
    path = Path(path)
    if not path.exists():
        raise VolsegError(f"{path}: no such file or folder")
    names = sitk.ImageSeriesReader.GetGDCMSeriesFileNames(str(path)) if path.is_dir() else [str(path)]
    try:
        image = sitk.ReadImage(names if path.is_dir() else names[0])
    except RuntimeError as error:
        raise VolsegError(f"{path}: cannot be read") from error
    if spacing is not None:
        image.SetSpacing(spacing)
    return _from_sitk(image, tuple(map(Path, names)))


def as_volume(scan: Any, *, spacing: Any = None) -> Volume:
    """A path, Volume, SimpleITK image, PyVista image or array as a Volume."""
    if isinstance(scan, Volume):
        return scan
    if isinstance(scan, str | Path):
        return load(scan, spacing=spacing)
    if hasattr(scan, "GetPixelID"):
        return _from_sitk(scan)
    if hasattr(scan, "direction_matrix"):
        array = np.asarray(scan.active_scalars).reshape(scan.dimensions[::-1])
        return Volume(array, Grid(array.shape, scan.spacing, scan.origin, scan.direction_matrix))
    array = np.asarray(scan)
    return Volume(
        array, Grid(array.shape, (1, 1, 1) if spacing is None else spacing, spacing_known=spacing is not None)
    )


def load_labels(path: Any, volume: Volume | None = None) -> LabelMap:
    """Read a label map."""
    loaded = load(path)
    return LabelMap(loaded.array.astype(np.min_scalar_type(int(loaded.array.max()))), loaded.grid, volume)
