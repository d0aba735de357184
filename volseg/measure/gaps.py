"""The narrowest gap between neighbouring structures.

Every voxel learns which structure is nearest. Where two adjacent voxels differ in that, their distances span a gap.
"""

from functools import partial

import numpy as np

from volseg.core.volume import Box
from volseg.features.coarse import cell_factors, gather, pooled
from volseg.measure.distance import sweep
from volseg.measure.keyed import Keyed, bins_of, pair_keys, quantiles
from volseg.measure.voxels import Voxels
from volseg.workspace.blocks import Workspace
from volseg.workspace.parallel import thread_map

NARROWEST_PATCH = 4.0
"""In faces of the finest spacing: the narrowest gap holds over so much surface, so that no noisy voxel decides it."""


def narrowest_gaps(voxels: Voxels, facing: Keyed, contacts: np.ndarray, workspace: Workspace) -> Keyed:
    """By pair, for structures with no third one between them. `facing` holds the histograms of their rays' widths."""
    # A large scan is searched on a coarser grid. That matters only for gaps too wide for the rays.
    grid, cell = voxels.grid, cell_factors(voxels.grid, 1)
    coarse = gather("Finding gaps", partial(_pooled, voxels, cell), grid, cell, workspace)
    rough = _between_labels(coarse, grid.steps * cell)
    keys, widths, areas = bins_of(facing)
    shares = np.minimum(NARROWEST_PATCH * grid.steps.min() ** 2 / Keyed.of(keys, areas).values, 0.1)
    fine = quantiles(keys, widths, areas, shares[:, None])
    fine = Keyed(fine.keys, fine.values[:, 0])
    # Rays may pass by the nearest place; the labels then know better.
    fine = fine.where(~(fine.values > rough.at(fine.keys) + 2 * np.linalg.norm(grid.steps * cell)))
    rough = rough.where(~np.isin(rough.keys, fine.keys))
    return Keyed.joined([fine, rough, Keyed(contacts, np.zeros(len(contacts)))], np.minimum)


def _pooled(voxels: Voxels, cell: np.ndarray, box: Box) -> np.ndarray:
    return pooled(voxels.structures(box).clip(0), cell, np.maximum)


def _between_labels(labels: np.ndarray, steps: np.ndarray) -> Keyed:
    """0 for structures that share a face; good to about a voxel."""
    squares = np.where(labels > 0, np.float32(0), np.float32(np.inf))
    nearest, everywhere = labels.copy(), np.ones(labels.shape, np.int32)
    for axis, step in enumerate(steps):
        sweep(everywhere, squares, axis, step, nearest)

    def spans(z: int) -> Keyed:
        owners, distances = nearest[z : z + 2], np.sqrt(squares[z : z + 2].clip(0)).ravel()
        keys, widths = [], []
        for axis, stride in enumerate((labels[0].size, labels.shape[2], 1)):
            here = np.flatnonzero(np.diff(owners, axis=axis, append=owners.take([-1], axis))[0])
            keys.append(pair_keys(owners.take(here), owners.take(here + stride)))
            widths.append(distances.take(here) + distances.take(here + stride))
        return Keyed.of(np.concatenate(keys), np.concatenate(widths).astype(float), np.minimum)

    return Keyed.joined(thread_map(spans, range(len(labels))), np.minimum)
