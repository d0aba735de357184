"""Slices of the grey scan under its coloured labels. They need no OpenGL.

They are shown as radiologists read them: the patient's left is on the right, and the front or the head is up.
"""

from __future__ import annotations

from collections.abc import Collection
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw

from volseg.core.labelmap import LabelMap
from volseg.core.lookup import by_label
from volseg.core.volume import Volume
from volseg.render.display_options import DisplayOptions
from volseg.render.framing import Framing
from volseg.render.overlays import background_colour, draw_scale_bar, font, legend, text_colour_on, text_size
from volseg.render.upright import is_hounsfield, is_patient, thinned, upright

PLANES = ("axial", "coronal", "sagittal")
"""The slices across z, y and x."""
SIDE_LETTERS = ("RLAP", "RLSI", "APSI")
"""For each plane: what lies to the left, right, top and bottom."""
BONE_WINDOW = (-450.0, 1150.0)
"""Hounsfield units from black to white: marrow and cortex differ, and flesh is still seen."""
WINDOW_PERCENTILES = (0.5, 99.9)
TINT, GLOW = 0.72, 0.28
"""How far a structure's colour dyes the scan, and how much of it shows over black. Its outline has the full colour."""
SPREAD_SAMPLES = 128
"""Along each axis, to find where the structures are."""
SHEET_COLUMNS = 5
SHEET_WIDTH = 1600
"""In pixels."""


def default_window(volume: Volume | None) -> tuple[float, float]:
    """The intensities that are drawn black and white."""
    if volume is None:
        return 0, 1
    if is_hounsfield(volume):
        return BONE_WINDOW
    low, high = np.percentile(thinned(volume.array, 96).astype(float), WINDOW_PERCENTILES).tolist()
    return low, high if high > low else low + 1


class Section(NamedTuple):
    """A slice as it lies on a picture: across which axis, through which voxel, and the index under each pixel."""

    axis: int
    centre: np.ndarray
    rows: np.ndarray
    columns: np.ndarray
    pixel: float
    """In millimetres."""

    def index_at(self, x: int, y: int) -> np.ndarray:
        """The fractional z, y, x index under a pixel, counted from the top left."""
        within = [self.rows.take(y, mode="clip"), self.columns.take(x, mode="clip")]
        return np.insert(within, self.axis, self.centre[self.axis])


