"""What the user asks to have separated, where that is not the default: some materials, a range, a region."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from volseg.core.errors import VolsegError
from volseg.core.volume import Box, Grid
from volseg.separate.phases import Phases
from volseg.separate.survey import Survey
from volseg.workspace.blocks import extent

Material = int | str


@dataclass(frozen=True, eq=False)
class Region:
    """Where to separate: where `mask` is not 0, and inside `limits` (x0, x1, y0, y1, z0, z1 in LPS millimetres)."""

    mask: np.ndarray | None = None
    limits: Sequence[float] | None = None

    def check(self, grid: Grid) -> None:
        """Refuse a box that misses the scan, as one in RAS or in voxels often does."""
        if self.limits is not None:
            corners = grid.to_points(np.argwhere(np.ones((2, 2, 2))) * np.subtract(grid.shape, 1))
            spans, limits = np.column_stack([corners.min(0), corners.max(0)]), np.reshape(self.limits, (3, 2))
            if ((limits.max(axis=1) < spans[:, 0]) | (limits.min(axis=1) > spans[:, 1])).any():
                whole = ",".join(f"{end:g}" for end in spans.ravel())
                raise VolsegError(f"the box lies outside the scan, which spans {whole} in LPS millimetres")

    def inside(self, grid: Grid, box: Box) -> np.ndarray:
        inside = np.ones(extent(box), bool) if self.mask is None else self.mask[box] != 0
        if self.limits is not None:
            z, y, x = np.ogrid[box]
            for row, (low, high) in zip(grid.affine, np.sort(np.reshape(self.limits, (3, 2))), strict=False):
                position = (row[0] * x + row[3]) + (row[1] * y + row[2] * z)
                inside &= (position >= low) & (position <= high)
        return inside


def with_materials(phases: Phases, wanted: Material | Sequence[Material]) -> Phases:
    """Separate materials given by number, by name, or as "dark" or "bright"."""
    known: dict[Material, int] = {"dark": 0, "bright": len(phases.names) - 1}
    for number, name in enumerate(phases.names):
        known |= {number: number, str(number): number, name: number}
    solid = set()
    for item in wanted if isinstance(wanted, Sequence) and not isinstance(wanted, str) else [wanted]:
        key = item.strip().lower() if isinstance(item, str) else item
        if key not in known:
            listed = ", ".join(f"{k} ({name}, near {phases.levels[k]:.4g})" for k, name in enumerate(phases.names))
            raise VolsegError(f"there is no material {item!r}; this scan has {listed}; or say dark or bright")
        solid.add(known[key])
    return replace(phases, solid=tuple(sorted(solid)), context=tuple(k for k in phases.context if k not in solid))


def with_range(phases: Phases, survey: Survey, low: float, high: float) -> Phases:
    """Separate a range of intensities: a material whose borders with its neighbours are `low` and `high`."""
    inside = survey.intensity[(survey.intensity > low) & (survey.intensity < high)]
    least, most = min(survey.intensity.min(), high), max(survey.intensity.max(), low)
    typical = float(np.median(inside)) if len(inside) else np.clip(least, low, high) + (low > least) - (high < most)
    found = {"below the range": 2 * low - typical, "the range": typical, "above the range": 2 * high - typical}
    names = tuple(name for name, used in zip(found, (low > least, True, high < most), strict=True) if used)
    levels = np.array([found[name] for name in names])
    return Phases(levels, names, (names.index("the range"),), phases.smoothing, phases.noise, softness=phases.softness)
