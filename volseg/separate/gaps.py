"""Links a splinter to the body that only a narrow gap parts it from, as a disc does the tip of the coccyx."""

from __future__ import annotations

import numpy as np

from volseg.cluster.linkage import WEIGHT
from volseg.cluster.tree import components
from volseg.separate.basins import Basins
from volseg.separate.graph import Graph
from volseg.separate.scope import Scope
from volseg.workspace.blocks import grown, overlap, whole

FAINT = 0.05
"""The weight of such a link, in faces of a pure voxel: that of a joint, which holds nothing but a splinter."""
SLIGHT = 0.25
"""So faint a link holds only a body of less than about this part of the prior's share."""


def with_gaps_linked(graph: Graph, basins: Basins, scope: Scope) -> Graph:
    prior, grid = scope.evidence.prior, scope.grid
    if not prior.gap:
        return graph
    groups = components(len(graph.sums), graph.pairs[graph.links[:, WEIGHT] > FAINT])
    bodies, pairs = graph.bodies(groups, grid.voxel_volume), []
    slight = bodies.voxels < SLIGHT * prior.splinter * bodies.voxels.max()
    for group in np.flatnonzero(slight & (bodies.voxels > 0) & ~prior.fragments(bodies)):
        box = graph.box(np.flatnonzero(groups == group))
        if overlap(grown(box, 1), whole(grid.shape)) != grown(box, 1):  # it may be large beyond the scan
            continue
        near = basins.read(grown(box, (prior.gap / grid.steps).astype(int)))
        hosts = (bodies.voxels * SLIGHT * prior.splinter > bodies.voxels[group])[groups[near]]
        if hosts.any():
            from scipy.ndimage import distance_transform_edt

            away, nearest = distance_transform_edt(groups[near] != group, grid.steps, return_indices=True)
            spot = np.unravel_index(np.where(hosts, away, np.inf).argmin(), near.shape)
            if away[spot] <= prior.gap:
                pairs.append((near[spot], near[tuple(nearest[:, *spot])]))
    return graph.linked(pairs, FAINT)
