"""What the viewer and the diagnostic figure may ask of a `volseg.Segmentation`, which itself calls them."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from volseg.core.labelmap import LabelMap
from volseg.core.seeds import Seeds
from volseg.core.volume import Volume


class Correctable(LabelMap):
    """A label map that keeps its tree, and so has other levels and takes corrections."""

    volume: Volume
    level: float
    seeds: Seeds

    @abstractmethod
    def at(self, structures: int | None = None, level: float | None = None) -> Self: ...
    @abstractmethod
    def with_seeds(self, seeds: Any) -> Self: ...
    @abstractmethod
    def merge(self, *labels: int | str, name: str | None = None) -> Self: ...
    @abstractmethod
    def split(self, a: Sequence[float], b: Sequence[float]) -> Self: ...
    @abstractmethod
    def remove(self, *labels: int | str) -> Self: ...
    @abstractmethod
    def rename(self, label: int | str, name: str) -> Self: ...
    @abstractmethod
    def counts(self) -> tuple[np.ndarray, np.ndarray]: ...
    @property
    @abstractmethod
    def level_range(self) -> tuple[float, float]: ...
    @property
    @abstractmethod
    def surviving(self) -> tuple[float, float]: ...
    @property
    @abstractmethod
    def histogram(self) -> Any: ...
    @property
    @abstractmethod
    def material_names(self) -> tuple[str, ...]: ...
    @property
    @abstractmethod
    def material_levels(self) -> np.ndarray: ...
