"""Connected components of a mask that is seen a block at a time."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from volseg.core.volume import Box
from volseg.workspace.blocks import BLOCK


class Seams(NamedTuple):
    """What ties the pieces of a block to those of the next.

    Attributes
    ----------
    unseen
        For each piece, from 0 for none: whether it reaches beyond what was scanned.
    firsts, nexts
        For each axis, the piece of each run in the block's first plane, and in the plane after its last.
    """

    unseen: np.ndarray
    firsts: list[np.ndarray]
    nexts: list[np.ndarray]


def seams_of(pieces: np.ndarray, core: Box, unseen: np.ndarray) -> Seams:
    """`pieces` numbers the components of a window that reaches at least a voxel beyond the block, `core`."""

    def runs(axis: int, place: int) -> np.ndarray:
        plane = pieces[(*core[:axis], slice(place, place + 1), *core[axis + 1 :])].squeeze(axis)
        return plane[np.diff(plane > 0, prepend=False) & (plane > 0)]

    reached = np.zeros(pieces.max() + 1, bool)
    reached[pieces[unseen]] = True
    return Seams(reached, *([runs(k, getattr(core[k], end)) for k in range(3)] for end in ("start", "stop")))


def join_pieces(seams: Sequence[Seams], shape: Sequence[int]) -> tuple[list[np.ndarray], np.ndarray]:
    """For the blocks of `tiles(shape)`: the component of each of their pieces, and which components are open."""
    starts = np.cumsum([0, *(len(each.unseen) for each in seams)])
    blocks, links = np.arange(len(seams)).reshape(-(-np.array(shape) // BLOCK)), [np.zeros((2, 0), int)]
    for axis in range(3):
        for a, b in zip(np.delete(blocks, -1, axis).flat, np.delete(blocks, 0, axis).flat, strict=True):
            links.append(np.unique([seams[a].nexts[axis] + starts[a], seams[b].firsts[axis] + starts[b]], axis=1))
    ends = np.concatenate(links, axis=1)
    _, components = connected_components(sparse.coo_array((np.ones(ends.shape[1]), ends), (starts[-1],) * 2), False)
    return np.split(components, starts[1:-1]), np.bincount(components, np.concatenate([s.unseen for s in seams])) > 0


def dilated(axes: Iterable[int], values: np.ndarray) -> np.ndarray:
    """The greatest value within a step along each of these axes in turn. `values` is overwritten.

    SciPy's filters take several times as long.
    """
    for axis in axes:
        along = values.swapaxes(0, axis)
        np.maximum(along[1:], along[:-1], out=along[1:])
        np.maximum(along[:-1], along[1:], out=along[:-1])
    return values
