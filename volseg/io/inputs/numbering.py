"""Sort numbered files into runs of slices, by their names alone."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from fractions import Fraction
from itertools import islice, pairwise
from pathlib import Path

from volseg.core.errors import VolsegError
from volseg.io.inputs.choosing import MOST_LISTED, listing

# A hyphen is a minus only where it cannot be a separator: slice_-3, but not slice-3.
_WHOLE = re.compile(r"((?:(?<![^_ =])-)?\d+)")
_DECIMAL = re.compile(r"((?:(?<![^_ =])-)?\d+(?:\.\d+)?)")
MOST_STRETCHED = Fraction(9, 8)
"""Of the shortest step. Steps differ a little where names give rounded positions."""


@dataclass(frozen=True)
class Run:
    """Files whose names differ in a number, in the order of that number."""

    pattern: Path
    """Their common name, with # for what varies."""
    files: tuple[Path, ...]
    numbers: tuple[Fraction, ...]

    def check_complete(self) -> None:
        """Refuse a run that has a number twice, or lacks one. Every second or tenth number is a whole run."""
        steps = [after - before for before, after in pairwise(self.numbers)]
        if not all(steps):
            twins = self.files[steps.index(Fraction(0)) :]
            raise VolsegError(f"{twins[0].name} and {twins[1].name} have the same number; remove one")
        step = min(steps, default=1)
        gaps = (
            _text(before + step) + (f" to {_text(after - step)}" if after - before > 2 * step else "")
            for before, after in pairwise(self.numbers)
            if after - before > step * MOST_STRETCHED
        )
        if missing := list(islice(gaps, 10 * MOST_LISTED)):
            raise VolsegError(f"slice {listing(missing)} of {self.pattern.name} is missing")


def _text(number: Fraction) -> str:
    return str(number) if number.denominator == 1 else str(float(number))


def skeleton(path: Path) -> tuple[Path, str]:
    """What the names of a run have in common."""
    return path.parent, _WHOLE.sub("#", path.name).casefold()


def runs_of(files: Iterable[Path]) -> list[Run]:
    """Every run among some files. A file that is like no other is a run of one."""
    families = defaultdict(list)
    for file in files:
        families[file.parent, _words(file, _DECIMAL)].append(file)
    return [run for family in families.values() for run in _split(family)]


def _words(file: Path, pattern: re.Pattern[str]) -> tuple[str, ...]:
    return tuple(pattern.split(file.stem.casefold())[::2])


def _split(files: list[Path]) -> list[Run]:
    """Files that differ only in their numbers and suffixes, as one run or several."""
    kinds = {_words(file, _WHOLE) for file in files}  # several, if only some numbers have a point
    for pattern in (_WHOLE, _DECIMAL)[len(kinds) > 1 :]:
        columns = _columns(files, pattern)
        counters = [column for column in columns if len(set(column)) == len(files)]
        if counters and (pattern is _WHOLE or sum(len(set(column)) > 1 for column in columns) == 1):
            # A slice's number may stand beside its position or a time.
            return [_run(files, min(reversed(counters), key=lambda column: max(column) - min(column)), pattern)]

    if len(kinds) > 1:
        return [run for kind in sorted(kinds) for run in _split([f for f in files if _words(f, _WHOLE) == kind])]

    columns = _columns(files, _WHOLE)
    counter = max(reversed(columns), key=lambda column: len(set(column)), default=[Fraction(0)] * len(files))
    parts = defaultdict(list)
    for index, file in enumerate(files):
        kind = file.suffix.lower().replace("tiff", "tif").replace("jpeg", "jpg")
        parts[kind, *(column[index] for column in columns if column is not counter)].append(index)
    return [_run([files[k] for k in part], [counter[k] for k in part], _WHOLE) for part in parts.values()]


def _columns(files: list[Path], pattern: re.Pattern[str]) -> list[list[Fraction]]:
    return [list(map(Fraction, column)) for column in zip(*(pattern.findall(f.stem) for f in files), strict=False)]


def _run(files: list[Path], numbers: list[Fraction], pattern: re.Pattern[str]) -> Run:
    ordered_numbers, ordered = zip(*sorted(zip(numbers, files, strict=True)), strict=True)
    first, last = pattern.split(ordered[0].stem), pattern.split(ordered[-1].stem)
    name = "".join(a if a.casefold() == b.casefold() else "#" for a, b in zip(first, last, strict=False))
    return Run(ordered[0].with_name(name + ordered[0].suffix), ordered, ordered_numbers)
