"""A scan that is corrected as it is read."""

from dataclasses import dataclass

from volseg.core.volume import Box
from volseg.workspace.blocks import Store


@dataclass(frozen=True, eq=False)
class Corrected:
    """A subclass's `__getitem__` gives a box of the `array` with its correction made."""

    array: Store

    @property
    def shape(self) -> tuple[int, ...]:
        return self.array.shape

    def changes(self, box: Box) -> bool:
        """Whether the correction may change a box, which may reach past the scan."""
        return True
