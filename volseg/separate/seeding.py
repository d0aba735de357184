"""Seeds as priors on the graph. Voxels are revisited only near a seed that the basins cannot obey."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from volseg.cluster.joining import UNNAMED
from volseg.core.volume import Box, Volume
from volseg.evidence.protocol import Cues, Evidence, Material, Prior
from volseg.separate.basins import NEIGHBOURS, Basins, Patch
from volseg.separate.depth import find_depth, in_voxels
from volseg.separate.fields import Fields
from volseg.separate.graph import Piece, assemble, piece_of
from volseg.separate.hierarchy import SPECK, arrange
from volseg.separate.scope import Region, Scope
from volseg.separate.separation import Separation, separate
from volseg.separate.similarity import within_body
from volseg.workspace.blocks import Workspace, bounds, corner, extent, grown, overlap, read, whole, within

CLAIM_REACHES = (24, 48, 96)
"""Voxels round a seed in which a structure that was left out is sought, in turn, until it fits."""
SURFACE = 2.0
"""Voxels of depth within which a path costs the same, so that a click on a surface is no worse than one under it."""
DEPTH_HALO = 12
"""Voxels round a patch that its depth is measured in."""


def apply_seeds(
    separation: Separation, voxels: np.ndarray, names: np.ndarray, removing: int
) -> tuple[Separation, np.ndarray]:
    """A separation in which every seed lies in a basin with no other name, and the name of each basin.

    Parameters
    ----------
    voxels : (n, 3)
    names : (n,)
        The number of each seed's name.
    removing
        The number of the name that removes: its seeds claim nothing.
    """
    voxels, names = _with_near_misses(separation, voxels, names)
    basins = separation.basins.at(voxels)
    found = np.isin(names, names[basins > 0])
    # Names that have a structure go first, so that no claim takes their voxels.
    for name in dict.fromkeys(np.r_[names[(basins == 0) & found], names[~found]].tolist()):
        if name == removing:
            continue
        own = voxels[names == name]
        if not separation.basins.at(own).any():
            separation = _claim(separation, own[0])
        if not (held := separation.basins.at(own)).all():
            separation = _paint(separation, own[held == 0], separation.graph.materials[held.max()])

    basins = separation.basins.at(voxels)
    holders, counts = np.unique(np.unique(np.column_stack([basins, names]), axis=0)[:, 0], return_counts=True)
    for basin in holders[(counts > 1) & (holders > 0)]:
        separation = _divide(separation, basin, voxels[basins == basin], names[basins == basin])

    basin_names = np.full(len(separation.graph.sums), UNNAMED)
    basin_names[separation.basins.at(voxels)] = names
    basin_names[0] = UNNAMED
    return separation, basin_names


def _with_near_misses(separation: Separation, voxels: np.ndarray, names: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Add a seed inside each unseeded basin that a seed misses by one voxel, as a click on a thin bone does."""
    basins, shape = separation.basins.at(voxels), separation.grid.shape
    steps = NEIGHBOURS[np.argsort(np.linalg.norm(NEIGHBOURS * separation.grid.aspect, axis=1), kind="stable")]
    around = (voxels[basins == 0, None] + steps).clip(0, np.array(shape) - 1)
    near = separation.basins.at(around.reshape(-1, 3)).reshape(around.shape[:2])
    rows, nearest = np.arange(len(near)), (near > 0).argmax(axis=1)
    hit, first = np.unique(near[rows, nearest], return_index=True)
    first = first[(hit > 0) & ~np.isin(hit, basins)]
    return np.r_[voxels, around[first, nearest[first]]], np.r_[names, names[basins == 0][first]]


def _divide(separation: Separation, basin: int, voxels: np.ndarray, names: np.ndarray) -> Separation:
    """Share a basin among the names in it, by a seeded watershed whose paths cost the inverse of their similarity."""
    from skimage.graph import MCP_Geometric

    box, scope = separation.graph.box(basin), separation.scope
    inside, fields = (
        separation.basins.read(box) == basin,
        _fields(scope, separation.basins, separation.graph.materials, box),
    )
    alike = within_body(in_voxels(fields.depth[...]).clip(SURFACE), fields.purity[...], scope.weights)
    paths = MCP_Geometric(np.where(inside, 1 / alike, -1.0), sampling=tuple(scope.grid.aspect))
    distinct, first = np.unique(names, return_index=True)
    patch, least = inside.astype(np.int32), np.full(inside.shape, np.inf)
    for number, name in enumerate(distinct, 1):
        costs = paths.find_costs(voxels[names == name] - corner(box))[0]
        patch[costs < least], least = number, np.minimum(costs, least)
    return _patched(separation, box, patch, voxels[first], separation.graph.materials[basin], replaced=basin)


