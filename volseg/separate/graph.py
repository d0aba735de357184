"""The graph of basins: each one's mass and moments, and each contact's summed similarity."""

from __future__ import annotations

from functools import partial
from typing import NamedTuple

import numpy as np

from volseg.cluster.linkage import AREA, WEIGHT, ZY, solidities
from volseg.cluster.sums import add_links, add_rows
from volseg.core.volume import Box
from volseg.evidence.protocol import Bodies
from volseg.features import filters
from volseg.features.samples import extract
from volseg.separate import similarity
from volseg.separate.basins import IN_SEAM, Basins
from volseg.separate.depth import in_voxels
from volseg.separate.fields import CERTAIN, Fields
from volseg.separate.scope import Scope
from volseg.workspace.blocks import Workspace, corner, extent, occupied, overlap, read, tiles, within
from volseg.workspace.parallel import kernel

MASS, VOXELS, DEPTH, INTENSITY, PURITY, PROBABILITY, PHASE = 0, 10, 11, 12, 13, 14, 15
"""Columns of `Graph.sums`. The nine after the mass are its moments; the others are plain sums over voxels."""
HIDDEN = 16
"""The voxels that count for the shape of a body, but get no label."""
CORE_PURITY, VOLUME = 17, 20
CORE, CORE_DEPTH = slice(CORE_PURITY, VOLUME), 2.5
"""The purity of the voxels that lie deeper than this, and its sums with their intensity and with its square."""
SHAPE = slice(VOLUME, 30)
"""The volume and its nine moments, in which every voxel weighs the same."""
TENSOR, SURENESS, COLUMNS = slice(30, 36), 36, 37
"""The structure tensor. In an oriented basin it is the square of its direction, and the sureness of that is above 0."""
DEEP = 4
"""The column of `Graph.links` after those that the rule of necks reads."""
SPECK = 30
"""Voxels below which a body has no shape to judge."""


class Graph(NamedTuple):
    """Basins and their contacts. Row 0 stands for no basin. Lengths are in voxels of the finest axis.

    Attributes
    ----------
    sums : (n + 1, COLUMNS)
    boxes : (n + 1, 6)
        The least index of each basin, and the negated greatest, so that one minimum joins two boxes.
    pairs : (m, 2)
        Basins that touch, also across materials, the lower number first.
    links : (m, 5)
        The summed similarity of each contact, the part of it that goes straight ahead in oriented bodies, its area, and
        the sums of purity and of depth over that area.
    """

    sums: np.ndarray
    boxes: np.ndarray
    pairs: np.ndarray
    links: np.ndarray

    @property
    def materials(self) -> np.ndarray:
        return _materials(self.sums)

    @property
    def labelled(self) -> np.ndarray:
        return self.sums[:, VOXELS] - self.sums[:, HIDDEN]

    def nodes(self, speck: int) -> np.ndarray:
        """The sums that the rule of necks reads."""
        oriented = self.sums[:, [SURENESS]] > 0
        directions = [self.sums[:, TENSOR.start :] * oriented] if oriented.any() else []
        return np.column_stack([self.sums[:, :VOXELS], self.sums[:, VOXELS] / speck, self.sums[:, SHAPE], *directions])

    def bodies(self, groups: np.ndarray, voxel_volume: float) -> Bodies:
        """What groups of basins, numbered from 0, are like."""
        sums = add_rows(groups, self.sums, groups.max() + 1)
        voxels, means = sums[:, VOXELS], (sums[:, DEPTH : PROBABILITY + 1] / np.maximum(sums[:, [VOXELS]], 1)).T
        unlike = np.not_equal(*self.materials[self.pairs.T])
        contact = np.bincount(groups[self.pairs[unlike]].ravel(), self.links[unlike, AREA].repeat(2), len(sums))
        return Bodies._make(
            (_materials(sums), voxels, voxels * voxel_volume, *means, contact, solidities(sums[:, SHAPE]))
        )

    def heaviest(self, groups: np.ndarray, wanted: list[int]) -> np.ndarray:
        """Of each wanted group of basins, in rising order, the heaviest basin that has labelled voxels."""
        own = np.flatnonzero(np.isin(groups, wanted))
        own = own[np.argsort(-self.sums[own, MASS] * (self.labelled[own] > 0), kind="stable")]
        return own[np.unique(groups[own], return_index=True)[1]]

    def linked(self, pairs: list[tuple[int, int]], weight: float) -> Graph:
        """With links between basins that need not touch."""
        links = np.zeros((len(pairs), self.links.shape[1]), self.links.dtype)
        links[:, [WEIGHT, AREA]] = weight, 1
        added = np.array(pairs, self.pairs.dtype).reshape(-1, 2)
        return Graph(self.sums, self.boxes, *add_links(np.r_[self.pairs, added], np.r_[self.links, links]))

    def made_certain(self, basins: np.ndarray | slice) -> Graph:
        """With no doubt that some basins are of their material."""
        sums = self.sums.copy()
        sums[basins, PROBABILITY] = sums[basins, VOXELS]
        return self._replace(sums=sums)

    def box(self, basins: int | np.ndarray) -> Box:
        """The box round one basin or several."""
        limits = self.boxes[basins].reshape(-1, 6).min(axis=0).tolist()
        return tuple(slice(low, 1 - high) for low, high in zip(limits[:3], limits[3:], strict=True))


