"""Micro-CT of a heap of rounded grains that touch. One is two lobes with a waist, so it can be taken for two."""

import numpy as np

from volseg.core.volume import Volume
from volseg.labelmap import LabelMap

from .solids import Space, join

SIDE, VOXEL = 1.0, 0.01
"""Of the scan and of a voxel, in millimetres."""
RADII = np.linspace(0.13, 0.06, 110)
"""Of the grains, in millimetres. The largest are placed first, and one that finds no room is left out."""
PRESSED = 0.95
"""Grains come this near, as a share of the sum of their radii, so that each contact is a small flat."""
LOBES, LOBE_RADIUS = [(0.39, 0.15, 0.85), (0.6, 0.15, 0.85)], 0.125
AIR, MINERAL, NOISE = 40, 170, 4


def simulate() -> LabelMap:
    """The scan, as `.volume`, with its exact labels. Label 1 is the waisted grain."""
    random, space = np.random.default_rng(0), Space((0, 0, 0), (SIDE - VOXEL / 2,) * 3, (VOXEL,) * 3)
    centres, radii = np.array(LOBES), np.full(2, LOBE_RADIUS)
    heap = join(*(space.ellipsoid(at, [LOBE_RADIUS] * 3) for at in LOBES), fillet=VOXEL)
    labels = (heap < 0).astype(np.uint8)
    for radius in RADII:
        spots = random.uniform(radius + 2 * VOXEL, SIDE - radius - 3 * VOXEL, (4000, 3))
        room = (np.linalg.norm(spots[:, None] - centres, axis=2) / (radii + radius)).min(axis=1)
        if (room >= PRESSED).any():
            centre = spots[np.where(room >= PRESSED, room, np.inf).argmin()]
            centres, radii = np.vstack([centres, centre]), np.append(radii, radius)
            grain = space.ellipsoid(centre.tolist(), (radius * random.uniform(0.85, 1.1, 3)).tolist())
            labels[grain < np.minimum(heap, 0)] = labels.max() + 1
            heap = np.minimum(heap, grain)

    scan = space.blurred(AIR + (MINERAL - AIR) * space.filled(heap), 0.7 * VOXEL)
    scan += NOISE * space.texture(random, 0.6 * VOXEL)
    return LabelMap(labels, space.grid, Volume(scan.round().astype(np.uint8), space.grid), {1: "waisted grain"})
