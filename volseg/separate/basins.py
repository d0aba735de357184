"""Centroid search: every voxel's centroid climbs to a maximum of density. Those that arrive together are a basin."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import product
from typing import NamedTuple

import numpy as np

from volseg.core.volume import Box, Grid
from volseg.features import filters
from volseg.workspace.blocks import (
    BLOCK,
    Store,
    Workspace,
    bounds,
    corner,
    extent,
    grown,
    occupied,
    overlap,
    read,
    tiles,
    whole,
    within,
)
from volseg.workspace.parallel import kernel

MOST_ENDS = np.iinfo(np.uint16).max
IN_SEAM = np.uint8(128)
"""The bit of a phase that marks a seam: an edge for depth, but part of its material otherwise."""
NEIGHBOURS = np.array([step for step in product((-1, 0, 1), repeat=3) if any(step)])


class Patch(NamedTuple):
    """Other basins for the voxels of a box that are `covered`."""

    box: Box
    covered: np.ndarray
    basins: np.ndarray


@dataclass(frozen=True, eq=False)
class Basins:
    """The basin of every voxel, at two bytes a voxel.

    Attributes
    ----------
    ends
        Where each voxel's climb ends, numbered from 1 within its block: at a maximum, or on leaving the block.
    tables
        For each block's corner, the basin (from 1) of each end. Entry 0 is 0: no basin.
    peaks : (n + 1, 3)
        The voxel at which each basin's climbs end.
    patches
        Corrections. Later ones lie on top.
    """

    ends: Store
    tables: dict[tuple[int, ...], np.ndarray]
    peaks: np.ndarray
    patches: tuple[Patch, ...] = ()

    def read(self, box: Box, lookup: np.ndarray | None = None) -> np.ndarray:
        """The basins in a box, or `lookup` of them; 0 past the scan."""
        near = self.around(box, lookup)
        values = np.zeros(extent(box), next(iter(near.tables.values())).dtype)
        for key, part in self._parts(box):
            if (table := near.tables[key]).any():
                values[within(part, box)] = filters.looked_up(table, self.ends[part])
        for place, covered, basins in near.patches:
            part = overlap(place, box)
            np.copyto(values[within(part, box)], basins[within(part, place)], where=covered[within(part, place)])
        return values

    def at(self, voxels: np.ndarray) -> np.ndarray:
        """The basins of voxels (n, 3)."""
        basins = np.zeros(len(voxels), np.int64)
        blocks, homes = np.unique(voxels // BLOCK, axis=0, return_inverse=True)
        for home in range(len(blocks)):
            here = voxels[homes == home]
            basins[homes == home] = self.read(box := bounds(here))[tuple((here - corner(box)).T)]
        return basins

    def around(self, box: Box, lookup: np.ndarray | None = None) -> Basins:
        """Enough to `read` one box, through `lookup` if given: all that a worker needs to be sent."""
        tables = {key: self.tables[key] for key, _ in self._parts(box)}
        patches = tuple(patch for patch in self.patches if min(extent(overlap(patch.box, box))) > 0)
        if lookup is not None:
            tables = {key: lookup[table] for key, table in tables.items()}
            patches = tuple(patch._replace(basins=lookup[patch.basins]) for patch in patches)
        return Basins(self.ends, tables, self.peaks[:0], patches)

    def _parts(self, box: Box) -> list[tuple[tuple[int, ...], Box]]:
        inside = overlap(box, whole(self.ends.shape))
        keys = product(*(range(s.start // BLOCK * BLOCK, s.stop, BLOCK) for s in inside))
        return [(key, overlap(inside, tuple(slice(k, k + BLOCK) for k in key))) for key in keys]


def find_basins(density_of: Callable[[Box], np.ndarray], phase: Store, grid: Grid, workspace: Workspace) -> Basins:
    """Climb in every block, never from one phase into another, then follow the climbs that left their block."""
    boxes, ends = tiles(grid.shape), workspace.zeros(grid.shape, np.uint16)
    targets = workspace.map("Climbing", partial(_climb_block, density_of, phase, grid, ends), boxes)
    firsts = np.cumsum([1, *map(len, targets)])
    blocks_along = [-(-n // BLOCK) for n in grid.shape]

    # These arrays are the most that is ever held of a scan on disk, so they are narrow and let go of early.
    homes = np.concatenate([np.ravel_multi_index(tuple(t.T // BLOCK), blocks_along).astype(np.int32) for t in targets])
    voxels = np.concatenate(targets)
    del targets
    arriving = np.split(np.argsort(homes, kind="stable"), np.bincount(homes, minlength=len(boxes)).cumsum()[:-1])
    asked = [(box, voxels[rows]) for box, rows in zip(boxes, arriving, strict=True)]
    answers = workspace.map("Linking", partial(_ends_at, ends), asked)
    onward = np.zeros(firsts[-1], np.min_scalar_type(firsts[-1]))
    for first, rows, end in zip(firsts, arriving, answers, strict=False):
        onward[1 + rows] = np.where(end > 0, first + end - 1, 0)
    del homes, arriving, asked, answers, rows
    while not np.array_equal(onward, further := onward[onward]):
        onward = further

    is_peak = onward == np.arange(len(onward), dtype=onward.dtype)
    numbers = (np.cumsum(is_peak, dtype=np.int32) - 1)[onward]
    tables = {
        tuple(corner(box).tolist()): np.insert(numbers[start:stop], 0, 0)
        for box, start, stop in zip(boxes, firsts, firsts[1:], strict=False)
    }
    return Basins(ends, tables, np.insert(voxels[is_peak[1:]], 0, 0, axis=0))


def _ends_at(ends: Store, asked: tuple[Box, np.ndarray]) -> np.ndarray:
    box, voxels = asked
    return ends[box][tuple((voxels - corner(box)).T)] if len(voxels) else np.zeros(0, np.uint16)


def _climb_block(
    density_of: Callable[[Box], np.ndarray],
    phases: Store,
    grid: Grid,
    ends: Store,
    box: Box,
) -> np.ndarray:
    """Write a block's ends, and return the voxel (n, 3) at which each lies: a maximum, or one in the next block."""
    if not (solid := occupied(phases[box] > 0, box)):
        return np.zeros((0, 3), np.int32)
    outer = grown(solid, 1)
    phase = read(phases, outer, beyond="constant") & ~IN_SEAM
    density = np.ascontiguousarray(density_of(outer), np.float32)

    offsets = NEIGHBOURS @ filters.strides(phase)
    nearness = (1 / np.linalg.norm(NEIGHBOURS * grid.aspect, axis=1)).astype(np.float32)
    steps = np.zeros(phase.shape, np.int32)
    for own in range(1, phase.max() + 1):
        if (mine := phase == own).any():
            _steepest_steps(density.reshape(-1), mine.reshape(-1), offsets, nearness, steps.reshape(-1))
    core = np.zeros(phase.shape, bool)
    core[1:-1, 1:-1, 1:-1] = phase[1:-1, 1:-1, 1:-1]
    numbers = np.zeros(phase.shape, np.int32)
    found = _follow(steps.reshape(-1), core.reshape(-1), numbers.reshape(-1))
    if len(found) > MOST_ENDS:  # only in noise: leave the surplus out
        found, numbers[numbers > MOST_ENDS] = found[:MOST_ENDS], 0
    block = np.zeros(extent(box), np.uint16)
    block[within(solid, box)] = numbers[1:-1, 1:-1, 1:-1]
    ends[box] = block
    return (filters.places(found, phase.shape).T + corner(outer)).astype(np.int32)


