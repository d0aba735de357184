"""What the colours mean, with the histogram of the values that they show."""

from __future__ import annotations

from typing import Any

import numpy as np

from volseg.core.labelmap import LabelMap
from volseg.render.display_options import DisplayOptions
from volseg.render.palette import Palette

BINS = 32
MOST_WORDS = 12


def legend(labelmap: LabelMap, display: DisplayOptions, palette: Palette) -> dict[str, Any] | None:
    """A bar is a colour and a count: of structures, or for a map of voxels."""
    if palette.title is None:
        return None
    title = palette.title.replace("_", " ")
    if palette.ramp is None:
        return {
            "title": title,
            "words": [(word, f"#{bytes(rgb).hex()}") for word, rgb in palette.key[:MOST_WORDS]],
        }
    if palette.shades is None:
        step_of = {colour.tobytes(): step for step, colour in enumerate(palette.ramp)}
        steps = np.array([step_of.get(colour.tobytes(), -1) for colour in palette.colours[display.shown(labelmap)]])
    else:
        steps = palette.shades[palette.shades > 0]
    counts = np.histogram(steps, BINS, (0, len(palette.ramp)))[0].tolist()
    colours = [
        f"#{colour.tobytes().hex()}"
        for colour in palette.ramp[len(palette.ramp) // BINS // 2 :: len(palette.ramp) // BINS]
    ]
    return {
        "title": title,
        "bars": list(zip(colours, counts, strict=True)),
        "ticks": [t for t, _ in palette.key],
    }
