"""How much of the specimen is pore, open or closed, and how much is each material."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from scipy import ndimage

from volseg.core.volume import Box
from volseg.features.envelope import Envelope, find_envelope
from volseg.measure.components import Seams, dilated, join_pieces, seams_of
from volseg.measure.voxels import THICK, UNSEEN, Voxels
from volseg.workspace.blocks import Store, Workspace, grown, read, tiles, within

BAND = 2
"""Voxels on either side of a pore's wall whose grey values tell how much of them is pore; of thick slices, one."""
SMOOTHING = 4.0
"""Of the envelope, in its cells."""
PLATEAU, UNEVEN = 0.001, 0.15
"""That needs voxels beyond them, this share as many, whose spread is below this share of the contrast."""


@dataclass(frozen=True, eq=False)
class Phases:
    """The phase of each voxel, where 0 is pore or air: the scan's materials, if they are known, or else the labels.

    If the labels are the pores, the solid is what is brighter than `threshold`.
    """

    voxels: Voxels
    materials: Store | None
    names: tuple[str, ...]
    threshold: float | None = None

    def read(self, box: Box) -> np.ndarray:
        labels = self.voxels.structures(box)
        if self.materials is not None:
            phases = read(self.materials, box, np.int16)
        else:
            phases = labels > 0 if self.threshold is None else (labels == 0) & (self.voxels.grey(box) > self.threshold)
        return np.where(labels == UNSEEN, np.int16(UNSEEN), phases)

    def solid(self, box: Box) -> np.ndarray:
        return self.read(box) > 0


def porosity(phases: Phases, workspace: Workspace) -> dict[str, Any]:
    grid = phases.voxels.grid
    envelope = find_envelope(phases.solid, grid, workspace)
    count = partial(_count, phases, _interior(envelope))
    seams, pores, solids, plateaus = zip(*workspace.map("Measuring porosity", count, tiles(grid.shape)), strict=True)
    components, is_open = join_pieces(seams, grid.shape)
    is_open, sums = is_open[np.concatenate(components)], np.concatenate(pores, axis=1)
    (voxels, missed), (*solids, inner_solid) = (
        _with_blur(sums, np.sum(plateaus, axis=0)),
        np.sum(solids, axis=0).tolist(),
    )
    solid, closed = sum(solids) - float(missed.sum()), max(float((voxels + missed)[~is_open].sum()), 0)
    opened = float(voxels[is_open, 1].sum())
    if envelope.porous and inner_solid:
        share = (voxels + missed)[:, 1].sum() / (voxels[:, 1].sum() + inner_solid)
        opened = max(float(solid * share / (1 - share)) - closed, 0)
    size = solid + closed + opened if solid else np.nan
    shares = [(opened + closed) / size, *((each - float(missed.sum())) / size for each in solids)]
    return {
        "envelope_volume": size * grid.voxel_volume,
        "porosity": shares[0],
        "open_porosity": opened / size,
        "closed_porosity": closed / size,
        "materials": dict(zip(phases.names, shares, strict=True)),
    }


def _interior(envelope: Envelope) -> Envelope:
    """Its edge is partly air, and sinks into pores. Their share is taken well inside, within a smooth outline."""
    if not envelope.porous:
        return envelope._replace(cells=ndimage.binary_erosion(envelope.cells, np.ones((3, 3, 3)), border_value=1))
    smooth = ndimage.gaussian_filter(envelope.cells, SMOOTHING, output=np.float32, mode="nearest")
    return envelope._replace(cells=envelope.cells & (smooth > 0.9 * smooth.max()))


def _with_blur(sums: np.ndarray, plateaus: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The voxels of each pore, and those that were taken for solid. Blur keeps the sum of the grey values."""
    (voxels, band, solid, total), (means, squares) = sums, plateaus[1:] / plateaus[0].clip(1)
    contrast = means[1] - means[0]
    if plateaus[0].min() < PLATEAU * solid.sum() or not (squares - means**2).max() < (UNEVEN * contrast) ** 2:
        return voxels, 0 * voxels
    return voxels, solid - (total - band * means[0]) / contrast


def _count(phases: Phases, interior: Envelope, box: Box) -> tuple[Seams, np.ndarray, np.ndarray, np.ndarray]:
    """Sums by piece of pore, by solid, and for the plateaus of pore and solid.

    A piece has its voxels and, in the band along its wall, the voxels, the solid ones and the grey values: each outside
    and inside the interior. After the solids comes their sum in the interior. A plateau has its first three moments.
    """
    wide = grown(box, BAND)
    values, core = phases.read(wide), within(box, wide)
    pieces, count = ndimage.label(values <= 0)
    seen, solid, sums, plateaus = (
        values[core] != UNSEEN,
        values[core] > 0,
        np.zeros((4, 2 * count + 2)),
        np.zeros((3, 2)),
    )
    inner = interior.inside(box) & seen
    sums[0] = np.bincount((2 * pieces[core] + inner)[~solid], minlength=2 * count + 2)
    if interior.porous and len(phases.names) == 2 and phases.voxels.scan is not None:
        spread = partial(dilated, np.repeat(range(3), np.where(phases.voxels.grid.aspect < THICK, BAND, 1)))
        grey, nearest = phases.voxels.grey(box), np.where(pieces > 0, pieces, spread(pieces * (values == 0)))[core]
        band = (nearest > 0) & spread(values > 0)[core] & seen
        rows, flat = (2 * nearest + inner)[band], inner & ~band
        sums[1:] = [np.bincount(rows, each, 2 * count + 2) for each in (None, solid[band], grey[band])]
        plateaus[:] = [np.bincount(solid[flat], grey[flat].astype(float) ** power, 2) for power in range(3)]
    solids = np.r_[np.bincount(values[core][solid], minlength=len(phases.names))[1:], (solid & inner).sum()]
    return seams_of(pieces, core, values == UNSEEN), sums.reshape(4, -1, 2), solids, plateaus
