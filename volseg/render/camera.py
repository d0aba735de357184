"""Where a picture is taken from."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from volseg.core.labelmap import LabelMap
from volseg.render.upright import Side, direction_of, is_patient

if TYPE_CHECKING:
    import pyvista as pv

PATIENT_VIEW = (0.3, -1.0, 0.14)
"""From the front and a little to the side, as anatomy is drawn."""
OBJECT_VIEW = (0.62, -1.0, 0.72)
"""Three faces of a box at once."""
MARGIN = 1.06
"""The frame, over what it holds."""


def frame_of(view: Side | None, labelmap: LabelMap) -> np.ndarray:
    """Unit vectors to the right, upwards and towards a camera on this side, as rows.

    The top of the scan is up. Seen from the top or the bottom, the front is up, as on a slice.
    """
    towards = direction_of((PATIENT_VIEW if is_patient(labelmap) else OBJECT_VIEW) if view is None else view)
    right = np.cross((0, 0, 1) if abs(towards[2]) < 0.9999 else (0, -1, 0), towards)
    right /= np.linalg.norm(right)
    return np.array([right, np.cross(towards, right), towards])


def rotation_matrix(rotation: np.ndarray) -> np.ndarray:
    """Of a rotation vector, by Rodrigues' formula. scipy's takes a tenth of a second to import."""
    angle, cross = np.linalg.norm(rotation), np.cross(np.eye(3), rotation)
    return np.eye(3) + np.sinc(angle / np.pi) * cross + np.sinc(angle / (2 * np.pi)) ** 2 / 2 * cross @ cross


@dataclass(frozen=True, eq=False)
class CameraPose:
    """A camera with no perspective, so that one scale bar holds everywhere.

    Attributes
    ----------
    frame
        As `frame_of` gives it.
    focus
        The point in the middle of the picture.
    height
        Of the picture, in millimetres.
    size
        Of what is looked at.
    """

    frame: np.ndarray
    focus: np.ndarray
    height: float
    size: float

    @classmethod
    def fitting(cls, points: np.ndarray, frame: np.ndarray, aspect: float) -> CameraPose:
        """The pose that the points fill, in a picture whose width is `aspect` times its height."""
        seen = points @ frame.T
        extent = np.ptp(seen, axis=0)
        focus = (seen.min(axis=0) + extent / 2) @ frame
        return cls(frame, focus, MARGIN * max(extent[1], extent[0] / aspect), float(np.linalg.norm(extent)))

    def turned(self, rotation: np.ndarray, pivot: np.ndarray) -> CameraPose:
        """The camera carried about a point, by a rotation vector in radians."""
        turn = rotation_matrix(rotation)
        return replace(self, frame=self.frame @ turn.T, focus=turn @ (self.focus - pivot) + pivot)

    def apply(self, camera: pv.Camera) -> None:
        camera.parallel_projection, camera.parallel_scale = True, self.height / 2
        camera.position, camera.focal_point = self.focus + 3 * self.size * self.frame[2], self.focus
        camera.up, camera.clipping_range = self.frame[1], (0.1 * self.size, 8 * self.size)
