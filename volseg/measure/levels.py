"""The grey values inside and outside each structure, between which its edges are found."""

from __future__ import annotations

from functools import partial
from typing import NamedTuple

import numpy as np

from volseg.core.volume import Box
from volseg.measure.faces import find_faces
from volseg.measure.rays import NOISE_BAND, Rays
from volseg.measure.voxels import THICK, UNSEEN, Voxels
from volseg.workspace.blocks import Workspace, tiles, within

DEPTHS = np.array([0.5, 1.0, 1.5, 2.25, 3.5])
"""Where the scan is read on either side of a face, in voxels: as deep as the middle of the wall or the gap."""
EVERY, MOST_SAMPLES, FEWEST_SAMPLES = 11, 300, 5
"""Every so many faces are read, up to so many of a structure in a block. Fewer samples tell no level."""
SMALL, MANY, ALIKE, EXAMPLES = 2000, 100, 0.05, 6
"""Structures of fewer voxels tell their own levels poorly. If there are so many, those of a block and half an octave
of size whose mean contrasts are within this share have the same levels, which are read from so many of them."""
ANYWHERE, ROUNDS = 20_000, 3
"""Samples that suffice for what holds for the whole scan; turns that the blur and the thin walls take."""
SAMPLING = 1 / 12
"""The variance that a slope gains by being taken across a voxel."""
CLEAR = 2.0
"""The least contrast, in spreads of the steadier side, at which grey values show an edge."""
STRAY = 0.01
"""If no more than this share of the structures look like bones, they do so by chance."""
LABELS_SLOPE = 0.47
"""Of the blurred labels that stand in for a scan."""
WALLS = ((2.65, 2.77, 3.0, 3.3, 4.07, 5.02, 7.0), (0.6, 0.683, 0.79, 0.866, 0.954, 0.988, 1.0))
"""For a blurred wall: its width at half height, in blurs, and the share of its contrast that it reaches. Thinner walls
all look alike."""
SHARES = np.array([0.25, 0.5, 0.75, 0.1, 0.9])
QUARTILES_APART, TOP_TENTH = 1.349, 1.282
"""In standard deviations."""


class Levels(NamedTuple):
    """By structure, from 1. NaN where the scan does not show the structure.

    Attributes
    ----------
    sides
        The typical intensity (n, 2) inside its surface, and in the background next to it.
    mottle, noise
        The spread of its inside, partial volumes included, and of the background, as shares of the contrast. NaN
        unless the inside is even, as bone with marrow is not.
    reached
        The share of its contrast that blur leaves it: less than 1 for a thin one.
    shelled
        Whether it stands out more at its surface than inside, as bone does.
    slope
        For the whole scan, the share of the contrast that one voxel of a flat edge spans.
    """

    sides: np.ndarray
    mottle: np.ndarray
    noise: np.ndarray
    reached: np.ndarray
    shelled: np.ndarray
    slope: float

    @property
    def blur(self) -> float:
        """The Gaussian's sigma that gives this slope, in voxels."""
        return 1 / (np.sqrt(2 * np.pi) * self.slope)


