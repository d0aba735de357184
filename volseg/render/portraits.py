"""A small picture of each structure, for the report."""

from __future__ import annotations

from collections.abc import Collection, Iterator

import numpy as np
from PIL import Image

from volseg.core.labelmap import LabelMap
from volseg.render.boxes import boxes_of
from volseg.render.display_options import DisplayOptions
from volseg.render.slices import Slices, default_window
from volseg.workspace.blocks import corner

SIDES = (64, 200)
"""Of each slice, in pixels: with very many structures, and with few."""
PIXELS = 30_000_000
"""For all the pictures of a report, which must still be a file to send."""
ROOM, MARGIN_VOXELS = 1.3, 12
"""The width of a slice: so many times that of the structure, and this much more."""


def portraits(
    labelmap: LabelMap, display: DisplayOptions, labels: Collection[int]
) -> Iterator[tuple[int, Image.Image]]:
    """Three slices through each of these structures, which is outlined in white."""
    slices, window = Slices(labelmap, display), default_window(labelmap.volume)
    side, steps = int(np.clip(np.sqrt(PIXELS / 3 / max(len(labels), 1)), *SIDES)), slices.grid.steps
    for structure, box in zip(labelmap.structures, boxes_of(labelmap.consecutive), strict=True):
        if structure.label not in labels:
            continue
        voxels = np.argwhere(labelmap.labels[box] == structure.label) + corner(box)
        voxels = slices.grid.to_indices(labelmap.grid.to_points(voxels[:: 1 + len(voxels) // 20_000]))
        centre = voxels[np.square((voxels - voxels.mean(axis=0)) * steps).sum(axis=1).argmin()]
        middle, extent = (voxels.min(axis=0) + voxels.max(axis=0)) / 2, np.ptp(voxels, axis=0) * steps
        image = Image.new("RGB", (3 * side, side))
        for axis in range(3):
            zoom = slices.extent(axis).max() / (ROOM * np.delete(extent, axis).max() + MARGIN_VOXELS * steps.min())
            section = slices.section(axis, centre, (side - 2, side - 2), zoom, middle)
            image.paste(slices.draw(section, window, [structure.label], caption=False), (axis * side + 1, 1))
        yield structure.label, image
