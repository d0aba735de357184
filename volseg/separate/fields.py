"""What is stored of each voxel while a scan is separated, and the density that follows from it."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from volseg.core.volume import Box, Grid
from volseg.features import filters
from volseg.separate.depth import in_voxels
from volseg.workspace.blocks import Store, grown, read

DEPTH_SMOOTHING = 0.8
"""In voxels: evens out the steps of a distance between voxel centres, each of which would be a maximum."""
CERTAIN = 250
"""A probability of 1, as it is stored."""


class Fields(NamedTuple):
    """What is stored of each voxel while basins are found.

    Attributes
    ----------
    phase : uint8
        1 + the material, or 0 where nothing is separated; plus `IN_SEAM`.
    purity : uint8
        0 at an edge or seam, 255 inside.
    probability : uint8
        Up to `CERTAIN`. Left at 0, which takes no memory, unless the prior asks for it.
    depth : uint8
        The distance to another phase, as `find_depth` codes it.
    """

    phase: Store
    purity: Store
    probability: Store
    depth: Store


def deep_and_pure(fields: Fields, grid: Grid, depth_power: float, box: Box) -> np.ndarray:
    """The density of samples: high deep inside an even region, low at edges, necks and seams."""
    sigma = DEPTH_SMOOTHING / grid.aspect
    wide = grown(box, filters.reach(sigma))
    depth = filters.smooth_inside(in_voxels(read(fields.depth, wide)), sigma)
    return (depth if depth_power == 1 else depth**depth_power) * read(fields.purity, box)
