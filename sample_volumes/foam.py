"""Micro-CT of a round core of metal foam. Most cells are closed; a few have merged, and those at its side are open."""

import numpy as np
from scipy import ndimage

from volseg.labelmap import LabelMap

from .solids import Space, carve

SIDE, VOXEL = 9.6, 0.1
"""Of the scan and of a voxel, in millimetres."""
RADII = 0.3 + 0.75 * np.linspace(1, 0, 700) ** 3
"""Of the cells, in millimetres. The largest are placed first, and one that finds no room is left out."""
WALL, MERGED, EVERY = 0.28, -0.12, 40
"""The least wall between cells in millimetres, and that of every so many cells, which open into a neighbour."""
AIR, METAL, NOISE = 30, 150, 3


def simulate() -> LabelMap:
    """The scan, as `.volume`, with the metal as its one exact label."""
    random, space = np.random.default_rng(0), Space((-SIDE / 2,) * 3, (SIDE / 2 - VOXEL / 2,) * 3, (VOXEL,) * 3)
    centres, radii, cells = np.full((1, 3), SIDE), np.zeros(1), np.full(space.grid.shape, SIDE, np.float32)
    for number, radius in enumerate(RADII):
        spots = random.uniform(-SIDE / 2, SIDE / 2, (300, 3))
        walls = (np.linalg.norm(spots[:, None] - centres, axis=2) - radii - radius).min(axis=1)
        if (fits := walls >= (WALL if number % EVERY else MERGED)).any():
            centre = spots[np.where(fits, walls, np.inf).argmin()]
            centres, radii = np.vstack([centres, centre]), np.append(radii, radius)
            cells = np.minimum(cells, space.limb(centre.tolist(), (centre + 1e-3).tolist(), radius, radius))
    metal = carve(space.cylinder("z", (0, 0, 0), 0.45 * SIDE, 2 * SIDE), cells, fillet=VOXEL)
    pieces = ndimage.label(metal < 0)[0]
    metal[(pieces > 0) & (pieces != np.bincount(pieces[pieces > 0]).argmax())] = VOXEL  # crumbs fall off in coring
    scan = space.blurred(AIR + (METAL - AIR) * space.filled(metal), 0.7 * VOXEL)
    scan += NOISE * space.texture(random, 0.6 * VOXEL)
    return space.label_map({"metal": metal}, scan.round().astype(np.uint8))
