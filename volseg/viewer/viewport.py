"""The viewer's 3-D view: the scene at two levels of detail, the grey rendering, and the camera."""

from __future__ import annotations

import time
from concurrent.futures import Future
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from PIL import Image
from vtkmodules.util.numpy_support import vtk_to_numpy
from vtkmodules.vtkCommonCore import vtkUnsignedCharArray
from vtkmodules.vtkCommonDataModel import vtkPlane
from vtkmodules.vtkRenderingCore import vtkRenderer, vtkVolume

from volseg.core.labelmap import LabelMap
from volseg.render.camera import CameraPose, frame_of
from volseg.render.display_options import DisplayOptions
from volseg.render.framing import Framing
from volseg.render.grey import grey_volume, set_window
from volseg.render.layers import DISPLAY_VOXELS
from volseg.render.opengl import opengl
from volseg.render.overlays import background_colour
from volseg.render.scene import Scene, light, new_plotter
from volseg.render.upright import Side, direction_of
from volseg.viewer.session import Session
from volseg.workspace.parallel import in_background

Size = tuple[int, int]

DRAFT_VOXELS = 150_000
"""A draft is shown at once after a change, and with no GPU while the camera moves."""
FLESH_VOXELS = 300_000
"""The flesh beside a draft is built once, since no correction changes it."""
SOFTWARE_VOXELS = 5_000_000
"""The most that is drawn with no GPU, so that a frame at rest does not keep the next click waiting."""
REST_SECONDS = 0.35
"""After this long with no turning, the fine picture is back."""
GREY_PIXELS_PER_RAY = (5, 2)
"""With no GPU: while moving, and at rest."""
TURN_PER_HEIGHT = 4.0
"""Radians that a drag across the height of the view turns."""
ZOOM_RANGE = (0.002, 10)
"""The height of the view, over the size of the scan."""
BOXES_DRAWN = 50
"""Of selected structures."""


class _Order(NamedTuple):
    """What a scene is built from."""

    labelmap: LabelMap
    display: DisplayOptions


