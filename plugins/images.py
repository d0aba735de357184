"""What the two plugins put into a VTK image, and read back from one."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from volseg import Volume

LABELS = "labels"
"""The name of the label array, as in the .vti files that volseg writes."""
MODALITY, UNIT = FACTS = ("volseg_modality", "volseg_unit")
"""Field data for what a scan's file says and a VTK image has no place for."""


def facts_of(volume: Volume) -> dict[str, str]:
    facts = {UNIT: "mm" if volume.grid.spacing_known else "voxel"}
    return facts | ({MODALITY: volume.modality} if volume.modality else {})


def with_facts(volume: Volume, facts: Mapping[str, str]) -> Volume:
    """The scan as it was loaded. A voxel size that was set since then counts as known."""
    known = facts.get(UNIT) != "voxel" or volume.grid.spacing != (1, 1, 1)
    return replace(volume, grid=replace(volume.grid, spacing_known=known), modality=facts.get(MODALITY))