def alike(sizes: np.ndarray, means: np.ndarray, blocks: np.ndarray) -> np.ndarray:
    """A number for each kind of structure, from 1. The means and the blocks begin with the background's."""
    contrasts = np.nan_to_num(means[1:] - means[0])
    shades = np.log(np.abs(contrasts).clip(1e-30, 1e30)) // ALIKE
    keys = ((blocks[1:] * 32 + np.log2(sizes) // 0.5) * 2 + (contrasts > 0)) * 4096 + shades + 2048
    return np.r_[0, np.unique(np.where(sizes < SMALL, keys, -1 - np.arange(len(sizes))), return_inverse=True)[1] + 1]


def find_levels(voxels: Voxels, kinds: np.ndarray, workspace: Workspace) -> Levels:
    """`kinds` says, from the background on, which structures share their levels."""
    if voxels.scan is None or not voxels.count:
        unknown = np.full(len(kinds), np.nan)
        return Levels(np.tile([1.0, 0.0], (len(kinds), 1)), unknown, unknown, unknown, kinds < 0, LABELS_SLOPE)
    rows, order, members = np.arange(kinds.max() + 1), np.argsort(kinds, kind="stable"), np.bincount(kinds)
    examples = np.zeros(len(kinds) + 1, bool)
    examples[order[(members.cumsum() - members + np.outer(np.arange(EXAMPLES), members) // EXAMPLES)[:, 1:]]] = True
    parts = workspace.map("Reading grey levels", partial(_samples, voxels, examples), tiles(voxels.grid.shape))
    owners, samples = map(np.concatenate, zip(*parts, strict=True))
    owners = kinds[owners]
    found, depths = _quantiles(owners, samples, len(rows)), len(DEPTHS)
    inside, around, (middle, room) = found[:, :depths], found[:, depths:-3], found[:, -2:, :3].mean(axis=2).T
    # A structure with no open background beside it takes that of the whole scan.
    few = samples[:: 1 + len(samples) // ANYWHERE, depths:-3]
    anywhere = _deepest(_quantiles(np.zeros(len(few), int), few, 1))
    deep, outside = _deepest(inside), np.where(np.isnan(around[:, -1]), anywhere, around[:, -1])
    contrasts = np.nan_to_num(inside[..., 1] - outside[:, 1:2])
    peak, level = contrasts[rows, np.abs(contrasts).argmax(axis=1)], deep[:, 1] - outside[:, 1]
    even = np.abs(peak - level) < NOISE_BAND * np.abs(peak)
    thin = even & (room < 2 * DEPTHS[-1] - 0.5)
    contrast = np.where(thin, middle - outside[:, 1], np.where(even, level, peak))
    spreads = np.array([side[:, 2] - side[:, 0] for side in (deep, outside)]) / QUARTILES_APART
    contrast[~(np.abs(contrast) > CLEAR * spreads.min(axis=0))] = np.nan
    # What is not even is a bone, and what fills a joint is the densest of the soft tissues round it.
    densest = np.where(peak > 0, outside[:, 4], outside[:, 3]) - outside[:, 1]
    lift = np.where(~even & (densest / contrast < 0.5), densest, 0)

    # The width at half height, wherever the label's threshold lay. The quartiles' mean smooths out whole voxels.
    first, last = (found[:, [0, depths], :3].mean(axis=2).T - outside[:, 1]) / contrast
    widths = np.where(thin, room + ((first + last - 1) / (first - last).clip(0.1)).clip(-2, 2), np.nan)
    reached, slope = _deblurred(owners, (samples[:, 0] - samples[:, depths]) / contrast[owners], widths)
    # Somewhere it may reach more than that: where it is thicker, or lies across thick slices.
    highest = np.abs(np.where(peak > 0, found[:, -3, 4], found[:, -3, 3]) - outside[:, 1]) - TOP_TENTH * spreads[1]
    contrast *= np.fmax(1 / reached, thin * highest / np.abs(contrast))
    sides = np.column_stack([outside[:, 1] + contrast, outside[:, 1] + lift])
    (mottle, noise), shelled = np.where(even, spreads / np.abs(contrast), np.nan), ~even & np.isfinite(contrast)
    shelled &= shelled[kinds].mean() > STRAY
    return Levels(sides[kinds], mottle[kinds], noise[kinds], reached[kinds], shelled[kinds], slope)


def _deblurred(owners: np.ndarray, slopes: np.ndarray, widths: np.ndarray) -> tuple[np.ndarray, float]:
    """The share of its true contrast that each structure reaches, given the widths of the thin ones; and the slope.

    Thick structures tell the blur. If there are none, each of the two is found from the other in turn.
    """
    known, reached, slope = np.flatnonzero(slopes > 0), np.ones(len(widths)), LABELS_SLOPE
    thick = known[np.isnan(widths)[owners[known]]]
    known = thick if len(thick) >= MOST_SAMPLES / 2 else known
    known = known[:: 1 + len(known) // ANYWHERE]
    for _ in range(ROUNDS if len(known) else 0):
        slope = float(np.median(slopes[known] * reached[owners[known]]))
        blur = np.sqrt(max(1 / (2 * np.pi * slope**2) - SAMPLING, 0.01))
        reached = np.nan_to_num(np.interp(widths / blur, *WALLS), nan=1)
    return reached, slope


def _quantiles(owners: np.ndarray, samples: np.ndarray, count: int) -> np.ndarray:
    """(structures, columns, shares). Structures with about as many samples are sorted as the rows of one array."""
    found, sizes = np.full((count, samples.shape[1], len(SHARES)), np.nan), np.bincount(owners, minlength=count)
    order, starts = np.r_[np.argsort(owners, kind="stable"), len(owners)], np.cumsum(sizes) - sizes
    samples = np.vstack([samples, np.full(samples.shape[1], np.nan, np.float32)])
    lengths = 2 ** np.ceil(np.log2(sizes.clip(1))).astype(int) * (sizes >= FEWEST_SAMPLES)
    for length in np.unique(lengths[lengths > 0]):
        rows, places = np.flatnonzero(lengths == length), np.arange(length)
        chosen = order.take(np.where(places < sizes[rows, None], starts[rows, None] + places, -1))
        values = samples.take(chosen, axis=0).swapaxes(1, 2).copy()
        values.sort()
        known = (values == values).sum(axis=2, keepdims=True)
        ranks = np.maximum(np.ceil(known * SHARES).astype(int) - 1, 0)
        found[rows] = np.where(known >= FEWEST_SAMPLES, np.take_along_axis(values, ranks, 2), np.nan)
    return found


def _deepest(found: np.ndarray) -> np.ndarray:
    return found[np.arange(len(found)), -1 - np.isfinite(found[:, ::-1, 1]).argmax(axis=1)]


def _samples(voxels: Voxels, wanted: np.ndarray, box: Box) -> tuple[np.ndarray, np.ndarray]:
    """For some faces: the structure; the scan at each depth inside and outside, and twice in the middle; the width."""
    steps, reach = voxels.grid.steps, 2 * DEPTHS[-1]
    wide = voxels.window(box, reach * steps.max())
    labels, grey = voxels.structures(wide), voxels.grey(wide)
    faces = find_faces(labels, within(box, wide), steps, wanted, EVERY)
    sizes = np.bincount(faces.owners)[faces.owners]
    faces = faces.where((faces.others != UNSEEN) & (np.random.default_rng(0).random(len(sizes)) * sizes < MOST_SAMPLES))
    rays = Rays.along(faces.points, faces.normals, steps)
    solid = np.minimum(rays.turned().run(labels, faces.owners, reach, faces.others)[0], reach)[:, None]
    clear = rays.run(labels, 0 * faces.owners, reach, faces.owners)[0][:, None]
    sides = rays.profile(grey, np.r_[-DEPTHS, DEPTHS])
    sides[np.hstack([room < 2 * DEPTHS - 0.5 for room in (solid, clear)])] = np.nan
    middles, slices = rays.moved(-solid / 2), rays.moved(-solid / 2)
    np.rint(slices.points, out=slices.points, where=voxels.grid.aspect >= THICK)  # between two, both are mixed
    return faces.owners, np.hstack([sides, *(at.profile(grey, [0.0]) for at in (slices, middles)), solid], dtype="f4")
