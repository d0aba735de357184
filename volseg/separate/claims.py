"""The body that a seed takes where there is no structure."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from volseg.cluster.joining import UNNAMED
from volseg.core.volume import Box, Volume
from volseg.evidence.protocol import Cues, Material, Prior
from volseg.separate.graph import SPECK
from volseg.separate.hierarchy import arrange
from volseg.separate.scope import Region, Scope
from volseg.separate.separation import Separation, separate
from volseg.separate.tissue import REACHES, Tissue, mended
from volseg.workspace.blocks import Workspace, bounds, corner, grown, occupied, overlap, read, whole, within

PLAIN = (Material("other", 0, structure=False), Material("tissue", 1)), Prior(cut=0.6, spread=0.3, contrast=np.inf)
"""The materials and the prior of a mask. Tissues of one grey value often touch broadly, so they part readily."""


class Claim(NamedTuple):
    """The `body` in a box. It is `closed` if it ends at edges, and not where the search does."""

    box: Box
    body: np.ndarray
    closed: bool


@dataclass(frozen=True, eq=False)
class _Local:
    """The evidence for a box, as if that were the whole scan."""

    volume: Volume
    materials: Sequence[Material]
    prior: Prior
    cues: Callable[[Box, tuple[int, ...]], Cues]


def claim(separation: Separation, voxel: np.ndarray, tissue: Tissue, free: np.ndarray) -> Claim:
    """The body of a tissue round a voxel, up to its edges and necks, within the basins that are `free`."""
    from scipy import ndimage

    scope, grid, seed = separation.scope, separation.grid, bounds(voxel[None])
    everything = whole(grid.shape)
    for reach in REACHES:
        searched = overlap(grown(seed, np.ceil(reach / grid.aspect).astype(int)), everything)
        unused = separation.basins.read(searched, free.view(np.uint8)) > 0
        pieces = ndimage.label(tissue.mask(scope, searched) & unused)[0]
        # A click may land on a speck of noise, or on the edge.
        beside = overlap(grown(seed, 1), searched)
        if not len(starts := np.argwhere(pieces[within(beside, searched)]) + corner(beside)):
            return Claim(seed, np.ones((1, 1, 1), bool), True)
        sizes = np.bincount(pieces.ravel())[pieces[tuple((starts - corner(searched)).T)]]
        start = starts[np.lexsort((np.abs(starts - voxel) @ grid.aspect, -sizes))[0]]
        mask = pieces == pieces[tuple(start - corner(searched))]
        box = overlap(grown(occupied(mask, searched) or seed, 1), searched)
        body = _up_to_necks(scope, box, mask[within(box, searched)], start, tissue)
        found = overlap(grown(occupied(body, box) or seed, 1), everything)
        if closed := overlap(found, searched) == found:
            break
    found = overlap(found, box)
    body = body[within(found, box)]
    body[within(seed, found)] = True
    if tissue.band:
        body = mended(body, scope.evidence.volume, found, tissue.band) & unused[within(found, searched)]
    return Claim(found, body, closed)


def _up_to_necks(scope: Scope, box: Box, mask: np.ndarray, voxel: np.ndarray, tissue: Tissue) -> np.ndarray:
    """Separate a mask, and keep the body that holds a voxel."""
    evidence, start = scope.evidence, corner(box).tolist()
    crop = Volume(read(evidence.volume.array, box), scope.grid.crop(box))

    def cues(part: Box, wanted: tuple[int, ...]) -> Cues:
        if tissue.band:
            return Cues(mask[part].view(np.uint8))
        return evidence.cues(tuple(slice(s.start + k, s.stop + k) for s, k in zip(part, start, strict=True)), wanted)

    local = _Local(crop, *(PLAIN if tissue.band else (evidence.materials, evidence.prior)), cues)
    scope = Scope(local, (1 if tissue.band else tissue.material,), Region(mask), scope.weights)
    near = separate(scope, Workspace())
    basin = near.basins.at((voxel - start)[None]).item()
    tree = arrange(near.graph, scope, SPECK, np.where(np.arange(len(near.graph.sums)) == basin, 0, UNNAMED)).tree
    chosen = (groups := tree.cut(tree.joins_at(0.0))) == groups[basin]
    chosen[0] = False
    body = near.basins.read(whole(mask.shape), chosen.view(np.uint8)) > 0
    body[tuple(voxel - start)] = True
    return body
