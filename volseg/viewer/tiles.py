"""Flat pictures in a VTK window."""

from typing import NamedTuple

import numpy as np
from PIL import Image
from vtkmodules.vtkRenderingCore import vtkActor2D, vtkImageMapper, vtkRenderer, vtkRenderWindow

from volseg.core.volume import Grid


class Rect(NamedTuple):
    """Pixels, from the top left."""

    x: int
    y: int
    width: int
    height: int

    @property
    def size(self) -> tuple[int, int]:
        return self.width, self.height

    def holds(self, x: float, y: float) -> bool:
        return 0 <= x - self.x < self.width and 0 <= y - self.y < self.height


class Tile:
    """A part of a window that is drawn again only when what it shows has changed.

    With no GPU this matters: paging through slices must not wait for the 3-D view.
    """

    def __init__(self, window: vtkRenderWindow, renderer: vtkRenderer | None = None) -> None:
        self.window, self.renderer = window, renderer or vtkRenderer()
        if renderer is None:
            window.AddRenderer(self.renderer)
        self._mapper = vtkImageMapper(color_window=255, color_level=127.5)
        self._actor = vtkActor2D(mapper=self._mapper)
        self._shown: tuple[object, ...] = ()

    def is_stale(self, rect: Rect | None, *content: object) -> bool:
        """Place the tile, or hide it. True if it must be drawn, because its place or `content` differs from before."""
        width, height = self.window.GetSize()
        shown, self._shown = self._shown, (rect, width, height, *content)
        self.renderer.SetDraw(rect is not None and shown != self._shown)
        if rect:
            self.renderer.SetViewport(
                rect.x / width, 1 - (rect.y + rect.height) / height, (rect.x + rect.width) / width, 1 - rect.y / height
            )
        return bool(self.renderer.GetDraw())

    def show(self, image: Image.Image) -> None:
        """Lay a picture over the tile's lower left corner."""
        pixels = np.ascontiguousarray(np.asarray(image)[None, ::-1])
        self._mapper.SetInputData(Grid(pixels.shape[:3]).to_pyvista(pixels=pixels))
        self.renderer.AddViewProp(self._actor)
