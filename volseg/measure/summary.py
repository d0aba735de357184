"""The specimen as a whole: porosity, materials, sizes and coordination."""

from __future__ import annotations

from typing import Any

import numpy as np

from volseg.measure.columns import diameter_of
from volseg.measure.measures import Measures
from volseg.measure.porosity import Phases, porosity
from volseg.workspace.blocks import Store

PERCENTS = (10, 50, 90)


def summary(m: Measures, materials: tuple[Store, tuple[str, ...]] | None) -> dict[str, Any]:
    """`materials` gives the material of each voxel, the darkest as 0, and their names."""
    whole = ~m.cut
    touches = np.bincount(m.contacts.ends, minlength=len(whole) + 1)[1:]
    found = {"unit": m.grid.unit, "count": len(whole), "whole": int(whole.sum())}
    found |= porosity(Phases(m.voxels, *materials) if materials else _from_labels(m), m.workspace)
    diameters, volumes = diameter_of(m.volumes[whole]), m.volumes[whole]
    for by, weights in (("number", np.ones(len(volumes))), ("volume", volumes)):
        sizes = (
            np.percentile(diameters, PERCENTS, weights=weights, method="inverted_cdf") if whole.any() else [np.nan] * 3
        )
        found |= {f"d{percent}_by_{by}": float(size) for percent, size in zip(PERCENTS, sizes, strict=True)}
    return found | {"mean_coordination": float(touches[whole].mean()) if whole.any() else np.nan}


def _from_labels(m: Measures) -> Phases:
    """Labels that are mostly darker than what lies round them are pores."""
    inside, outside = m.levels.sides[1:].T
    dark = inside < outside
    are_pores = m.volumes[dark].sum() > m.volumes.sum() / 2
    return Phases(
        m.voxels, None, ("pore", "solid"), float(np.median((inside + outside)[dark]) / 2) if are_pores else None
    )
