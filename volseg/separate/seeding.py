"""Seeds as priors on the graph. Voxels are revisited only near a seed that the basins cannot obey."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from volseg.cluster.joining import UNNAMED
from volseg.core.volume import Box, Volume
from volseg.evidence.protocol import Cues, Evidence, Material, Prior
from volseg.features.basins import NEIGHBOURS, Patch
from volseg.separate.depth import find_depth
from volseg.separate.fields import Fields
from volseg.separate.graph import DEPTH, VOXELS, Graph, Piece, assemble, piece_of
from volseg.separate.hierarchy import SPECK, arrange
from volseg.separate.scope import Region, Scope
from volseg.separate.separation import Separation, separate
from volseg.workspace.blocks import Workspace, bounds, corner, extent, grown, overlap, read, whole, within

CLAIM_REACHES = (24, 48, 96)
"""Voxels round a seed in which a structure that was left out is sought, in turn, until it fits."""
FRINGE_DEPTH, FRINGE_VOXELS = 1.5, 100
"""The mean depth, or the size, below which a basin is only surface."""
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


def without_fringe_links(graph: Graph, names: np.ndarray, labels: np.ndarray) -> Graph:
    """Cut off the seeded basins that lie on the surface of a structure that is plainly another name's.

    Such a seed marks the tip of its own structure. With its links, it would carry off half of the other.

    Parameters
    ----------
    names, labels
        For each basin, its name, and its structure without seeds. `labels` leaves out basins that seeds made.
    """
    seeded = np.flatnonzero((names[: len(labels)] != UNNAMED) & (labels > 0))
    held, rows = np.unique(np.column_stack([names[seeded], labels[seeded]]), axis=0, return_inverse=True)
    depth = graph.sums[seeded, DEPTH] / graph.sums[seeded, VOXELS]
    # A name's home is the structure that holds most of its seeds, the deep ones counting for more.
    homes = dict(held[np.argsort(np.bincount(rows, depth, len(held)), kind="stable")].tolist())
    away = labels[seeded] != [homes[name] for name in names[seeded].tolist()]
    slight = (depth < FRINGE_DEPTH) | (graph.sums[seeded, VOXELS] < FRINGE_VOXELS)
    fringe = seeded[away & np.isin(labels[seeded], list(homes.values())) & slight]
    linked = ~np.isin(graph.pairs, fringe).any(axis=1)
    return graph._replace(pairs=graph.pairs[linked], links=graph.links[linked])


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
    """Share a basin among the names in it: each voxel goes to the nearest seed."""
    from scipy.spatial import KDTree

    box, aspect = separation.graph.box(basin), separation.grid.aspect
    inside = separation.basins.read(box) == basin
    _, first, parts = np.unique(names, return_index=True, return_inverse=True)
    patch = np.zeros(inside.shape, np.int32)
    patch[inside] = 1 + parts[KDTree(voxels * aspect).query((np.argwhere(inside) + corner(box)) * aspect)[1]]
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
    scope, grid, graph = replace(separation.scope, region=Region()), separation.grid, separation.graph
    first = len(graph.sums)
    basins = replace(
        separation.basins,
        peaks=np.r_[separation.basins.peaks, peaks],
        patches=(*separation.basins.patches, Patch(box, patch > 0, patch + (first - 1))),
    )
    everything = whole(grid.shape)
    wide, near = overlap(grown(box, DEPTH_HALO), everything), overlap(grown(box, 1), everything)
    outer = tuple(slice(s.start, s.stop + 1) for s in near)
    phase = basins.read(wide, np.r_[graph.materials + 1, [material + 1] * len(peaks)].astype(np.uint8))
    depth = find_depth(phase, grid.crop(wide), Workspace(1))
    _, purity, probability = replace(scope, wanted=tuple({*scope.wanted, material})).coded(
        known := overlap(outer, everything)
    )
    fields = Fields(
        read(phase, within(outer, wide)),
        read(purity, within(outer, known)),
        read(probability, within(outer, known)),
        read(depth, within(outer, wide)),
    )
    new = piece_of(scope, near, np.arange(len(basins.peaks)), basins.read(outer), fields)

    fresh, fresh_links = new.basins >= first, (new.pairs >= first).any(axis=1)
    old, old_links = np.delete(np.arange(first), replaced), (graph.pairs != replaced).all(axis=1)
    pieces = [
        Piece(old, graph.sums[old], graph.boxes[old], graph.pairs[old_links], graph.links[old_links]),
        Piece(new.basins[fresh], new.sums[fresh], new.boxes[fresh], new.pairs[fresh_links], new.links[fresh_links]),
    ]
    return replace(separation, basins=basins, graph=assemble(pieces, len(basins.peaks)))
