"""Tells the dark and bright fringes of phase contrast from materials. They sharpen edges, so the scan keeps them."""

from __future__ import annotations

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from volseg.core.volume import Volume
from volseg.evidence.even.materials import nearest_level
from volseg.workspace.blocks import slices

REACH = 16
"""Voxels from an edge within which its fringes have died away."""
FEWEST_EDGES = 20
UNDERSHOOT = 0.08
"""The share of an edge's height by which it dips at its foot. A coating or a second material makes no such dip."""
BESIDE_EDGES = 0.8
"""The share of a fringe's voxels that have an edge within reach in their own slice."""


def without_fringes(volume: Volume, levels: np.ndarray) -> np.ndarray:
    """The levels, less the darkest and the brightest if the typical edge only swings through them."""
    if len(levels) < 3 or min(volume.grid.shape) <= 2 * REACH:
        return levels
    planes = [slices(volume.array, axis, n // 2)[0].astype(np.float32) for axis, n in enumerate(volume.grid.shape)]
    middle = float(levels[0] + levels[-1]) / 2
    edges = np.concatenate([_rising(lines, middle) for p in planes for lines in (p, p[:, ::-1], p.T, p.T[:, ::-1])])
    if len(edges) < FEWEST_EDGES:
        return levels
    profile = np.sort(edges, axis=0)[len(edges) // 2]
    outside, foot, crest, inside = swing = np.array([profile[0], profile[:REACH].min(), profile.max(), profile[-1]])
    if outside - foot < UNDERSHOOT * (crest - foot):
        return levels
    outside, foot, crest, inside = nearest_level(swing, levels).tolist()
    last = len(levels) - 1
    dark = foot == 0 < outside < last and _hugs_edges(planes, levels, 0, middle)
    bright = outside < inside < crest == last and _hugs_edges(planes, levels, last, middle)
    return levels[int(dark) : len(levels) - bright]


def _rising(lines: np.ndarray, middle: float) -> np.ndarray:
    """The stretches of some lines that are centred on a rise through `middle`, from open space."""
    windows = sliding_window_view(lines, 2 * REACH, axis=1)
    edges = windows[(windows[..., REACH - 1] <= middle) & (windows[..., REACH] > middle)]
    return edges[edges[:, :REACH].max(axis=1) <= middle]


def _hugs_edges(planes: list[np.ndarray], levels: np.ndarray, material: int, middle: float) -> bool:
    """Whether a material has no bulk of its own, as the air in a gap has round the specimen."""
    from scipy import ndimage

    across = [(plane > middle) == (levels[material] < middle) for plane in planes]
    near = [
        ndimage.maximum_filter(other, 2 * REACH + 1)[nearest_level(plane, levels) == material]
        for plane, other in zip(planes, across, strict=True)
    ]
    return bool(np.concatenate(near).mean() > BESIDE_EDGES)
