"""What the two plugins put into a VTK image, and read back from one."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from volseg import Volume

LABELS = "labels"
"""The name of the label array, as in the .vti files that volseg writes."""
MODALITY, UNIT = FACTS = ("volseg_modality", "volseg_unit")
"""Field data for what a scan's file says and a VTK image has no place for."""


def text_array(name: str, values: Iterable[str]) -> Any:
    from vtkmodules.vtkCommonCore import vtkStringArray

    array = vtkStringArray()
    array.SetName(name)
    for value in values:
        array.InsertNextValue(value)
    return array


def texts_in(image: Any, name: str) -> list[str]:
    """An array of text in the field data; empty if there is none."""
    array = image.GetFieldData().GetAbstractArray(name)
    return [] if array is None else [array.GetValue(k) for k in range(array.GetNumberOfValues())]


def store_names(image: Any, labels: Iterable[int], names: Iterable[str]) -> None:
    """As in the .vti files that volseg writes."""
    from vtkmodules.util.numpy_support import numpy_to_vtk

    numbers = numpy_to_vtk(np.fromiter(labels, np.int64), deep=True)
    numbers.SetName("structure_labels")
    for array in (numbers, text_array("structure_names", names)):
        image.GetFieldData().AddArray(array)


def store_facts(image: Any, facts: Mapping[str, str]) -> None:
    for name, fact in facts.items():
        image.GetFieldData().AddArray(text_array(name, [fact]))


def stored_facts(image: Any) -> dict[str, str]:
    return {name: fact for name in FACTS for fact in texts_in(image, name)}


def facts_of(volume: Volume) -> dict[str, str]:
    facts = {UNIT: "mm" if volume.grid.spacing_known else "voxel"}
    return facts | ({MODALITY: volume.modality} if volume.modality else {})


def with_facts(volume: Volume, facts: Mapping[str, str]) -> Volume:
    """The scan as it was loaded. A voxel size that was set since then counts as known."""
    known = facts.get(UNIT) != "voxel" or volume.grid.spacing != (1, 1, 1)
    return replace(volume, grid=replace(volume.grid, spacing_known=known), modality=facts.get(MODALITY))
