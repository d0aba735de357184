"""Bones as distance fields, from which scenes are cut at any angle and size. Lengths are millimetres."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor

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
    fields
        By name. All span the same box, but some on grids of their own. Every skeleton has `first` and `second`, the
        signed distances to the nearest two bones; `nearest`, that bone's number or `NOT_JUDGED`; and `radius`, half
        of its thickness nearby. One that was labelled in a `scan` has that too.
    places
        Voxels with their nearest bone (n, 4), for scenes to be centred on, by their kind.
    """

    step: float
    fields: dict[str, Tensor]
    places: dict[str, np.ndarray]

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.fields["first"].shape)

    def __getitem__(self, name: str) -> np.ndarray:
        return self.fields[name].numpy()

    def add(self, **fields: np.ndarray) -> Skeleton:
        self.fields |= {name: torch.from_numpy(field.astype(np.float32)) for name, field in fields.items()}
        return self

    def to(self, where: str | torch.dtype) -> Skeleton:
        return replace(self, fields={name: field.to(where) for name, field in self.fields.items()})

    def among(self, mask: np.ndarray) -> np.ndarray:
        """Some places in a mask."""
        voxels = np.flatnonzero(mask)
        voxels = voxels[:: len(voxels) // PLACES + 1]
        return np.column_stack([*np.unravel_index(voxels, mask.shape), self["nearest"].flat[voxels].astype(int)])

    @classmethod
    def from_distances(cls, shape: tuple[int, ...], step: float, bones: Iterable[tuple[Box, np.ndarray]]) -> Skeleton:
        """From each bone's signed distance within a box. Bones may overlap, and are numbered from 1."""
        first, second = np.full((2, *shape), FAR, np.float32)
        nearest = np.zeros(shape, np.uint8)
        for number, (box, distance) in enumerate(bones, 1):
            second[box] = np.minimum(second[box], np.maximum(first[box], distance))
            nearest[box][distance < first[box]] = number
            first[box] = np.minimum(first[box], distance)
        radius = ndimage.uniform_filter(ndimage.maximum_filter(-first[::2, ::2, ::2], 5), 3)
        skeleton = cls(step, {}, {}).add(first=first, second=second, radius=radius, nearest=nearest)
        skeleton.places = {"joint": skeleton.among((first < 1) & (second < 4)), "bone": skeleton.among(abs(first) < 1)}
        return skeleton

    @classmethod
    def from_labels(cls, labels: np.ndarray, steps: np.ndarray, ct: np.ndarray | None = None) -> Skeleton:
        """From a label map with voxels of any shape, and the CT that it labels."""
        step = float(np.clip(steps.min(), 1.0, 1.5))
        shape = tuple(np.round(steps * labels.shape / step).astype(int).tolist())
        count = int(labels[labels != NOT_JUDGED].max())
        skeleton = cls.from_distances(shape, step, (_distance(labels == k + 1, shape, step) for k in range(count)))
        first, nearest = skeleton["first"], skeleton["nearest"]
        nearest[regridded(labels, shape) == NOT_JUDGED] = NOT_JUDGED
        if ct is not None:
            dense = (regridded(ct, shape) > 130) & (first > 4) & (nearest != NOT_JUDGED)
            in_flesh = regridded(ndimage.minimum_filter(ct, (1, 7, 7)) > -400, shape)
            skeleton.places |= {
                "contrast": skeleton.among(dense & in_flesh),
                "table": skeleton.among(dense & ~in_flesh),
            }
            skeleton.add(scan=ct, **_flesh_and_wall(ct.astype(np.float32), regridded(first, ct.shape), steps))
        return skeleton


def regridded(array: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """The nearest values on another grid in the same box."""
    centres = (((np.arange(m) + 0.5) * n / m).astype(int) for m, n in zip(shape, array.shape, strict=True))
    return array[np.ix_(*centres)]


def signed_distance(mask: np.ndarray, step: float = 1.0, blur: float = 0.55) -> np.ndarray:
    """Negative inside a mask, and `FAR` where it is farther."""
    distance = np.full(mask.shape, FAR, np.float32)
    for found in ndimage.find_objects(mask.view(np.uint8)):
        box = tuple(slice(max(0, s.start - int(FAR / step)), s.stop + int(FAR / step)) for s in found)
        inside = mask[box]
        voxels = ndimage.distance_transform_edt(~inside) - ndimage.distance_transform_edt(inside) + inside - 0.5
        distance[box] = ndimage.gaussian_filter(step * voxels.astype(np.float32), blur).clip(None, FAR)
    return distance


def _distance(bone: np.ndarray, shape: tuple[int, ...], step: float) -> tuple[Box, np.ndarray]:
    zoom = np.divide(shape, bone.shape)
    found = next(iter(ndimage.find_objects(bone.view(np.uint8))), np.s_[0:1, 0:1, 0:1])
    box = tuple(
        slice(max(0, int(s.start * k - FAR / step)), min(n, int(s.stop * k + FAR / step)))
        for s, k, n in zip(found, zoom, shape, strict=True)
    )
    offset, size = [(s.start + 0.5) / k - 0.5 for s, k in zip(box, zoom, strict=True)], [s.stop - s.start for s in box]
    inside = ndimage.affine_transform(bone, 1 / zoom, offset, size, np.float32, 1, "nearest") > 0.48
    return box, signed_distance(inside, step)


def _flesh_and_wall(ct: np.ndarray, distance: np.ndarray, steps: np.ndarray) -> dict[str, np.ndarray]:
    """The CT with the flesh carried on under the bones and their blur, and the thickness of the cortex nearby."""
    clear = (distance > 1.2 + 0.5 * steps.max()).astype(np.float32)
    soft = ndimage.gaussian_filter(ct.clip(-1000, 110), 0.7 / steps)
    carried = ndimage.gaussian_filter(soft * clear, 2 / steps) / (ndimage.gaussian_filter(clear, 2 / steps) + 1e-4)
    dense, surface = ((ct - 300) / 900).clip(0, 1) * (distance < 2), (abs(distance) < 1) / np.float32(2)
    amount, area = (ndimage.gaussian_filter(field[:, ::2, ::2], 4 / steps / (1, 2, 2)) for field in (dense, surface))
    return {"flesh": np.where(clear > 0, soft, carried), "wall": (amount / (area + 0.005)).clip(0, 8)}
