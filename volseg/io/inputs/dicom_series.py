"""Put the images of one DICOM series in order, and in space."""

from __future__ import annotations

from collections.abc import Sequence
from fractions import Fraction
from pathlib import Path

import numpy as np

from volseg.core.errors import VolsegError
from volseg.io.inputs import dicom_pixels
from volseg.io.inputs.choosing import choose_frame, frame_notes
from volseg.io.inputs.dicom_headers import Image
from volseg.io.inputs.geometry import grid_of
from volseg.io.inputs.numbering import Run, runs_of
from volseg.io.inputs.repairs import padding_note
from volseg.io.inputs.source import FileError, Request, Source, by

SAME_PLACE = 0.02
"""Of a pixel's width. Slices nearer each other than this lie at one position."""
AXIAL = (1.0, 0.0, 0.0, 0.0, 1.0, 0.0)


def axes_of(image: Image) -> np.ndarray:
    """The directions of an image's rows, columns and normal, as rows."""
    axes = np.reshape(image.orientation or AXIAL, (2, 3))
    axes = np.vstack([axes, np.cross(*axes)])
    with np.errstate(invalid="ignore"):
        return axes / np.linalg.norm(axes, axis=1, keepdims=True)


def by_position(images: Sequence[Image]) -> list[list[Image]] | None:
    """The images at each position, along the normal; None if the files give no positions."""
    positions = [image.position for image in images]
    if None in positions or (
        len(images) > 1 and len({image.header.path for image in images}) == len(set(positions)) == 1
    ):
        return None
    heights = np.array(positions) @ axes_of(images[0])[2]
    order = np.argsort(heights, kind="stable")
    starts = np.flatnonzero(np.diff(heights[order]) > SAME_PLACE * min(images[0].pixel or (1,))) + 1
    return [[images[index] for index in place] for place in np.split(order, starts)]


def open_series(images: Sequence[Image], request: Request) -> Source:
    count = len(images)
    images = _without_copies(images)
    for image in images:
        if image.header.cut:
            raise FileError(image.header.path, "is cut off")
    places = by_position(images)
    if places and len(places) == 1 and len(images) > 1 and request.spacing is not None:
        places = None  # some exporters write one position into every file, and the user says that it is a stack
    if len(places or images) == 1:
        several = f"its {len(images)} images lie at one position; if they are slices, give --spacing"
        raise VolsegError(
            f"is 2-D: {several if len(images) > 1 else f'one slice of {by(images[0].header.plane[::-1])}'}"
        )

    notes: list[str] = []
    if places:
        images, notes, repeats = _one_per_position(places, request.frame)
        count -= sum(map(len, places)) - repeats
    else:
        choose_frame(1, request.frame)
        images, count = _by_number(images), count - len(images)
        notes.append("Its files give no positions, so the slices are in the order of their numbers.")
    if count:
        notes.append(f"Left out {count} duplicate image{'s' * (count > 1)}.")
    if len({image.rescale for image in images}) > 1:
        notes.append("Its slices have different rescale slopes or intercepts; each was read with its own.")
    if padding := dicom_pixels.declared_padding(images[0]):
        notes.append(padding_note(padding))
    if images[0].header.text("PhotometricInterpretation") == "MONOCHROME1" and images[0].header.modality != "CT":
        notes.append("It asks to be shown with low values white (MONOCHROME1); its values were kept as they are.")

    first, axes = images[0], axes_of(images[0])
    origins = np.array([image.position for image in images]) if places else None
    depth = _location_step(images) or first.depth
    known = first.pixel is not None and (origins is not None or depth is not None)
    pixel = first.pixel if first.pixel and known else (1.0, 1.0)
    if origins is None:
        step = axes[2] * (depth if depth and known else 1)
    else:
        step = (origins[-1] - origins[0]) / (len(origins) - 1)
        if not known:  # without the pixels' size, positions give only the order
            origins, step = None, axes[2]
    affine = np.column_stack([axes[0] * pixel[0], axes[1] * pixel[1], step, first.position or (0, 0, 0)])
    dtype = dicom_pixels.dtype_of(images)
    return Source(
        "DICOM",
        tuple(dict.fromkeys(image.header.path for image in images)),
        grid_of((len(images), *first.header.plane), affine, known),
        dtype,
        lambda start, stop: dicom_pixels.read_images(images[start:stop], dtype),
        by_range=not any(image.header.deflated and image.frame for image in images),
        origins=origins,
        placed=first.position is not None,
        compact=True,
        modality=first.header.modality,
        notes=tuple(notes),
    )


def _without_copies(images: Sequence[Image]) -> list[Image]:
    """One of each set of files that are the same instance: a whole one, if there is any.

    Some anonymisers give all files one identifier, so the position and number must match too.
    """
    unique: dict[tuple[object, ...], Image] = {}
    for image in sorted(images, key=lambda image: image.header.cut):
        instance = image.header.text("SOPInstanceUID") or image.header.path
        unique.setdefault((instance, image.frame, image.position, image.header.text("InstanceNumber")), image)
    return list(unique.values())


def _one_per_position(places: list[list[Image]], frame: int | None) -> tuple[list[Image], list[str], int]:
    """One frame's images; notes; and how many of the others only repeat an image under a new identifier."""
    total = sum(map(len, places))
    places = [sorted(place, key=Image.acquired) if len(place) > 1 else place for place in places]
    # Blank slices are alike in every frame, so a layer is a repeat only if all of it is.
    for layer in range(max(map(len, places)) - 1, 0, -1):
        deep = [place for place in places if len(place) > layer]
        if all(any(_same_pixels(place[layer], other) for other in place[:layer]) for place in deep):
            for place in deep:
                del place[layer]
    repeats, depths = total - sum(map(len, places)), [len(place) for place in places]

    doubled = sum(depth > 1 for depth in depths)
    if len(set(depths)) > 1 and doubled > len(places) / 2:
        raise VolsegError(f"has {min(depths)} to {max(depths)} images at each position: some of its files are missing")
    frame = choose_frame(min(depths), frame)
    notes = list(frame_notes(min(depths), frame))
    if doubled and min(depths) == 1:
        notes.append(f"{doubled} of its positions were scanned twice; took the first image at each.")
    return [place[frame] for place in places], notes, repeats


def _same_pixels(a: Image, b: Image) -> bool:
    first, second = (dicom_pixels.read_images([image], np.dtype(np.float32)) for image in (a, b))
    return np.array_equal(first, second)


def _by_number(images: Sequence[Image]) -> list[Image]:
    """For want of positions: by slice location, by instance number, or by file name."""
    files = {image.header.path: image.header for image in images}
    for keyword in ("SliceLocation", "InstanceNumber"):
        numbers = {header.numbers(keyword)[:1]: path for path, header in files.items()}
        if len(numbers) == len(files) and () not in numbers:
            ordered = sorted(numbers)
            paths = tuple(numbers[key] for key in ordered)
            runs = [Run(Path("the series"), paths, tuple(Fraction(str(key[0])) for key in ordered))]
            break
    else:
        runs = runs_of(files)
    if len(runs) > 1:
        raise VolsegError("its files give no positions or numbers, so the order of its slices is unknown")
    runs[0].check_complete()
    rank = {path: index for index, path in enumerate(runs[0].files)}
    return sorted(images, key=lambda image: (rank[image.header.path], image.frame))


def _location_step(images: Sequence[Image]) -> float | None:
    first, last = (image.header.number("SliceLocation", 0) for image in (images[0], images[-1]))
    return abs(last - first) / (len(images) - 1) or None
