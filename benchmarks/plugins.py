"""Time the PyVista accessor and the ParaView filter, beside the plain volseg calls that do the same work.

    python benchmarks/plugins.py [--sides 128 276] [--contents 10 20000 noise] [--pvpython PROGRAM]

A side of 276 holds ten times the voxels of one of 128. The filter also measures and draws, so its plain call does too.
What it adds is a child process that imports volseg, once, and the copies of the arrays through a pipe.
"""

import argparse
import json
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from outputs import make
from scipy import ndimage
from volseg_plugins.paraview.entry import entry_text

import volseg
from volseg.render.rgba import coloured_volume

IN_PARAVIEW = """
import inspect, json, sys, time
inspect.getargspec = inspect.getfullargspec
from paraview.simple import *
LoadPlugin(sys.argv[1], ns=globals())

def seconds(update):
    start = time.perf_counter()
    update()
    return time.perf_counter() - start

times = [seconds(lambda: VolsegReader(FileName=sys.argv[2]).UpdatePipeline())]
parts = Volseg(Input=GetActiveSource())
times.append(seconds(parts.UpdatePipeline))
parts.Level = 1
print(json.dumps([*times, seconds(parts.UpdatePipeline)]))
"""


def scan_of(side, content):
    """A lattice of so many touching balls, or pure noise."""
    solid = np.float32(make(side, content).labels > 0) * (content != "noise")
    noise = np.random.default_rng(0).standard_normal(solid.shape, np.float32)
    return (1000 * ndimage.gaussian_filter(solid, 0.6) + 20 * noise).astype(np.int16)


def timed(function, *args, **options):
    start = time.perf_counter()
    result = function(*args, **options)
    return time.perf_counter() - start, result


def finished(segmentation):
    return segmentation.table()["centroid_x"], coloured_volume(segmentation)


def measure(array, pvpython, folder):
    """Rows of: the job, the plugin's seconds, the plain call's seconds, and its name."""
    np.save(folder / "scan.npy", array)
    load, volume = timed(volseg.load, folder / "scan.npy")
    separate, plain = timed(volseg.segment, volume)
    separate += timed(getattr, plain, "labels")[0]
    recut, coarser = timed(plain.at, level=1)
    recut += timed(getattr, coarser, "labels")[0]

    first, parts = timed(volume.to_pyvista().volseg.segment)
    yield "PyVista: segment", first, separate, "segment"
    yield "PyVista: another level", timed(parts.volseg.at, level=1)[0], recut, "at"
    if pvpython:
        (folder / "plugin.py").write_text(entry_text())
        (folder / "script.py").write_text(IN_PARAVIEW)
        command = [pvpython, *(folder / name for name in ("script.py", "plugin.py", "scan.npy"))]
        run = subprocess.run(command, capture_output=True, text=True, check=True)
        if "Volseg:" in run.stderr:
            sys.exit(run.stderr)
        read, apply, level = json.loads(run.stdout.splitlines()[-1])
        yield "ParaView: read", read, load, "load"
        yield "ParaView: first Apply", apply, separate + timed(finished, plain)[0], "segment, table, coloured_volume"
        yield "ParaView: another level", level, recut + timed(finished, coarser)[0], "at, table, coloured_volume"


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--sides", nargs="+", type=int, default=[128, 276])
    parser.add_argument("--contents", nargs="+", default=["10", "20000", "noise"])
    parser.add_argument("--pvpython", default=shutil.which("pvpython"))
    args = parser.parse_args()
    print("| Scan | Job | Plugin (s) | Plain (s) | Plain call |\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        warm_up = scan_of(48, "8")
        list(measure(warm_up, None, Path(folder)))
        finished(volseg.segment(warm_up))
        for content in args.contents:
            for side in args.sides:
                for job, ours, plain, name in measure(scan_of(side, content), args.pvpython, Path(folder)):
                    print(f"| {side}^3, {content} | {job} | {ours:.3f} | {plain:.3f} | {name} |", flush=True)


if __name__ == "__main__":
    main()
