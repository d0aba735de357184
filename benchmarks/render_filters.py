"""Time the renderer's own filters beside scipy's, in processor seconds: the reason that it keeps them.

python benchmarks/render_filters.py
"""

import time
import timeit

import numpy as np
from scipy import ndimage

from volseg.render.boxes import boxes_of
from volseg.render.rgba import _dilated
from volseg.render.slices import _interpolated
from volseg.render.smoothing import resampled

field = ndimage.gaussian_filter(np.random.default_rng(0).random((160, 160, 160), np.float32), 3)
mask = field > 0.5
labels = ndimage.label(mask)[0].astype(np.uint16)
plane, places = np.resize(field, (512, 512)), np.linspace(0, 511, 700)

PAIRS = {
    "boxes": (lambda: boxes_of(labels), lambda: ndimage.find_objects(labels)),
    "blur and resample": (
        lambda: resampled(mask, np.full(3, 0.5), np.ones(3), np.full(3, 1.15), mask.shape),
        lambda: ndimage.shift(ndimage.gaussian_filter(mask, 1.15, output=np.float32, truncate=2.6), 0.5, order=1),
    ),
    "dilate labels": (
        lambda: _dilated(labels, mask.copy()),
        lambda: np.where(mask, labels, ndimage.grey_dilation(labels, 3)),
    ),
    "zoom a slice": (
        lambda: _interpolated(plane, places, places),
        lambda: ndimage.zoom(plane, len(places) / len(plane), order=1),
    ),
}

if __name__ == "__main__":
    for name, pair in PAIRS.items():
        ours, theirs = (min(timeit.repeat(call, timer=time.process_time, number=1, repeat=5)) for call in pair)
        print(f"{name:20}{ours:8.3f} s, and scipy {theirs / ours:.1f} times that")
