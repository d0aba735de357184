"""The seams between bones: a dark gap where the scan resolves the joint, a bright double wall where it does not.

Intensities are Hounsfield units, and lengths millimetres.
"""

from __future__ import annotations

from dataclasses import replace
from functools import partial

import numpy as np

from volseg.core.volume import Box
from volseg.evidence.ct.marrow import MARROW, Scan
from volseg.features import filters
from volseg.features.samples import SMOOTHING, smoothed
from volseg.features.sheets import BLUNTEST_CREASE, Valleys, find_valleys, margin, spread
from volseg.workspace.blocks import Store, Workspace, grown, occupied, read, tiles, within

GAP_WIDTH, GAP_LENGTH = 3.0, 8.0
"""How far to each side a gap's walls are sought, and how far the gap is carried on."""
FAINTEST_GAP, PLAIN_GAP = 25, 0.25
"""The least depth of a gap, and the share of its walls' height that earns a whole vote."""
GAP_FLOOR, GAP_WALLS = -20, (150, 250)
"""A gap holds cartilage, not fat, and its walls count as they rise through a range."""
OPEN_GAP, SHUT_GAP = 3.0, 0.05
"""Votes of a gap that is open to the flesh, and of one that is shut in: that is mostly the marrow of a flat bone."""
LED_INTO = 0.12
"""A shut gap that open ones lead into this strongly gets a whole vote, and leads on once more."""
WALL_WIDTH, WALL_LENGTH, WALL_SMOOTHING = 5.0, 6.0, 1.0
WALL_HEIGHTS, WALL_FEET, WALL_VOTE = (40, 130), 550, 3.0
"""A double wall counts as it rises through a range above the marrow on both sides, which is below the second."""
TUBE = (1.6, 1.3)
"""The Laplacian over the strongest curvature, from where a valley counts to where it counts in full."""
COARSEST_VOXEL = 1.1
METAL, STREAKS, STREAKED = 2500, 8.0, 0.1
"""Streaks round metal look like joints. Within about three times this distance of it, seams count for this share."""
STRENGTH = 25.0
"""Purity falls by e^-this on a whole sheet of votes."""


def find_joints(scan: Scan, parts: Store, workspace: Workspace) -> Store:
    """Each bone voxel's purity, from 1 in a joint to 255; 0 where there is no bone."""
    purity = workspace.zeros(parts.shape, np.uint8)
    workspace.map("Finding joints", partial(_purity, scan, parts, purity), tiles(parts.shape))
    return purity


def _purity(scan: Scan, parts: Store, purity: Store, block: Box) -> None:
    if not (box := occupied(bone := parts[block] > 0, block)):
        return
    # Coarser voxels blur a joint over as many of them, so lengths go by the voxel from there on.
    grid = scan.volume.grid
    grid = replace(grid, spacing=tuple(np.array(grid.spacing) / max(1.0, min(grid.spacing) / COARSEST_VOXEL)))
    scan = scan._replace(volume=replace(scan.volume, grid=grid))
    outer = grown(box, (2 * GAP_LENGTH / grid.steps).astype(int) + margin(grid.aspect, GAP_WIDTH / min(grid.spacing)))
    seams = _gaps(scan, outer, read(parts, outer).reshape(-1) > 0)[within(box, outer)]
    near = grown(box, (WALL_LENGTH / grid.steps).astype(int) + margin(grid.aspect, WALL_WIDTH / min(grid.spacing)))
    seams += WALL_VOTE * _double_walls(scan, near, read(parts, near))[within(box, near)]
    if (metal := read(scan.volume.array, outer) > METAL).any():
        seams[filters.smooth_whole(metal, STREAKS / grid.steps)[within(box, outer)] > 1e-4] *= STREAKED
    result = np.zeros(bone.shape, np.uint8)
    result[within(box, block)] = np.exp(-STRENGTH * seams) * 254 + 1
    purity[block] = result * bone


def _gaps(scan: Scan, box: Box, bone: np.ndarray) -> np.ndarray:
    grid, voxel = scan.volume.grid, min(scan.volume.grid.spacing)
    # As little blur as the noise allows: a gap is often one voxel wide.
    intensity = smoothed(scan.volume, box, np.sqrt(scan.smoothing**2 - SMOOTHING**2))
    gaps, flat = _sheets(
        intensity, FAINTEST_GAP, intensity > GAP_FLOOR, grid.aspect, GAP_WIDTH / voxel, GAP_WALLS[0] - FAINTEST_GAP
    )
    depth = gaps.walls - intensity.ravel()[gaps.voxels] - BLUNTEST_CREASE * gaps.slopes - FAINTEST_GAP
    votes = flat * _ramp(gaps.walls, *GAP_WALLS) * _ramp(depth / np.maximum(gaps.walls, 300), 0, PLAIN_GAP)

    carry = partial(spread, intensity, gaps, aspect=grid.aspect, length=GAP_LENGTH / voxel)
    shut = bone[gaps.voxels]
    from_outside = carry(votes * ~shut * OPEN_GAP)
    led = from_outside.ravel()[gaps.voxels]
    led += carry(votes * shut * _ramp(led, 0, LED_INTO)).ravel()[gaps.voxels]
    return np.add(from_outside, carry(votes * shut * (SHUT_GAP + _ramp(led, 0, LED_INTO))), out=from_outside)


def _double_walls(scan: Scan, box: Box, parts: np.ndarray) -> np.ndarray:
    grid, voxel = scan.volume.grid, min(scan.volume.grid.spacing)
    dark = -smoothed(scan.volume, box, max(scan.smoothing, WALL_SMOOTHING / voxel))
    where, inside = (dark < -GAP_WALLS[0]) & (parts > 0), parts.reshape(-1) & MARROW > 0
    walls, flat = _sheets(dark, FAINTEST_GAP * 2 / 3, where, grid.aspect, WALL_WIDTH / voxel, -WALL_FEET)
    across = np.round(walls.normals * WALL_WIDTH / grid.steps).astype(int) @ filters.strides(dark)
    between = inside[walls.voxels + across] & inside[walls.voxels - across] & (walls.walls > -WALL_FEET)
    votes = flat * between * _ramp(walls.walls - dark.ravel()[walls.voxels], *WALL_HEIGHTS)
    return spread(dark, walls, votes, grid.aspect, WALL_LENGTH / voxel)


def _sheets(
    values: np.ndarray, least: float, where: np.ndarray, aspect: np.ndarray, width: float, wall: float
) -> tuple[Valleys, np.ndarray]:
    """Valleys, and how far each is a sheet (1) rather than a tube (0), such as a narrow marrow canal."""
    laplacian = filters.laplacian(values)
    valleys = find_valleys(values, where & (laplacian > least), aspect, width, least, wall)
    return valleys, _ramp(laplacian.ravel()[valleys.voxels] / np.maximum(valleys.curvatures, 1), *TUBE)


def _ramp(values: np.ndarray, none: float, whole: float) -> np.ndarray:
    return ((values - none) / (whole - none)).clip(0, 1)
