"""When two groups of centroids meet, from the sums that each group and the link between them carry."""

import numpy as np

from volseg.workspace.parallel import kernel

MEETING_TIME, NECK, OBSERVED = range(3)
"""The rules: for point sets, for bodies on a grid, and for links that carry their level."""
SPECKS_FIRST = 100.0
"""Bodies too small to have a shape join this many levels earlier: before any others."""


@kernel
def meeting_time(a: np.ndarray, b: np.ndarray, link: np.ndarray) -> float:
    """Log of the steps until two collapsed groups meet. Sum 0 is a group's, or the link's, summed similarity."""
    return np.log(a[0] * b[0] / ((a[0] + b[0]) * link[0]))


@kernel
def neck(a: np.ndarray, b: np.ndarray, link: np.ndarray) -> float:
    """Log of the thinner body's section over the contact: about 0 or less inside one body, far more at a neck.

    A body's sums are its mass, its moments z, y, x, zz, yy, xx, zy, zx, yx, and its size in specks.
    """
    z, y, x = a[1] / a[0] - b[1] / b[0], a[2] / a[0] - b[2] / b[0], a[3] / a[0] - b[3] / b[0]
    level = np.log(min(_section(a, z, y, x), _section(b, z, y, x)) / link[0])
    return level - SPECKS_FIRST if min(a[10], b[10]) < 1 else level


@kernel
def _section(body: np.ndarray, z: float, y: float, x: float) -> float:
    """Mass over length along a direction. An even bar of length L has a variance of L^2 / 12."""
    mean = (body[1] * z + body[2] * y + body[3] * x) / body[0]
    square = body[4] * z * z + body[5] * y * y + body[6] * x * x
    square += 2 * (body[7] * z * y + body[8] * z * x + body[9] * y * x)
    variance = max(square / body[0] - mean * mean, 0.0) / (z * z + y * y + x * x + 1e-12)
    return body[0] / np.sqrt(12 * variance + 1)


@kernel
def height(rule: int, a: np.ndarray, b: np.ndarray, link: np.ndarray) -> float:
    """The level at which two groups join. Numba caches no function arguments, hence the switch."""
    if rule == OBSERVED:
        return link[0]
    return meeting_time(a, b, link) if rule == MEETING_TIME else neck(a, b, link)
