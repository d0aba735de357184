"""When two groups of centroids meet, from the sums that each group and the link between them carry."""

import numpy as np

from volseg.workspace.parallel import kernel

MEETING_TIME, NECK, OBSERVED = range(3)
"""The rules: for point sets, for bodies on a grid, and for links that carry their level."""
MASS, Z, Y, X, ZZ, YY, XX, ZY, ZX, YX, SPECKS, SHAPE = range(12)
"""A body's sums: its mass and moments, its size in specks and, from the last on, its volume with the same moments."""
DIRECTION, SURENESS = 21, 27
"""If any body is oriented, the six sums of its direction's square and their sureness follow."""
WEIGHT, AHEAD, AREA, PURE = range(4)
"""A link's sums: its similarity, what goes straight ahead, its area, and its purity over that area, or 0 if any neck
may part."""
SPECKS_FIRST = 100.0
"""Bodies too small to have a shape join this many levels earlier: before any others."""
TURN, SAME_WAY, UNSURE = 2.0, 0.11, 0.9
"""Oriented bodies join later by so many levels times log(1 + the squared sine of their angle, over what is allowed):
the second number, and the third over the sureness of each."""
SWELLING = 2.6
"""And by so many for each e-fold by which their ellipsoid outgrows the two of their own. In line, it does not."""
WIDE_CONTACT = 0.7
"""A contact wider than the section counts for this much less: tows and plates lie face to face."""
BLURRED = 0.3
"""The variance of one voxel of an oriented body."""
BENT = 0.7
"""However they are bent, they join at most so many levels after the contact that goes straight ahead would."""
SPRAWLING, CREASE = 0.7, 1.3
"""Two bodies cannot touch without a crease, but a network has smooth necks of every width. So a body of less solidity
than the first number joins at the latest at so many levels for each e-fold by which creases lower the purity."""
SMOOTH_NECK = 0.5
"""But not before this level, or one lobed grain would swallow a pack whose creases are blurred away."""


@kernel
def meeting_time(a: np.ndarray, b: np.ndarray, link: np.ndarray) -> float:
    """Log of the steps until two collapsed groups meet. A group's mass is its summed similarity."""
    return np.log(a[MASS] * b[MASS] / ((a[MASS] + b[MASS]) * link[WEIGHT]))


@kernel
def neck(a: np.ndarray, b: np.ndarray, link: np.ndarray) -> float:
    """Log of the thinner body's section over the contact: about 0 or less inside one body, far more at a neck."""
    z, y, x = a[Z] / a[MASS] - b[Z] / b[MASS], a[Y] / a[MASS] - b[Y] / b[MASS], a[X] / a[MASS] - b[X] / b[MASS]
    section = min(_section(a, z, y, x), _section(b, z, y, x))
    level = np.log(section / link[WEIGHT])
    if len(a) > DIRECTION and min(a[SURENESS], b[SURENESS]) > 0:
        level = min(_oriented_neck(a, b, z, y, x, link[WEIGHT]), BENT + max(np.log(section / link[AHEAD]), 0.0))
    elif level > SMOOTH_NECK and link[PURE] > 0 and min(solidity(a[SHAPE:]), solidity(b[SHAPE:])) < SPRAWLING:
        level = min(level, max(SMOOTH_NECK, CREASE * np.log(link[AREA] / link[PURE])))
    return level - SPECKS_FIRST if min(a[SPECKS], b[SPECKS]) < 1 else level


@kernel
def solidity(shape: np.ndarray) -> float:
    """A volume over that of the ellipsoid with its moments: 1 for a ball, 0.9 for a cube and 0.2 for a network."""
    return shape[MASS] / (4 / 3 * np.pi * 5**1.5 * _ellipsoid(_covariance(shape, shape, 1 / 12)))


@kernel
def solidities(shapes: np.ndarray) -> np.ndarray:
    found = np.zeros(len(shapes))
    for row in np.flatnonzero(shapes[:, MASS]):
        found[row] = solidity(shapes[row])
    return found


