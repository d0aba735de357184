"""TIFF files, with the voxel size that ImageJ or OME gives. Print resolution is no voxel size.

tifffile reads them: ITK sees one slice of a large ImageJ stack, no axes and no units, and cannot read a range of
pages. ITK does decode what tifffile alone cannot, such as LZW.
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
from volseg.io.inputs.blocks import block_reader, check_length, head_of
from volseg.io.inputs.choosing import choose_frame, choose_series, choose_volume, frame_notes, grey_of
from volseg.io.inputs.geometry import grid_of, millimetres
from volseg.io.inputs.source import Request, Source, by, check_memory, check_size
from volseg.io.write_images import MODEL_TRANSFORMATION_TAG

PRINT_RESOLUTIONS = (72, 96, 100, 144, 150, 200, 300, 600)
"""Dots per inch. ImageJ takes them over from other programs' files, and saves them as a scale in inches."""

logging.getLogger("tifffile").addHandler(logging.NullHandler())  # what it would print becomes our error

Spacing = tuple[float, float, float | None]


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
        return (page.imagelength, page.imagewidth), np.dtype(page.dtype)


def read_slice(path: Path) -> np.ndarray:
    with _opened(path) as tiff:
        page = tiff.pages.first
        planes = page.asarray(maxworkers=1)[None] if _decodable(page) else _decoded_by_itk(path, page, 1)
        return _as_grey(planes, page)[0]


def slice_spacing(path: Path) -> Spacing | None:
    with _opened(path) as tiff:
        return _spacing(tiff, 0)


