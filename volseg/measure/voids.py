"""Pockets of background that one structure encloses: pores in a casting, the inside of a shell."""

import numpy as np

from volseg.measure.moments import index_extents
from volseg.workspace.parallel import kernel

_OPEN = -1


def enclosed_voids(labels: np.ndarray, low: np.ndarray, high: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The number of voids of each structure and their voxels, given each structure's lowest and highest index.

    A pocket that reaches the array's border, or has several structures for walls, is nobody's. What lies loose in a
    pocket is no wall.
    """
    from scipy import ndimage

    pockets, count = ndimage.label(labels == 0)
    pocket_low, pocket_high = index_extents(pockets, count)
    owners = np.where(((pocket_low == 0) | (pocket_high + 1 == labels.shape)).any(axis=1), _OPEN, 0)
    sizes = np.zeros(count)
    if not owners.all():
        _find_owners(labels, pockets, low, high, pocket_low, pocket_high, owners, sizes)
    owned = owners > 0
    rows = owners[owned] - 1
    return np.bincount(rows, minlength=len(low)), np.bincount(rows, sizes[owned], minlength=len(low))


@kernel
def _find_owners(
    labels: np.ndarray,
    pockets: np.ndarray,
    low: np.ndarray,
    high: np.ndarray,
    pocket_low: np.ndarray,
    pocket_high: np.ndarray,
    owners: np.ndarray,
    sizes: np.ndarray,
) -> None:
    for z in range(labels.shape[0]):
        for y in range(labels.shape[1]):
            for x in range(labels.shape[2]):
                pocket = pockets[z, y, x] - 1
                if pocket < 0 or owners[pocket] == _OPEN:
                    continue
                sizes[pocket] += 1
                for dz, dy, dx in ((-1, 0, 0), (1, 0, 0), (0, -1, 0), (0, 1, 0), (0, 0, -1), (0, 0, 1)):
                    label = np.int64(labels[z + dz, y + dy, x + dx])
                    if label == 0 or label == owners[pocket]:
                        continue
                    is_wall = False
                    for axis in range(3):
                        is_wall |= low[label - 1, axis] < pocket_low[pocket, axis]
                        is_wall |= high[label - 1, axis] > pocket_high[pocket, axis]
                    if is_wall:
                        owners[pocket] = _OPEN if owners[pocket] else label
