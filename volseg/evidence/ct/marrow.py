"""What lies inside a bone's wall, however dark it is and wherever the wall has holes.

Centroids sink to the darkest voxels and gather in pools, whose shores are the bright ridges. Pools join where their
whole common shore is low, so that a hole in a wall does not let the flesh in. Those that are walled in are marrow.

Intensities are Hounsfield units, and lengths millimetres.
"""

from __future__ import annotations

from functools import partial, reduce
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from volseg.cluster.joining import join
from volseg.cluster.linkage import MEAN
from volseg.cluster.sums import add_links, add_rows
from volseg.cluster.tree import MergeTree
from volseg.core.volume import Box, Grid, Volume
from volseg.evidence.ct.enclosure import enclosure
from volseg.features import filters
from volseg.features.basins import Basins, find_basins
from volseg.features.coarse import Coarse, cell_factors, gather, pooled
from volseg.features.samples import smoothed
from volseg.workspace.blocks import (
    Store,
    Workspace,
    bounds,
    corner,
    extent,
    grown,
    occupied,
    overlap,
    read,
    tiles,
    within,
)

AIR_BELOW = -400
WALL_EDGE, CORTEX_ABOVE = 0.38, (165, 700)
"""In the sharpened scan a wall ends at this share of its crest, as a blurred edge does, but within these limits."""
SHARPENING_SIZE, RIDGE_GAIN, VALLEY_GAIN = 1.5, 2.0, 3.5
"""Sharpening undoes the blur that dims thin walls and fills joint gaps; gaps take more, as nothing is lost by it."""
SHARPENED = (-50, 1000)
"""Only this range is sharpened: the edges of fat, air and metal would raise false walls."""
RAY_CELL, RAY_REACH, RAY_STOPPED = 2.0, 150.0, (115, 215)
"""The coarse grid's cell, how far a wall counts, and the range over which a cell goes from clear to opaque."""
NEAR_BONE, WALLED_IN = 0.3, 0.7
"""Enclosure below which no pools are sought, and above which a joined pool is marrow."""
LEVEL_SHORE = 85
"""A shore this low is noise, and joins its pools without a look at the rest of it in other blocks."""
SHORE_RANGE, LOW_SHORE = (20, 160), 132
"""Shores are clipped to a range, so that their mean says how much is wall. Below the second, pools join."""
SOFT, MOSTLY, SMALLEST_BRAIN = (-10, 80), 0.5, 100_000
"""A brain is walled in too, but is large (cubic millimetres) and mostly within the range of soft tissue."""
SKIN, IN_THE_OPEN = 3.0, 0.4
"""What has more than this share of air within that distance is the table, a splint or a wire, not a bone."""
CORTEX, MARROW = np.uint8(1), np.uint8(2)
"""Bits of the result. The inner half of a wall has both."""


class Scan(NamedTuple):
    """A scan in Hounsfield units and true millimetres, with the blur, in voxels, that its noise needs."""

    volume: Volume
    smoothing: float


def find_marrow(scan: Scan, workspace: Workspace) -> tuple[Store, Coarse]:
    """`CORTEX` and `MARROW` bits for each voxel, and the share of air near it."""
    grid, boxes = scan.volume.grid, tiles(scan.volume.grid.shape)
    sharp = workspace.zeros(grid.shape, np.int16)
    workspace.map("Sharpening", partial(_sharpen, scan, sharp), boxes)
    walled, airy = _surroundings(scan, sharp, workspace)
    pools = _pools(sharp, walled, grid, workspace)
    inside = _are_marrow(pools, sharp, walled, grid, workspace) * MARROW
    parts = workspace.zeros(grid.shape, np.uint8)
    workspace.map("Filling bones", partial(_fill, sharp, airy, parts), [(b, pools.around(b, inside)) for b in boxes])
    return parts, airy


def _surroundings(scan: Scan, sharp: Store, workspace: Workspace) -> tuple[Coarse, Coarse]:
    """How far each place is walled in, and the share of air near it."""
    grid = scan.volume.grid
    factors = cell_factors(grid, RAY_CELL / min(grid.spacing))
    brightest, air = gather("Finding walls", partial(_cells, scan, sharp, factors), grid, factors, workspace)
    low, high = RAY_STOPPED
    walled = enclosure(((brightest - low) / (high - low)).clip(0, 1), air > 0.5, factors * grid.steps, RAY_REACH)
    airy = filters.smooth_whole(air, SKIN / (factors * grid.steps))
    return Coarse(walled * (air <= 0.5), factors), Coarse(airy, factors)


def _pools(sharp: Store, walled: Coarse, grid: Grid, workspace: Workspace) -> Basins:
    near = workspace.zeros(grid.shape, np.uint8)
    workspace.map("Finding bone", partial(_near_bone, walled, near), tiles(grid.shape))
    return find_basins(partial(_darkness, sharp), near, grid, workspace, diagonal=False)


