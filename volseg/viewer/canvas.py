"""The viewer's pictures, the 3-D view beside three slices, and what the mouse does on them.

A window shows this canvas directly; a browser is sent pictures of it.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from PIL import Image, ImageDraw
from vtkmodules.util.numpy_support import vtk_to_numpy
from vtkmodules.vtkCommonCore import vtkUnsignedCharArray

from volseg.render import overlays
from volseg.render.framing import Framing
from volseg.render.scene import new_plotter
from volseg.render.slices import Section, Slices, default_window
from volseg.viewer.session import Session
from volseg.viewer.tiles import Rect, Tile
from volseg.viewer.viewport import Viewport

SIZE = (1360, 860)
SLICES_SHARE = 0.29
"""Of the width, when the 3-D view is large."""
CLICK_PIXELS = 4
"""A press that moves less than this is a click."""
ZOOM_PER_NOTCH = 1.18
SLICE_ZOOM_RANGE = (1, 64)
WINDOW_PER_PIXEL = 1 / 300
"""Of the window's width, when it is dragged on a slice."""
SNAP_VOXELS = 8
"""How far from a point on the smoothed surface its structure's nearest voxel is looked for."""
TEXT = 13
BORDER = (58, 64, 74)
VIEWS = ("colour", "grey", 0, 1, 2)
"""The 3-D views, and the slices by their axis."""


@dataclass
class _Drag:
    view: str | int
    button: str
    shift: bool
    x: float
    y: float
    moved: bool = False


