"""A folder of numbered pictures, one to a slice."""

from __future__ import annotations

import math
import re
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np

from volseg.core.errors import VolsegError
from volseg.core.volume import Grid
from volseg.io.inputs import pictures
from volseg.io.inputs.choosing import choose_frame, choose_series, listing
from volseg.io.inputs.numbering import Run
from volseg.io.inputs.source import FileError, Request, Source, blaming, by

PREVIEW_SHARE = 0.25
"""Previews have at most this share of a stack's slices, or of each slice's pixels."""
FEWEST_SLICES = 16
"""Fewer numbered pictures than this, beside a far longer stack, are views of it."""
_PREVIEW = re.compile("preview|thumb", re.IGNORECASE)
BYTE_TO_WORD = 257
"""What stretches 8-bit values over the range of 16-bit ones."""
SAME_PICTURE, SAME_CONTRAST = 0.9, 1.5
"""Neighbouring slices that correlate this well show the same things, and differ in contrast by less than this."""


def _describe(file: Path) -> tuple[tuple[int, int], np.dtype] | None:
    with blaming(file):
        return pictures.describe(file)


def _read(file: Path) -> np.ndarray:
    with blaming(file):
        return pictures.read_slice(file)


def holds_slices(file: Path) -> bool:
    """Whether a picture file is a scan of its own. Damage shows only if the file is needed."""
    try:
        return _describe(file) is None
    except VolsegError:
        return False


def is_stack(run: Run) -> bool:
    return len(run.files) > 1 and not holds_slices(run.files[len(run.files) // 2])


def _worth(run: Run) -> tuple[int, int, bool]:
    """A run's voxels, their bytes, and whether it is lossless."""
    for file in run.files[len(run.files) // 2 :]:
        try:
            if found := _describe(file):
                return len(run.files) * math.prod(found[0]), found[1].itemsize, pictures.kind_of(file) != "JPEG"
        except VolsegError:
            continue
    return 0, 0, False


def _main(folder: Path, runs: list[Run]) -> Run | None:
    """The run of which all others are plainly previews or poorer copies. Projections beside slices are neither."""
    longest = max(len(run.files) for run in runs)
    runs = [run for run in runs if len(run.files) >= min(FEWEST_SLICES, PREVIEW_SHARE * longest)]
    runs = [run for run in runs if not _PREVIEW.search(str(run.pattern.relative_to(folder)))] or runs
    (best, main), *others = sorted(((_worth(run), run) for run in runs), key=lambda entry: entry[0], reverse=True)

    def is_lesser(worth: tuple[int, int, bool], run: Run) -> bool:
        paired = abs(len(run.files) - len(main.files)) <= 1
        copy = paired and run.pattern.stem == main.pattern.stem and worth[1:] < best[1:]
        return copy or worth[0] <= best[0] * (PREVIEW_SHARE if paired else PREVIEW_SHARE**2)

    return main if all(is_lesser(*other) for other in others) else None


def open_runs(folder: Path, runs: list[Run], request: Request) -> Source:
    """The stack that is asked for, or the plain main one."""
    options = {}
    for run in runs:
        key = run.pattern.relative_to(folder).as_posix()
        options[f"{key} from {run.files[0].name}" if key in options else key] = (f"{len(run.files)} slices", run)
    main = _main(folder, runs) if len(runs) > 1 else runs[0]
    main_key = next((key for key, (_, run) in options.items() if run is main), None)
    key = choose_series(options, request.series, main_key, "stacks of slices")
    source = open_run(options[key][1], request)
    others = [other for other in options if other != key]
    return source.noting(f"Took the stack {key}, and left out {listing(others)}.") if others else source


def open_run(run: Run, request: Request) -> Source:
    choose_frame(1, request.frame)
    described = {file: _describe(file) or ((0, 0), np.dtype(bool)) for file in run.files}
    plane = Counter(shape for shape, _ in described.values()).most_common(1)[0][0]

    # A preview may be numbered as if it came before or after the slices.
    ends = [file for file in (run.files[0], run.files[-1]) if described[file][0] != plane and len(run.files) > 3]
    notes = [f"Left out {file.name}, which is not the size of the slices." for file in ends]
    kept = slice(int(run.files[0] in ends), len(run.files) - (run.files[-1] in ends))
    run = replace(run, files=run.files[kept], numbers=run.numbers[kept])
    run.check_complete()
    for file in run.files:
        if (shape := described[file][0]) != plane:
            size = f"is {by(shape[::-1])} pixels" if all(shape) else "holds several slices"
            raise FileError(file, f"{size}, and the other slices are {by(plane[::-1])}")

    types = [described[file][1] for file in run.files]
    dtype, stretch = np.result_type(*set(types)), _stretch(run.files, types)
    if len(set(types)) > 1:
        how = "stretched to match the others" if stretch > 1 else "read with their values unchanged"
        notes.append(f"Its slices mix {listing(sorted({kind.name for kind in types}))}; the narrower ones were {how}.")

    def slices(start: int, stop: int) -> np.ndarray:
        array = np.empty((stop - start, *plane), dtype)
        for index, file in enumerate(run.files[start:stop]):
            array[index] = _read(file)
            if stretch > 1 and types[start + index] == np.uint8:
                array[index] *= stretch
        return array

    kind, grid = pictures.kind_of(run.files[0]), Grid((len(run.files), *plane), spacing_known=False)
    source = Source(f"{kind} slices", run.files, grid, dtype, slices, placed=False, notes=tuple(notes))
    if kind == "TIFF":
        from volseg.io.inputs import tiff

        return tiff.described_by(run.files[0], source)
    return source


def _stretch(files: tuple[Path, ...], types: list[np.dtype]) -> int:
    """What to multiply 8-bit slices by among 16-bit ones: some programs keep values, and some keep brightness."""
    if set(types) != {np.dtype(np.uint8), np.dtype(np.uint16)}:
        return 1
    index = next(k for k in range(len(files) - 1) if types[k] != types[k + 1])
    narrow, wide = sorted(files[index : index + 2], key=lambda file: types[files.index(file)].itemsize)
    ours, theirs = (_read(file).ravel().astype(np.float64) for file in (narrow, wide))
    if not (ours.std() and theirs.std() and np.corrcoef(ours, theirs)[0, 1] > SAME_PICTURE):
        return min((1, BYTE_TO_WORD), key=lambda factor: abs(ours.mean() * factor - theirs.mean()))
    for factor in (1, BYTE_TO_WORD):
        if 1 / SAME_CONTRAST < ours.std() * factor / theirs.std() < SAME_CONTRAST:
            return factor
    raise FileError(narrow, "has 8 bits among slices of 16, and a contrast of its own; export the slices alike")
