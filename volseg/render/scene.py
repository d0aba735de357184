"""The scene that the viewer, the window and the plugins show with VTK."""

from __future__ import annotations

from typing import Any

import pyvista as pv
from vtkmodules.vtkRenderingCore import vtkRenderer

from volseg.core.labelmap import LabelMap
from volseg.render.actors import actors_for
from volseg.render.camera import CameraPose, frame_of
from volseg.render.display_options import DisplayOptions
from volseg.render.layers import DISPLAY_VOXELS, build_layers
from volseg.render.lighting import LIGHTS
from volseg.render.upright import Side


class Scene:
    """The structures of a label map, ready to be drawn where they lie, in LPS millimetres.

    Parameters
    ----------
    labelmap
        A `Segmentation`, or any label map.
    surfaces
        Draw triangles, not a volume. They look alike, and are far quicker to turn with no GPU.
    voxels
        About how many voxels to draw at most. A larger scan is reduced, for display only.
    **display
        See `DisplayOptions`: show, hide, translucent, context, clip, clip_depth, explode, colour_by, colour_map.
    """

    def __init__(
        self, labelmap: LabelMap, *, surfaces: bool = False, voxels: int = DISPLAY_VOXELS, **display: Any
    ) -> None:
        self.labelmap = labelmap
        self.drawn = build_layers(labelmap, DisplayOptions(**display), voxels)
        self.actors = actors_for(self.drawn, surfaces)

    def add_to(self, plotter: pv.BasePlotter) -> Scene:
        """Add the structures to the plotter's active view. Its camera, lights and background stay its own."""
        for actor in self.actors:
            plotter.add_actor(actor, reset_camera=None, render=False)
        return self

    def remove_from(self, plotter: pv.BasePlotter) -> None:
        plotter.remove_actor(self.actors, reset_camera=False, render=False)

    def aim(self, plotter: pv.BasePlotter, view: Side | None = None) -> None:
        """Fill the plotter's active view with the structures, seen from this side."""
        (width, height), (left, bottom, right, top) = plotter.window_size, plotter.renderer.GetViewport()
        aspect = width * (right - left) / (height * (top - bottom))
        CameraPose.fitting(self.drawn.outline(), frame_of(view, self.labelmap), aspect).apply(plotter.camera)
        plotter.camera_set = True


def new_plotter(size: tuple[int, int], background: tuple[int, ...], off_screen: bool) -> pv.Plotter:
    """A plotter that does not depend on the user's PyVista theme."""
    theme = pv.themes.Theme()
    theme.anti_aliasing, theme.multi_samples = None, 0
    plotter = pv.Plotter(window_size=list(size), off_screen=off_screen, notebook=False, theme=theme, title="volseg")
    plotter.background_color = background
    light(plotter.renderer)
    return plotter


def light(renderer: vtkRenderer) -> None:
    """Lights that move with the camera. One above the left shoulder models round shapes better than one at the eye."""
    renderer.RemoveAllLights()
    for position, intensity, shiny in LIGHTS:
        source = pv.Light(position=position, intensity=intensity, light_type="camera light")
        source.specular_color = "white" if shiny else "black"
        renderer.AddLight(source)
    renderer.TwoSidedLightingOff()
    renderer.UseFXAAOn()