def _materials(sums: np.ndarray) -> np.ndarray:
    return np.round(sums[:, PHASE] / np.maximum(sums[:, VOXELS], 1)).astype(np.int64) - 1


class Piece(NamedTuple):
    """What one block adds to the graph. `basins` names the rows of `sums` and `boxes`."""

    basins: np.ndarray
    sums: np.ndarray
    boxes: np.ndarray
    pairs: np.ndarray
    links: np.ndarray


def build_graph(scope: Scope, fields: Fields, basins: Basins, workspace: Workspace) -> Graph:
    blocks = [(box, basins.around(_with_next(box))) for box in tiles(scope.grid.shape)]
    pieces = workspace.map("Weighing contacts", partial(_block_piece, scope, fields), blocks)
    return assemble(pieces, len(basins.peaks))


def assemble(pieces: list[Piece], rows: int) -> Graph:
    """Add up pieces, in an order that no thread count changes."""
    basins, sums, boxes, pairs, links = map(np.concatenate, zip(*pieces, strict=True))
    limits = np.full((rows, 6), np.iinfo(np.int32).max, np.int32)
    np.minimum.at(limits, basins, boxes)
    return Graph(add_rows(basins, sums, rows), limits, *add_links(pairs, links))


def _with_next(box: Box) -> Box:
    """With one more voxel past its far faces."""
    return tuple(slice(s.start, s.stop + 1) for s in box)


def _block_piece(scope: Scope, fields: Fields, block: tuple[Box, Basins]) -> Piece:
    box, basins = block
    outer = _with_next(box)
    present = np.unique(np.concatenate(list(basins.tables.values())))
    rows = {key: np.searchsorted(present, table).astype(np.int32) for key, table in basins.tables.items()}
    numbers = Basins(basins.ends, rows, basins.peaks).read(outer)
    part = overlap(occupied(numbers > 0, outer) or box, box)
    part = part if min(extent(part)) > 0 else box
    near = _with_next(part)
    numbers = np.ascontiguousarray(numbers[within(near, outer)])
    return piece_of(scope, part, present, numbers, Fields._make(read(store, near) for store in fields))