class Slices:
    """A label map, ready to be sliced. Axes and indices are those of `grid`, which is upright."""

    def __init__(self, labelmap: LabelMap, display: DisplayOptions) -> None:
        self.labels, self.grid = upright(labelmap.labels, labelmap.grid)
        self.scan = upright(labelmap.volume.array, labelmap.grid)[0] if labelmap.volume else None
        self.patient, self.palette = is_patient(labelmap), display.palette(labelmap)
        self.shades = None if self.palette.shades is None else upright(self.palette.shades, labelmap.grid)[0]
        every = [structure.label for structure in labelmap.structures]
        self.visible = by_label(every, np.isin(every, display.shown(labelmap)))

    def extent(self, axis: int) -> np.ndarray:
        """The width and height of a slice."""
        return np.delete(self.grid.steps * self.grid.shape, axis)[::-1]

    def spread(self, count: int) -> np.ndarray:
        """Indices (count, 3) of slices that have equal parts of the visible structures between them."""
        filled = self.visible[thinned(self.labels, SPREAD_SAMPLES)]
        places = np.argwhere(filled if filled.any() else ~filled) * -(-np.array(self.grid.shape) // SPREAD_SAMPLES)
        return np.quantile(places, (np.arange(count) + 0.5) / count, axis=0, method="nearest")

    def section(
        self, axis: int, centre: np.ndarray, size: tuple[int, int], zoom: float = 1, middle: np.ndarray | None = None
    ) -> Section:
        """The slice through `centre`, with `middle` in the middle of the picture. At a zoom of 1 all of it fits."""
        pixel = float((self.extent(axis) / size).max() / zoom)
        middle = np.subtract(self.grid.shape, 1) / 2 if middle is None else middle
        per_pixel = pixel / self.grid.steps * (-1, 1, 1)  # z runs up the picture
        down, across = (other for other in range(3) if other != axis)
        rows, columns = (
            middle[k] + (np.arange(n) - (n - 1) / 2) * per_pixel[k] for k, n in ((down, size[1]), (across, size[0]))
        )
        return Section(
            axis, np.clip(np.rint(centre), 0, np.subtract(self.grid.shape, 1)).astype(int), rows, columns, pixel
        )

    def draw(
        self, section: Section, window: tuple[float, float], selected: Collection[int] = (), caption: bool = True
    ) -> Image.Image:
        """A slice with its caption. Selected structures are outlined in white."""
        plane = (slice(None),) * section.axis + (section.centre[section.axis],)
        index = [section.rows, section.columns]
        labels = self.labels[plane]
        inside = np.logical_and.outer(
            *((at >= -0.5) & (at < n - 0.5) for at, n in zip(index, labels.shape, strict=True))
        )
        index = [at.clip(0, n - 1) for at, n in zip(index, labels.shape, strict=True)]
        nearest = np.ix_(*(np.rint(at).astype(int) for at in index))
        labels, shades = labels[nearest], None if self.shades is None else self.shades[plane][nearest]
        labels = labels * (inside & self.visible[labels])

        grey = np.zeros(labels.shape, np.float32) if self.scan is None else _interpolated(self.scan[plane], *index)
        pixels = np.repeat((np.interp(grey, window, (0, 255)) * inside).astype(np.uint8)[..., None], 3, axis=2)
        covered, padded = labels > 0, np.pad(labels, 1)
        under = pixels[covered] / np.float32(255)
        over = self.palette.mapped(self.palette.colours[labels[covered]], shades, covered)
        pixels[covered] = (1 - TINT) * 255 * under + TINT * over * (GLOW + (1 - GLOW) * under)
        sides = (padded[:-2, 1:-1], padded[2:, 1:-1], padded[1:-1, :-2], padded[1:-1, 2:])
        outline = covered & (np.any([labels != side for side in sides], axis=0) | (self.scan is None))
        pixels[outline] = over[outline[covered]]
        if selected:
            chosen = [np.isin(array, list(selected)) for array in (labels, *sides)]
            pixels[np.any(chosen, axis=0) & ~np.all(chosen, axis=0)] = 255
        image = Image.fromarray(pixels)
        if caption:
            self._caption(image, section)
        return image

    def place(self, axis: int, centre: np.ndarray) -> str:
        return f"{'zyx'[axis]} = {self.grid.to_points(centre)[2 - axis]:.4g}{' mm' * self.grid.spacing_known}"

    def _caption(self, image: Image.Image, section: Section) -> None:
        axis = section.axis
        (width, height), draw = image.size, ImageDraw.Draw(image)
        em = max(11, text_size(image.size))
        name = f"{PLANES[axis]}  " if self.patient else ""
        words = [((5, 4), name + self.place(axis, section.centre), "la")]
        if self.patient:
            left, right, top, bottom = tuple(SIDE_LETTERS[axis])
            words += [((4, height // 2), left, "lm"), ((width - 4, height // 2), right, "rm")]
            words += [((width // 2, 6 + em), top, "ma"), ((width // 2, height - 3), bottom, "md")]
        for position, text, anchor in words:
            draw.text(position, text, "#dfe3ea", font(em), anchor, stroke_width=1, stroke_fill="black")
        draw_scale_bar(image, section.pixel, self.grid.spacing_known, text_colour_on((0, 0, 0, 255)), em)


def _interpolated(plane: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    for at in (rows, columns):
        below, share = at.astype(int), (at % 1).astype(np.float32)[:, None]
        plane = (plane[below] * (1 - share) + plane[np.minimum(below + 1, len(plane) - 1)] * share).T
    return plane


def slice_sheet(labelmap: LabelMap, display: DisplayOptions, framing: Framing) -> Image.Image:
    """A row of slices for each axis."""
    slices, window, gap = Slices(labelmap, display), default_window(labelmap.volume), 4
    size, background = framing.size, background_colour(framing.background)
    full_width = size[0] if size else SHEET_WIDTH
    key_width = legend(slices.palette, (full_width, full_width // 2), background).width * framing.legend
    width = max(1, (full_width - key_width - gap) // SHEET_COLUMNS - gap)
    shapes = np.clip([slices.extent(axis)[1] / slices.extent(axis)[0] for axis in range(3)], 0.4, 1.6)
    heights = (shapes * ((size[1] - 4 * gap) / shapes.sum() if size else width)).astype(int).clip(1).tolist()
    sheet = Image.new("RGBA", size or (SHEET_WIDTH, sum(heights) + 4 * gap), background)
    if framing.legend:
        strip = legend(slices.palette, (full_width, min(full_width // 2, sheet.height)), background)
        sheet.paste(strip, (full_width - key_width, (sheet.height - strip.height) // 2))
    centres = slices.spread(SHEET_COLUMNS)
    for axis, height in enumerate(heights):
        for column, centre in enumerate(centres):
            corner = (gap + column * (width + gap), sum(heights[:axis]) + (axis + 1) * gap)
            sheet.paste(slices.draw(slices.section(axis, centre, (width, height)), window), corner)
    return sheet
