"""Pick one of several series, and one of several frames."""

from collections.abc import Mapping
from typing import TypeVar

import numpy as np

from volseg.core.errors import VolsegError
from volseg.core.names import one_line
from volseg.io.inputs.source import by, check_size

Item = TypeVar("Item")

MOST_LISTED = 12
"""How many things a message lists, to stay one line."""
COLOUR_TOLERANCE, MOST_COLOURED = 8, 0.01
"""JPEG moves the channels of grey apart by a few levels, and a scale bar may colour a small part of a picture."""


def listing(items: list[str], separator: str = ", ") -> str:
    more = f"{separator}and {len(items) - MOST_LISTED} more" if len(items) > MOST_LISTED else ""
    return separator.join(items[:MOST_LISTED]) + more


def choose_series(
    options: Mapping[str, tuple[str, Item]],
    wanted: str | int | None,
    main: str | None = None,
    what: str = "series",
    free_text: Mapping[str, str] | None = None,
) -> str:
    """The key of the option that the user asked for, or else of the main or only one.

    Parameters
    ----------
    options
        For each key, a description and the thing itself.
    wanted
        A key, or a part of one key or description.
    free_text
        More to match for each key. It is never printed, since it may name the patient.
    """
    if wanted is None:
        matches = list(options) if main is None else [main]
    elif str(wanted) in options:
        matches = [str(wanted)]
    else:
        text = str(wanted).casefold()
        searchable = {} if text.isdecimal() else options  # a number would match the sizes in descriptions
        words = {key: f"{key} {options[key][0]} {(free_text or {}).get(key, '')}" for key in searchable}
        matches = [key for key in words if text in words[key].casefold()]
    if len(matches) == 1:
        return matches[0]
    choices = listing([f"{key} ({options[key][0]})" for key in matches or options], "; ")
    problem = f"holds {len(matches)} {what}" if matches else f"has no series {wanted!r}"
    raise VolsegError(f"{problem}; choose one with --series: {one_line(choices)}")


def choose_frame(count: int, frame: int | None) -> int:
    if frame is None and count > 1:
        raise VolsegError(f"holds {count} time points, echoes or channels; choose one with --frame 0 to {count - 1}")
    if not 0 <= (frame or 0) < count:
        raise VolsegError(f"has no frame {frame}: it holds {count}, numbered from 0")
    return frame or 0


def frame_notes(count: int, frame: int) -> tuple[str, ...]:
    return (f"Took frame {frame} of 0 to {count - 1}.",) if count > 1 else ()


def check_axes(shape: tuple[int, ...]) -> None:
    check_size(shape or (1,))
    if len(shape) < 3:
        raise VolsegError(f"is {len(shape)}-D ({by(shape[::-1] or (1,))}), and a scan needs three axes")


def choose_volume(array: np.ndarray, frame: int | None) -> tuple[np.ndarray, tuple[str, ...]]:
    """A view of three axes of an array that does not name them, and notes. Frames are on the leading axes."""
    check_axes(array.shape)
    while array.ndim > 3 and 1 in array.shape:
        array = array.squeeze(array.shape.index(1))
    if array.ndim == 4 and array.shape[-1] <= 4 < array.shape[0]:  # channels last
        if frame is None and array.shape[-1] > 2 and array.dtype.kind == "u" and all(map(is_grey, array)):
            return array[..., 1], ()
        array = np.moveaxis(array, -1, 0)
    count = int(np.prod(array.shape[:-3]))
    frame = choose_frame(count, frame)
    return array[np.unravel_index(frame, array.shape[:-3])], frame_notes(count, frame)


def is_grey(picture: np.ndarray) -> bool:
    """Whether the channels on the last axis are one intensity, perhaps with an alpha that hides nothing."""
    if picture.shape[-1] < 3:
        return picture.shape[-1] == 1 or not np.ptp(picture[..., 1])
    red, green, blue = np.moveaxis(picture[..., :3], -1, 0)
    spread = np.maximum(np.maximum(red, green), blue) - np.minimum(np.minimum(red, green), blue)
    tolerance = COLOUR_TOLERANCE if picture.dtype == np.uint8 else 0
    return picture.shape[-1] <= 4 and bool(np.mean(spread > tolerance) <= MOST_COLOURED)


def grey_of(picture: np.ndarray) -> np.ndarray:
    """The intensity of grey that was saved with several channels, which are on the last axis."""
    if not is_grey(picture):
        raise VolsegError("is in colour or has several values to a voxel, and a scan has one; save it as grey")
    return picture[..., int(picture.shape[-1] > 2)]
