"""Which of its materials some evidence is asked for."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from volseg.core.errors import VolsegError
from volseg.evidence.even.materials import EvenMaterials
from volseg.evidence.protocol import Evidence, Material
from volseg.features.subsample import Subsample

Which = int | str


def usual(evidence: Evidence, with_context: bool = False) -> tuple[int, ...]:
    """The materials that are separated by default."""
    return tuple(k for k, each in enumerate(evidence.materials) if each.structure or (with_context and each.context))


def named(evidence: Evidence, wanted: Which | Sequence[Which]) -> tuple[int, ...]:
    """Materials given by number, by name, or as "dark" or "bright"."""
    materials = evidence.materials
    known: dict[Which, int] = {"dark": 0, "bright": len(materials) - 1}
    for number, material in enumerate(materials):
        known |= {number: number, str(number): number, material.name.lower(): number}
    found = set()
    for item in wanted if isinstance(wanted, Sequence) and not isinstance(wanted, str) else [wanted]:
        key = item.strip().lower() if isinstance(item, str) else item
        if key not in known:
            listed = ", ".join(f"{k} ({name}, near {level:.4g})" for k, (name, level, *_) in enumerate(materials))
            raise VolsegError(f"there is no material {item!r}; this scan has {listed}; or say dark or bright")
        found.add(known[key])
    return tuple(sorted(found))


def in_range(evidence: Evidence, low: float, high: float) -> tuple[int, ...]:
    """The materials to seek a range of intensities in: the usual ones, unless only others have their level in it."""
    inside = tuple(k for k, material in enumerate(evidence.materials) if low <= material.level <= high)
    return tuple(k for k in inside if k in usual(evidence)) or inside or usual(evidence)


def with_range(evidence: EvenMaterials, subsample: Subsample, low: float, high: float) -> EvenMaterials:
    """The same evidence, for a material whose borders with its neighbours are `low` and `high`."""
    values = subsample.intensity
    inside = values[(values > low) & (values < high)]
    least, most = min(values.min(), high), max(values.max(), low)
    typical = float(np.median(inside) if len(inside) else np.clip(least, low, high) + (low > least) - (high < most))
    below = [Material("below the range", 2 * low - typical, structure=False)] * bool(low > least)
    above = [Material("above the range", 2 * high - typical, structure=False)] * bool(high < most)
    return replace(evidence, materials=(*below, Material("the range", typical), *above), sharpening=0)
