"""Whether a scan is a CT of bone, and how large its anatomy is: the network's word on a few cubes of it."""

from __future__ import annotations

from functools import partial

import numpy as np

from volseg.core.volume import Volume
from volseg.evidence.ct.calibration import DENSE_QUANTILE, FAT, MUSCLE, GreyScale, calibrate
from volseg.evidence.ct.masked import unmasked
from volseg.evidence.ct.network import Reading, WorkingScan
from volseg.features.samples import SMOOTHING
from volseg.features.subsample import Subsample, take_subsample
from volseg.workspace.blocks import Workspace

HUMAN_STEP = 1.3
"""Millimetres: the working voxel for a person. The network has seen 0.7 to 2.4."""
HUMAN_VOXELS, HUMAN_SIZE = (0.6, 8.0), 130.0
"""Millimetres. Voxels in this range are a person's, and so are finer ones in a scan of more than this length."""
MOST_INTERPOLATED = 0.4
"""The working voxel is at least this share of the scan's finest spacing."""
FEWEST_ACROSS, MOST_VOXELS = 100, 100e6
"""Where the size of the anatomy is sought: the least working voxels along the scan, and the most in all of it."""
FINER = 1.3
"""The ratio of one working voxel that is tried to the next."""
STOUT = 11
"""Working voxels of depth that a person's larger bones reach: vertebrae, tarsals and the ends of long bones."""
CUBE, CUBES = 48, 4
"""The edge and the number of the cubes that are looked at."""
MINERAL = 250.0
"""Hounsfield units that the middle of a cube exceeds."""
EVEN, EVEN_DRY = (0.57, DENSE_QUANTILE), (0.8, 0.8)
"""Mineral whose median is this share of this quantile is an even material: bone is mostly spongy or thin. The second is
for what lies in air alone: a long bone in a museum, or a casting with denser parts in it."""
LIKELY = 1.5
"""The log odds that most cubes must reach if there is a doubt: other units than Hounsfield's, or even mineral."""


def recognise(
    volume: Volume, subsample: Subsample, workspace: Workspace, certain: bool = False
) -> tuple[WorkingScan, str] | None:
    """The scan as the network should see it, and why it is taken for a CT of bone; None unless it is, or `certain`."""
    if volume.modality == "MR" and not certain:
        return None
    if (bones := unmasked(volume, subsample)) is not volume:
        volume, subsample = bones, take_subsample(bones, SMOOTHING, workspace)
    darkest = float(subsample.intensity.min())
    grey = calibrate(volume, subsample)
    if not grey and not certain and darkest > FAT:
        return None
    grey = grey or GreyScale(MUSCLE, 1.0, darkest, ("fat",))
    in_hounsfield_units = grey.gain == 1 and bool(grey.signs)
    mineral = subsample.intensity[_is_mineral(subsample, grey)] - grey.medium
    even = not len(mineral) or _is_even(mineral, *(EVEN if grey.signs else EVEN_DRY))
    # A shaft is even too, and so is all bone in a window.
    if even and not (in_hounsfield_units or "fat" in grey.signs or certain):
        return None
    scan = _working_scan(volume, grey, subsample, workspace)
    if certain or (grey[:2] == (MUSCLE, 1) and grey.signs == ("air", "fat") and not even):
        return scan, "air, fat and muscle lie at their Hounsfield values"
    likeness = [reading.likeness for reading in _readings(scan, subsample, workspace)]
    doubters = 0.5 if grey.signs else 0.25  # parts of an MRI pass for dry bone
    if likeness and np.quantile(likeness, doubters) > LIKELY * (even or not in_hounsfield_units):
        return scan, "its dense parts have the walls and the core of bone"
    return None


def _is_mineral(subsample: Subsample, grey: GreyScale) -> np.ndarray:
    """Also what a window has clipped below that."""
    return subsample.intensity > min(
        grey.intensity(MINERAL), grey.medium + 0.9 * (subsample.intensity.max() - grey.medium)
    )


def _is_even(mineral: np.ndarray, share: float, quantile: float) -> bool:
    median, dense = np.quantile(mineral, [0.5, quantile])
    return bool(median > share * dense)


def _working_scan(volume: Volume, grey: GreyScale, subsample: Subsample, workspace: Workspace) -> WorkingScan:
    """With a person's working voxel, or else the largest in which the bones are as stout as a person's."""
    grid = volume.grid
    lengths, finest = grid.steps * grid.shape, min(grid.spacing)
    known = grid.spacing_known and finest < HUMAN_VOXELS[1]
    if known and (finest > HUMAN_VOXELS[0] or lengths.max() > HUMAN_SIZE):
        return WorkingScan(volume, max(HUMAN_STEP, MOST_INTERPOLATED * finest), grey)
    least = max(finest, float(np.cbrt(lengths.prod() / MOST_VOXELS)))
    step = min(float(lengths.max()) / FEWEST_ACROSS, HUMAN_STEP if known else np.inf)
    while step > least and _depth(_readings(WorkingScan(volume, step, grey), subsample, workspace)) < STOUT:
        step /= FINER
    return WorkingScan(volume, max(step, least), grey)


def _readings(scan: WorkingScan, subsample: Subsample, workspace: Workspace) -> list[Reading]:
    dense = subsample.voxels[_is_mineral(subsample, scan.grey)]
    return workspace.map("Looking for bone", partial(WorkingScan.read, scan), scan.cubes(dense, CUBES, CUBE))


def _depth(readings: list[Reading]) -> float:
    """Of the deepest voxel of bone."""
    from scipy.ndimage import distance_transform_edt

    cores = (np.pad((reading.share > 0.5) & (reading.nearness < 0.5), 1) for reading in readings)
    return max((float(distance_transform_edt(core).max()) for core in cores), default=0.0)
