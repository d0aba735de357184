"""SimpleITK's images as arrays and matrices."""

from pathlib import Path

import numpy as np
import SimpleITK as sitk

from volseg.core.errors import VolsegError
from volseg.io.inputs.folders import in_utf8


class _Buffer:
    """Keeps an image alive for as long as an array looks at its voxels."""

    def __init__(self, image: sitk.Image) -> None:
        self.image, self.view = image, sitk.GetArrayViewFromImage(image)
        # Writeable, since numba would compile every kernel a second time for a read-only array.
        self.__array_interface__ = self.view.__array_interface__ | {"data": (self.view.ctypes.data, False)}


def array_of(image: sitk.Image) -> np.ndarray:
    """An image's voxels, not copied."""
    return np.asarray(_Buffer(image))


def read_array(path: Path, io: str) -> np.ndarray:
    if not in_utf8(path):
        raise VolsegError(
            "keeps its voxels in a way that only ITK reads, which needs a path in UTF-8; move or rename it"
        )
    return array_of(sitk.ReadImage(path, imageIO=io))


def affine_of(image: sitk.Image | sitk.ImageFileReader) -> np.ndarray:
    """The 3 x 4 matrix from index to point, of the first three axes."""
    direction = np.reshape(image.GetDirection(), (image.GetDimension(), -1))
    return np.column_stack([(direction * image.GetSpacing())[:3, :3], image.GetOrigin()[:3]])
