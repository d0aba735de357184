"""Industrial CT of a cast cup with a flange and a boss. Its core has shifted, and gas is trapped in its thick parts."""

import numpy as np

from volseg.labelmap import LabelMap

from .solids import Space, carve, join

WALL, CORE_SHIFT = 3.5, 1.2
"""In millimetres: the wall as designed, and how much thinner it is on one side and thicker on the other."""
VOIDS = {(0, 0, -8): 2.2, (3, 2.5, -3.5): 1.0, (-2.5, -2, -12.5): 1.4, (21, 4, 13): 1.2, (-8, -20.5, 14.2): 0.8}
"""Centres and radii, in millimetres."""
AIR, ALLOY, BLUR, NOISE = 20, 120, 0.4, 2.0


def simulate() -> LabelMap:
    """The scan, as `.volume`, with the part as its one exact label."""
    space = Space((-29, -29, -20), (29, 29, 20), (0.5,) * 3)
    body = join(space.cylinder("z", (0, 0, 0), 18, 32, 3), space.cylinder("z", (0, 0, 13), 26, 6), fillet=3)
    cup = carve(body, space.cylinder("z", (CORE_SHIFT, 0, 8), 18 - WALL, 40, 3))
    bolts = (space.cylinder("z", (x, y, 13), 1.6, 20) for x in (-15.5, 15.5) for y in (-15.5, 15.5))
    part = carve(join(cup, space.cylinder("z", (0, 0, -7), 6.5, 14, 2), fillet=3), *bolts)
    part = carve(part, *(space.ellipsoid(at, [radius] * 3) for at, radius in VOIDS.items()), fillet=0.1)
    scan = space.blurred(AIR + (ALLOY - AIR) * space.filled(part), BLUR)
    scan += NOISE * space.texture(np.random.default_rng(0), 0.3)
    return space.label_map({"casting": part}, scan.round().astype(np.uint8))
