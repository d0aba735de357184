"""How the CPU time and the memory of each measure and writer grow when the job is ten times as large.

    python benchmarks/growth.py [--contents 10 500] [--side 80] [JOB ...]

The large job has ten times the voxels. Ten structures grow with it; of more, it has ten times as many. Each job starts
from the labels and the scan, but for what earlier ones have measured. Memory is the peak of what Python allocates.
"""

import argparse
import tempfile
import time
import tracemalloc
from pathlib import Path

import numpy as np
from outputs import make
from scipy import ndimage

from volseg import LabelMap, Volume

MEASURES = ("moments", "levels", "areas", "ferets", "thickness", "contacts", "joint_spaces", "gaps", "voids")
FILES = ("summary.json", "csv", "json", "nii.gz", "seg.nrrd", "stl", "glb", "vtp")


def scanned(side, content):
    balls = make(side, content)
    scan = ndimage.gaussian_filter((balls.labels > 0).astype(np.float32), 0.7)
    scan += np.random.default_rng(0).normal(0, 0.03, scan.shape)
    return balls.labels, balls.grid, Volume(scan, balls.grid)


def costs(labels, grid, volume, jobs):
    labelmap = LabelMap(labels.astype(np.uint16), grid, volume)
    for job in jobs:
        with tempfile.TemporaryDirectory() as folder:
            tracemalloc.start()
            start = time.process_time()
            getattr(labelmap.measures, job) if job in MEASURES else labelmap.save(Path(folder, f"out.{job}"))
            yield time.process_time() - start, tracemalloc.get_traced_memory()[1] / 1e6
            tracemalloc.stop()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("jobs", nargs="*", default=[*MEASURES, *FILES])
    parser.add_argument("--side", type=int, default=80)
    parser.add_argument("--contents", nargs="+", type=int, default=[10, 500])
    args = parser.parse_args()
    list(costs(*scanned(32, 8), args.jobs))
    print("structures | job | seconds | times as long | MB | times as much")
    for count in args.contents:
        small = list(costs(*scanned(args.side, count), args.jobs))
        large = costs(*scanned(round(args.side * 10 ** (1 / 3)), count * (10 if count > 10 else 1)), args.jobs)
        for job, (seconds, peak), (longer, more) in zip(args.jobs, small, large, strict=True):
            print(
                f"{count} | {job} | {seconds:.3f} | {longer / seconds:.1f} | {peak:.0f} | {more / peak:.1f}", flush=True
            )
