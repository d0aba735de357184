"""Micro-CT of gently bent fibres that cross and press into one another. It is made on demand, and is no `sample:`."""

import numpy as np
from scipy.spatial import KDTree
from skimage.measure import label

from volseg.core.volume import Volume
from volseg.labelmap import LabelMap

from .solids import Space

THICKNESS, SHARE = (4, 8), 0.15
"""Of a fibre in voxels, and of the scan that the fibres fill."""
TIGHTEST_BEND, WAVELENGTHS = 150, (120, 250)
"""In voxels: the least radius of a fibre's curve, and the length of its waves."""
SHORTEST = 40
"""Voxels of a fibre's length that lie in the scan."""
AIR, SOLID = 40, 160


def simulate(seed: int = 0, side: int = 112, pressed: float = 0.75) -> LabelMap:
    """The scan, as `.volume`, with its exact labels. The seed also sets the blur and the noise.

    Two axes come no nearer than `pressed` times the sum of their radii; with 0, fibres pass through one another.
    """
    random, space = np.random.default_rng(seed), Space((0, 0, 0), (side,) * 3, (1, 1, 1))
    labels, heap = np.zeros(space.grid.shape, np.uint16), np.ones(space.grid.shape, np.float32)
    placed, radii = np.full((1, 3), -9.0 * side), np.ones(1)
    while np.count_nonzero(labels) < SHARE * labels.size:
        radius, others = random.uniform(*THICKNESS) / 2, KDTree(placed)
        for _ in range(200):
            axis = _axis(random, side, radius)
            gaps, nearest = others.query(axis, distance_upper_bound=THICKNESS[1])
            room = gaps / (radius + radii[nearest % len(radii)])
            if ((axis > 0) & (axis < side - 1)).all(axis=1).sum() > SHORTEST and room.min() > pressed:
                break
        else:
            continue
        placed, radii = np.r_[placed, axis], np.r_[radii, np.full(len(axis), radius)]
        around = np.argwhere(np.ones((THICKNESS[1] + 5,) * 3)) - THICKNESS[1] // 2 - 2
        voxels = (axis[::3, None].round().astype(int) + around).reshape(-1, 3)
        near = np.unique(np.ravel_multi_index(tuple(voxels.T), labels.shape, "clip"))
        depth = KDTree(axis).query(np.column_stack(np.unravel_index(near, labels.shape)))[0] - radius
        labels.flat[near[depth < np.minimum(heap.flat[near], 0)]] = labels.max() + 1
        heap.flat[near] = np.minimum(heap.flat[near], depth)

    scan = space.blurred(AIR + (SOLID - AIR) * space.filled(heap), random.uniform(0.6, 1))
    scan += random.uniform(4, 9) * space.texture(random, 0.6)
    # A fibre that leaves the scan and comes back is two.
    labels = label(labels).astype(np.uint16) if pressed else labels
    return LabelMap(labels, space.grid, Volume(scan.round().clip(0, 255).astype(np.uint8), space.grid))


def _axis(random: np.random.Generator, side: int, radius: float) -> np.ndarray:
    """Points a voxel apart on a shallow wave, as far as it can be seen in the scan."""
    along, aside, _ = np.linalg.qr(random.standard_normal((3, 3)))[0].T
    steps, scale = np.arange(-side, side)[:, None], random.uniform(*WAVELENGTHS) / (2 * np.pi)
    wave = random.random() * scale**2 / TIGHTEST_BEND * np.sin(steps / scale + random.uniform(0, 2 * np.pi))
    points = random.uniform(0, side, 3) + steps * along + wave * aside
    return points[((points > -radius) & (points < side + radius)).all(axis=1)].reshape(-1, 3)
