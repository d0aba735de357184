"""Where a picture is taken from."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from volseg.render.upright import Side, direction_of

if TYPE_CHECKING:
    import pyvista as pv

PATIENT_VIEW = (0.3, -1.0, 0.14)
"""From the front and a little to the side, as anatomy is drawn."""
OBJECT_VIEW = (0.62, -1.0, 0.72)
"""Three faces of a box at once."""
MARGIN = 1.06
"""The frame, over what it holds."""


def frame_of(view: Side) -> np.ndarray:
    """Unit vectors to the right, upwards and towards the camera, as rows.

    The top of the scan is up. Seen from the top or the bottom, the front is up, as on a slice.
    """
    towards = direction_of(view)
    right = np.cross((0, 0, 1) if abs(towards[2]) < 0.9999 else (0, -1, 0), towards)
    right /= np.linalg.norm(right)
    return np.array([right, np.cross(towards, right), towards])


def aim(camera: pv.Camera, view: Side, points: np.ndarray, aspect: float) -> None:
    """Look at the points from this side, so that they fill a frame whose width is `aspect` times its height."""
    frame = frame_of(view)
    seen = points @ frame.T
    extent = np.ptp(seen, axis=0)
    place(camera, frame, (seen.min(axis=0) + extent / 2) @ frame, float(np.linalg.norm(extent)))
    camera.parallel_scale = MARGIN * max(extent[1], extent[0] / aspect) / 2


def place(camera: pv.Camera, frame: np.ndarray, focus: np.ndarray, size: float) -> None:
    """Put the camera outside something of this size. There is no perspective, so one scale bar holds everywhere."""
    camera.parallel_projection = True
    camera.focal_point, camera.position, camera.up = focus, focus + 3 * size * frame[2], frame[1]
    camera.clipping_range = (size, 5 * size)
