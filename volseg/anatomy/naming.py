"""Names that follow a scan's structures through levels and corrections."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import combinations

import numpy as np

from volseg.anatomy.ends import LEAST_BULK
from volseg.anatomy.knees import BONE, name_knees
from volseg.anatomy.lattice import UNSEEN, Lattice, strides
from volseg.cluster.linkage import WEIGHT
from volseg.core.volume import Box, Grid
from volseg.separate.basins import Basins
from volseg.separate.cuts import Cut, Cuts
from volseg.separate.graph import MASS
from volseg.separate.scope import Region
from volseg.workspace.blocks import Workspace, tiles

SAME, UNCHANGED = 0.7, 0.97
"""The intersection over union with a default structure at which one keeps its name, and needs no second look."""


@dataclass(frozen=True, eq=False)
class Namer:
    """Recognises the default structures of unseeded cuts once, so that names outlast edits and cost them little."""

    cuts: Cuts
    workspace: Workspace

    def with_whole_bones(self) -> Namer:
        """With the pieces of a bone that meet outside the scan linked, as firmly as any two basins are."""
        if not self._has_bone:
            return self
        (cut, known), separation = self._default, self.cuts.separation
        pieces = [(a, b) for a, b in combinations(known, 2) if known[a] == known[b]]
        if not pieces:
            return self
        graph = separation.graph
        pairs = [tuple((graph.sums[:, MASS] * (cut.labels == label)).argmax() for label in pair) for pair in pieces]
        graph = graph.linked(pairs, graph.links[:, WEIGHT].max(initial=1))
        return Namer(Cuts(replace(separation, graph=graph), self.cuts.smallest), self.workspace)

    def names(self, cut: Cut, basins: Basins) -> dict[int, str]:
        """By label. The user's names come first: neither they nor their structures are among these."""
        if not self._has_bone:
            return {}
        known = self._default[1]
        likeness, heirs = self._heirs(cut)
        shared = np.bincount(heirs[list(known)], minlength=1) > 1
        names = {int(heirs[k]): name for k, name in known.items() if likeness[k] >= SAME and not shared[heirs[k]]}
        if np.setdiff1d(self._bulky(cut), heirs[likeness >= UNCHANGED]).size:
            names = max(names, self._recognised(cut, basins), key=len)
        given = {name.casefold() for name in cut.names if name}
        largest = {name: label for label, name in sorted(names.items(), reverse=True)}
        return {label: name for name, label in largest.items() if name not in given and not cut.names[label - 1]}

    @property
    def _has_bone(self) -> bool:
        return any(material.name == BONE for material in self.cuts.separation.scope.evidence.materials)

    @cached_property
    def _default(self) -> tuple[Cut, dict[int, str]]:
        return (cut := self.cuts.at(0.0)), self._recognised(cut, self.cuts.separation.basins)

    def _heirs(self, cut: Cut) -> tuple[np.ndarray, np.ndarray]:
        """For each default label: how like it the structure is that holds most of it now, and that one's label."""
        default, width = self._default[0], len(cut.voxels) + 1
        pairs = default.labels.astype(np.int64) * width + cut.labels[: len(default.labels)]
        pairs, which = np.unique(pairs, return_inverse=True)
        common = np.bincount(which, self.cuts.separation.graph.labelled)
        then, now = np.divmod(pairs[order := common.argsort(kind="stable")], width)
        union = np.r_[0, default.voxels][then] + np.r_[0, cut.voxels][now] - common[order]
        likeness, heirs = np.zeros(len(default.voxels) + 1), np.zeros(len(default.voxels) + 1, np.int64)
        likeness[then], heirs[then] = common[order] / union.clip(1) * (then * now > 0), now
        return likeness, heirs

    def _materials(self, cut: Cut) -> np.ndarray:
        return np.array([material.name for material in self.cuts.separation.scope.evidence.materials])[cut.materials]

    def _bulky(self, cut: Cut) -> np.ndarray:
        volumes = cut.voxels * self.cuts.separation.grid.voxel_volume
        return 1 + np.flatnonzero((self._materials(cut) == BONE) & (volumes >= LEAST_BULK))

    def _recognised(self, cut: Cut, basins: Basins) -> dict[int, str]:
        if not len(self._bulky(cut)):
            return {}
        grid, region = self.cuts.separation.grid, self.cuts.separation.scope.region
        signed = cut.labels.astype(np.min_scalar_type(-len(cut.voxels) - 2))
        blocks = [(box, basins.around(box, signed)) for box in tiles(grid.shape)]
        labels = np.empty(-(-np.array(grid.shape) // strides(grid)), signed.dtype)
        for place, part in self.workspace.map("Naming", partial(_sampled, grid, region), blocks):
            labels[place] = part
        return name_knees(Lattice(labels, grid), dict(enumerate(self._materials(cut).tolist(), 1)))


def _sampled(grid: Grid, region: Region, block: tuple[Box, Basins]) -> tuple[Box, np.ndarray]:
    """A block's part of the lattice, and its labels."""
    (box, basins), steps = block, strides(grid).tolist()
    every = tuple(slice(-s.start % step, None, step) for s, step in zip(box, steps, strict=True))
    labels = basins.read(box)[every].copy()
    if not region.is_everything:
        labels[~region.inside(grid, box)[every]] = UNSEEN
    return tuple(slice(-(-s.start // step), -(-s.stop // step)) for s, step in zip(box, steps, strict=True)), labels
