"""Time separating, re-cutting and correcting in one process, beside the plain library calls that a user would write.

    python benchmarks/separation.py [--sides 128 276] [--contents 10 20000 noise]

A side of 276 holds ten times the voxels of one of 128. Every time includes making the label array. To get another
level or obey a seed, a watershed has to flood again.
"""

import argparse
import time

import numpy as np
from scipy import ndimage
from skimage.filters import threshold_otsu
from skimage.segmentation import watershed

import volseg
from plugins import scan_of


def timed(function, *arguments):
    start = time.perf_counter()
    result = function(*arguments)
    getattr(result, "labels", None)
    return time.perf_counter() - start, result


def depth_of(scan):
    smooth = ndimage.gaussian_filter(scan.astype(np.float32), 0.7)
    return ndimage.gaussian_filter(ndimage.distance_transform_edt(smooth > threshold_otsu(smooth)), 0.5)


def flood(depth):
    solid = depth > 0.5
    return watershed(-depth, ndimage.label((ndimage.maximum_filter(depth, 5) == depth) & solid)[0], mask=solid)


def measure(scan):
    """Rows of: the job, volseg's seconds, and the plain calls' seconds."""
    separate, result = timed(lambda: volseg.segment(scan))
    prepare, depth = timed(depth_of, scan)
    again = timed(flood, depth)[0]
    yield f"separate ({len(result):,} found)", separate, prepare + again
    yield "another level", timed(result.at, None, 1)[0], again
    if len(result) > 1:
        yield "merge", timed(result.merge, 1, 2)[0], timed(lambda: np.where(result.labels == 2, 1, result.labels))[0]
        ends = result.grid.to_points(np.argwhere(result.labels == 1)[[0, -1]])
        yield "split", timed(result.split, *ends)[0], again


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--sides", nargs="+", type=int, default=[128])
    parser.add_argument("--contents", nargs="+", default=["10", "20000"])
    args = parser.parse_args()
    list(measure(scan_of(48, "8")))
    print("| Scan | Job | volseg (s) | Plain (s) |\n|---|---|---|---|")
    for content in args.contents:
        for side in args.sides:
            for job, ours, plain in measure(scan_of(side, content)):
                print(f"| {side}^3, {content} | {job} | {ours:.3f} | {plain:.3f} |", flush=True)


if __name__ == "__main__":
    main()