@kernel
def _steepest_steps(
    density: np.ndarray, mine: np.ndarray, offsets: np.ndarray, nearness: np.ndarray, steps: np.ndarray
) -> None:
    """For the voxels of one phase, the offset to the neighbour in it towards which density rises fastest.

    Slopes of 0 or more sort as their bits do. With the neighbour's number in the lowest bits, one integer maximum
    finds the way, which vectorises.
    """
    height = np.empty_like(density)
    for i in range(len(density)):
        height[i] = density[i] if mine[i] else np.float32(-1e30)
    margin, best, half = offsets[-1], np.empty(512, np.int32), len(offsets) // 2
    for start in range(margin, len(density) - margin, len(best)):
        length = min(len(best), len(density) - margin - start)
        here, own, step, present = height[start:], mine[start:], steps[start:], False
        for i in range(length):
            best[i], present = 0, present | own[i]
        for k in range(half if present else 0):
            back, forth, near = np.int32(k), np.int32(len(offsets) - 1 - k), nearness[k]
            behind, ahead = height[start + offsets[back] :], height[start + offsets[forth] :]
            for i in range(length):
                a = np.int32(np.float32((behind[i] - here[i]) * near).view(np.int32) & -32 | back)
                b = np.int32(np.float32((ahead[i] - here[i]) * near).view(np.int32) & -32 | forth)
                best[i] = max(best[i], max(a, b))
        for i in range(length if present else 0):
            # A plateau is crossed forwards only, so that it drains to few maxima and no climb goes round.
            if own[i] and best[i] >= half:
                step[i] = offsets[best[i] & 31]


@kernel
def _follow(steps: np.ndarray, core: np.ndarray, numbers: np.ndarray) -> np.ndarray:
    """Number each voxel of the core by where its climb ends, and return those ends."""
    ends, count, onward = np.empty(len(steps), np.int64), 0, np.empty(len(steps), np.uint32)
    for voxel in range(len(steps)):
        onward[voxel] = voxel + steps[voxel] * core[voxel]
    # Jumping back and forth takes most voxels all the way, with no branch for the processor to guess wrong.
    for voxel in range(len(steps)):
        onward[voxel] = onward[onward[voxel]]
    for voxel in range(len(steps)):
        back = np.uint32(len(steps) - 1 - voxel)
        onward[back] = onward[onward[onward[back]]]
    for voxel in range(len(steps)):
        if core[voxel]:
            end = onward[onward[onward[voxel]]]
            while onward[end] != end:
                end = onward[end]
            onward[voxel] = end
            if not numbers[end]:
                ends[count] = end
                count += 1
                numbers[end] = count
            numbers[voxel] = numbers[end]
    return ends[:count]
