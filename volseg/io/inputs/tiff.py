"""TIFF files, with the voxel size and calibration that ImageJ or OME gives. Print resolution is no voxel size.

tifffile and imagecodecs read them: ITK sees one slice of a large ImageJ stack, no axes and no units.
"""

from __future__ import annotations

import json
import logging
import math
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
import tifffile

from volseg.core.errors import VolsegError
from volseg.core.volume import Grid
from volseg.io.inputs.blocks import Block, check_length, head_of
from volseg.io.inputs.choosing import choose_frame, choose_series, choose_volume, frame_notes, grey_of
from volseg.io.inputs.geometry import grid_of
from volseg.io.inputs.source import Request, Source, by, check_memory, check_size, rescaled_type
from volseg.io.units import millimetres, numbers, voxel_size
from volseg.io.write_images import MODEL_TRANSFORMATION_TAG

PRINT_RESOLUTIONS = (72, 96, 100, 144, 150, 200, 300, 600)
"""Dots per inch. ImageJ takes them over from other programs' files, and saves them as a scale in inches."""
POLYNOMIALS = (0, 1, 2, 3)
"""ImageJ's numbers for calibration functions of the first to the fourth degree."""

logging.getLogger("tifffile").addHandler(logging.NullHandler())  # what it would print becomes our error


def _opened(path: Path) -> tifffile.TiffFile:
    if head_of(path, 2) not in (b"II", b"MM"):
        raise VolsegError("is not a TIFF file")
    tiff = tifffile.TiffFile(path, _multifile=False)
    if not tiff.pages:
        tiff.close()
        raise EOFError
    return tiff


def describe(path: Path) -> tuple[tuple[int, int], np.dtype] | None:
    """The rows, columns and type of a file that holds one slice; None if it holds more."""
    with _opened(path) as tiff:
        page, shapes = tiff.pages.first, [page.shape for page in tiff.pages[:3]]  # one may be a thumbnail
        planar = page.axes == "SYX" and tiff.is_shaped  # how tifffile saves an array of three or four slices
        if len(set(shapes)) < len(shapes) or _claimed_pages(tiff) > 1 or page.imagedepth > 1 or planar:
            return None
        _check_complete(tiff)
        _check_pages(path, [page])
        table = _calibration(tiff)
        return (page.imagelength, page.imagewidth), np.dtype(page.dtype if table is None else table.dtype)


def read_slice(path: Path) -> np.ndarray:
    with _opened(path) as tiff:
        page = tiff.pages.first
        plane, table = _as_grey(page.asarray(maxworkers=1)[None], page)[0], _calibration(tiff)
        return plane if table is None else table[plane]


def described_by(path: Path, source: Source) -> Source:
    """A stack of slices, with the voxel size that one of them gives."""
    with _opened(path) as tiff:
        return _sized(source, tiff, 0)


