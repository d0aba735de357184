"""How much of the specimen is pore, open or closed, and how much is each material."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from scipy import ndimage

from volseg.core.volume import Box
from volseg.features.envelope import Envelope, find_envelope
from volseg.measure.components import Seams, join_pieces, seams_of
from volseg.measure.voxels import UNSEEN, Voxels
from volseg.workspace.blocks import Store, Workspace, grown, read, tiles, within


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
    """Open pores are counted away from the envelope's coarse edge, and taken to be as frequent up to it."""
    grid = phases.voxels.grid
    interior = find_envelope(phases.solid, grid, workspace).interior()
    parts = workspace.map("Measuring porosity", partial(_count, phases, interior), tiles(grid.shape))
    seams, pores, counts = zip(*parts, strict=True)
    components, is_open = join_pieces(seams, grid.shape)
    is_open, (anywhere, inner) = is_open[np.concatenate(components)], np.concatenate(pores, axis=1)
    *solids, seen = np.sum(counts, axis=0).tolist()
    closed, open_share = float(anywhere[~is_open].sum()), float(inner[is_open].sum() / max(seen, 1))
    size = (sum(solids) + closed) / (1 - open_share) if open_share < 1 and sum(solids) else np.nan
    shares = [open_share + closed / size, *(solid / size for solid in solids)]
    return {
        "envelope_volume": size * grid.voxel_volume,
        "porosity": shares[0],
        "open_porosity": shares[0] - closed / size,
        "closed_porosity": closed / size,
        "materials": dict(zip(phases.names, shares, strict=True)),
    }


def _count(phases: Phases, interior: Envelope, box: Box) -> tuple[Seams, np.ndarray, np.ndarray]:
    """The voxels of each piece of pore, in all and in the interior; those of each solid, and of the interior."""
    wide = grown(box, 1)
    values, core = phases.read(wide), within(box, wide)
    pieces, count = ndimage.label(values <= 0)
    inner = interior.inside(box) & (values[core] != UNSEEN)
    pores = np.array([np.bincount(each.ravel(), minlength=count + 1) for each in (pieces[core], pieces[core][inner])])
    pores[:, 0] = 0
    solids = np.bincount(values[core].clip(0).ravel(), minlength=len(phases.names))[1:]
    return seams_of(pieces, core, values == UNSEEN), pores, np.r_[solids, inner.sum()]
