"""Seeds as priors on the graph. Voxels are revisited only near a seed that the basins cannot obey."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from volseg.cluster.joining import UNNAMED
from volseg.core.volume import Box, Volume
from volseg.separate.basins import NEIGHBOURS, Basins, Patch
from volseg.separate.claims import claim
from volseg.separate.depth import find_depth, in_voxels
from volseg.separate.fields import Fields
from volseg.separate.graph import INTENSITY, VOXELS, Graph, Piece, assemble, piece_of
from volseg.separate.scope import Region, Scope
from volseg.separate.separation import Separation
from volseg.separate.similarity import within_body
from volseg.separate.tissue import tissue_at
from volseg.workspace.blocks import Workspace, bounds, corner, extent, grown, overlap, read, whole, within

MOST_CLAIMS = 8
"""For one name. More points than this, none touching, are a stroke too."""
GROWTH = 3
"""A further seed adds at most so many times what the seeds of its name lie in. More is taken for a leak."""
RIM = 6
"""Voxels from a structure within which a further seed only disputes its outline, and shows no part that was missed."""
BLURRED = 0.1
"""The share of a structure's contrast from which a voxel beside it counts as its edge."""
SURFACE = 2.0
"""Voxels of depth within which a path costs the same, so that a click on a surface is no worse than one under it."""
DEPTH_HALO = 12
"""Voxels round a patch that its depth is measured in."""


def apply_seeds(
    separation: Separation, voxels: np.ndarray, names: np.ndarray, removing: int, kept: np.ndarray
) -> tuple[Separation, np.ndarray]:
    """A separation in which every seed lies in a basin with no other name, and the name of each basin.

    Parameters
    ----------
    voxels : (n, 3)
    names : (n,)
        The number of each seed's name.
    removing
        The number of the name that removes: its seeds claim nothing.
    kept
        Which basins are part of a structure without seeds.
    """
    voxels, names = _with_near_misses(separation, voxels, names)
    basins = separation.basins.at(voxels)
    found = np.isin(names, names[basins > 0])
    # Names that have a structure go first, so that no claim takes their voxels.
    for name in dict.fromkeys(np.r_[names[(basins == 0) & found], names[~found]].tolist()):
        if name != removing:
            taken = np.pad(kept, (0, len(separation.graph.sums) - len(kept)), constant_values=True)
            taken[separation.basins.at(voxels[names != name])] = True
            taken[0] = False
            separation, more = _with_claims(separation, voxels[names == name], taken)
            voxels, names = np.r_[voxels, more], np.r_[names, np.full(len(more), name)]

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
    outside = voxels[basins == 0]
    around = (outside[:, None] + steps).clip(0, np.array(shape) - 1)
    near = separation.basins.at(around.reshape(-1, 3)).reshape(around.shape[:2])
    rows, nearest = np.arange(len(near)), (near > 0).argmax(axis=1)
    hit, first = np.unique(near[rows, nearest], return_index=True)
    first = first[(hit > 0) & ~np.isin(hit, basins)]
    first = first[[_is_on_edge(separation, outside[k], steps[nearest[k]]) for k in first]]
    return np.r_[voxels, around[first, nearest[first]]], np.r_[names, names[basins == 0][first]]


def _is_on_edge(separation: Separation, voxel: np.ndarray, inwards: np.ndarray) -> bool:
    """Whether a voxel lies in the blur of the structure beside it, or in the background: not in a tissue of its own."""
    evidence = separation.scope.evidence
    values = read(evidence.volume.array, grown(bounds(voxel[None]), 4), np.float64)
    far, outer, own, *inner = values[tuple((4 + np.outer((-4, -2, 0, 1, 2), inwards)).T)]
    inside, noise = max(inner, key=lambda value: abs(value - outer)), np.median(np.abs(np.diff(values)))
    blurred = abs(own - inside) <= max((1 - BLURRED) * min(abs(outer - inside), abs(far - inside)), noise)
    return bool(blurred or abs(own - evidence.materials[0].level) < BLURRED * abs(inside - evidence.materials[0].level))


def _with_claims(separation: Separation, voxels: np.ndarray, taken: np.ndarray) -> tuple[Separation, np.ndarray]:
    """Give the seeds of one name that lie in no structure their bodies, outside the basins that are `taken`.

    Once a name has a body, a further seed may be a slip, so it adds only a modest one with edges, of the same tissue.
    Returns also a voxel in each basin that the bodies have swept up.
    """
    swept, basins = [voxels[:0]], separation.basins.at(voxels)
    home, clicks = np.unique(basins[basins > 0]), voxels[(basins == 0) & _lone(voxels)]
    clicks = (clicks if len(clicks) or len(home) else voxels[[len(voxels) // 2]])[:MOST_CLAIMS]
    for voxel in _typical_first(separation.scope.evidence.volume, clicks):
        reach = np.ceil(RIM / separation.grid.aspect).astype(int) if len(home) else 0
        if separation.basins.read(grown(bounds(voxel[None]), reach)).any():
            continue
        tissue, own = tissue_at(separation.scope, voxel), separation.graph.sums[home].sum(axis=0)
        if len(home) and not tissue.includes(separation.graph.materials[home], own[INTENSITY] / own[VOXELS]):
            continue
        box, body, closed = claim(
            separation, voxel, tissue, np.pad(~taken, (0, len(separation.graph.sums) - len(taken)))
        )
        if not len(home) or (closed and body.sum() <= GROWTH * own[VOXELS]):
            under = separation.basins.read(box)
            covered = np.setdiff1d(under[body], 0)
            separation = _patched(separation, box, (body & (under == 0)).astype(np.int32), voxel[None], tissue.material)
            home = np.r_[home, covered, len(separation.graph.sums) - 1]
            swept.append(separation.basins.peaks[covered])
    if not (held := separation.basins.at(voxels)).all():
        separation = _paint(separation, voxels[held == 0], separation.graph.materials[held.max()])
    return separation, np.concatenate(swept)


def _typical_first(volume: Volume, clicks: np.ndarray) -> np.ndarray:
    """The first click decides the tissue, so it must not be the one that slipped off it."""
    greys = np.array([read(volume.array, bounds(voxel[None]), np.float64).item() for voxel in clicks])
    return clicks[np.abs(greys[:, None] - greys).sum(axis=1).argsort(kind="stable")]


def _lone(voxels: np.ndarray) -> np.ndarray:
    """Which seeds touch no other, and so are no stroke."""
    shape = voxels.max(axis=0) + 3
    flat, steps = np.ravel_multi_index(tuple(voxels.T + 1), shape), NEIGHBOURS @ [shape[1] * shape[2], shape[2], 1]
    return ~np.any([np.isin(flat + step, flat) for step in steps], axis=0)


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

    fresh, fresh_links, old_links = new.basins >= first, new.pairs.max(axis=1) >= first, graph.pairs != replaced
    added = assemble([Piece(new.basins[fresh] - first, new.sums[fresh], new.boxes[fresh], *new[3:])], len(peaks))
    kept = old_links[:, 0] & old_links[:, 1]
    graph = Graph(
        np.r_[graph.sums, added.sums],
        np.r_[graph.boxes, added.boxes],
        np.r_[graph.pairs.compress(kept, 0), added.pairs[fresh_links]],
        np.r_[graph.links.compress(kept, 0), added.links[fresh_links]],
    )
    graph.sums[replaced], graph.boxes[replaced] = 0, graph.boxes[0]
    return replace(separation, basins=basins, graph=graph)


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
