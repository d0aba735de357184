"""The similarity of two samples (Li, Zhang, Chen 2019, equations 1 and 13), for point sets and voxels alike."""

import math

from volseg.workspace.parallel import kernel


@kernel
def similarity(squared_distance: float, scale_a: float, scale_b: float, density_a: float, density_b: float) -> float:
    """From 0 to 1: a Gaussian of the distance in the two local scales, times the ratio of the two densities.

    Scales and densities must be positive.
    """
    closeness = math.exp(-2.0 * squared_distance / (scale_a * scale_b))
    return closeness * min(density_a, density_b) / max(density_a, density_b)
