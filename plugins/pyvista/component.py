"""`plotter.volseg`, on every PyVista plotter. PyVista imports this when the name is first used."""

from __future__ import annotations

from typing import Any

import pyvista as pv
from volseg_plugins.images import LABELS

import volseg
from volseg import LabelMap
from volseg.render.scene import Scene


@pv.register_plotter_component("volseg")
class VolsegComponent:
    """Draw structures in this plotter, among whatever else it shows."""

    def __init__(self, plotter: pv.BasePlotter) -> None:
        self._plotter = plotter

    def add(self, source: Any, *, labels: str | None = None, **display: Any) -> Scene:
        """Add structures to the active view, where they lie. Its lights and background stay its own.

        Parameters
        ----------
        source
            An image with labels, or a `Segmentation` or `LabelMap`. Any other scan is separated first.
        labels
            The image's label array, if it is not called "labels".
        **display
            Those of `volseg.render.scene.Scene`: show, hide, translucent, context, clip, explode, surfaces and more.

        Returns
        -------
        Scene
            For `remove`. Its `actors` are VTK's, and its `labelmap` is what they show.
        """
        if isinstance(source, pv.ImageData):
            labelled = source if labels or LABELS in source.array_names else source.volseg.segment()
            source = labelled.volseg.labelmap(labels or LABELS)
        labelmap = source if isinstance(source, LabelMap) else volseg.segment(source)
        return Scene(labelmap.overview(), **display).add_to(self._plotter)

    def remove(self, scene: Scene) -> None:
        """Take away what `add` drew."""
        scene.remove_from(self._plotter)