class Canvas:
    """Pointer positions are in the window's pixels, from the top left.

    Attributes
    ----------
    window
        The intensities that are drawn black and white.
    grey
        Whether the grey rendering is "off", "beside" the coloured one, or "alone".
    large_slices
        Whether the slices are as large as the 3-D view.
    centre
        The voxel that the slices pass through.
    """

    def __init__(self, session: Session, framing: Framing, off_screen: bool) -> None:
        self.session, self.background = session, overlays.background_colour(framing.background)
        self.plotter = new_plotter(framing.size or SIZE, self.background[:3], off_screen)
        self.viewport = Viewport(self.plotter, session, framing.view)
        self.window = default_window(session.labelmap.volume)
        self.grey, self.large_slices = "off", False
        self._sliced = (session.labelmap, session.display)
        self._slices = Slices(*self._sliced)
        self._zoom, self._middle = 1.0, np.subtract(self._slices.grid.shape, 1) / 2
        self.centre = self._slices.spread(1)[0]
        renderers = {"colour": self.plotter.renderer, "grey": self.viewport.grey_renderer}
        self._tiles = {view: Tile(self.plotter.render_window, renderers.get(str(view))) for view in VIEWS}
        self._rects: dict[str | int, Rect] = {}
        self._drag: _Drag | None = None

    @property
    def slices(self) -> Slices:
        if self._sliced != (now := (self.session.labelmap, self.session.display)):
            self._sliced, self._slices = now, Slices(*now)
        return self._slices

    def update(self, area: Rect) -> bool:
        """Bring the views in this area up to date. True if the window must then be rendered."""
        session, viewport = self.session, self.viewport
        session.attempt(session.settle)
        self._rects = rects = self._layout(area)
        viewport.resize(rects.get("colour", rects.get("grey", area)).size)
        viewport.update()
        if self._tiles["colour"].is_stale(rects.get("colour"), viewport.scene, viewport.pose, viewport.selected):
            viewport.prepare()
            self._tiles["colour"].show(self._marks())
        if self._tiles["grey"].is_stale(rects.get("grey"), viewport.draft, viewport.pose, self.window, viewport.moving):
            viewport.prepare_grey(self.window)
            self._tiles["grey"].show(self._marks())
        content = (self.slices, session.selected, self.window, self._zoom, *self._middle, *self.centre)
        for axis in range(3):
            if self._tiles[axis].is_stale(rects[axis], *content):
                self._tiles[axis].show(self._slice(axis))
        return any(tile.renderer.GetDraw() for tile in self._tiles.values())

    def _layout(self, area: Rect) -> dict[str | int, Rect]:
        x, y, width, height = area
        left = width // 2 if self.large_slices else round(width * (1 - SLICES_SHARE))
        count = 2 if self.large_slices else 3
        rows = [y + height * row // count for row in range(count + 1)]
        cells = [Rect(x + left, rows[row], width - left, rows[row + 1] - rows[row]) for row in range(count)]
        main = Rect(x, y, left, height)
        if self.large_slices:
            main = main._replace(height=cells[0].height)
            cells.insert(1, cells[1]._replace(x=x, width=left))
        rects: dict[str | int, Rect] = dict(enumerate(cells))
        if self.grey != "beside":
            return rects | {"colour" if self.grey == "off" else "grey": main}
        half = left // 2
        return rects | {"grey": main._replace(width=half), "colour": main._replace(x=x + half, width=left - half)}

    def _marks(self) -> Image.Image:
        (width, height), pose = self.viewport.size, self.viewport.pose
        orientation_marker = overlays.orientation_marker(pose.frame, self._slices.patient, TEXT + 3)
        strip = Image.new("RGBA", (width, orientation_marker.height))
        strip.paste(orientation_marker)
        known = self.session.labelmap.grid.spacing_known
        overlays.draw_scale_bar(strip, pose.height / height, known, overlays.text_colour_on(self.background), TEXT)
        return strip

    def _section(self, axis: int) -> Section:
        return self.slices.section(axis, self.centre, self._rects[axis].size, self._zoom, self._middle)

    def _slice(self, axis: int) -> Image.Image:
        section = self._section(axis)
        image = self.slices.draw(section, self.window, self.session.selected)
        draw = ImageDraw.Draw(image)
        row, column = np.delete(section.centre, axis)
        x, y = np.abs(section.columns - column).argmin(), np.abs(section.rows - row).argmin()
        for dx, dy in ((1, 0), (-1, 0), (0, 1), (0, -1)):  # a cross with an open middle hides nothing
            draw.line((x + 5 * dx, y + 5 * dy, x + 14 * dx, y + 14 * dy), "yellow")
        draw.line((0, image.height, 0, 0, image.width, 0), BORDER)
        return image

    def picture(self) -> Image.Image:
        """What was last rendered. PyVista's screenshot would render again."""
        (width, height), pixels = self.plotter.render_window.GetSize(), vtkUnsignedCharArray()
        self.plotter.render_window.GetPixelData(0, 0, width - 1, height - 1, True, pixels, 0)
        return Image.fromarray(vtk_to_numpy(pixels).reshape(height, width, 3)[::-1])

    def _view_at(self, x: float, y: float) -> str | int | None:
        return next((view for view, rect in self._rects.items() if rect.holds(x, y)), None)

    def press(self, x: float, y: float, button: str, shift: bool) -> None:
        view = self._view_at(x, y)
        self._drag = None if view is None else _Drag(view, button, shift, x, y)

    def move(self, x: float, y: float) -> None:
        drag = self._drag
        if drag is None or not (drag.moved or np.hypot(x - drag.x, y - drag.y) >= CLICK_PIXELS):
            return
        right, down = x - drag.x, y - drag.y
        drag.x, drag.y, drag.moved = x, y, True
        pans = drag.button == "middle" or drag.shift
        if isinstance(drag.view, str):
            (self.viewport.pan if pans or drag.button == "right" else self.viewport.turn)(right, down)
        elif pans:
            moves = np.insert([down, right], drag.view, 0) * (-1, 1, 1)
            self._look_at(self._middle - moves * self._section(drag.view).pixel / self.slices.grid.steps)
        elif drag.button == "right":
            low, high = self.window
            self.set_window(
                (low + high) / 2 + down * WINDOW_PER_PIXEL * (high - low),
                (high - low) * np.exp(right * WINDOW_PER_PIXEL),
            )
        else:
            self.centre = self._voxel(self._index_at(drag.view, x, y))

    def release(self) -> None:
        drag, self._drag = self._drag, None
        if drag is None or drag.moved or drag.button != "left" or drag.view not in self._rects:
            return
        label, slices, rect = 0, self.slices, self._rects[drag.view]
        if isinstance(drag.view, int):
            index = self._index_at(drag.view, drag.x, drag.y)
            self.centre = self._voxel(index)
            if np.abs(index - self.centre).max() <= 0.5 and slices.visible[slices.labels[tuple(self.centre)]]:
                label = int(slices.labels[tuple(self.centre)])
        elif hit := self.viewport.pick(drag.x - rect.x, drag.y - rect.y):
            label = hit[0]
            self.go_to(label, slices.grid.to_indices(hit[1]))
        self.session.click(label, slices.grid.to_points(self.centre), drag.shift)

    def scroll(self, x: float, y: float, notches: float, shift: bool) -> None:
        """Forward zooms the 3-D view in and pages a slice on; with Shift it zooms the slices."""
        view = self._view_at(x, y)
        if isinstance(view, str):
            self.viewport.zoom(ZOOM_PER_NOTCH**notches, x - self._rects[view].x, y - self._rects[view].y)
        elif view is not None and shift:
            fixed, before = self._index_at(view, x, y), self._zoom
            self._zoom = float(np.clip(before * ZOOM_PER_NOTCH**notches, *SLICE_ZOOM_RANGE))
            self._look_at(fixed + (self._middle - fixed) * before / self._zoom)
        elif view is not None:
            self.centre = self._voxel(self.centre + np.sign(notches) * np.eye(3)[view])

    def go_to(self, label: int, near: np.ndarray | None = None) -> None:
        """Put the slices through the structure's voxel that is nearest to an index, or else to its middle."""
        labels, corner = self.slices.labels, np.zeros(3, int)
        if near is not None:
            corner = self._voxel(near - SNAP_VOXELS)
            labels = labels[tuple(map(slice, corner, self._voxel(near + SNAP_VOXELS) + 1))]
        voxels = np.argwhere(labels == label) + corner
        if not len(voxels):
            self.go_to(label)
            return
        offsets = (voxels - (voxels.mean(axis=0) if near is None else near)) * self.slices.grid.steps
        self.centre = voxels[np.square(offsets).sum(axis=1).argmin()]
        self._look_at(self.centre)

    def set_window(self, level: float, width: float) -> None:
        self.window = (level - width / 2, level + width / 2)
        if self.grey != "off":
            self.viewport.touch()

    def reset(self) -> None:
        self.viewport.fit(self.viewport.view)
        self._zoom, self.window = 1, default_window(self.session.labelmap.volume)
        self._look_at(self._middle)

    def _look_at(self, middle: np.ndarray) -> None:
        """Pan the slices, but only as far as the zoom leaves something to see."""
        half = np.subtract(self.slices.grid.shape, 1) / 2
        self._middle = np.clip(middle, half / self._zoom, 2 * half - half / self._zoom)

    def _index_at(self, axis: int, x: float, y: float) -> np.ndarray:
        return self._section(axis).index_at(int(x) - self._rects[axis].x, int(y) - self._rects[axis].y)

    def _voxel(self, index: np.ndarray) -> np.ndarray:
        return np.clip(np.rint(index), 0, np.subtract(self.slices.grid.shape, 1)).astype(int)

    def close(self) -> None:
        self.viewport.close()
        self.plotter.close()