def open_file(path: Path, request: Request) -> Source:
    with _opened(path) as tiff:
        _check_complete(tiff)
        if max(series.size // series.keyframe.size for series in tiff.series) < _claimed_pages(tiff):
            raise EOFError
        stacks = [number for number, series in enumerate(tiff.series) if series.size > series.keyframe.size]
        if stacks or len(tiff.pages) == 1:
            options = {str(n + 1): (by(tiff.series[n].shape[::-1]), n) for n in stacks}
            names = {str(n + 1): tiff.series[n].name for n in stacks}
            number = options[choose_series(options, request.series, free_text=names)][1] if stacks else 0
            source = _open_series(path, tiff, number, request.frame)
        else:  # written a page at a time, each with a description of its own
            number, common = 0, Counter(page.shape for page in tiff.pages).most_common(1)[0][0]
            pages = [page for page in tiff.pages if page.shape == common]
            choose_frame(1, request.frame)
            source = _open_pages(path, pages)
        # A mask that was made from a scan inherits its calibration, and only the sign means anything there.
        if (table := _calibration(tiff)) is not None and not (request.labels and table[0] != -(2**15)):
            stored = source.slices
            source = replace(source, dtype=table.dtype, slices=lambda start, stop: table[stored(start, stop)])
        source = _sized(source, tiff, number, whole_stack=True)
        affine = np.array(tiff.pages.first.tags.valueof(MODEL_TRANSFORMATION_TAG, ()))
        if affine.size == 16 and source.grid.spacing_known:
            return replace(source, grid=grid_of(source.grid.shape, affine.reshape(4, 4)), placed=True)
        return source


def _claimed_pages(tiff: tifffile.TiffFile) -> int:
    """ImageJ and tifffile may write one directory for a whole stack, and only their description tells."""
    page = tiff.pages.first
    if '"truncated": true' in (page.shaped_description or ""):
        return math.prod(json.loads(page.shaped_description or "")["shape"]) // page.size
    return int((tiff.imagej_metadata or {}).get("images", 1))


def _check_complete(tiff: tifffile.TiffFile) -> None:
    """tifffile returns the pages that it could reach, so look whether the last one points on."""
    tiff.filehandle.seek(tiff.pages.next_page_offset or 0)
    pointer = tiff.filehandle.read(tiff.tiff.offsetsize)
    if len(pointer) < tiff.tiff.offsetsize or any(pointer):
        raise EOFError


def _check_pages(path: Path, pages: Sequence[Any]) -> None:
    check_length(path, max(max(map(sum, zip(p.dataoffsets, p.databytecounts, strict=True))) for p in pages))
    first = pages[0].keyframe
    if not all(all(page.databytecounts) for page in pages):
        raise VolsegError("is damaged or was not finished: parts of it hold no pixels")
    if first.compression not in tifffile.TIFF.DECOMPRESSORS:
        raise VolsegError(f"has a compression ({int(first.compression)}) that imagecodecs lacks; save it with LZW")
    if first.compression == tifffile.COMPRESSION.NONE:
        check_length(path, len(pages) * first.size * first.bitspersample // 8)


def _open_series(path: Path, tiff: tifffile.TiffFile, number: int, frame: int | None) -> Source:
    series = tiff.series[number]
    page = series.keyframe
    check_size(series.shape)
    if series.size == page.size:  # one page may still hold an array of three axes
        _check_pages(path, [page])
        check_memory(series.shape, series.dtype)
        shape = tiff.shaped_metadata[0]["shape"] if tiff.shaped_metadata else series.shape
        colour = page.samplesperpixel > 1 and not tiff.is_shaped
        if colour or len(shape) < 3:
            return _open_pages(path, [page])
        array, notes = choose_volume(page.asarray().reshape(shape), frame)
        grid = Grid(array.shape, spacing_known=False)
        return Source("TIFF", (path,), grid, array.dtype, lambda *_: array, by_range=False, placed=False, notes=notes)

    # Programs that are not told the axes call the slices channels or times, so the only such axis is taken for z.
    axes = [(name, size) for name, size in zip(series.axes, series.shape, strict=True) if size > 1]
    axes = axes[: len(axes) - sum(size > 1 for size in page.shape)]
    names = [name for name, _ in axes]
    pages_at = np.arange(series.size // page.size).reshape([size for _, size in axes])
    pages_at = np.moveaxis(pages_at, names.index("Z") if "Z" in names else -1, -1)
    pages_at = pages_at.reshape(-1, pages_at.shape[-1])
    frame = choose_frame(len(pages_at), frame)
    if series.dataoffset is None:
        pages = [series[int(index)] for index in pages_at[frame]]
        if any(page is None for page in pages):
            raise VolsegError("is cut off, or one of several files of a scan: give their folder")
        source = _open_pages(path, pages)
    else:
        stored = series.dtype.newbyteorder(tiff.byteorder)
        block = Block(path, series.dataoffset, stored, (pages_at.size, 1, page.size))

        def read(run: list[int]) -> np.ndarray:
            spans = [(run[0], len(run))] if run[-1] - run[0] == len(run) - 1 else [(k, 1) for k in run]
            parts = [block.read(first * page.size, count * page.size) for first, count in spans]
            return (np.concatenate(parts) if len(parts) > 1 else parts[0]).reshape(-1, *page.shape)

        source = _source(path, page, pages_at[frame].tolist(), read)
    if names == ["T"]:
        source = source.noting("It calls its pages time points; they were taken for slices.")
    return source.noting(*frame_notes(len(pages_at), frame))


def _open_pages(path: Path, pages: Sequence[Any]) -> Source:
    _check_pages(path, pages)

    def read(offsets: list[int]) -> np.ndarray:
        with _opened(path) as file:
            planes = []
            for offset in offsets:  # straight to each directory: walking there would cost more than the pixels
                file.filehandle.seek(offset)
                planes.append(tifffile.TiffPage(file, index=0).asarray(maxworkers=1))
            return np.stack(planes)

    source = _source(path, pages[0].keyframe, [page.offset for page in pages], read)
    return replace(source, dtype=np.result_type(*{page.dtype for page in pages}))


def _source(path: Path, page: Any, keys: list[int], read: Callable[[list[int]], np.ndarray]) -> Source:
    """The stack whose slices look like `page`, and which `read` finds by their keys."""
    grid = Grid((len(keys), page.imagelength, page.imagewidth), spacing_known=False)
    return Source("TIFF", (path,), grid, page.dtype, lambda a, b: _as_grey(read(keys[a:b]), page), placed=False)


def _as_grey(planes: np.ndarray, page: Any) -> np.ndarray:
    if planes.ndim == 4:
        return grey_of(np.moveaxis(planes, 1, -1) if page.axes == "SYX" else planes)
    # ImageJ says "white is zero" for an inverted display of values that it means as they are.
    inverted = page.photometric == tifffile.PHOTOMETRIC.MINISWHITE and not page.is_imagej
    return ~planes if inverted and planes.dtype.kind == "u" else planes


def _calibration(tiff: tifffile.TiffFile) -> np.ndarray | None:
    """What each stored value means to ImageJ, which stores signed values, as of CT, plus 32,768."""
    fields: Any = tiff.imagej_metadata or {}
    stored: Any = tiff.pages.first.dtype
    if fields.get("cf") not in POLYNOMIALS or "c1" not in fields or stored not in (np.uint8, np.uint16):
        return None
    terms = [numbers(fields.get(f"c{k}", 0), 1, "calibration")[0] for k in range(int(fields["cf"]) + 2)]
    table = np.polynomial.polynomial.polyval(np.arange(np.iinfo(stored).max + 1.0), terms)
    return table.astype(np.float32 if (table % 1).any() else rescaled_type(table.min(), table.max(), [(1, 0)]))


def _sized(source: Source, tiff: tifffile.TiffFile, number: int, whole_stack: bool = False) -> Source:
    """With the voxel size in millimetres, if the file has a real one."""
    page, imagej = tiff.pages.first, tiff.imagej_metadata or {}
    if "cf" in imagej and imagej["cf"] not in POLYNOMIALS:
        source = source.noting("Its ImageJ calibration is no polynomial, and was not applied.")
    sizes: list[tuple[Any, Any]] = [(0, "")] * 3
    if tiff.is_ome:
        pixels = ElementTree.fromstring(tiff.ome_metadata or "").findall(".//{*}Pixels")[number:]
        fields = pixels[0].attrib if pixels else {}
        sizes = [(fields.get(f"PhysicalSize{axis}"), fields.get(f"PhysicalSize{axis}Unit", "um")) for axis in "XYZ"]
    elif (length := millimetres(str(unit := imagej.get("unit")))) and "XResolution" in page.tags:
        across, down = page.resolution
        if across and down and not (length == millimetres("inch") and round(across) in PRINT_RESOLUTIONS):
            # As in ImageJ, a resolution in centimetres overrules micrometres, and no other unit.
            in_cm = page.resolutionunit == tifffile.RESUNIT.CENTIMETER and length == millimetres("um")
            units = ("cm", "cm") if in_cm else (unit, imagej.get("yunit", unit))
            depth = imagej.get("spacing", int(whole_stack)), imagej.get("zunit", unit)
            sizes = [(1 / across, units[0]), (1 / down, units[1]), depth]
            if whole_stack and "spacing" not in imagej:  # it leaves out a distance of one unit
                step = millimetres(str(depth[1])) or length
                source = source.noting(f"It gives no distance between slices, which to ImageJ means {step:g} mm.")
    lengths = [abs(numbers(size or 0, 1, "voxel size")[0]) * (millimetres(str(unit)) or 0) for size, unit in sizes]
    spacing, known, notes = voxel_size(lengths)
    return replace(source, grid=Grid(source.grid.shape, spacing, spacing_known=known)).noting(*notes)