def piece_of(scope: Scope, box: Box, basins: np.ndarray, rows: np.ndarray, fields: Fields) -> Piece:
    """The piece of the graph in a box. The arrays reach one voxel past its far faces; `basins[rows]` are the basins."""
    sums = np.zeros((len(basins), COLUMNS))
    boxes = np.full((len(basins), 6), np.iinfo(np.int32).max, np.int32)
    if not rows.any():
        return Piece(basins[:0], sums[:0], boxes[:0], np.zeros((0, 2), np.int32), np.zeros((0, 5), np.float32))
    grid, (phase, purity, probability, depth) = scope.grid, map(np.asarray, fields)
    phase = phase & ~IN_SEAM
    samples = extract(scope.evidence.volume, _with_next(box), scope.evidence.prior.smoothing)
    root = in_voxels(depth)
    mass = similarity.within_body(root, purity, scope.weights)
    _add_voxels(rows, mass, root, samples.intensity, purity, probability, phase, corner(box), grid.aspect, sums, boxes)
    if scope.oriented:
        sums[:, TENSOR] = samples.structure_tensors(rows[:-1, :-1, :-1], len(basins), scope.step)

    flat, strides, core, solid = rows.reshape(-1), filters.strides(rows), rows > 0, rows.reshape(-1) > 0
    core[-1] = core[:, -1] = core[..., -1] = False
    faces = [np.flatnonzero((flat[s:] != flat[:-s]) & core.reshape(-1)[:-s] & solid[s:]) for s in strides]
    axes = np.repeat(np.arange(3), [len(along) for along in faces])
    first = np.concatenate(faces)
    second, areas = first + strides[axes], (grid.aspect.prod() / grid.aspect)[axes]
    alike = similarity.across_faces(mass.take(first), mass.take(second))
    pure, deep = (np.minimum(field.take(first), field.take(second)) for field in (purity, root))
    pairs, links = add_links(
        np.column_stack([flat[first], flat[second]]),
        np.column_stack([areas * alike, 0 * areas, areas, areas / 255 * pure, areas * deep]),
    )
    seen = sums[:, VOXELS] > 0
    return Piece(basins[seen], sums[seen], boxes[seen], basins[pairs], links)


@kernel
def _add_voxels(
    rows: np.ndarray,
    masses: np.ndarray,
    depth: np.ndarray,
    intensity: np.ndarray,
    purity: np.ndarray,
    probability: np.ndarray,
    phase: np.ndarray,
    start: np.ndarray,
    aspect: np.ndarray,
    sums: np.ndarray,
    boxes: np.ndarray,
) -> None:
    """Add every voxel to its basin, a run along x at a time."""
    volume, width = aspect[0] * aspect[1] * aspect[2], rows.shape[2] - 1
    for k in range(rows.shape[0] - 1):
        for j in range(rows.shape[1] - 1):
            iz, iy, i = start[0] + k, start[1] + j, 0
            z, y = iz * aspect[0], iy * aspect[1]
            while i < width:
                row, first = rows[k, j, i], i
                if not row:
                    i += 1
                    continue
                mass = moment = square = deep = bright = pure = sure = core = core_bright = core_square = 0.0
                while i < width and rows[k, j, np.uint64(i)] == row:
                    at = k, j, np.uint64(i)  # unsigned, which spares a test at each use
                    x, weight = (start[2] + i) * aspect[2], masses[at] * volume
                    mass, moment, square = mass + weight, moment + weight * x, square + weight * x * x
                    deep, bright, pure = deep + depth[at], bright + intensity[at], pure + purity[at]
                    sure += probability[at]
                    share, value = purity[at] * (1 / 255) * (depth[at] > CORE_DEPTH), intensity[at]
                    core, core_bright = core + share, core_bright + share * value
                    core_square += share * value * value
                    i += 1
                low, high, count = start[2] + first, start[2] + i - 1, i - first
                _add_moments(sums, row, MASS, z, y, mass, moment, square)
                x, size = (low + high) / 2 * aspect[2], count * volume
                spread = (count**2 - 1) * aspect[2] ** 2 / 12
                _add_moments(sums, row, VOLUME, z, y, size, size * x, size * (x * x + spread))
                phases = 1.0 * count * phase[k, j, first]
                _add(sums, row, VOXELS, (1.0 * count, deep, bright, pure / 255, sure / CERTAIN, phases))
                _add(sums, row, CORE_PURITY, (core, core_bright, core_square))
                limits = (iz, iy, low, -iz, -iy, -high)
                for column in range(6):
                    boxes[row, column] = min(boxes[row, column], limits[column])


@kernel
def _add_moments(
    sums: np.ndarray, row: int, start: int, z: float, y: float, mass: float, moment: float, square: float
) -> None:
    """Of a run at z and y, from its mass and its first and second moment along x."""
    along_z, along_y = mass * z, mass * y
    _add(sums, row, start, (mass, along_z, along_y, moment, along_z * z, along_y * y, square))
    _add(sums, row, start + ZY, (along_z * y, moment * z, moment * y))


@kernel
def _add(sums: np.ndarray, row: int, start: int, values: tuple[float, ...]) -> None:
    for column in range(len(values)):
        sums[row, start + column] += values[column]
