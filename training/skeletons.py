"""Bones as distance fields, from which scenes are cut at any angle and size. Lengths are millimetres."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

Box = tuple[slice, ...]
FAR = 12.0
"""Distances to a bone are kept up to this."""
NOT_JUDGED = 255
"""In a label map: doubtful voxels, which teach nothing."""
PLACES = 20_000
"""Of each kind, that scenes are centred on."""


@dataclass
class Skeleton:
    """Some bones, on a grid of cubes of edge `step`.

    Attributes
    ----------
    fields : (3, z, y, x)
        The signed distance to the nearest bone, that to the second nearest, and half of the bone's thickness nearby.
    nearest
        The number of the nearest bone, or `NOT_JUDGED`.
    places
        Voxels (n, 3) in joints, in bones and, if there is a scan, in what is dense and no bone: within the
        flesh, and beside air.
    scan
        The CT that the bones were labelled in, in Hounsfield units. It spans the same box, on its own grid.
    """

    step: float
    fields: np.ndarray
    nearest: np.ndarray
    places: list[np.ndarray]
    scan: np.ndarray | None = None

    @classmethod
    def from_distances(cls, shape: tuple[int, ...], step: float, bones: Iterable[tuple[Box, np.ndarray]]) -> Skeleton:
        """From each bone's signed distance within a box. Bones may overlap."""
        first, second = np.full((2, *shape), FAR, np.float32)
        nearest = np.zeros(shape, np.uint8)
        for number, (box, distance) in enumerate(bones, 1):
            second[box] = np.minimum(second[box], np.maximum(first[box], distance))
            nearest[box][distance < first[box]] = number
            first[box] = np.minimum(first[box], distance)
        radius = ndimage.uniform_filter(ndimage.maximum_filter(-first, 9), 5)
        places = [_some((first < 1) & (second < 3)), _some(abs(first) < 1)]
        return cls(step, np.stack([first, second, radius]), nearest, places)

    @classmethod
    def from_labels(cls, labels: np.ndarray, steps: np.ndarray, scan: np.ndarray | None = None) -> Skeleton:
        """From a label map with voxels of any shape, and the scan that it labels."""
        step = float(np.clip(steps.min(), 1.0, 1.5))
        shape = tuple(np.round(steps * labels.shape / step).astype(int).tolist())
        skeleton = cls.from_distances(shape, step, _distances(labels, shape, step))
        centres = np.ix_(
            *(((np.arange(m) + 0.5) * n / m).astype(int) for m, n in zip(shape, labels.shape, strict=True))
        )
        skeleton.nearest[labels[centres] == NOT_JUDGED] = NOT_JUDGED
        if scan is not None:
            skeleton.scan = scan.astype(np.float32)
            dense = (scan[centres] > 130) & (skeleton.fields[0] > 4) & (skeleton.nearest != NOT_JUDGED)
            in_flesh = (ndimage.minimum_filter(scan, (1, 7, 7)) > -400)[centres]
            skeleton.places += [_some(dense & in_flesh), _some(dense & ~in_flesh)]
        return skeleton


def _distances(labels: np.ndarray, shape: tuple[int, ...], step: float) -> Iterator[tuple[Box, np.ndarray]]:
    zoom = np.divide(shape, labels.shape)
    for label, found in enumerate(ndimage.find_objects(labels)[: NOT_JUDGED - 1], 1):
        if found is None:
            continue
        box = tuple(
            slice(max(0, int(s.start * k - FAR / step)), min(n, int(s.stop * k + FAR / step)))
            for s, k, n in zip(found, zoom, shape, strict=True)
        )
        offset, size = (
            [(s.start + 0.5) / k - 0.5 for s, k in zip(box, zoom, strict=True)],
            [s.stop - s.start for s in box],
        )
        inside = ndimage.affine_transform(labels == label, 1 / zoom, offset, size, np.float32, 1, "nearest") > 0.48
        if inside.any():
            distance = np.where(
                inside, 0.5 - ndimage.distance_transform_edt(inside), ndimage.distance_transform_edt(~inside) - 0.5
            )
            yield box, ndimage.gaussian_filter(step * distance.astype(np.float32), 0.55)


def _some(mask: np.ndarray) -> np.ndarray:
    voxels = np.flatnonzero(mask)
    return np.column_stack(np.unravel_index(voxels[:: len(voxels) // PLACES + 1], mask.shape))
