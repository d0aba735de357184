"""A folder of numbered pictures, one to a slice."""

from __future__ import annotations

import math
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np

from volseg.errors import VolsegError
from volseg.io.inputs import pictures
from volseg.io.inputs.choosing import choose_frame, choose_series, listing
from volseg.io.inputs.numbering import Run
from volseg.io.inputs.source import FileError, Request, Source, blaming, by
from volseg.volume import Grid

PREVIEW_SHARE = 0.25
"""A run with at most this share of another's voxels is its previews or thumbnails."""
FEWEST_BESIDE_A_SCAN = 16
"""Fewer numbered pictures than this, beside a file that holds a whole scan, are screenshots of it."""
BYTE_TO_WORD = 257
"""What stretches 8-bit values over the range of 16-bit ones."""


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


def open_runs(folder: Path, runs: list[Run], request: Request) -> Source:
    """The stack that is asked for, or the plain main one: the others are previews of it, or poorer copies."""
    worth = {run.pattern.relative_to(folder).as_posix(): (_worth(run), run) for run in runs}
    best = max(worth, key=lambda key: worth[key][0])
    most, main = worth[best]

    def is_lesser(value: tuple[int, int, bool], run: Run) -> bool:
        copy = run.numbers == main.numbers and run.pattern.stem == main.pattern.stem and value < most
        return copy or 0 < value[0] <= PREVIEW_SHARE * most[0] or len(run.files) <= PREVIEW_SHARE * len(main.files) / 2

    plain = all(is_lesser(*worth[key]) for key in worth if key != best)
    options = {key: (f"{len(run.files)} slices", run) for key, (_, run) in worth.items()}
    key = choose_series(options, request.series, best if plain else None, "stacks of slices")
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

        if spacing := tiff.slice_spacing(run.files[0]):
            return tiff.with_spacing(source, spacing)
    return source


def _stretch(files: tuple[Path, ...], types: list[np.dtype]) -> int:
    """What to multiply 8-bit slices by among 16-bit ones: some programs keep values, and some keep brightness."""
    if set(types) != {np.dtype(np.uint8), np.dtype(np.uint16)}:
        return 1
    index = next(k for k in range(len(files) - 1) if types[k] != types[k + 1])
    narrow, wide = sorted(map(_read, files[index : index + 2]), key=lambda plane: plane.itemsize)
    return min((1, BYTE_TO_WORD), key=lambda factor: float(np.abs(narrow * np.float32(factor) - wide).mean()))
