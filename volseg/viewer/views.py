"""The 3-D view and the three slices together, and what the pointer does on them with each tool."""

from __future__ import annotations

import io
from typing import TYPE_CHECKING, Any

import numpy as np

from volseg.core.errors import VolsegError
from volseg.render.figures import figure
from volseg.viewer.session import Session
from volseg.viewer.slice_views import Size, SliceViews

if TYPE_CHECKING:
    from volseg.viewer.viewport import Viewport

View = str | int
VIEWS = ("colour", "grey", 0, 1, 2)
"""The 3-D views, and the slices by their axis."""
PROMPTS = {
    "select": "Click a structure to select it; Shift adds more.",
    "paint": "Draw on a slice with the selected structure; with none selected, a new one. Ctrl-click selects.",
    "erase": "Draw on a slice to erase.",
    "split": "Click once in each of the two parts.",
    "cut": "Draw a line across the structure, in any view.",
    "ruler": "Drag from one point to another.",
}
"""For each tool."""
ZOOM_PER_NOTCH = 1.18
WINDOW_PER_PIXEL = 1 / 300
"""Of the window's width, when it is dragged on a slice."""
BRUSH_VOXELS = 5
"""Across the brush, at first."""
ROOM = 2.5
"""The width of the views, over that of a structure that they are brought to."""
JPEG_QUALITY = 88


