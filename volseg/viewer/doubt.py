"""Which structures are likeliest to be wrong."""

import numpy as np

from volseg.core.correctable import Correctable


def doubts(result: Correctable) -> np.ndarray:
    """From 0 to 1 for each structure. One that the user has named or corrected has none."""
    if not len(result):
        return np.zeros(0)
    voxels, survivals = np.array([(s.voxels, s.survival) for s in result.structures], float).T
    # Most wrong structures are fragments and strays, far smaller than the one that a typical voxel lies in.
    typical = np.quantile(voxels, 0.5, weights=voxels, method="inverted_cdf")
    sound = (1 - np.exp(-1 - survivals)) * np.minimum(voxels / typical, 1) ** (1 / 6)
    names = result.seeds.names
    return (1 - sound) * [s.name not in names for s in result.structures]
