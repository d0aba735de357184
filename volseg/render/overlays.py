"""Legends, scale bars and orientation markers. Pillow draws them, since VTK's text would read a name as markup."""

from __future__ import annotations

from functools import cache
from importlib.util import find_spec
from pathlib import Path

import numpy as np
from PIL import Image, ImageColor, ImageDraw, ImageFont

from volseg.core.errors import VolsegError
from volseg.render.palette import Palette

Colour = tuple[int, ...]

DARK = "#14181d"
LONGEST_NAME = 200
"""Characters that are even measured for fitting."""
ANATOMY_LETTERS = (("R", "L"), ("A", "P"), ("I", "S"))
OBJECT_LETTERS = (("", "x"), ("", "y"), ("", "z"))
"""For x, y and z: what lies at the low end, and at the high end."""
AXIS_COLOURS = ((235, 105, 105), (110, 200, 120), (110, 160, 245))


@cache
def font(size: int, bold: bool = False) -> ImageFont.FreeTypeFont:
    """matplotlib's font, found without the time that importing it takes."""
    spec = find_spec("matplotlib")
    assert spec and spec.origin
    return ImageFont.truetype(Path(spec.origin).parent / f"mpl-data/fonts/ttf/DejaVuSans{'-Bold' * bold}.ttf", size)


def fitted(text: str, size: int, width: float, bold: bool = False) -> str:
    """Text on one line, shortened to fit this many pixels."""
    text = short = " ".join(text[:LONGEST_NAME].split())
    while text and font(size, bold).getlength(short) > width:
        text = text[:-1]
        short = text + "…"
    return short


def background_colour(name: str) -> Colour:
    """Red, green, blue and alpha of a colour's name or code, or of "transparent"."""
    try:
        return (0, 0, 0, 0) if name == "transparent" else (*ImageColor.getrgb(name)[:3], 255)
    except ValueError:
        raise VolsegError(f"{name!r} is no colour: give a name such as white, #rrggbb, or transparent") from None


def text_colour_on(background: Colour) -> Colour:
    """A colour that can be read on this one. A transparent picture is expected on a white page."""
    return (232, 235, 240) if background[3] and np.dot(background[:3], (0.3, 0.59, 0.11)) < 128 else (28, 32, 38)


def text_size(size: tuple[int, int]) -> int:
    """The height of text on a picture of this size."""
    return max(10, round(np.sqrt(size[0] * size[1]) / 52))


def legend(palette: Palette, size: tuple[int, int], background: Colour) -> Image.Image:
    """A strip that says what the colours mean, for the side of a picture of this size."""
    em, text_colour, height = text_size(size), text_colour_on(background), size[1]
    pitch = round(1.6 * em)
    room = max(1, height // pitch - 3)
    rows = palette.key if len(palette.key) <= room or palette.ramp is not None else palette.key[: room - 1]
    words = [fitted(name, em, size[0] / 4) for name, _ in rows]
    more = f"and {len(palette.key) - len(rows):,} more" if len(rows) < len(palette.key) else ""
    title = fitted((palette.title or "").replace("_", " "), em, size[0] / 4 + 1.6 * em)
    width = max(font(em).getlength(title), *(1.6 * em + font(em).getlength(text) for text in [more, *words])) + 1.5 * em
    strip = Image.new("RGBA", (min(round(width), size[0] // 2), height), background)
    draw, left = ImageDraw.Draw(strip), em // 2

    lines = np.arange(len(rows) + 1) * pitch if palette.ramp is None else np.linspace(height / 2, 0, len(rows))
    lines = (lines + (height - lines.max() + pitch) / 2).round().astype(int).tolist()
    draw.text((left, min(lines) - pitch), title, text_colour, font(em), "lm")
    for y, text, (_, colour) in zip(lines, words, rows, strict=False):
        draw.text((left + 1.6 * em, y), text, text_colour, font(em), "lm")
        if palette.ramp is None:
            draw.rounded_rectangle((left, y - em // 2, left + em, y + em // 2), em // 4, colour)
    if palette.ramp is None:
        draw.text((left, lines[-1]), more, text_colour, font(em), "lm")
    else:
        strip.paste(Image.fromarray(palette.ramp[::-1, None]).resize((em, lines[0] - lines[-1])), (left, lines[-1]))
    return strip


def draw_scale_bar(image: Image.Image, pixel: float, millimetres: bool, text_colour: Colour, em: int) -> None:
    """A bar of a round length in the lower right corner. `pixel` is in millimetres, or else in voxels."""
    longest = pixel * image.width / 5
    power = 10 ** np.floor(np.log10(longest))
    length = max(factor * power for factor in (1, 2, 5) if factor * power <= longest * (1 + 1e-9))
    units = [(1e3, "m"), (1, "mm"), (1e-3, "µm"), (1e-6, "nm")] if millimetres else [(1, "voxels")]
    scale, unit = next((entry for entry in units if entry[0] <= length * (1 + 1e-9)), units[-1])
    draw, right, bottom = ImageDraw.Draw(image), image.width - em, image.height - em
    draw.rectangle((right - max(1, round(length / pixel)) + 1, bottom - max(1, em // 6), right, bottom), text_colour)
    draw.text((right, bottom - em // 2), f"{length / scale:g} {unit}", text_colour, font(em), "rs")


def orientation_marker(frame: np.ndarray, patient: bool, em: int) -> Image.Image:
    """The axes as a camera with this frame sees them: left, anterior, superior and so on, or x, y and z."""
    zoom = 2  # Pillow's lines are not smooth
    radius = 3 * em * zoom
    image = Image.new("RGBA", (2 * radius, 2 * radius))
    draw = ImageDraw.Draw(image)
    ends = [
        (sign * frame[:, axis], letter, AXIS_COLOURS[axis])
        for axis, letters in enumerate(ANATOMY_LETTERS if patient else OBJECT_LETTERS)
        for sign, letter in zip((-1, 1), letters, strict=True)
        if letter
    ]
    for (right, up, towards), letter, colour in sorted(ends, key=lambda end: end[0][2]):
        x, y, dot = radius * (1 + 0.68 * right), radius * (1 - 0.68 * up), 0.7 * em * zoom
        shade = colour if towards > -0.5 else tuple(round(0.65 * value) for value in colour)
        draw.line((radius, radius, x, y), shade, max(1, em * zoom // 8))
        draw.ellipse((x - dot, y - dot, x + dot, y + dot), shade)
        draw.text((x, y), letter, DARK, font(round(0.85 * em * zoom), bold=True), "mm")
    return image.reduce(zoom)
