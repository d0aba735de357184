"""The skeletons that scenes are cut from. Only data whose terms allow shipped weights is named here."""

from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import SimpleITK as sitk
from scipy import ndimage

from training.library import Source
from training.mri import knees
from training.mri.spines import with_column
from training.skeletons import Skeleton

SCANS = {"knee_a": 1.0, "hip": 4.0, "legs": 2.0, "feet": 4.0, "abdomen": 7.0}
"""Labelled CT scans, and how often each is drawn. `knee_b` and `ct_011` are left out, to judge by."""
OWN_LABELS = Path(__file__).with_name("labels")
"""Model-labelled bones of the scans in `patients`."""
ATLASES = {"headneck": 4.0, "abdomen": 2.5, "knee": 0.7}
ABDOMEN_ENLARGED = (2.1, 1.45, 1.45)
"""The abdomen atlas states too small a spacing. This gives its vertebrae an adult's size."""
SPINES: dict[str, dict[str, Any]] = {
    "abdomen": {"vertebrae": range(18, 25), "ribs": range(64, 82), "sacrum": 92},
    "ct_007": {"vertebrae": (4, 5), "sacrum": 2},
    "t1_007": {"vertebrae": (4, 5), "sacrum": 2},
    "ct_018": {"vertebrae": (3, 4, 5), "sacrum": 2},
    "atlas-abdomen": {"vertebrae": range(2, 11), "ribs": range(12, 19), "sacrum": 11},
    "atlas-headneck": {"vertebrae": (*range(4, 14), 23), "ribs": (1, 2, 3, 14, *range(18, 23))},
}
"""Which bones make a spine. The skull, the jaw and the first vertebra are as hard to follow as ribs."""
THIGHS = [("knee_a", (1, 2, -1, 3), 1), ("ct_017", (1, 3, -1, 2), 1), ("ct_042", (1, 2, -1, 3), -1)]
SHANKS = [("legs", (1, 2, 4), -1), ("legs", (6, 7, 8), 1), ("ct_010", (2, 1, 3), 1)]
"""A scan; the numbers of its femur, tibia, fibula and patella; and 1 for a left leg."""
KNEES = {name for name, *_ in THIGHS + SHANKS} | {"t1_010", "t1_013", "t1_017", "t1_028"}


def ct_scans(data: Path) -> list[Source]:
    weights = SCANS | {path.name.split(".")[0]: 1.0 for path in sorted(OWN_LABELS.glob("ct_*"))}
    return [Source(name, partial(_scanned, data, name), weight) for name, weight in weights.items()]


def mri_scans(data: Path) -> list[Source]:
    names = (path.name.split(".")[0] for path in sorted(OWN_LABELS.glob("t1_*")))
    return [Source(name, partial(_scanned, data, name)) for name in names]


def atlases(data: Path) -> list[Source]:
    return [Source(f"atlas-{name}", partial(_atlas, data, name), weight) for name, weight in ATLASES.items()]


def whole_knees(data: Path) -> list[Source]:
    pairs = enumerate([(), *product(THIGHS, SHANKS)])
    return [Source(f"knee-{k}", partial(_knee, data, *pair), 1.0 if pair else 1.5) for k, pair in pairs]


def _scanned(data: Path, name: str) -> Skeleton:
    labels, scan, steps = _labelled(data, name)
    skeleton = Skeleton.from_labels(labels, steps, None if name.startswith("t1") else scan)
    if name.startswith("t1"):
        skeleton.add(scan=scan / np.percentile(scan, 99.5))
    if name in KNEES:
        skeleton.add(**{"unlabelled knee": np.ones((1, 1, 1))})
    return with_column(skeleton, **SPINES[name]) if name in SPINES else skeleton


def _atlas(data: Path, name: str) -> Skeleton:
    labels, steps = _read(data / f"shapes/{name}.nii.gz")
    if name == "knee":
        return Skeleton.from_labels((labels * np.isin(labels, knees.ATLAS_BONES))[:, ::3, ::3], steps * (1, 3, 3))
    steps = steps * ABDOMEN_ENLARGED if name == "abdomen" else steps
    return with_column(Skeleton.from_labels(_with_marrow(labels), steps), **SPINES[f"atlas-{name}"])


def _knee(data: Path, *halves: tuple[str, tuple[int, ...], int]) -> Skeleton:
    labels, steps = _read(data / "shapes/knee.nii.gz")
    atlas = knees.atlas_limb(labels[:, 1::3, 1::3], steps * (1, 3, 3))
    limbs = [knees.upright(*_labelled(data, name), numbers, (1, -1, side)) for name, numbers, side in halves]
    thigh, shank = limbs or (atlas, atlas)
    return knees.knee(thigh, shank, atlas)


def _labelled(data: Path, name: str) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Labels, the scan and its voxel size."""
    shared = name in SCANS
    labels, steps = _read(data / f"scans/{name}.labels.nii.gz" if shared else OWN_LABELS / f"{name}.nii.gz")
    return labels, _read(data / ("scans" if shared else "patients") / f"{name}.nii.gz")[0], steps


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
