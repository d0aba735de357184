"""Off-screen rendering of a scene."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import closing

import numpy as np
from PIL import Image
from scipy.spatial.transform import Rotation

from volseg.render import overlays
from volseg.render.camera import CameraPose, frame_of
from volseg.render.framing import Framing
from volseg.render.scene import Scene, new_plotter
from volseg.render.upright import is_patient

LONGER_SIDE = 1200
MOVIE_LONGER_SIDE = 720
"""In pixels, when no size is given. The other side follows the shape of what is shown."""
ASPECT_RANGE = (2 / 3, 3 / 2)
SCALE_BAR_ROOM = 2.2
"""Under the structures, in text heights."""
TURNS_FITTED = 24
"""A turntable's camera must hold the structures at every turn; this many are tried."""


def render_frames(scene: Scene, framing: Framing, frames: int = 1) -> Iterator[Image.Image]:
    """One picture, or as many as make a full turn about the upright axis."""
    frame, points = frame_of(framing.view, scene.labelmap), scene.drawn.outline()
    pivot = (points.min(axis=0) + points.max(axis=0)) / 2
    turns = np.outer(np.arange(frames) * 2 * np.pi / frames, frame[1] if abs(frame[2, 2]) > 0.99 else (0, 0, 1))
    tried = Rotation.from_rotvec(turns[:: -(-frames // TURNS_FITTED)]).as_matrix()
    swept = ((points - pivot) @ tried).reshape(-1, 3) + pivot

    size = framing.size or _fitting_size(np.ptp(swept @ frame.T, axis=0), frames)
    background = overlays.background_colour(framing.background)
    strip = overlays.legend(scene.drawn.palette, size, background) if framing.legend else Image.new("RGBA", (0, 0))
    em, patient = overlays.text_size(size), is_patient(scene.labelmap)
    if not framing.size:
        size = (size[0] + strip.width + strip.width % 2, size[1])
    width, height = size[0] - strip.width, size[1] - round(SCALE_BAR_ROOM * em) * framing.scale_bar
    first = CameraPose.fitting(swept, frame, width / height)

    with closing(new_plotter((width, height), background[:3], off_screen=True)) as plotter:
        scene.add_to(plotter)
        plotter.camera_set = True
        for turn in turns:
            pose = first.turned(turn, pivot)
            pose.apply(plotter.camera)
            plotter.render()
            pixels = plotter.screenshot(transparent_background=not background[3])
            picture = Image.new("RGBA", size, background)
            # Drawn over black, VTK's colours are already multiplied by their alpha.
            mode = "RGB" if background[3] else "RGBa"
            picture.paste(Image.frombytes(mode, (width, height), pixels.tobytes()).convert("RGBA"))
            picture.paste(strip, (width, 0))
            if framing.scale_bar:
                known = scene.labelmap.grid.spacing_known
                overlays.draw_scale_bar(picture, pose.height / height, known, overlays.text_colour_on(background), em)
            if framing.axes:
                orientation_marker = overlays.orientation_marker(pose.frame, patient, em)
                picture.alpha_composite(orientation_marker, (0, max(0, size[1] - orientation_marker.height)))
            yield picture


def _fitting_size(extent: np.ndarray, frames: int) -> tuple[int, int]:
    aspect = float(np.clip(extent[0] / extent[1], *ASPECT_RANGE))
    half = (LONGER_SIDE if frames == 1 else MOVIE_LONGER_SIDE) / 2  # video needs even sides
    return 2 * round(half * min(aspect, 1)), 2 * round(half / max(aspect, 1))