def open_file(path: Path, request: Request) -> Source:
    with _opened(path) as tiff:
        _check_complete(tiff)
        if max(series.size // series.keyframe.size for series in tiff.series) < _claimed_pages(tiff):
            raise EOFError
        stacks = [number for number, series in enumerate(tiff.series) if series.size > series.keyframe.size]
        if stacks or len(tiff.pages) == 1:
            options = {
                str(n + 1): (f"{tiff.series[n].name} {by(tiff.series[n].shape[::-1])}".strip(), n) for n in stacks
            }
            number = options[choose_series(options, request.series)][1] if stacks else 0
            source = _open_series(path, tiff, number, request.frame)
        else:  # written a page at a time, each with a description of its own
            number, common = 0, Counter(page.shape for page in tiff.pages).most_common(1)[0][0]
            pages = [page for page in tiff.pages if page.shape == common]
            choose_frame(1, request.frame)
            source = _open_pages(path, tiff, pages)
        return _placed(source, tiff, number)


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
            return _open_pages(path, tiff, [page])
        array, notes = choose_volume(page.asarray().reshape(shape), frame)
        grid = Grid(array.shape, spacing_known=False)
        return Source("TIFF", (path,), grid, array.dtype, lambda *_: array, by_range=False, placed=False, notes=notes)

    # Programs that are not told the axes call the slices channels or times, so the only such axis is taken for z.
    axes = [(name, size) for name, size in zip(series.axes, series.shape, strict=True) if size > 1]
    axes = axes[: len(axes) - sum(size > 1 for size in page.shape)]
    names = [name for name, _ in axes]
    numbers = np.arange(series.size // page.size).reshape([size for _, size in axes])
    numbers = np.moveaxis(numbers, names.index("Z") if "Z" in names else -1, -1)
    numbers = numbers.reshape(-1, numbers.shape[-1])
    frame = choose_frame(len(numbers), frame)
    if series.dataoffset is None:
        pages = [series[int(index)] for index in numbers[frame]]
        if any(page is None for page in pages):
            raise VolsegError("is cut off, or one of several files of a scan: give their folder")
        source = _open_pages(path, tiff, pages)
    else:
        stored = series.dtype.newbyteorder(tiff.byteorder)
        block = block_reader(path, series.dataoffset, stored, (numbers.size, *page.shape))

        def read(run: list[int]) -> np.ndarray:
            unbroken = run[-1] - run[0] == len(run) - 1
            return block(run[0], run[-1] + 1) if unbroken else np.concatenate([block(k, k + 1) for k in run])

        source = _source(path, page, numbers[frame].tolist(), read)
    if names == ["T"]:
        source = source.noting("It calls its pages time points; they were taken for slices.")
    return source.noting(*frame_notes(len(numbers), frame))


def _open_pages(path: Path, tiff: tifffile.TiffFile, pages: Sequence[Any]) -> Source:
    _check_pages(path, pages)
    first, count = pages[0].keyframe, len(tiff.pages)
    if not _decodable(first):
        indices = [page.index for page in pages]
        source = _source(path, first, indices, lambda run: _decoded_by_itk(path, first, count)[run])
        return replace(source, by_range=False)

    def read(offsets: list[int]) -> np.ndarray:
        with _opened(path) as file:
            planes = []
            for offset in offsets:  # straight to each directory: walking there would cost more than the pixels
                file.filehandle.seek(offset)
                planes.append(tifffile.TiffPage(file, index=0).asarray(maxworkers=1))
            return np.stack(planes)

    source = _source(path, first, [page.offset for page in pages], read)
    return replace(source, dtype=np.result_type(*{page.dtype for page in pages}))


def _source(path: Path, page: Any, keys: list[int], read: Callable[[list[int]], np.ndarray]) -> Source:
    """The stack whose slices look like `page`, and which `read` finds by their keys."""
    grid = Grid((len(keys), page.imagelength, page.imagewidth), spacing_known=False)
    return Source("TIFF", (path,), grid, page.dtype, lambda a, b: _as_grey(read(keys[a:b]), page), placed=False)


def _decodable(page: Any) -> bool:
    whole_bytes = page.bitspersample in (1, 8, 16, 32, 64)
    return (
        whole_bytes and page.compression in tifffile.TIFF.DECOMPRESSORS and page.predictor in tifffile.TIFF.UNPREDICTORS
    )


def _decoded_by_itk(path: Path, page: Any, count: int) -> np.ndarray:
    """All pages, laid out and valued as tifffile would give them."""
    from volseg.io.inputs.itk import read_array

    check_memory((count, *page.shape), page.dtype)
    array = read_array(path, "TIFFImageIO")
    array = array if array.ndim > 2 and count > 1 else array[None]
    array = grey_of(array) if array.ndim == 4 else array
    if page.tags.valueof("Orientation") == tifffile.ORIENTATION.BOTLEFT:  # ITK obeys this; ImageJ and tifffile do not
        array = array[:, ::-1]
    return array.astype(page.dtype, copy=False)


def _as_grey(planes: np.ndarray, page: Any) -> np.ndarray:
    if planes.ndim == 4:
        return grey_of(np.moveaxis(planes, 1, -1) if page.axes == "SYX" else planes)
    # ImageJ says "white is zero" for an inverted display of values that it means as they are.
    inverted = page.photometric == tifffile.PHOTOMETRIC.MINISWHITE and not page.is_imagej
    return ~planes if inverted and planes.dtype.kind == "u" else planes


def _placed(source: Source, tiff: tifffile.TiffFile, number: int) -> Source:
    if (spacing := _spacing(tiff, number)) is None:
        return source
    affine = np.array(tiff.pages.first.tags.valueof(MODEL_TRANSFORMATION_TAG, ()))
    if affine.size == 16:
        return replace(source, grid=grid_of(source.grid.shape, affine.reshape(4, 4)), placed=True)
    if spacing[2] is None and tiff.is_imagej and not tiff.is_ome:  # it leaves out a distance of one unit
        metadata = tiff.imagej_metadata or {}
        spacing = (*spacing[:2], millimetres(str(metadata.get("zunit", metadata["unit"]))))
        source = source.noting(f"It gives no distance between slices, which to ImageJ means {spacing[2]:g} mm.")
    return with_spacing(source, spacing)


def with_spacing(source: Source, spacing: Spacing) -> Source:
    x, y, z = spacing
    source = replace(source, grid=Grid(source.grid.shape, (x, y, z or x)))
    return source if z else source.noting("It gives no distance between slices, so the voxels were taken to be cubes.")


def _spacing(tiff: tifffile.TiffFile, number: int) -> Spacing | None:
    """The voxel size in millimetres, if the file has a real one. The distance between slices may be missing."""
    sizes: list[tuple[Any, Any]] = []
    if tiff.is_ome:
        pixels = ElementTree.fromstring(tiff.ome_metadata or "").findall(".//{*}Pixels")[number:]
        fields = pixels[0].attrib if pixels else {}
        sizes = [(fields.get(f"PhysicalSize{axis}"), fields.get(f"PhysicalSize{axis}Unit", "um")) for axis in "XYZ"]
    elif (fields := tiff.imagej_metadata or {}).get("unit") and "XResolution" in tiff.pages.first.tags:
        unit, (across, down) = fields["unit"], tiff.pages.first.resolution
        printed = millimetres(str(unit)) == millimetres("inch") and round(across) in PRINT_RESOLUTIONS
        if across and down and not printed:
            depth = (fields.get("spacing"), fields.get("zunit", unit))
            sizes = [(1 / across, unit), (1 / down, fields.get("yunit", unit)), depth]
    lengths = [abs(float(size or 0)) * (millimetres(str(unit)) or 0) for size, unit in sizes]
    return (lengths[0], lengths[1], lengths[2] or None) if lengths and lengths[0] and lengths[1] else None
