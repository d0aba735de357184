"""Numbers and lengths as headers spell them."""

import math
import re
from collections.abc import Iterable
from contextlib import suppress

from volseg.core.errors import VolsegError
from volseg.core.volume import Grid

UNITS = {
    1e-9: ("pm", "picometer"),
    1e-7: ("å", "angstrom"),
    1e-6: ("nm", "nanometer"),
    1e-3: ("um", "micrometer", "micron", "μm", r"\u00b5m", "\udcb5m"),  # also as ImageJ escapes it, and in Latin-1
    1.0: ("mm", "millimeter"),
    10.0: ("cm", "centimeter"),
    25.4: ("in", "inch", "inches"),
    100.0: ("dm", "decimeter"),
    1000.0: ("m", "meter"),
}
"""For each length in millimetres: its symbol, its name in OME-Zarr, and other spellings."""
_MILLIMETRES = {name: size for size, names in UNITS.items() for name in names}


def millimetres(unit: str) -> float | None:
    """The length of a unit, or None for "pixel" and whatever else is no length."""
    name = unit.strip().casefold().replace("metre", "meter")
    return _MILLIMETRES.get(name) or _MILLIMETRES.get(name.removesuffix("s") if len(name) > 3 else name)


def kept_unit(grid: Grid, *formats: str) -> float:
    """The unit of the scan's file, if that is of one of these formats, or else 1 mm.

    Programs that ignore a format's unit would put labels in millimetres far from a scan in micrometres.
    """
    return grid.stored.unit if grid.stored and grid.stored.format in formats else 1.0


def numbers(text: object, count: int, what: str) -> list[float]:
    """So many numbers. A comma between digits is a decimal comma, unless the count says that it parts two numbers."""
    for spelling in (re.sub(r"(?<=\d),(?=\d)", ".", str(text)), str(text)):
        with suppress(ValueError):
            if len(values := list(map(float, re.findall(r"[^\s,;]+", spelling)))) == count:
                return values
    raise VolsegError(f"its {what} must be {count} number{'s' * (count > 1)}, with a decimal point and no comma")


def voxel_size(stated: Iterable[float]) -> tuple[tuple[float, ...], bool, tuple[str, ...]]:
    """The size to use, whether it is known, and notes. Headers give 0 or NaN for what they do not know."""
    x, y, z = (float(size) if math.isfinite(size) else 0.0 for size in stated)
    if not (x and y):
        return (1.0, 1.0, 1.0), False, ()
    note = "It gives no distance between slices, so the voxels were taken to be cubes; --spacing sets it."
    return (x, y, z or abs(x)), True, () if z else (note,)
