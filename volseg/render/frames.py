"""3-D pictures with their legend and markers: one, or the frames of a turntable."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
from PIL import Image

from volseg.core.labelmap import LabelMap
from volseg.render import overlays
from volseg.render.camera import CameraPose, frame_of, rotation_matrix
from volseg.render.framing import Framing
from volseg.render.layers import Layers
from volseg.render.ray_casting import RayCaster
from volseg.render.upright import is_patient

LONGER_SIDE = 1200
MOVIE_LONGER_SIDE = 720
"""In pixels, when no size is given. The other side follows the shape of what is shown."""
ASPECT_RANGE = (2 / 3, 3 / 2)
SCALE_BAR_ROOM = 2.2
"""Under the structures, in text heights."""
TURNS_FITTED = 24
"""A turntable's camera must hold the structures at every turn; this many are tried."""


def render_frames(labelmap: LabelMap, drawn: Layers, framing: Framing, frames: int = 1) -> Iterator[Image.Image]:
    """One picture, or as many as make a full turn about the upright axis."""
    frame, points = frame_of(framing.view, labelmap), drawn.outline()
    pivot = (points.min(axis=0) + points.max(axis=0)) / 2
    turns = np.outer(np.arange(frames) * 2 * np.pi / frames, frame[1] if abs(frame[2, 2]) > 0.99 else (0, 0, 1))
    tried = np.array([rotation_matrix(turn) for turn in turns[:: -(-frames // TURNS_FITTED)]])
    swept = ((points - pivot) @ tried).reshape(-1, 3) + pivot

    size = framing.size or _fitting_size(np.ptp(swept @ frame.T, axis=0), frames)
    background = overlays.background_colour(framing.background)
    strip = overlays.legend(drawn.palette, size, background) if framing.legend else Image.new("RGBA", (0, 0))
    em, patient = overlays.text_size(size), is_patient(labelmap)
    if not framing.size:
        size = (size[0] + strip.width + strip.width % 2, size[1])
    width, height = size[0] - strip.width, size[1] - round(SCALE_BAR_ROOM * em) * framing.scale_bar
    first = CameraPose.fitting(swept, frame, width / height)

    caster = RayCaster(drawn)
    for turn in turns:
        pose, picture = first.turned(turn, pivot), Image.new("RGBA", size, background)
        picture.alpha_composite(caster.picture(pose, (width, height)))
        picture.paste(strip, (width, 0))
        if framing.scale_bar:
            known = labelmap.grid.spacing_known
            overlays.draw_scale_bar(picture, pose.height / height, known, overlays.text_colour_on(background), em)
        if framing.axes:
            orientation_marker = overlays.orientation_marker(pose.frame, patient, em)
            picture.alpha_composite(orientation_marker, (0, max(0, size[1] - orientation_marker.height)))
        yield picture


def _fitting_size(extent: np.ndarray, frames: int) -> tuple[int, int]:
    aspect = float(np.clip(extent[0] / extent[1], *ASPECT_RANGE))
    half = (LONGER_SIDE if frames == 1 else MOVIE_LONGER_SIDE) / 2  # video needs even sides
    return 2 * round(half * min(aspect, 1)), 2 * round(half / max(aspect, 1))
