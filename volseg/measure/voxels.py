"""What the block functions of the measures read."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from volseg.core.labelmap import LabelMap
from volseg.core.lookup import by_label
from volseg.core.volume import Box, Grid
from volseg.workspace.blocks import Store, extent, grown, overlap, read, whole, within

UNSEEN = -1
"""In place of a label, beyond the scan and outside the region that was separated."""
THICK = 1.5
"""Voxels this many times as long as they are wide are thick slices, which blur hardly reaches across."""
MARGIN = 4
"""How far a window reaches past the scan, so that no stencil leaves it."""


@dataclass(frozen=True, eq=False)
class Voxels:
    """Labels and their scan, wherever they are kept.

    Attributes
    ----------
    numbers
        The labels that occur, rising. Measures number the structures 1, 2, ... in this order.
    inside
        Which voxels of a box were separated, if not all.
    """

    labels: Store
    scan: Store | None
    grid: Grid
    numbers: np.ndarray
    inside: Callable[[Box], np.ndarray] | None = None

    @classmethod
    def of(cls, labelmap: LabelMap) -> Voxels:
        scan = labelmap.volume.array if labelmap.volume else None
        return cls(labelmap.store, scan, labelmap.grid, labelmap.numbers, labelmap.region)

    @property
    def count(self) -> int:
        return len(self.numbers)

    def window(self, box: Box, reach: float) -> Box:
        """A box with a halo of `reach` millimetres, and a margin for stencils."""
        halo = np.ceil(reach / self.grid.steps).astype(int) + MARGIN
        return overlap(grown(box, halo), grown(whole(self.grid.shape), MARGIN))

    def structures(self, box: Box) -> np.ndarray:
        """The structure at each voxel of a box: from 1, or 0 for the background, or `UNSEEN`."""
        seen = overlap(box, whole(self.grid.shape))
        values = np.empty(extent(box), np.int32) if seen == box else np.full(extent(box), UNSEEN, np.int32)
        labels, part = np.asarray(self.labels[seen]), values[within(seen, box)]
        if self.count and self.numbers[-1] != self.count:
            labels = by_label(self.numbers, np.arange(1, self.count + 1, dtype=np.int32))[labels]
        part[:] = labels
        if self.inside:
            part[(part == 0) & ~self.inside(seen)] = UNSEEN
        return values

    def grey(self, box: Box) -> np.ndarray:
        """The scan in a box. With no scan, the labels stand in for it: 1 inside and 0 outside, a little blurred."""
        if self.scan is not None:
            return read(self.scan, box, np.float32)
        solid = (read(self.labels, grown(box, 1)) > 0).view(np.uint8)
        for _ in range(3):
            solid = np.moveaxis(solid[:-2] + 2 * solid[1:-1] + solid[2:], 0, 2)
        return np.multiply(solid, np.float32(1 / 64), order="C")
