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
    kind: str
    seeds: Seeds

    @abstractmethod
    def at(self, structures: int | None = None, level: float | None = None) -> Self: ...
    @abstractmethod
    def with_seeds(self, seeds: Any) -> Self: ...
    @abstractmethod
    def with_options(self, progress: Any = None, **options: Any) -> Self: ...
    @property
    @abstractmethod
    def options(self) -> dict[str, Any]: ...
    @abstractmethod
    def merge(self, *labels: int | str, name: str | None = None) -> Self: ...
    @abstractmethod
    def split(self, a: Sequence[float], b: Sequence[float], names: tuple[str, str] | None = None) -> Self: ...
    @abstractmethod
    def paint(
        self, label: int | str | None, path: Any, radius: float, normal: Any = None, hint: bool = False
    ) -> Self: ...
    @abstractmethod
    def cut(self, label: int | str, point: Any, normal: Any) -> Self: ...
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
