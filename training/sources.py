"""The skeletons that scenes are cut from. Only data whose terms allow shipped weights is named here."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import SimpleITK as sitk
from scipy import ndimage

from training.skeletons import Skeleton

SCANS = {"knee_a": 1.0, "hip": 2.0, "legs": 2.0, "feet": 4.0, "abdomen": 6.0}
"""Labelled CT scans, and how often each is drawn. `knee_b` and `ct_011` are left out, to judge by."""
OWN_LABELS = Path(__file__).with_name("labels")
"""Model-labelled bones of the CT scans in `patients`."""
KNEE_BONES = 7
"""The knee atlas's first bone. Lower numbers are cartilage."""
ABDOMEN_ENLARGED = 1.45
"""The abdomen atlas states too small a spacing. This gives its vertebrae an adult's size."""


def labelled_scans(data: Path) -> Iterator[tuple[Skeleton, float]]:
    for name, weight in SCANS.items():
        yield _labelled(data / f"scans/{name}.nii.gz", data / f"scans/{name}.labels.nii.gz"), weight
    for labels in sorted(OWN_LABELS.glob("*.nii.gz")):
        yield _labelled(data / "patients" / labels.name, labels), 1.0


def atlases(data: Path) -> Iterator[tuple[Skeleton, float]]:
    labels, steps = _read(data / "shapes/headneck.nii.gz")
    yield Skeleton.from_labels(_with_marrow(labels), steps), 4.0
    labels, steps = _read(data / "shapes/abdomen.nii.gz")
    yield Skeleton.from_labels(_with_marrow(labels), steps * (1, ABDOMEN_ENLARGED, ABDOMEN_ENLARGED)), 1.0
    labels, steps = _read(data / "shapes/knee.nii.gz")
    yield Skeleton.from_labels((labels * (labels >= KNEE_BONES))[:, ::3, ::3], steps * (1, 3, 3)), 1.0


def mri_scans(data: Path) -> list[tuple[np.ndarray, np.ndarray]]:
    return [(scan.astype(np.float32), steps) for scan, steps in map(_read, sorted(data.glob("patients/t1_*")))]


def _labelled(scan: Path, labels: Path) -> Skeleton:
    return Skeleton.from_labels(*_read(labels), _read(scan)[0])


def _read(path: Path) -> tuple[np.ndarray, np.ndarray]:
    image = sitk.ReadImage(path)
    return sitk.GetArrayFromImage(image), np.array(image.GetSpacing()[::-1])


def _with_marrow(labels: np.ndarray) -> np.ndarray:
    """The atlases label some bones' walls alone. Fill what is narrow and walled in, but not the spinal canal."""
    for label, box in enumerate(ndimage.find_objects(labels), 1):
        bone = np.pad(labels[box] == label, 2)
        bone |= ndimage.binary_closing(bone, iterations=2)
        for axis in range(3):
            in_plane = np.expand_dims(ndimage.generate_binary_structure(2, 1), axis)
            holes = ndimage.label(~bone, np.pad(in_plane, [(1, 1) if k == axis else (0, 0) for k in range(3)]))[0]
            bone |= (np.bincount(holes.ravel()) < 70)[holes]
        labels[box][ndimage.binary_fill_holes(bone)[2:-2, 2:-2, 2:-2] & (labels[box] == 0)] = label
    return labels