def _are_marrow(pools: Basins, sharp: Store, walled: Coarse, grid: Grid, workspace: Workspace) -> np.ndarray:
    blocks = [(box, pools.around(grown(box, 1))) for box in tiles(grid.shape)]
    shores = partial(_shores, sharp, walled, grid.aspect)
    pieces = workspace.map("Finding marrow", shores, blocks)
    present, sums, pairs, links, level = map(np.concatenate, zip(*pieces, strict=True))
    del pieces
    sums = add_rows(present, sums, len(pools.peaks))
    plain = MergeTree.from_links(len(sums), level, np.zeros(len(level)))
    ponds = np.unique(plain.cut(len(plain.heights)), return_inverse=True)[1]
    apart = np.not_equal(*ponds[pairs].T)
    tree = join(*add_links(ponds[pairs[apart]], links[apart]), np.zeros((ponds.max() + 1, 1)), MEAN, until=LOW_SHORE)
    lakes = tree.cut(len(tree.heights))[ponds]
    voxels, enclosed, soft = add_rows(lakes, sums, lakes.max() + 1)[lakes].T
    brain = (soft > MOSTLY * voxels) & (voxels * grid.voxel_volume > SMALLEST_BRAIN)
    return (enclosed > WALLED_IN * voxels) & (lakes != lakes[0]) & ~brain


def _sharpen(scan: Scan, sharp: Store, block: Box) -> None:
    result = np.full(extent(block), AIR_BELOW, np.int16)
    if box := occupied(scan.volume.array[block] > AIR_BELOW, block):
        result[within(box, block)] = _sharpened(scan, box)
    sharp[block] = result


def _sharpened(scan: Scan, box: Box) -> np.ndarray:
    sigma = np.maximum(SHARPENING_SIZE / scan.volume.grid.steps, 0.8)  # a thick slice too has neighbours
    outer = grown(box, filters.reach(sigma))
    intensity = smoothed(scan.volume, outer, scan.smoothing)
    clipped, core = intensity.clip(*SHARPENED), within(box, outer)
    detail = (clipped - filters.smooth(clipped, sigma))[core]
    return (intensity[core] + np.minimum(RIDGE_GAIN * detail, VALLEY_GAIN * detail)).clip(-3000, 3000)


def _cells(scan: Scan, sharp: Store, factors: np.ndarray, box: Box) -> np.ndarray:
    air = (read(scan.volume.array, box) < AIR_BELOW).astype(np.float32)
    return np.stack([pooled(read(sharp, box), factors, np.maximum), pooled(air, factors)])


def _near_bone(walled: Coarse, near: Store, box: Box) -> None:
    near[box] = walled.on(box) > NEAR_BONE


def _darkness(sharp: Store, box: Box) -> np.ndarray:
    return -read(sharp, box, np.float32)


def _shores(sharp: Store, walled: Coarse, aspect: np.ndarray, block: tuple[Box, Basins]) -> tuple[np.ndarray, ...]:
    """The pools in a block with their voxels, enclosure and soft voxels; those that touch, with height and area.

    Pool 0 is the flesh far from any bone.
    """
    box, basins = block
    outer = tuple(slice(s.start, min(s.stop + 1, n)) for s, n in zip(box, sharp.shape, strict=True))
    pools = basins.read(outer)
    near = overlap(grown(occupied(pools > 0, outer) or bounds(corner(box)[None]), 1), outer)
    pools, values, core = pools[within(near, outer)], read(sharp, near), within(box := overlap(near, box), near)
    pairs, links = [], []
    for axis in range(3):
        before, after = ((*core[:axis], part, *core[axis + 1 :]) for part in (slice(None, -1), slice(1, None)))
        shore = pools[before] != pools[after]
        crest = np.maximum(values[before], values[after])[shore].clip(*SHORE_RANGE)
        pairs.append(np.column_stack([pools[before][shore], pools[after][shore]]))
        links.append(np.column_stack([crest, np.ones_like(crest)]) / np.float32(aspect[axis]))
    own = pools[core][wet := pools[core] > 0]
    soft = (values[core][wet] > SOFT[0]) & (values[core][wet] < SOFT[1])
    present, sums = add_links(np.column_stack([own, own]), np.column_stack([own > 0, walled.on(box)[wet], soft]))
    return present[:, 0], sums, *_level_ground(*add_links(np.concatenate(pairs), np.concatenate(links)))


def _level_ground(pairs: np.ndarray, links: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Join the pools of plain flesh and fat within their block, which leaves little for the one process to do.

    Returns the links that remain, and each pool with the one that now stands for it.
    """
    pools, local = np.unique(pairs, return_inverse=True)
    tree = join(local, links, np.zeros((len(pools), 1)), MEAN, until=LEVEL_SHORE)
    _, first, lakes = np.unique(tree.cut(len(tree.heights)), return_index=True, return_inverse=True)
    pairs = pools[first][lakes[local]]
    apart = pairs[:, 0] != pairs[:, 1]
    return *add_links(pairs[apart], links[apart]), np.column_stack([pools, pools[first][lakes]])


def _fill(sharp: Store, airy: Coarse, parts: Store, block: tuple[Box, Basins]) -> None:
    whole_block, inside = block
    result = inside.read(whole_block)
    if box := occupied((result > 0) | (sharp[whole_block] > CORTEX_ABOVE[0]), whole_block):
        crest = read(sharp, grown(box, 1))
        for axis in range(3):
            crest = reduce(np.maximum, np.moveaxis(sliding_window_view(crest, 3, axis), -1, 0))
        cortex = sharp[box] > (np.float32(WALL_EDGE) * crest).clip(*CORTEX_ABOVE)
        near = result[within(box, whole_block)]
        near[:] = (near | cortex * CORTEX) * (airy.on(box) < IN_THE_OPEN)
        parts[whole_block] = result
