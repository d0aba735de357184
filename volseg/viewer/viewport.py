"""The viewer's 3-D view: the scene at two levels of detail, the grey rendering, and the camera."""

from __future__ import annotations

import time
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pyvista as pv
from vtkmodules.vtkCommonDataModel import vtkPlane
from vtkmodules.vtkRenderingCore import vtkRenderer, vtkVolume

from volseg.core.labelmap import LabelMap
from volseg.render.camera import CameraPose, frame_of
from volseg.render.display_options import DisplayOptions
from volseg.render.grey import grey_volume, set_window
from volseg.render.layers import DISPLAY_VOXELS
from volseg.render.opengl import opengl
from volseg.render.overlays import text_colour_on
from volseg.render.scene import Scene, light
from volseg.render.upright import Side, direction_of
from volseg.viewer.session import Session

DRAFT_VOXELS = 300_000
"""A draft is shown at once after a change, and with no GPU while the camera moves."""
SOFTWARE_VOXELS = 5_000_000
"""The most that is drawn with no GPU, so that a frame at rest does not keep the next click waiting."""
REST_SECONDS = 0.35
"""After this long with no change, the picture is refined."""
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
    """Scenes are built on a second thread, so that the controls answer meanwhile."""

    def __init__(self, plotter: pv.Plotter, session: Session, view: Side | None) -> None:
        self.plotter, self.session, self.view = plotter, session, view
        self.slow = opengl().in_software
        self.ray_cast = not self.slow
        self.size = (1, 1)
        self.grey_renderer = vtkRenderer()
        self.grey_renderer.SetActiveCamera(plotter.camera)
        self.grey_renderer.SetBackground(plotter.renderer.GetBackground())
        light(self.grey_renderer)
        self.grey_renderer.TwoSidedLightingOn()  # a scan's intensity may fall inwards, too
        plotter.render_window.AddRenderer(self.grey_renderer)
        self._grey: vtkVolume | None = None
        self._grey_rays: tuple[object, ...] = ()
        self._worker = ThreadPoolExecutor(1)
        self._job: tuple[Future[Scene], bool] | None = None
        self._order, self._fine_kind = _Order(session.labelmap, session.display), self.ray_cast
        self.draft = self._build(self._order, fine=False).add_to(plotter)
        self.fine: Scene | None = None
        self._boxes: list[pv.Actor] = []
        self._boxed: tuple[object, ...] = ()
        self._refit = False
        self._touched = self._ordered = 0.0
        self._selected = session.selected
        self.fit(view)

    def _build(self, order: _Order, fine: bool) -> Scene:
        voxels = (SOFTWARE_VOXELS if self.slow else DISPLAY_VOXELS) if fine else DRAFT_VOXELS
        return Scene(order.labelmap, surfaces=not (fine and self.ray_cast), voxels=voxels, **vars(order.display))

    @property
    def moving(self) -> bool:
        return time.monotonic() - self._touched < REST_SECONDS

    @property
    def at_rest(self) -> bool:
        return self.current and not self.moving and time.monotonic() - self._ordered >= REST_SECONDS

    @property
    def selected(self) -> tuple[int, ...]:
        """The selection, in the numbers of the scene that is drawn, which may be a moment behind."""
        if self.draft.labelmap is self.session.labelmap:
            self._selected = self.session.selected
        return self._selected

    @property
    def current(self) -> bool:
        """Whether what is drawn shows the session as it is now."""
        return self._order == (self.session.labelmap, self.session.display) and not (self._job and not self._job[1])

    @property
    def scene(self) -> Scene:
        return self.draft if self.fine is None or (self.slow and self.moving) else self.fine

    def touch(self) -> None:
        self._touched = time.monotonic()

    def update(self) -> None:
        """Take in a scene that is ready, and order the next."""
        if self._job and self._job[0].done():
            (job, fine), self._job = self._job, None
            self.session.attempt(lambda: self._take(job.result(), fine))
        if self._job:
            return
        if not self.current:
            self._order = _Order(self.session.labelmap, self.session.display)
            self._job = self._worker.submit(self._build, self._order, False), False
            self._ordered = time.monotonic()
        elif (self.fine is None or self._fine_kind != self.ray_cast) and self.at_rest:
            self._fine_kind = self.ray_cast
            self._job = self._worker.submit(self._build, self._order, True), True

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

    def prepare(self) -> None:
        """Make the coloured view ready to be drawn."""
        self.pose.apply(self.plotter.camera)
        self.plotter.renderer.SetUseFXAA(self.scene is self.fine)
        for scene in filter(None, (self.draft, self.fine)):
            for actor in scene.actors:
                actor.SetVisibility(scene is self.scene)
        if self._boxed != (self.draft, selected := self.selected):
            self._boxed = (self.draft, selected)
            self.plotter.remove_actor(self._boxes, reset_camera=False, render=False)
            self._boxes = [self._box(label) for label in selected[-BOXES_DRAWN:] if label in self.draft.drawn.places]

    def _box(self, label: int) -> pv.Actor:
        middle, size, _ = self.draft.drawn.places[label]
        corners = pv.Box(np.c_[middle - size / 2, middle + size / 2].ravel()).outline_corners(factor=0.12)
        text_colour = text_colour_on(self.plotter.background_color.int_rgba)
        return self.plotter.add_mesh(
            corners, color=text_colour, line_width=2, lighting=False, reset_camera=False, render=False
        )

    def prepare_grey(self, window: tuple[float, float]) -> None:
        """Make the grey view ready to be drawn, cut as the coloured one is."""
        if self._grey is None:
            assert self.session.labelmap.volume
            self._grey = grey_volume(
                self.session.labelmap.volume, SOFTWARE_VOXELS // 3 if self.slow else DISPLAY_VOXELS
            )
            self.grey_renderer.AddVolume(self._grey)
        self.pose.apply(self.plotter.camera)
        set_window(self._grey, window)
        mapper, side, cut = self._grey.GetMapper(), self.session.display.clip, self.draft.drawn.cut
        rays = (GREY_PIXELS_PER_RAY[not self.moving], self.size) if self.slow else (1, None)
        if rays != self._grey_rays:
            self._grey_rays = rays
            mapper.SetImageSampleDistance(rays[0])
            mapper.ReleaseGraphicsResources(self.plotter.render_window)  # VTK draws nothing into a resized ray image
        mapper.RemoveAllClippingPlanes()
        if side is not None and cut is not None:
            mapper.AddClippingPlane(vtkPlane(origin=tuple(cut), normal=tuple(-direction_of(side))))

    def fit(self, view: Side | None) -> None:
        self._fit(frame_of(view, self.session.labelmap))

    def _fit(self, frame: np.ndarray) -> None:
        pose, grid = (
            CameraPose.fitting(self.draft.drawn.outline(), frame, self.size[0] / self.size[1]),
            self.draft.labelmap.grid,
        )
        # Far enough back for the whole scan, which the grey view shows and a click may bring back.
        whole = float(np.linalg.norm(grid.steps * grid.shape)) * (1 + self.session.display.explode)
        self.pose = replace(pose, size=max(pose.size, whole))
        self.plotter.camera_set = True

    def resize(self, size: tuple[int, int]) -> None:
        if size != self.size:
            self.size = size
            self._fit(self.pose.frame)

    def turn(self, right: float, down: float) -> None:
        """By a drag of so many pixels. Sideways is about the upright axis, so that the scan does not tip over."""
        angle, pose = -TURN_PER_HEIGHT / self.size[1], self.pose
        pose = pose.turned(angle * down * pose.frame[0], pose.focus)
        self.pose = pose.turned(np.array([0, 0, np.copysign(angle, -pose.frame[1, 2] - 1e-6) * right]), pose.focus)
        self.touch()

    def pan(self, right: float, down: float) -> None:
        self.pose = replace(self.pose, focus=self._point(self.size[0] / 2 - right, self.size[1] / 2 - down))
        self.touch()

    def zoom(self, factor: float, x: float, y: float) -> None:
        """Closer by this factor, about the point under a pixel."""
        pose, fixed = self.pose, self._point(x, y)
        height = float(np.clip(pose.height / factor, *np.multiply(ZOOM_RANGE, pose.size)))
        self.pose = replace(pose, height=height, focus=fixed + (pose.focus - fixed) * height / pose.height)
        self.touch()

    def _point(self, x: float, y: float) -> np.ndarray:
        (width, height), pose = self.size, self.pose
        return pose.focus + np.dot((x - width / 2, height / 2 - y, 0), pose.frame) * pose.height / height

    def pick(self, x: float, y: float) -> tuple[int, np.ndarray] | None:
        """The structure under a pixel, and a point in it."""
        scene, labelmap = self.fine or self.draft, self.session.labelmap
        hit = scene.drawn.pick(self._point(x, y), -self.pose.frame[2])
        if hit is None or scene.labelmap is labelmap:
            return hit
        # The picture is a moment behind, and its numbers are no longer the session's.
        index = np.clip(np.rint(labelmap.grid.to_indices(hit[1])), 0, np.subtract(labelmap.grid.shape, 1)).astype(int)
        return (label, hit[1]) if (label := int(labelmap.labels[tuple(index)])) else None

    def close(self) -> None:
        self._worker.shutdown(wait=False, cancel_futures=True)
