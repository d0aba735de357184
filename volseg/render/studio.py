"""Photographs of a scene, taken with no window."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import closing

import numpy as np
import pyvista as pv
from PIL import Image

from volseg.render import annotations
from volseg.render.camera import aim, frame_of
from volseg.render.framing import Framing
from volseg.render.scene import Scene, new_plotter
from volseg.render.upright import direction_of, is_patient

LONGER_SIDE = 1200
MOVIE_LONGER_SIDE = 720
"""In pixels, when no size is given. The other side follows the shape of what is shown."""
ASPECT_RANGE = (2 / 3, 3 / 2)
MARKS_BAND = 2.2
"""The room kept under the structures for a scale bar, in text heights."""


def photographs(scene: Scene, framing: Framing, frames: int = 1) -> Iterator[Image.Image]:
    """One picture, or as many as make a full turn about the upright axis."""
    view = direction_of(scene.default_view if framing.view is None else framing.view)
    points = scene.drawn.outline()
    middle = (points.min(axis=0) + points.max(axis=0)) / 2
    turns = [
        _turn(frame_of(view)[1] if abs(view[2]) > 0.99 else np.array([0, 0, 1]), k / frames) for k in range(frames)
    ]
    # One camera must hold the structures at every turn.
    swept = np.concatenate([(points - middle) @ turn + middle for turn in turns[:: -(-frames // 24)]])
    size = framing.size or _fitting_size(np.ptp(swept @ frame_of(view).T, axis=0), frames)
    background = annotations.background_colour(framing.background)
    strip = annotations.legend(scene.drawn.palette, size, background) if framing.legend else None
    if strip and not framing.size:
        size = (size[0] + strip.width + strip.width % 2, size[1])
    em, patient = annotations.text_size(size), is_patient(scene.labelmap)
    width, height = (
        size[0] - (strip.width if strip else 0),
        max(1, size[1] - round(MARKS_BAND * em) * framing.scale_bar),
    )

    with closing(new_plotter((width, height), background[:3], off_screen=True)) as plotter:
        scene.add_to(plotter)
        camera: pv.Camera = plotter.camera
        aim(camera, view, swept, width / height)
        plotter.camera_set = True
        position, focus, up = np.array(camera.position), np.array(camera.focal_point), np.array(camera.up)
        for number, turn in enumerate(turns):
            camera.position, camera.focal_point = turn @ (position - middle) + middle, turn @ (focus - middle) + middle
            camera.up = turn @ up
            if number:
                plotter.render()
            pixels = plotter.screenshot(transparent_background=not background[3])
            picture = Image.new("RGBA", size, background)
            # Drawn over black, VTK's colours are already multiplied by their alpha.
            mode = "RGB" if background[3] else "RGBa"
            picture.paste(Image.frombytes(mode, pixels.shape[1::-1], pixels.tobytes()).convert("RGBA"))
            if strip:
                picture.paste(strip, (width, 0))
            if framing.scale_bar:
                pixel, known = 2 * camera.parallel_scale / height, scene.labelmap.grid.spacing_known
                annotations.draw_scale_bar(picture, pixel, known, annotations.ink_on(background), em)
            if framing.axes:
                compass = annotations.compass(frame_of(view) @ turn.T, patient, em)
                picture.alpha_composite(compass, (0, max(0, size[1] - compass.height)))
            yield picture


def _turn(axis: np.ndarray, share: float) -> np.ndarray:
    from scipy.spatial.transform import Rotation

    return Rotation.from_rotvec(2 * np.pi * share * axis).as_matrix()


def _fitting_size(extent: np.ndarray, frames: int) -> tuple[int, int]:
    aspect = float(np.clip(extent[0] / extent[1], *ASPECT_RANGE))
    half = (LONGER_SIDE if frames == 1 else MOVIE_LONGER_SIDE) / 2  # video needs even sides
    return 2 * round(half * min(aspect, 1)), 2 * round(half / max(aspect, 1))
