"""The grey values inside and outside each structure, between which its edges are found."""

from __future__ import annotations

from functools import partial
from typing import NamedTuple

import numpy as np

from volseg.core.volume import Box
from volseg.measure.faces import find_faces
from volseg.measure.keyed import quantiles
from volseg.measure.rays import NOISE_BAND, Rays
from volseg.measure.voxels import UNSEEN, Voxels
from volseg.workspace.blocks import Workspace, tiles, within

DEPTHS = np.array([0.5, 1.0, 1.5, 2.25, 3.5])
"""Where the scan is read on either side of a face, in voxels: as deep as the middle of the wall or the gap."""
EVERY, MOST_SAMPLES, FEWEST_SAMPLES = 11, 300, 5
"""Every so many faces are read, up to so many of a structure in a block. Fewer samples tell no level."""
CLEAR = 2.0
"""The least contrast, in spreads of the steadier side, at which grey values show an edge."""
LABELS_SLOPE = 0.47
"""Of the blurred labels that stand in for a scan."""
SHARES = (0.25, 0.5, 0.75, 0.1, 0.9)
QUARTILES_APART = 1.349
"""In standard deviations."""


class Levels(NamedTuple):
    """By structure, from 1. NaN where the scan does not show the structure.

    Attributes
    ----------
    sides
        The typical intensity (n, 2) inside its surface, and in the background next to it.
    noise
        The spread of its inside, as a share of the contrast. NaN unless that is even, as bone with marrow is not.
    shelled
        Whether it stands out more at its surface than inside, as bone does.
    slope
        For the whole scan, the share of the contrast that one voxel of a flat edge spans.
    """

    sides: np.ndarray
    noise: np.ndarray
    shelled: np.ndarray
    slope: float

    @property
    def blur(self) -> float:
        """The Gaussian's sigma that gives this slope, in voxels."""
        return 1 / (np.sqrt(2 * np.pi) * self.slope)


def find_levels(voxels: Voxels, workspace: Workspace) -> Levels:
    rows = np.arange(voxels.count + 1)
    if voxels.scan is None or not voxels.count:
        return Levels(np.tile([1.0, 0.0], (len(rows), 1)), np.full(len(rows), np.nan), rows < 0, LABELS_SLOPE)
    parts = workspace.map("Reading grey levels", partial(_samples, voxels), tiles(voxels.grid.shape))
    owners, inner, outer = map(np.concatenate, zip(*parts, strict=True))
    inside, outside = _quantiles(owners, inner, rows), _quantiles(owners, outer, rows)
    # A structure with no open background beside it takes that of the whole scan.
    anywhere = _deepest(_quantiles(np.zeros_like(owners), outer, rows[:1]))
    deep, outside = _deepest(inside), np.where(np.isnan(outside[:, -1]), anywhere, outside[:, -1])
    contrasts = np.nan_to_num(inside[..., 1] - outside[:, 1:2])
    peak, level = contrasts[rows, np.abs(contrasts).argmax(axis=1)], deep[:, 1] - outside[:, 1]
    even = np.abs(peak - level) < NOISE_BAND * np.abs(peak)
    # The middle of a thin structure is a ridge, which most samples miss by a little.
    ridges = np.nan_to_num(np.where(peak[:, None] > 0, inside[..., 4], inside[..., 3]) - outside[:, 1:2])
    thin = np.bincount(owners, np.isnan(inner[:, -1]) - 0.5, len(rows)) > 0
    contrast = np.where(even, np.where(thin, ridges[rows, np.abs(ridges).argmax(axis=1)], level), peak)
    spreads = np.array([side[:, 2] - side[:, 0] for side in (deep, outside)]) / QUARTILES_APART
    contrast[~(np.abs(contrast) > CLEAR * spreads.min(axis=0))] = np.nan
    # What is not even is a bone, and what fills a joint is the densest of the soft tissues round it.
    densest = np.where(peak > 0, outside[:, 4], outside[:, 3]) - outside[:, 1]
    lift = np.where(~even & (densest / contrast < 0.5), densest, 0)
    slopes = (inner[:, 0] - outer[:, 0]) / contrast[owners]
    slope = float(np.median(slopes[slopes > 0])) if (slopes > 0).any() else LABELS_SLOPE
    sides = np.column_stack([outside[:, 1] + contrast, outside[:, 1] + lift])
    return Levels(sides, np.where(even, spreads[0] / np.abs(contrast), np.nan), ~even & np.isfinite(contrast), slope)


def _quantiles(owners: np.ndarray, samples: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """(structures, depths, shares)."""
    found = []
    for values in samples.T:
        known = np.isfinite(values)
        known &= np.bincount(owners[known], minlength=len(rows))[owners] >= FEWEST_SAMPLES
        low, span = (float(values[known].min()), 2 * float(np.ptp(values[known]))) if known.any() else (0.0, 0.0)
        # As one number, a structure and a value sort many times faster.
        shares, keys = np.modf(np.sort(owners[known] + (values[known] - low).astype(float) / (span or 1)))
        found.append(low + span * quantiles(keys.astype(int), shares, np.ones(len(keys)), SHARES).at(rows))
    return np.stack(found, axis=1)


def _deepest(found: np.ndarray) -> np.ndarray:
    return found[np.arange(len(found)), -1 - np.isfinite(found[:, ::-1, 1]).argmax(axis=1)]


def _samples(voxels: Voxels, box: Box) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    steps, reach = voxels.grid.steps, 2 * DEPTHS[-1]
    wide = voxels.window(box, reach * steps.max())
    labels, grey = voxels.structures(wide), voxels.grey(wide)
    faces = find_faces(labels, within(box, wide), steps, EVERY)
    sizes = np.bincount(faces.owners)[faces.owners]
    faces = faces.where((faces.others != UNSEEN) & (np.random.default_rng(0).random(len(sizes)) * sizes < MOST_SAMPLES))
    rays, sides = Rays.along(faces.points, faces.normals, steps), []
    for way, through, behind in ((rays.turned(), faces.owners, faces.others), (rays, 0 * faces.owners, faces.owners)):
        room = way.run(labels, through, reach, behind)[0]
        sides.append(np.where(room[:, None] >= 2 * DEPTHS - 0.5, way.profile(grey, DEPTHS), np.nan).astype(np.float32))
    return faces.owners, sides[0], sides[1]
