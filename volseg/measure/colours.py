"""A colour for each structure, the same in every picture and file, and clearly apart from its neighbours'."""

from __future__ import annotations

from functools import cache, partial

import numpy as np

from volseg.core.labelmap import LabelMap
from volseg.core.lookup import by_label
from volseg.core.volume import Box
from volseg.measure.keyed import PAIR_BITS, Keyed, are_near
from volseg.measure.voxels import Voxels
from volseg.workspace.blocks import overlap, tiles, whole
from volseg.workspace.parallel import kernel

FIRST_CHOICES = (
    "4e9be6 f2a03d 57b96a e0565b a279d9 f0d64f 3cc5c9 ee8ac1 a9703f b2d653 "
    "4a5fcb b8409a 1f8a78 f7bfa0 a9cdf5 8f9130 a5e8c3 9e3a48 d5b8f2 2a7296"
)
"""Colours that shade well on white and on black, in order of preference. None is grey, as the scan is."""
ALL_DIFFER, PALETTE_SIZE = 64, 96
"""Up to the first number, no two structures share a colour. The palette is larger, so that the last has a choice."""
LIGHTNESS_RANGE, CHROMA_RANGE = (0.55, 0.88), (0.08, 0.18)
"""In Oklab, where the rest of the palette is taken from: not murky, washed out or glaring."""
LIGHTNESS_WEIGHT = 0.5
"""Shading changes lightness, so a difference in it counts for less than one in hue."""
CLEARLY_DIFFERENT = 0.15
"""The weighted Oklab distance that neighbours should keep: about that from orange to red."""
NEAR_WEIGHT = 0.5
"""How much a likeness across a gap counts, beside one between structures that touch."""
HALO = 12
"""Voxels. Across a block's face, structures further apart than this are not seen to be neighbours."""

# Ottosson 2020, "A perceptual color space for image processing".
_RGB_TO_CONES = [[0.41222, 0.53633, 0.05145], [0.21190, 0.68070, 0.10740], [0.08830, 0.28172, 0.62998]]
_CONES_TO_OKLAB = [[0.21045, 0.79362, -0.00407], [1.97800, -2.42859, 0.45059], [0.02590, 0.78277, -0.80868]]


def choose_colours(labelmap: LabelMap) -> np.ndarray:
    """A lookup (highest label + 1, 3) of uint8 RGB. The background and unused labels are black."""
    labels = labelmap.numbers
    volumes = np.array([0] + [structure.voxels for structure in labelmap.structures]) * labelmap.grid.voxel_volume
    gaps = gaps_along_axes(labelmap)
    starts, neighbours, widths = gaps.where(are_near(gaps, volumes, labelmap.grid.steps)).by_structure(len(labels))
    likeness = np.maximum(CLEARLY_DIFFERENT - difference(palette()[:, None], palette()), 0) ** 4  # the worst counts
    largest_first = 1 + np.argsort(-volumes[1:], kind="stable")
    choices = _choose(largest_first, starts, neighbours, np.where(widths > 0, NEAR_WEIGHT, 1), likeness)
    return by_label(labels, palette()[choices[1:]])


def difference(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """How different RGB colours (..., 3) look on a shaded surface."""
    return np.linalg.norm((_oklab(a) - _oklab(b)) * (LIGHTNESS_WEIGHT, 1, 1), axis=-1)


@cache
def palette() -> np.ndarray:
    """The first choices, then each time the colour that is farthest from all before it."""
    colours = list(np.frombuffer(bytes.fromhex(FIRST_CHOICES), np.uint8).reshape(-1, 3))
    candidates = np.mgrid[15:256:20, 15:256:20, 15:256:20].reshape(3, -1).T.astype(np.uint8)
    lightness, a, b = _oklab(candidates).T
    chroma = np.hypot(a, b)
    candidates = candidates[(lightness.clip(*LIGHTNESS_RANGE) == lightness) & (chroma.clip(*CHROMA_RANGE) == chroma)]
    room = difference(np.array(colours)[:, None], candidates).min(axis=0)
    while len(colours) < PALETTE_SIZE:
        colours.append(candidates[room.argmax()])
        room = np.minimum(room, difference(colours[-1], candidates))
    return np.array(colours)


def linear_light(rgb: np.ndarray) -> np.ndarray:
    """sRGB from 0 to 255 as amounts of light from 0 to 1."""
    encoded = np.asarray(rgb) / 255
    return np.where(encoded <= 0.04045, encoded / 12.92, ((encoded + 0.055) / 1.055) ** 2.4)


def _oklab(rgb: np.ndarray) -> np.ndarray:
    return np.cbrt(linear_light(rgb) @ np.transpose(_RGB_TO_CONES)) @ np.transpose(_CONES_TO_OKLAB)


@kernel
def _choose(
    order: np.ndarray, starts: np.ndarray, neighbours: np.ndarray, weights: np.ndarray, likeness: np.ndarray
) -> np.ndarray:
    """Give each structure in turn the colour least like its neighbours', and of those the first least used one."""
    colours = len(likeness)
    choices = np.full(len(order) + 1, -1)
    uses = np.zeros(colours, np.int64)
    for structure in order:
        least = (np.inf, 0, 0)
        for colour in range(colours):
            if uses[colour] and len(order) <= ALL_DIFFER:
                continue
            clash = 0.0
            for k in range(starts[structure], starts[structure + 1]):
                if choices[neighbours[k]] >= 0:
                    clash += weights[k] * likeness[choices[neighbours[k]], colour]
            if clash < least[0] or (clash == least[0] and uses[colour] < least[1]):
                least = (clash, uses[colour], colour)
        choices[structure] = least[2]
        uses[least[2]] += 1
    return choices


def gaps_along_axes(labelmap: LabelMap) -> Keyed:
    """The narrowest gap along a grid axis between structures that face each other: far cheaper than the true gap."""
    look = partial(_gaps_in, Voxels.of(labelmap))
    return Keyed.joined(labelmap.workspace.map("Choosing colours", look, tiles(labelmap.grid.shape)), np.minimum)


def _gaps_in(voxels: Voxels, box: Box) -> Keyed:
    labels = voxels.structures(overlap(tuple(slice(s.start, s.stop + HALO) for s in box), whole(voxels.grid.shape)))
    keys, widths = np.empty(3 * labels.size, np.int64), np.empty(3 * labels.size)
    found = _face_to_face(labels, voxels.grid.steps, keys, widths)
    return Keyed.of(keys[:found], widths[:found], np.minimum)


@kernel
def _face_to_face(labels: np.ndarray, steps: np.ndarray, keys: np.ndarray, widths: np.ndarray) -> int:
    """Note where the label on a line of voxels changes. `last_seen[axis, line]` is the last label and its place."""
    slices, rows, columns = labels.shape
    last_seen, found = np.zeros((3, max(slices, rows) * max(rows, columns), 2), np.int32), 0
    for z in range(slices):
        for y in range(rows):
            for x in range(columns):
                label = labels[z, y, x]
                if label <= 0:
                    continue
                for axis, line, place in ((0, y * columns + x, z), (1, z * columns + x, y), (2, z * rows + y, x)):
                    other = last_seen[axis, line, 0]
                    if other != label and other != 0:
                        keys[found] = np.int64(min(label, other)) << PAIR_BITS | max(label, other)
                        widths[found] = (place - last_seen[axis, line, 1] - 1) * steps[axis]
                        found += 1
                    last_seen[axis, line, 0], last_seen[axis, line, 1] = label, place
    return found