class Viewport:
    """Scenes are built on a second thread, so that the controls answer meanwhile. One camera serves every size."""

    def __init__(self, session: Session, framing: Framing) -> None:
        self.plotter = plotter = new_plotter((64, 64), background_colour(framing.background)[:3], off_screen=True)
        self.session, self.view = session, framing.view
        self.slow = opengl().in_software
        self.ray_cast = not self.slow
        self._grey_renderer = vtkRenderer()
        self._grey_renderer.SetActiveCamera(plotter.camera)
        self._grey_renderer.SetBackground(plotter.renderer.GetBackground())
        light(self._grey_renderer)
        self._grey_renderer.TwoSidedLightingOn()  # a scan's intensity may fall inwards, too
        plotter.render_window.AddRenderer(self._grey_renderer)
        self._grey: vtkVolume | None = None
        self._grey_rays: tuple[object, ...] = ()
        self._job: tuple[Future[Scene], bool] | None = None
        self._order = _Order(session.labelmap, replace(session.display, colour_by=None))
        self._fine_kind = self.ray_cast
        self.draft = self._build(self._order, fine=False).add_to(plotter)
        self._flesh = Scene(session.labelmap, surfaces=True, voxels=FLESH_VOXELS, show=(), context=True).add_to(plotter)
        self.fine: Scene | None = None
        self._refit, self._touched = False, 0.0
        self.fit(self.view)

    def _build(self, order: _Order, fine: bool) -> Scene:
        voxels = (SOFTWARE_VOXELS if self.slow else DISPLAY_VOXELS) if fine else DRAFT_VOXELS
        display = order.display if fine else replace(order.display, context=False)
        return Scene(order.labelmap, surfaces=not (fine and self.ray_cast), voxels=voxels, **vars(display))

    @property
    def shown(self) -> tuple[Scene, ...]:
        """With no GPU, translucent flesh would halve the frame rate, so it is left out while the camera moves."""
        if self.slow and self.moving:
            return (self.draft,)
        return (self.fine,) if self.fine else self._drafts

    @property
    def _drafts(self) -> tuple[Scene, ...]:
        display = self._order.display
        whole = self._flesh.actors and display.has_context() and display.clip is None and not display.explode
        return (self.draft, self._flesh) if whole else (self.draft,)

    @property
    def moving(self) -> bool:
        return time.monotonic() - self._touched < REST_SECONDS

    @property
    def current(self) -> bool:
        """Whether what is drawn shows the session as it is now."""
        return self._order == (self.session.labelmap, self.session.display) and not (self._job and not self._job[1])

    def touch(self) -> None:
        self._touched = time.monotonic()

    def update(self, idle: bool) -> None:
        """Take in a scene that is ready, and order the next. The fine one waits until the user is `idle`."""
        if self._job and self._job[0].done():
            (job, fine), self._job = self._job, None
            if self.current or not fine:
                self._take(job.result(), fine)
        if not self.current and not (self._job and not self._job[1]):
            self._order = _Order(self.session.labelmap, self.session.display)
            self._job = in_background(partial(self._build, self._order, False)), False
        elif not self._job and (self.fine is None or self._fine_kind != self.ray_cast) and idle:
            self._fine_kind = self.ray_cast
            self._job = in_background(partial(self._build, self._order, True)), True

    def _take(self, scene: Scene, fine: bool) -> None:
        for old in filter(None, (self.fine, None if fine else self.draft)):
            old.remove_from(self.plotter)
        self.draft, self.fine = (self.draft, scene) if fine else (scene, None)
        scene.add_to(self.plotter)
        if self._refit and not fine:
            self._refit = not self.current
            self._fit(self.pose.frame)

    def keep_in_view(self) -> None:
        """Fill the view again with what the last change shows, once that is built."""
        self._refit = not self.current

    def picture(self, size: Size, window: tuple[float, float] | None = None) -> Image.Image:
        """In colour, or with a `window` the grey rendering."""
        render_window, pixels = self.plotter.render_window, vtkUnsignedCharArray()
        render_window.SetSize(size)
        replace(self.pose, height=self.pixel(size) * size[1]).apply(self.plotter.camera)
        self.plotter.renderer.SetDraw(window is None)
        self._grey_renderer.SetDraw(window is not None)
        if window is None:
            shown = self.shown
            self.plotter.renderer.SetUseFXAA(self.fine in shown)
            for scene in filter(None, (self.draft, self._flesh, self.fine)):
                for actor in scene.actors:
                    actor.SetVisibility(scene in shown)
        else:
            self._prepare_grey(size, window)
        render_window.Render()
        render_window.GetPixelData(0, 0, size[0] - 1, size[1] - 1, True, pixels, 0)  # a screenshot would render again
        return Image.fromarray(vtk_to_numpy(pixels).reshape(size[1], size[0], 3)[::-1])

    def _prepare_grey(self, size: Size, window: tuple[float, float]) -> None:
        """It is cut as the coloured view is."""
        if self._grey is None:
            assert self.session.labelmap.volume
            self._grey = grey_volume(
                self.session.labelmap.volume, SOFTWARE_VOXELS // 3 if self.slow else DISPLAY_VOXELS
            )
            self._grey_renderer.AddVolume(self._grey)
        set_window(self._grey, window)
        mapper, side, cut = self._grey.GetMapper(), self.session.display.clip, self.draft.drawn.cut
        rays = (GREY_PIXELS_PER_RAY[not self.moving], size) if self.slow else (1, None)
        if rays != self._grey_rays:
            self._grey_rays = rays
            mapper.SetImageSampleDistance(rays[0])
            mapper.ReleaseGraphicsResources(self.plotter.render_window)  # VTK draws nothing into a resized ray image
        mapper.RemoveAllClippingPlanes()
        if side is not None and cut is not None:
            mapper.AddClippingPlane(vtkPlane(origin=tuple(cut), normal=tuple(-direction_of(side))))

    def marks(self, size: Size) -> dict[str, Any]:
        """What the page draws over the picture: the axes, and the eight corners of each selected structure's box."""
        places = self.draft.drawn.places if self.draft.labelmap is self.session.labelmap else {}
        signs = np.argwhere(np.ones((2, 2, 2))) - 0.5
        chosen = [places[label] for label in self.session.selected[-BOXES_DRAWN:] if label in places]
        boxes = [self.pixels(size, place.middle + signs * place.size) for place in chosen]
        return {"pixel": self.pixel(size), "axes": self.pose.frame.T.tolist(), "boxes": boxes}

    def fit(self, view: Side | None) -> None:
        self._fit(frame_of(view, self.session.labelmap))

    def _fit(self, frame: np.ndarray) -> None:
        outline, grid = np.concatenate([scene.drawn.outline() for scene in self._drafts]), self.draft.labelmap.grid
        width, height = np.ptp(outline @ frame.T, axis=0)[:2] + min(grid.spacing)
        pose, self._aspect = CameraPose.fitting(outline, frame, width / height), width / height
        # Far enough back for the whole scan, which the grey view shows and a click may bring back.
        whole = float(np.linalg.norm(grid.steps * grid.shape)) * (1 + self.session.display.explode)
        self.pose = replace(pose, size=max(pose.size, whole))
        self.plotter.camera_set = True

    def go_to(self, label: int, room: float) -> None:
        """Zoom until the view is `room` times as high as the structure, but no farther out than shows it all."""
        if self.draft.labelmap is self.session.labelmap and (place := self.draft.drawn.places.get(label)):
            self._fit(self.pose.frame)
            if (height := max(room * place.size.max(), self.pose.height / 6)) < self.pose.height:
                self.pose = replace(self.pose, focus=place.middle, height=height)

    def turn(self, size: Size, right: float, down: float) -> None:
        """By a drag of so many pixels. Sideways is about the upright axis, so that the scan does not tip over."""
        angle, pose = -TURN_PER_HEIGHT / size[1], self.pose
        pose = pose.turned(angle * down * pose.frame[0], pose.focus)
        self.pose = pose.turned(np.array([0, 0, np.copysign(angle, -pose.frame[1, 2] - 1e-6) * right]), pose.focus)
        self.touch()

    def pan(self, size: Size, right: float, down: float) -> None:
        self.pose = replace(self.pose, focus=self.point(size, size[0] / 2 - right, size[1] / 2 - down))
        self.touch()

    def zoom(self, factor: float, fixed: np.ndarray) -> None:
        """Closer by this factor, about a point."""
        pose = self.pose
        height = float(np.clip(pose.height / factor, *np.multiply(ZOOM_RANGE, pose.size)))
        self.pose = replace(pose, height=height, focus=fixed + (pose.focus - fixed) * height / pose.height)
        self.touch()

    def pixel(self, size: Size) -> float:
        """In millimetres."""
        return float(self.pose.height * max(1 / size[1], self._aspect / size[0]))

    def point(self, size: Size, x: float, y: float) -> np.ndarray:
        return self.pose.focus + np.dot((x - size[0] / 2, size[1] / 2 - y, 0), self.pose.frame) * self.pixel(size)

    def pixels(self, size: Size, points: np.ndarray) -> list[list[float]]:
        seen = (points - self.pose.focus) @ self.pose.frame[:2].T / self.pixel(size)
        return (seen * (1, -1) + np.divide(size, 2)).tolist()

    def pick(self, size: Size, x: float, y: float) -> tuple[int, np.ndarray] | None:
        """The structure under a pixel, and a point in it."""
        scene, labelmap = self.fine or self.draft, self.session.labelmap
        hit = scene.drawn.pick(self.point(size, x, y), -self.pose.frame[2])
        if hit is None or scene.labelmap is labelmap:
            return hit
        # The picture is a moment behind, and its numbers are no longer the session's.
        index = np.clip(np.rint(labelmap.grid.to_indices(hit[1])), 0, np.subtract(labelmap.grid.shape, 1)).astype(int)
        return (label, hit[1]) if (label := int(labelmap.labels[tuple(index)])) else None

    def close(self) -> None:
        self.plotter.close()
