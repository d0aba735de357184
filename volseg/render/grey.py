"""The plain grey rendering of a scan, to set beside the coloured one."""

from dataclasses import replace

import numpy as np
from vtkmodules.vtkRenderingCore import vtkColorTransferFunction, vtkVolume

from volseg.core.volume import Volume
from volseg.render.actors import ray_cast, set_opacity
from volseg.render.layers import display_step, reading_strides
from volseg.render.smoothing import resampled
from volseg.render.upright import axis_aligned, upright

SIGMA_VOXELS = 0.7
"""The least blur that resampling needs."""
OPACITY = ((0.36, 0.0), (0.55, 0.3), (1.0, 0.9))
"""Per voxel, at shares of the way through the window. In a bone window, flesh stays clear."""
DARKEST = 0.45
"""The grey at the foot of the window. Shading, not black paint, gives a volume its shape."""


def grey_volume(volume: Volume, voxels: int) -> vtkVolume:
    """The scan on a grid of cubes, with about `voxels` at most."""
    array, grid = upright(volume.array, volume.grid)
    step = display_step(grid.steps * grid.shape, grid, voxels)
    strides = reading_strides(grid.shape, grid.steps, step)
    steps = strides * grid.steps / step
    shape = tuple(np.maximum(2, np.ceil(grid.steps * grid.shape / step).astype(int)))
    # Padded, or the blur would fade the border to 0, which is water in a CT.
    padded = np.pad(array[:: strides[0], :: strides[1], :: strides[2]], 4, "edge")
    values = resampled(padded, -4 * steps, steps, SIGMA_VOXELS * np.maximum(steps, 1), shape)
    return ray_cast(*axis_aligned(values, replace(grid, shape=shape, spacing=(step,) * 3), fill=values.min()), [])


def set_window(grey: vtkVolume, window: tuple[float, float]) -> None:
    low, high = window
    shades = vtkColorTransferFunction()
    shades.AddRGBSegment(low, DARKEST, DARKEST, DARKEST, high, 1, 1, 1)
    grey.GetProperty().SetColor(shades)
    set_opacity(grey, [(low + share * (high - low), opacity) for share, opacity in OPACITY])