class Views:
    """Each call names a view, and the size at which the caller shows it. Pixels count from its top left.

    Attributes
    ----------
    viewport
        None until there are labels to draw.
    brush
        Its diameter, in millimetres.
    hint
        Whether a stroke follows the image's edges in 3-D.
    """

    def __init__(self, session: Session) -> None:
        self.session, self.slices = session, SliceViews(session)
        self.viewport: Viewport | None = None
        self.tool, self.hint = "select", False
        self.brush = float(f"{BRUSH_VOXELS * min(self.slices.grid.spacing):.1g}")
        self._points = np.empty((0, 3))
        """The ends of the ruler, or the first click of a split."""

    def use(self, tool: str) -> None:
        self.tool, self._points = tool, np.empty((0, 3))
        self.session.say(PROMPTS[tool])

    def content(self, view: View) -> tuple[object, ...]:
        """All that a view's picture depends on."""
        if isinstance(view, int):
            return self.slices.content(view)
        if not (viewport := self.viewport):
            return ()
        if view == "colour":
            return viewport.shown, viewport.pose
        return viewport.draft, viewport.pose, self.slices.window, viewport.moving

    @property
    def marked(self) -> tuple[object, ...]:
        """All else that the marks over the pictures depend on."""
        return self.session.selected, self._points.tobytes(), self.slices.centre.tobytes()

    def picture(self, view: View, size: Size) -> bytes | None:
        if isinstance(view, int):
            image = self.slices.picture(view, size)
        elif self.viewport:
            image = self.viewport.picture(size, self.slices.window if view == "grey" else None)
        else:
            return None
        image.save(encoded := io.BytesIO(), "JPEG", quality=JPEG_QUALITY, subsampling=0)
        return encoded.getvalue()

    def marks(self, view: View, size: Size) -> dict[str, Any]:
        if isinstance(view, int):
            marks = self.slices.marks(view, size) | {"points": self.slices.pixels(view, size, self._points)}
        elif self.viewport:
            marks = self.viewport.marks(size) | {"points": self.viewport.pixels(size, self._points)}
        else:
            return {}
        return marks | {"length": self._length() if len(self._points) == 2 else ""}

    def _length(self) -> str:
        unit = "mm" if self.slices.grid.spacing_known else "voxels"
        return f"{figure(float(np.linalg.norm(self._points[1] - self._points[0])))} {unit}"

    def _under(self, view: View, size: Size, x: float, y: float) -> tuple[int, np.ndarray | None]:
        """The structure under a pixel, or 0, and the slices' index there, if there is one."""
        if isinstance(view, int):
            index = self.slices.indices(view, size, (x, y))
            return self.slices.label_at(index), index
        hit = self.viewport.pick(size, x, y) if self.viewport else None
        return (hit[0], self.slices.grid.to_indices(hit[1])) if hit else (0, None)

    def probe(self, view: View, size: Size, x: float, y: float) -> dict[str, str] | None:
        index = self._under(view, size, x, y)[1]
        return None if index is None else self.slices.probe(index)

    def click(self, view: View, size: Size, x: float, y: float, adding: bool) -> None:
        (label, index), slices, session = self._under(view, size, x, y), self.slices, self.session
        if index is not None and isinstance(view, int):
            slices.centre = slices.voxel(index)
        elif label:
            slices.go_to(label, index)
        if self.tool != "split":
            session.click(label, adding and self.tool == "select")
            return
        if not label:
            raise VolsegError("click in the structure that is to be split")
        point = slices.grid.to_points(slices.centre)
        if len(self._points) and label == slices.label_at(slices.grid.to_indices(self._points[0])):
            session.split(self._points[0], point)
            self._points = np.empty((0, 3))
        elif session.proposal:
            raise VolsegError("first accept the two parts, or cancel")
        else:
            self._points, session.selected = point[None], (label,)
            session.say("Now click in the other part of the same structure.")

    def drag(self, view: View, size: Size, how: str, x: float, y: float, right: float, down: float) -> None:
        """`how` is "pan", "window", or "plain": that turns the 3-D view, and on a slice moves the other two."""
        slices = self.slices
        if not isinstance(view, int):
            if self.viewport:
                (self.viewport.turn if how == "plain" else self.viewport.pan)(size, right, down)
        elif how == "pan":
            slices.pan(view, size, right, down)
        elif how == "window":
            low, high = slices.window
            level = (low + high) / 2 + down * WINDOW_PER_PIXEL * (high - low)
            slices.set_window(level, float((high - low) * np.exp(right * WINDOW_PER_PIXEL)))
        else:
            slices.centre = slices.voxel(slices.indices(view, size, (x, y)))

    def scroll(self, view: View, size: Size, x: float, y: float, notches: float, zooming: bool) -> None:
        """Forward zooms the 3-D view in, and pages a slice on or zooms it."""
        if not isinstance(view, int):
            if self.viewport:
                self.viewport.zoom(ZOOM_PER_NOTCH**notches, self.viewport.point(size, x, y))
        elif zooming:
            self.slices.zoom(ZOOM_PER_NOTCH**notches, self.slices.indices(view, size, (x, y)))
        else:
            self.slices.page(view, self.slices.centre[view] + np.copysign(np.ceil(abs(notches)), notches))

    def draw(self, view: View, size: Size, pixels: list[tuple[float, float]]) -> None:
        """A finished stroke of the brush, the knife or the ruler."""
        slices, viewport = self.slices, self.viewport
        if isinstance(view, int):
            points, normal = slices.grid.to_points(slices.indices(view, size, pixels)), slices.normal(view)
        elif viewport:
            points, normal = np.array([viewport.point(size, *at) for at in pixels]), viewport.pose.frame[2]
        else:
            return
        if self.tool in ("paint", "erase") and isinstance(view, int):
            self.session.paint(points, self.brush / 2, normal, self.tool == "erase", self.hint)
        elif self.tool == "cut":
            crossed = [self._under(view, size, *at)[0] for at in np.linspace(pixels[0], pixels[-1], 25)]
            chosen = [label for label in crossed if label in self.session.selected] or [*filter(None, crossed)]
            if not chosen:
                raise VolsegError("draw the line across the structure that is to be cut")
            label = max(chosen, key=chosen.count)
            place = viewport.draft.drawn.places.get(label) if viewport and not isinstance(view, int) else None
            self.session.cut(label, points[0] - (place.move if place else 0), np.cross(points[-1] - points[0], normal))
        elif self.tool == "ruler":
            ends = [self._under(view, size, *at)[1] for at in (pixels[0], pixels[-1])]
            if any(end is None for end in ends):
                raise VolsegError("in 3-D, both ends of the ruler must lie on a structure")
            self._points = slices.grid.to_points(np.array(ends))
            self.session.say(f"The ruler measures {self._length()}.")

    def go_to(self, label: int) -> None:
        """Bring every view to a structure."""
        self.slices.go_to(label, room=ROOM)
        if self.viewport:
            self.viewport.go_to(label, ROOM)
