"""Names that follow a scan's structures through levels and corrections."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial
from itertools import combinations

import numpy as np

from volseg.anatomy.ends import LEAST_BULK
from volseg.anatomy.knees import BONE, name_knees
from volseg.anatomy.lattice import UNSEEN, Lattice, strides
from volseg.cluster.linkage import WEIGHT
from volseg.core.volume import Box, Grid
from volseg.separate.basins import Basins
from volseg.separate.cuts import Cut, Cuts
from volseg.separate.scope import Region
from volseg.separate.separation import Separation
from volseg.workspace.blocks import Workspace, tiles

SAME, UNCHANGED = 0.7, 0.97
"""The intersection over union with a default structure at which one keeps its name, and needs no second look."""


def find_knees(separation: Separation, smallest: int | None, workspace: Workspace) -> tuple[Cuts, Namer | None]:
    """The cuts of a separation, in which each part of a knee is one structure, and what names them.

    The evidence sees only a neighbourhood. So a body that it is in doubt of is kept if it lies in a part's place, and
    the pieces of one part are linked, as firmly as any two basins are.
    """
    if all(material.name != BONE for material in separation.scope.evidence.materials):
        return Cuts(separation, smallest), None
    graph = separation.graph
    trusting = Cuts(replace(separation, graph=graph.made_certain(slice(None))), smallest)
    names = _recognised(separation, cut := trusting.at(0.0), separation.basins, workspace)
    labels = cut.labels * (trusting.hierarchy.owners == np.arange(len(cut.labels)))  # no fragment is vouched for
    heaviest = {basin: names[labels[basin]] for basin in graph.heaviest(labels, list(names)).tolist()}
    pieces = [(a, b) for a, b in combinations(heaviest, 2) if heaviest[a] == heaviest[b]]
    graph = graph.made_certain(np.isin(labels, list(names)))
    cuts = Cuts(replace(separation, graph=graph.linked(pieces, graph.links[:, WEIGHT].max(initial=1))), smallest)
    default = cuts.at(0.0)
    known = {label: name for basin, name in heaviest.items() if (label := int(default.labels[basin]))}
    return cuts, Namer(cuts.separation, default, known, workspace)


@dataclass(frozen=True, eq=False)
class Namer:
    """The names that are `known` in the `default` cut outlast edits, and cost them little."""

    separation: Separation
    default: Cut
    known: dict[int, str]
    workspace: Workspace

    def names(self, cut: Cut, basins: Basins) -> dict[int, str]:
        """By label. The user's names come first: neither they nor their structures are among these."""
        likeness, heirs = self._heirs(cut)
        shared = np.bincount(heirs[list(self.known)], minlength=1) > 1
        names = {int(heirs[k]): name for k, name in self.known.items() if likeness[k] >= SAME and not shared[heirs[k]]}
        if np.setdiff1d(_bulky(self.separation, cut), heirs[likeness >= UNCHANGED]).size:
            names = max(names, _recognised(self.separation, cut, basins, self.workspace), key=len)
        given = {name.casefold() for name in cut.names if name}
        largest = {name: label for label, name in sorted(names.items(), reverse=True)}
        return {label: name for name, label in largest.items() if name not in given and not cut.names[label - 1]}

    def _heirs(self, cut: Cut) -> tuple[np.ndarray, np.ndarray]:
        """For each default label: how like it the structure is that holds most of it now, and that one's label."""
        default, width = self.default, len(cut.voxels) + 1
        pairs = default.labels.astype(np.int64) * width + cut.labels[: len(default.labels)]
        pairs, which = np.unique(pairs, return_inverse=True)
        common = np.bincount(which, self.separation.graph.labelled)
        then, now = np.divmod(pairs[order := common.argsort(kind="stable")], width)
        union = np.r_[0, default.voxels][then] + np.r_[0, cut.voxels][now] - common[order]
        likeness, heirs = np.zeros(len(default.voxels) + 1), np.zeros(len(default.voxels) + 1, np.int64)
        likeness[then], heirs[then] = common[order] / union.clip(1) * (then * now > 0), now
        return likeness, heirs


def _materials(separation: Separation, cut: Cut) -> np.ndarray:
    return np.array([material.name for material in separation.scope.evidence.materials])[cut.materials]


def _bulky(separation: Separation, cut: Cut) -> np.ndarray:
    volumes = cut.voxels * separation.grid.voxel_volume
    return 1 + np.flatnonzero((_materials(separation, cut) == BONE) & (volumes >= LEAST_BULK))


def _recognised(separation: Separation, cut: Cut, basins: Basins, workspace: Workspace) -> dict[int, str]:
    if not len(_bulky(separation, cut)):
        return {}
    grid, region = separation.grid, separation.scope.region
    signed = cut.labels.astype(np.min_scalar_type(-len(cut.voxels) - 2))
    blocks = [(box, basins.around(box, signed)) for box in tiles(grid.shape)]
    labels = np.empty(-(-np.array(grid.shape) // strides(grid)), signed.dtype)
    for place, part in workspace.map("Naming", partial(_sampled, grid, region), blocks):
        labels[place] = part
    return name_knees(Lattice(labels, grid), dict(enumerate(_materials(separation, cut).tolist(), 1)))


def _sampled(grid: Grid, region: Region, block: tuple[Box, Basins]) -> tuple[Box, np.ndarray]:
    """A block's part of the lattice, and its labels."""
    (box, basins), steps = block, strides(grid).tolist()
    every = tuple(slice(-s.start % step, None, step) for s, step in zip(box, steps, strict=True))
    labels = basins.read(box)[every].copy()
    if not region.is_everything:
        labels[~region.inside(grid, box)[every]] = UNSEEN
    return tuple(slice(-(-s.start // step), -(-s.stop // step)) for s, step in zip(box, steps, strict=True)), labels
