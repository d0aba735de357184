"""The three slices: where they pass, how they are zoomed, and their pictures at any size."""

from __future__ import annotations

from concurrent.futures import Future
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from PIL import Image

from volseg.render.figures import figure
from volseg.render.slices import PLANES, SIDE_LETTERS, Section, Slices, default_window
from volseg.viewer.session import Session
from volseg.workspace.parallel import in_background

Size = tuple[int, int]

ZOOM_RANGE = (1, 64)
SNAP_VOXELS = 8
"""How far from a point on the smoothed surface its structure's nearest voxel is looked for."""


class SliceViews:
    """Pixels count from the top left of a picture of the `size` that is given with them.

    Attributes
    ----------
    window
        The intensities that are drawn black and white.
    centre
        The voxel that the slices pass through.
    """

    def __init__(self, session: Session) -> None:
        self.session = session
        self.window = self.first_window = default_window(session.labelmap.volume)
        self._sliced: object = None
        self._colouring: Future[Slices] | None = None
        self._ordered: object = None
        self.grid = self.slices.grid
        self._zoom, self._middle = 1.0, np.subtract(self.grid.shape, 1) / 2
        self.centre = self.slices.spread(1)[0]

    @property
    def slices(self) -> Slices:
        """In the structures' own colours, until a measure that they are to show is known."""
        labelmap, display = now = self.session.labelmap, self.session.display
        if self._sliced != now:
            self._sliced, self._slices = now, Slices(labelmap, replace(display, colour_by=None))
        return self._slices

    @property
    def colouring(self) -> bool:
        return self.session.display.colour_by is not None and self.slices.palette.title is None

    def update(self) -> None:
        now = self.session.labelmap, self.session.display
        if self._colouring and self._colouring.done():
            job, self._colouring = self._colouring, None
            if self._ordered == now:
                if job.exception():
                    self.session.restyle(colour_by=None)
                self._sliced, self._slices = now, job.result()
        elif self.colouring and not self._colouring:
            self._ordered, self._colouring = now, in_background(partial(Slices, *now))

    def content(self, axis: int) -> tuple[object, ...]:
        """All that a picture depends on."""
        in_plane = np.delete(self._middle, axis).tolist()
        return self.slices, self.session.selected, self.window, self._zoom, *in_plane, int(self.centre[axis])

    def section(self, axis: int, size: Size) -> Section:
        return self.slices.section(axis, self.centre, size, self._zoom, self._middle)

    def picture(self, axis: int, size: Size) -> Image.Image:
        return self.slices.draw(self.section(axis, size), self.window, self.session.selected, caption=False)

    def marks(self, axis: int, size: Size) -> dict[str, Any]:
        """What the page writes over the picture."""
        patient = self.slices.patient
        return {
            "title": PLANES[axis].capitalize() if patient else ("xy", "xz", "yz")[axis],
            "place": self.slices.place(axis, self.centre),
            "letters": list(SIDE_LETTERS[axis]) if patient else [],
            "index": int(self.centre[axis]),
            "count": self.grid.shape[axis],
            "pixel": self.section(axis, size).pixel,
            "cross": self.pixels(axis, size, self.grid.to_points([self.centre]))[0],
        }

    def _frame(self, axis: int, size: Size) -> tuple[np.ndarray, np.ndarray]:
        """The index at the picture's corner, and its change for a pixel to the right and a pixel down."""
        section = self.section(axis, size)
        down, across = (np.eye(3) * section.pixel / self.grid.steps * (-1, 1, 1))[np.arange(3) != axis]
        return section.index_at(0, 0) - (across + down) / 2, np.array([across, down])

    def indices(self, axis: int, size: Size, pixels: Any) -> np.ndarray:
        corner, steps = self._frame(axis, size)
        return corner + np.asarray(pixels, float) @ steps

    def pixels(self, axis: int, size: Size, points: np.ndarray) -> list[list[float]]:
        """Of points, if they all lie in the slice."""
        (corner, steps), indices = self._frame(axis, size), self.grid.to_indices(points)
        in_slice = (np.abs(indices[:, axis] - self.centre[axis]) <= 0.5).all()
        return ((indices - corner) @ np.linalg.pinv(steps)).tolist() if in_slice else []

    def normal(self, axis: int) -> np.ndarray:
        return np.reshape(self.grid.direction, (3, 3))[:, 2 - axis]

    def label_at(self, index: np.ndarray) -> int:
        """0 outside the scan, and in what is hidden."""
        voxel, slices = self.voxel(index), self.slices
        label = int(slices.labels[tuple(voxel)])
        return label if np.abs(index - voxel).max() <= 0.5 and slices.visible[label] else 0

    def probe(self, index: np.ndarray) -> dict[str, str] | None:
        """The place, the grey value and the structure there."""
        voxel, scan = self.voxel(index), self.slices.scan
        if np.abs(index - voxel).max() > 0.5:
            return None
        label = self.slices.labels[tuple(voxel)]
        return {
            "place": ", ".join(f"{v:.4g}" for v in self.grid.to_points(voxel)) + " mm" * self.grid.spacing_known,
            "grey": "" if scan is None else figure(float(scan[tuple(voxel)])),
            "name": next((s.name for s in self.session.labelmap.structures if s.label == label), ""),
        }

    def page(self, axis: int, index: float) -> None:
        self.centre = self.voxel(np.where(np.arange(3) == axis, index, self.centre))

    def pan(self, axis: int, size: Size, right: float, down: float) -> None:
        self._look_at(self._middle - np.array([right, down]) @ self._frame(axis, size)[1])

    def zoom(self, factor: float, fixed: np.ndarray) -> None:
        before, self._zoom = self._zoom, float(np.clip(self._zoom * factor, *ZOOM_RANGE))
        self._look_at(fixed + (self._middle - fixed) * before / self._zoom)

    def set_window(self, level: float, width: float) -> None:
        self.window = (level - width / 2, level + width / 2)

    def go_to(self, label: int, near: np.ndarray | None = None, room: float | None = None) -> None:
        """Pass through the structure's voxel that is nearest to an index, or else to its middle.

        With `room`, zoom until the slices are that many times as wide as the structure.
        """
        labels, corner = self.slices.labels, np.zeros(3, int)
        if near is not None:
            corner = self.voxel(near - SNAP_VOXELS)
            labels = labels[tuple(map(slice, corner, self.voxel(near + SNAP_VOXELS) + 1))]
        voxels = np.column_stack(np.unravel_index(np.flatnonzero(labels == label), labels.shape)) + corner
        if not len(voxels):
            if near is not None:
                self.go_to(label)
            return
        offsets = (voxels - (voxels.mean(axis=0) if near is None else near)) * self.grid.steps
        self.centre = voxels[np.square(offsets).sum(axis=1).argmin()]
        if room:
            width = (np.ptp(offsets, axis=0) + 2 * SNAP_VOXELS * self.grid.steps.min()).max()
            self._zoom = float(np.clip(np.median(self.grid.steps * self.grid.shape) / (room * width), *ZOOM_RANGE))
        self._look_at(self.centre)

    def reset(self) -> None:
        self._zoom, self.window = 1, self.first_window
        self._look_at(self._middle)

    def _look_at(self, middle: np.ndarray) -> None:
        """Pan, but only as far as the zoom leaves something to see."""
        half = np.subtract(self.grid.shape, 1) / 2
        self._middle = np.clip(middle, half / self._zoom, 2 * half - half / self._zoom)

    def voxel(self, index: np.ndarray) -> np.ndarray:
        return np.clip(np.rint(index), 0, np.subtract(self.grid.shape, 1)).astype(int)
