"""The table of measures: one row for each structure. docs/outputs.md explains the columns."""

from __future__ import annotations

from collections.abc import Mapping
from itertools import pairwise
from typing import TYPE_CHECKING, Any

import numpy as np

from volseg.core.errors import import_extra
from volseg.measure import moments
from volseg.measure.areas import shared_areas
from volseg.measure.gaps import narrowest_gaps
from volseg.measure.pairs import Pairs, are_near
from volseg.measure.voids import enclosed_voids

if TYPE_CHECKING:
    import pandas as pd

    from volseg.core.labelmap import LabelMap
    from volseg.core.volume import Grid

Columns = dict[str, np.ndarray]


class Table(dict[str, np.ndarray]):
    """Columns by name, each an array with one entry for each structure. An unknown number is NaN."""

    def rows(self) -> list[dict[str, Any]]:
        """One dictionary of plain Python values for each structure."""
        columns = [column.tolist() for column in self.values()]
        return [dict(zip(self, row, strict=True)) for row in zip(*columns, strict=True)]

    def to_pandas(self) -> pd.DataFrame:
        return import_extra("pandas", "table").DataFrame(dict(self))


def combine(tables: Mapping[str, Table]) -> Table:
    """The tables of several scans as one, with the scan's name in a first column."""
    scans = np.repeat(np.array(list(tables), object), [len(table["label"]) for table in tables.values()])
    names = min(tables.values(), key=len)  # a scan beyond memory has fewer columns
    return Table(scan=scans, **{name: np.concatenate([table[name] for table in tables.values()]) for name in names})


def measure(labelmap: LabelMap) -> Table:
    """Measure every structure, in a few passes over the voxels however many structures there are."""
    grid, labels, count = labelmap.grid, labelmap.consecutive, len(labelmap)
    known = table_of(labelmap, {})
    numbers, volumes = known["label"], known["volume"]

    # Faces, gaps and voids all lie in the box around the structures.
    low, high = moments.index_extents(labels, count)
    start, stop = (low.min(axis=0), high.max(axis=0) + 1) if count else (np.zeros(3, int), np.ones(3, int))
    occupied = np.ascontiguousarray(labels[tuple(map(slice, start, stop))])
    faces = shared_areas(occupied, grid.steps)
    areas = np.bincount(np.r_[faces.first, faces.second], np.tile(faces.values, 2), count + 1)[1:]
    voids, void_voxels = enclosed_voids(occupied, low - start, high - start)
    mean, spread = moments.intensities(labels, count, labelmap.volume.array) if labelmap.volume else (np.nan, np.nan)

    extents = moments.extents(labels, count, grid.affine[:3, 2::-1])
    columns = {
        "surface_area": areas,
        "sphericity": np.minimum(np.cbrt(36 * np.pi * volumes**2) / areas, 1),
        "intensity_mean": mean,
        "intensity_std": spread,
        "voids": voids,
        "void_volume": void_voxels * grid.voxel_volume,
        "cut_by_border": ((low == 0) | (high + 1 == grid.shape)).any(axis=1),
        **_contacts(faces.where(faces.first > 0), numbers),
        **_gaps(narrowest_gaps(occupied, grid.steps), numbers, volumes, grid),
        **place_and_axes(*moments.centres_and_covariances(labels, count), extents, grid),
    }
    return table_of(labelmap, columns)


def table_of(labelmap: LabelMap, measured: Mapping[str, Any]) -> Table:
    """The columns that need no pass over the voxels, and then those that were measured."""
    structures, grid, count = labelmap.structures, labelmap.grid, len(labelmap)
    numbers = np.array([s.label for s in structures], np.int64)
    voxels = np.array([s.voxels for s in structures], np.int64)
    columns = {
        "label": numbers,
        "name": np.array([s.name for s in structures], object),
        "material": np.array([s.material for s in structures], object),
        "colour": np.array([f"#{colour.tobytes().hex()}" for colour in labelmap.colours[numbers]], object),
        "survival": np.array([s.survival for s in structures], float),
        "voxels": voxels,
        "unit": np.array("mm" if grid.spacing_known else "voxel", object),
        "volume": voxels * grid.voxel_volume,
        "equivalent_diameter": np.cbrt(6 / np.pi * voxels * grid.voxel_volume),
        **measured,
    }
    # Read-only views, as the label map hands the same table to every caller.
    return Table({name: np.broadcast_to(column, count) for name, column in columns.items()})


def _contacts(contacts: Pairs, numbers: np.ndarray) -> Columns:
    areas = _per_structure(contacts, numbers)
    return {
        "contacts": np.array([len(row) for row in areas], np.int64),
        "contact_area": np.array([sum(row.values()) for row in areas], float),
        "contact_areas": areas,
    }


def _gaps(gaps: Pairs, numbers: np.ndarray, volumes: np.ndarray, grid: Grid) -> Columns:
    closest = [min(row.items(), key=lambda item: item[1], default=(0, np.nan)) for row in _per_structure(gaps, numbers)]
    return {
        "nearest": np.array([label for label, _ in closest], np.int64),
        "nearest_gap": np.array([width for _, width in closest], float),
        "gaps": _per_structure(gaps.where(are_near(gaps, np.r_[0, volumes], grid.steps)), numbers),
    }


def _per_structure(pairs: Pairs, numbers: np.ndarray) -> np.ndarray:
    """For each structure, a dictionary from the other's label to the pair's value."""
    starts, others, values = pairs.by_structure(len(numbers))
    items = list(zip(numbers[others - 1].tolist(), values.tolist(), strict=True))
    return np.array([dict(items[start:stop]) for start, stop in pairwise(starts[1:].tolist())], object)


def place_and_axes(centres: np.ndarray, covariances: np.ndarray, extents: np.ndarray, grid: Grid) -> Columns:
    """From centres and covariances in indices, and extents in space from the first voxel."""
    to_space, count = grid.affine[:3, 2::-1], len(centres)
    least, greatest = extents + grid.origin
    half_voxel = np.abs(to_space).sum(axis=1) / 2
    columns = _xyz("centroid_{}", grid.to_points(centres))
    columns |= _xyz("min_{}", least - half_voxel) | _xyz("max_{}", greatest + half_voxel)
    variances, directions = np.linalg.eigh(to_space @ covariances @ to_space.T)
    for rank, name in ((2, "major"), (1, "middle"), (0, "minor")):
        direction = directions[:, :, rank]
        leading = direction[np.arange(count), np.abs(direction).argmax(axis=1)]
        columns[f"{name}_length"] = np.sqrt(20 * variances[:, rank])  # of the solid ellipsoid with these variances
        columns |= _xyz(name + "_{}", direction * np.sign(leading)[:, None] + 0.0)
    return columns


def _xyz(name: str, points: np.ndarray) -> Columns:
    return {name.format(axis): column for axis, column in zip("xyz", points.T, strict=True)}