@kernel
def _oriented_neck(a: np.ndarray, b: np.ndarray, z: float, y: float, x: float, link: float) -> float:
    """Long bodies may lie side by side wherever their centres are, so sections are taken in the plane that parts them
    best, which is Fisher's discriminant."""
    p, q = _covariance(a, a, BLURRED), _covariance(b, b, BLURRED)
    z, y, x = _adjugate((p[0] + q[0], p[1] + q[1], p[2] + q[2], p[3] + q[3], p[4] + q[4], p[5] + q[5]), z, y, x)
    level = np.log(min(_section(a, z, y, x), _section(b, z, y, x)) / link)

    one, other, squared_sine = a[DIRECTION:], b[DIRECTION:], 0.0
    trace_a, trace_b = one[0] + one[1] + one[2] + 1e-9, other[0] + other[1] + other[2] + 1e-9
    for k in range(6):
        squared_sine += (one[k] / trace_a - other[k] / trace_b) ** 2 * (0.5 if k < 3 else 1.0)
    turn = np.log(1 + squared_sine / (SAME_WAY + UNSURE / a[SURENESS] + UNSURE / b[SURENESS]))
    swelling = np.log(_ellipsoid(_covariance(a, b, BLURRED)) / (_ellipsoid(p) + _ellipsoid(q)))
    return max(level, WIDE_CONTACT * level) + TURN * turn + SWELLING * swelling


@kernel
def _ellipsoid(covariance: tuple[float, ...]) -> float:
    """The root of the determinant."""
    return np.sqrt(_adjugate(covariance, covariance[0], covariance[3], covariance[4])[0])


@kernel
def _covariance(a: np.ndarray, b: np.ndarray, own: float) -> tuple[float, ...]:
    """Of two bodies as one, or of one that is given twice. A voxel's `own` keeps it from being singular."""
    scale = 1 / (a[MASS] + b[MASS])
    z, y, x = (a[Z] + b[Z]) * scale, (a[Y] + b[Y]) * scale, (a[X] + b[X]) * scale
    zz, yy, xx = (a[ZZ] + b[ZZ]) * scale - z * z, (a[YY] + b[YY]) * scale - y * y, (a[XX] + b[XX]) * scale - x * x
    zy, zx, yx = (a[ZY] + b[ZY]) * scale - z * y, (a[ZX] + b[ZX]) * scale - z * x, (a[YX] + b[YX]) * scale - y * x
    return zz + own, yy + own, xx + own, zy, zx, yx


@kernel
def _adjugate(matrix: tuple[float, ...], z: float, y: float, x: float) -> tuple[float, ...]:
    """A symmetric matrix's inverse times its determinant, applied to a vector."""
    zz, yy, xx, zy, zx, yx = matrix
    kj, ki, ji = zx * yx - zy * xx, zy * yx - yy * zx, zy * zx - zz * yx
    k, j, i = yy * xx - yx * yx, zz * xx - zx * zx, zz * yy - zy * zy
    return k * z + kj * y + ki * x, kj * z + j * y + ji * x, ki * z + ji * y + i * x


@kernel
def _section(body: np.ndarray, z: float, y: float, x: float) -> float:
    """Mass over length along a direction. An even bar of length L has a variance of L^2 / 12."""
    mean = (body[Z] * z + body[Y] * y + body[X] * x) / body[MASS]
    square = body[ZZ] * z * z + body[YY] * y * y + body[XX] * x * x
    square += 2 * (body[ZY] * z * y + body[ZX] * z * x + body[YX] * y * x)
    variance = max(square / body[MASS] - mean * mean, 0.0) / (z * z + y * y + x * x + 1e-12)
    return body[MASS] / np.sqrt(12 * variance + 1)


@kernel
def height(rule: int, a: np.ndarray, b: np.ndarray, link: np.ndarray) -> float:
    """The level at which two groups join. Numba caches no function arguments, hence the switch."""
    if rule == OBSERVED:
        return link[0]
    return meeting_time(a, b, link) if rule == MEETING_TIME else neck(a, b, link)
