"""When two groups of centroids meet, from the sums that each group and the link between them carry."""

import numpy as np

from volseg.parallel import kernel

MEETING_TIME, NECK = range(2)
"""The rules: for point sets, and for bodies on a voxel grid."""


@kernel
def meeting_time(a: np.ndarray, b: np.ndarray, link: np.ndarray) -> float:
    """Log of the steps until two collapsed groups meet. Sum 0 is a group's, or the link's, summed similarity."""
    return np.log(a[0] * b[0] / ((a[0] + b[0]) * link[0]))


@kernel
def neck(a: np.ndarray, b: np.ndarray, link: np.ndarray) -> float:
    """Log of the thinner body's section over the contact."""
    return np.log(min(a[0], b[0]) / link[0])


@kernel
def height(rule: int, a: np.ndarray, b: np.ndarray, link: np.ndarray) -> float:
    """The level at which two groups join. Numba caches no function arguments, hence the switch."""
    return meeting_time(a, b, link) if rule == MEETING_TIME else neck(a, b, link)