def _paint(separation: Separation, voxels: np.ndarray, material: int) -> Separation:
    """Make a basin of just these voxels: strokes that overshoot their structure take nothing else with them."""
    for block in np.unique(voxels // 64, axis=0):
        near = voxels[(voxels // 64 == block).all(axis=1)]
        patch = np.zeros(extent(box := bounds(near)), np.int32)
        patch[tuple((near - corner(box)).T)] = 1
        separation = _patched(separation, box, patch, near[:1], material)
    return separation


@dataclass(frozen=True, eq=False)
class _Cropped:
    """The evidence for a box, as if that were the whole scan."""

    evidence: Evidence
    start: list[int]
    volume: Volume
    materials: Sequence[Material]
    prior: Prior

    def cues(self, box: Box, wanted: tuple[int, ...]) -> Cues:
        return self.evidence.cues(
            tuple(slice(s.start + k, s.stop + k) for s, k in zip(box, self.start, strict=True)), wanted
        )


def _claim(separation: Separation, voxel: np.ndarray) -> Separation:
    """Separate the material that a seed lies in, round that seed, and keep the body that holds it."""
    evidence, grid = separation.second_opinion or separation.scope.evidence, separation.grid
    material = int(Scope(evidence, ()).materials(spot := bounds(voxel[None])).item())
    for reach in CLAIM_REACHES:
        box = overlap(grown(spot, np.ceil(reach / grid.aspect).astype(int)), whole(grid.shape))
        crop = Volume(read(evidence.volume.array, box), grid.crop(box))
        cropped = _Cropped(evidence, corner(box).tolist(), crop, evidence.materials, evidence.prior)
        scope = Scope(cropped, (material,), Region(separation.basins.read(box) == 0), separation.scope.weights)
        near = separate(scope, Workspace())
        basin = near.basins.at((voxel - corner(box))[None]).item()
        names = np.where(np.arange(len(near.graph.sums)) == basin, 0, UNNAMED)
        tree = arrange(near.graph, scope, SPECK, names).tree
        body = (groups := tree.cut(tree.joins_at(0.0))) == groups[basin]
        body[0] = False
        patch = near.basins.read(whole(extent(box)), body.astype(np.int32))
        patch[within(spot, box)] = 1
        found = grown(bounds(np.argwhere(patch) + corner(box)), 1)
        if overlap(found, box) == overlap(found, whole(grid.shape)):
            break
    found = overlap(found, box)
    return _patched(separation, found, patch[within(found, box)], voxel[None], material)


def _patched(
    separation: Separation, box: Box, patch: np.ndarray, peaks: np.ndarray, material: int, replaced: int = 0
) -> Separation:
    """Add the basins 1, 2, ... of a patch, in place of the one that they cover, if any."""
    scope, graph = separation.scope, separation.graph
    first = len(graph.sums)
    basins = replace(
        separation.basins,
        peaks=np.r_[separation.basins.peaks, peaks],
        patches=(*separation.basins.patches, Patch(box, patch > 0, patch + (first - 1))),
    )
    near = overlap(grown(box, 1), whole(scope.grid.shape))
    outer = tuple(slice(s.start, s.stop + 1) for s in near)
    fields = _fields(scope, basins, np.r_[graph.materials, [material] * len(peaks)], outer)
    new = piece_of(scope, near, np.arange(len(basins.peaks)), basins.read(outer), fields)

    fresh, fresh_links = new.basins >= first, (new.pairs >= first).any(axis=1)
    old, old_links = np.delete(np.arange(first), replaced), (graph.pairs != replaced).all(axis=1)
    pieces = [
        Piece(old, graph.sums[old], graph.boxes[old], graph.pairs[old_links], graph.links[old_links]),
        Piece(new.basins[fresh], new.sums[fresh], new.boxes[fresh], new.pairs[fresh_links], new.links[fresh_links]),
    ]
    return replace(separation, basins=basins, graph=assemble(pieces, len(basins.peaks)))


def _fields(scope: Scope, basins: Basins, materials: np.ndarray, box: Box) -> Fields:
    """The fields of a box once more, since they were not kept. `materials` are those of the basins."""
    everything = whole(scope.grid.shape)
    wide, known = overlap(grown(box, DEPTH_HALO), everything), overlap(box, everything)
    phase = basins.read(wide, (materials + 1).astype(np.uint8))
    depth = find_depth(phase, scope.grid.crop(wide), Workspace(1))
    wanted = tuple(np.unique(materials[materials >= 0]).tolist())
    _, purity, probability = replace(scope, wanted=wanted, region=Region()).coded(known)
    parts = (phase, wide), (purity, known), (probability, known), (depth, wide)
    return Fields._make(read(values, within(box, place)) for values, place in parts)
