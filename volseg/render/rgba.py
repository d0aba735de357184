"""The coloured volume that a ray caster draws. Imports no VTK.

Interpolating label numbers would paint false colours, so each voxel carries its colour, and its fourth byte says
how deep it lies: it climbs through one band at the skin, a second at a translucent wall and a third at a solid one.
The opacity is a small bump within each of the first two bands, so that these walls are thin shells, brighter at their
rims, with nothing in between them.
"""

from typing import Any, NamedTuple

import numpy as np

from volseg.core.labelmap import LabelMap
from volseg.core.lookup import by_label
from volseg.core.volume import Grid
from volseg.render.display_options import DisplayOptions
from volseg.render.layers import DISPLAY_VOXELS, Layers, build_layers
from volseg.render.lighting import LIGHTING as LIGHTING

BANDS = {"context": (0, 28, 0.02), "translucent": (28, 76, 0.07)}
"""For each faint layer: the range of the fourth byte, and the greatest opacity per voxel."""
SOLID_RAMP = (112, 146)
"""The fourth byte over which a solid surface turns opaque."""


class ColouredVolume(NamedTuple):
    """All that a volume renderer needs. Draw it with dependent components, linear interpolation and `LIGHTING`."""

    rgba: np.ndarray
    """Bytes, z, y, x, 4."""
    grid: Grid
    """Cubes along x, y and z, to within a degree."""
    opacity: list[tuple[float, float]]
    """Points (fourth byte, opacity) of the opacity function, for a unit distance of one voxel."""


def coloured_volume(labelmap: LabelMap, *, voxels: int = DISPLAY_VOXELS, **display: Any) -> ColouredVolume:
    """The volume that shows a label map, with about `voxels` at most. See `DisplayOptions` for the other arguments."""
    return compose(build_layers(labelmap, DisplayOptions(**display), voxels))


def colour_key(labelmap: LabelMap, **display: Any) -> str:
    """What the colours of `colour_by` mean, in words, for a host that draws no legend."""
    palette = DisplayOptions(**display).palette(labelmap)
    if palette.ramp is None:
        return f"{palette.title}: " + ", ".join(words for words, _ in palette.key)
    return f"{palette.title}: {palette.key[0][0]} to {palette.key[-1][0]}"


def compose(drawn: Layers) -> ColouredVolume:
    """Fold the layers into one volume."""
    if not drawn.layers:
        return ColouredVolume(np.zeros((2, 2, 2, 4), np.uint8), Grid((2, 2, 2)), [(0, 0), (255, 0)])
    depth = np.zeros(drawn.grid.shape, np.float32)
    owner = None
    opacity: list[tuple[float, float]] = [(0, 0)]
    floor = 0
    for kind, layer in drawn.layers.items():
        top = 255
        if kind in BANDS:
            low, high, peak = BANDS[kind]
            top = floor + high - low
            opacity += [(floor + 2, 0), ((floor + top) / 2, peak), (top - 2, 0)]
            floor = top
        depth += (top - depth) * (layer.coverage * np.float32(1 / 255))
        owner = layer.owner if owner is None else np.where(layer.coverage > 0, layer.owner, owner)
    opacity += [(SOLID_RAMP[0], 0), (SOLID_RAMP[1], 1), (255, 1)]
    assert owner is not None
    labels = sorted({0, *drawn.places})
    packed = np.pad(drawn.palette.colours[labels], ((0, 0), (0, 1))).view(np.uint32)[:, 0]
    rgba = by_label(labels, packed)[_dilated(owner, depth > 0)].view(np.uint8).reshape(*owner.shape, 4)
    for layer in drawn.layers.values():
        if layer.shade is not None:
            drawn.palette.mapped(rgba[..., :3], _dilated(layer.shade, layer.coverage > 0), ...)
    rgba[..., 3] = np.rint(depth, out=depth)
    return ColouredVolume(rgba, drawn.grid, opacity)


def _dilated(owner: np.ndarray, covered: np.ndarray) -> np.ndarray:
    """Give bare voxels a neighbour's owner, so that interpolation at a faint edge mixes in no other colour."""
    owner = owner.copy()
    for axis in range(3):
        along, known = owner.swapaxes(0, axis), covered.swapaxes(0, axis)
        for here, there in ((np.s_[1:], np.s_[:-1]), (np.s_[:-1], np.s_[1:])):
            np.copyto(along[here], along[there], where=known[there] > known[here])
            known[here] |= known[there]
    return owner
