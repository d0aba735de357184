"""The tables of structures, of contacts and of voids. docs/measures.md defines their columns."""

from __future__ import annotations

import weakref
from collections.abc import Callable
from copy import copy
from functools import cache, partial
from itertools import pairwise
from typing import Any

import numpy as np

from volseg.core.labelmap import LabelMap
from volseg.measure.keyed import Keyed, pairs_of
from volseg.measure.measures import Measures
from volseg.measure.table import Table, rounded

Columns = dict[str, Callable[[], np.ndarray]]


def structure_table(labelmap: LabelMap, m: Measures) -> Table:
    structures, grid, numbers = labelmap.structures, m.grid, m.voxels.numbers
    alive, twin = weakref.ref(labelmap), copy(labelmap)  # a table may outlive its label map, and must not keep it
    half_voxel, count = np.abs(grid.affine[:3, :3]).sum(axis=1) / 2, len(numbers)
    closest = cache(lambda: _closest(m.gaps, numbers))
    columns: Columns = {
        "label": lambda: numbers,
        "name": lambda: np.array([s.name for s in structures], object),
        "material": lambda: np.array([s.material for s in structures], object),
        "colour": lambda: np.array(
            [f"#{colour.tobytes().hex()}" for colour in (alive() or twin).colours[numbers]], object
        ),
        "survival": lambda: np.array([s.survival for s in structures], float),
        "voxels": lambda: m.sizes,
        "unit": lambda: np.full(count, grid.unit, object),
        "volume": lambda: m.volumes,
        "equivalent_diameter": lambda: diameter_of(m.volumes),
        "surface_area": lambda: m.areas,
        "sphericity": lambda: np.minimum(np.cbrt(36 * np.pi * m.volumes**2) / m.areas, 1),
        "intensity_mean": lambda: m.intensities[0][1:],
        "intensity_std": lambda: m.intensities[1][1:],
        "voids": lambda: np.bincount(m.voids.owners - 1, minlength=count),
        "void_volume": lambda: np.bincount(m.voids.owners - 1, m.voids.volumes, count).astype(float),
        "cut_by_border": lambda: m.cut,
        "contacts": lambda: np.bincount(m.contacts.ends - 1, minlength=count),
        "contact_area": lambda: np.bincount(m.contacts.ends - 1, np.tile(m.contacts.areas, 2), count).astype(float),
        "contact_areas": lambda: _by_label(Keyed(m.contacts.keys, m.contacts.areas), numbers),
        "nearest": lambda: closest()[0],
        "nearest_gap": lambda: rounded(closest()[1]),
        "gaps": lambda: _by_label(m.near(m.gaps), numbers),
        **_xyz("centroid_{}", lambda: grid.to_points(m.moments.centres)),
        **_xyz("min_{}", lambda: m.moments.least - half_voxel),
        **_xyz("max_{}", lambda: m.moments.greatest + half_voxel),
    }
    for rank, name in ((2, "major"), (1, "middle"), (0, "minor")):
        columns[f"{name}_length"] = partial(lambda rank: m.axes[0][:, rank], rank)
        columns |= _xyz(name + "_{}", partial(lambda rank: m.axes[1][:, :, rank], rank))
    columns |= {
        "length": lambda: m.ferets[0],
        "width": lambda: m.ferets[1],
        "fibre_length": lambda: m.fibre_lengths,
        "inclination": lambda: np.degrees(np.arccos(np.abs(m.axes[1][:, 2, 2]).clip(0, 1))),
        "azimuth": lambda: np.degrees(np.arctan2(m.axes[1][:, 1, 2], m.axes[1][:, 0, 2])) % 180,
        "thickness_p5": lambda: m.thickness[1][:, 0],
        "thickness_median": lambda: m.thickness[1][:, 1],
        "thickness_p95": lambda: m.thickness[1][:, 2],
        "joint_space": lambda: _by_label(m.joint_spaces, numbers),
    }
    return Table(columns)


def contact_table(m: Measures) -> Table:
    contacts, (first, second) = m.contacts, pairs_of(m.contacts.keys)
    return Table(
        label_a=m.voxels.numbers[first - 1],
        label_b=m.voxels.numbers[second - 1],
        unit=np.full(len(first), m.grid.unit, object),
        area=contacts.areas,
        equivalent_diameter=np.sqrt(4 / np.pi * contacts.areas),
        **_xyz("centroid_{}", lambda: m.grid.to_points(contacts.centres)),
        **_xyz("normal_{}", lambda: contacts.normals / m.grid.steps @ m.grid.affine[:3, 2::-1].T),
    )


def void_table(m: Measures) -> Table:
    voids = m.voids
    return Table(
        void=np.arange(len(voids.owners)) + 1,
        label=m.voxels.numbers[voids.owners - 1],
        unit=np.full(len(voids.owners), m.grid.unit, object),
        volume=voids.volumes,
        equivalent_diameter=diameter_of(voids.volumes),
        **_xyz("centroid_{}", lambda: m.grid.to_points(voids.centres)),
        distance_to_surface=lambda: m.void_depths,
    )


def diameter_of(volumes: np.ndarray) -> np.ndarray:
    return np.cbrt(6 / np.pi * volumes)


def _by_label(pairs: Keyed, numbers: np.ndarray) -> np.ndarray:
    """For each structure, a dictionary from the other's label to the pair's value."""
    starts, others, values = pairs.by_structure(len(numbers))
    items = list(zip(numbers[others - 1].tolist(), rounded(values).tolist(), strict=True))
    return np.array([dict(items[start:stop]) for start, stop in pairwise(starts[1:].tolist())], object)


def _closest(gaps: Keyed, numbers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each structure, the label across its narrowest gap, and that gap."""
    starts, others, widths = gaps.by_structure(len(numbers))
    order = np.lexsort((widths, np.arange(len(starts) - 1).repeat(np.diff(starts))))
    first = np.where(np.diff(starts[1:]) > 0, np.r_[order, -1][starts[1:-1]], -1)
    return np.r_[numbers[others - 1], 0][first], np.r_[widths, np.nan][first]


def _xyz(name: str, points: Callable[[], np.ndarray]) -> dict[str, Any]:
    return {name.format(axis): partial(lambda k: points()[:, k], k) for k, axis in enumerate("xyz")}
