"""Separate a scan on disk and in memory, as whole processes, and compare time per voxel and peak memory.

    python benchmarks/beyond_memory.py [--side 1024] [--folder DIR] [--input zarr|tiff|raw] [--workers N]

The scan is a pack of touching beads, 16 bits, made once and kept in the folder. The run in memory uses the same scan
if that fits, and the labels are then compared; otherwise it uses one of half the side. Memory is the largest sum over
all processes, sampled ten times a second. With --workers, a cluster of so many processes on this machine does the work.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, suppress
from pathlib import Path

import numpy as np
import psutil
import tifffile
import zarr
from scipy import ndimage

from volseg import Grid, Volume
from volseg.io.outputs import save_scan
from volseg.workspace import memory
from volseg.workspace.blocks import tiles

PITCH, CELL = 25, 150
"""Voxels between beads, and after which the pack repeats. No block sees the same voxels as its neighbour."""


def cell():
    """Beads of uneven size on a shaken lattice, many of which touch, blurred and with noise."""
    rng = np.random.default_rng(0)
    solid = np.zeros((CELL,) * 3, np.float32)
    near = np.arange(-16, 17)
    for site in np.ndindex(*[CELL // PITCH] * 3):
        centre = np.multiply(site, PITCH) + rng.integers(-1, 2, 3)
        ball = sum(np.ix_(near**2, near**2, near**2)) < rng.uniform(11, 12.8) ** 2
        solid[np.ix_(*((c + near) % CELL for c in centre))] += ball
    blurred = ndimage.gaussian_filter(solid.clip(0, 1), 0.8, mode="wrap")
    return (5000 + 20000 * blurred + rng.normal(0, 700, solid.shape)).astype(np.uint16)


class Pack:
    """The cell, repeated."""

    def __init__(self, side):
        self.cell, self.shape, self.dtype = cell(), (side,) * 3, np.dtype(np.uint16)

    def __getitem__(self, box):
        values = self.cell
        for axis, part in enumerate(box):
            values = values.take(np.arange(part.start, part.stop), axis, mode="wrap")
        return values


def scan(folder, side, kind):
    path = folder / {"zarr": f"{side}.ome.zarr", "tiff": f"{side}", "raw": f"{side}x{side}x{side}_uint16.raw"}[kind]
    if not path.exists():
        pack, draft = Pack(side), folder / "draft"
        planes = (pack[box][0] for box in tiles(pack.shape, (1, side, side)))
        if kind == "zarr":
            save_scan(Volume(pack, Grid(pack.shape, (0.01,) * 3)), path)
            return path
        shutil.rmtree(draft, ignore_errors=True)
        draft.mkdir()
        if kind == "tiff":
            for number, plane in enumerate(planes):
                tifffile.imwrite(draft / f"slice{number:05}.tif", plane)
        else:
            with (draft := draft / path.name).open("wb") as file:
                file.writelines(planes)
        draft.rename(path)
    return path


def timed(name, side, command, helpers=()):
    """Seconds per voxel."""
    start, peak, cpu = time.perf_counter(), 0, {}
    before = sum(sum(p.cpu_times()[:2]) for p in helpers)
    process = psutil.Popen([sys.executable, *map(str, command)], stdout=subprocess.PIPE, text=True)
    while process.poll() is None:
        with suppress(psutil.Error):
            peak = max(peak, sum(p.memory_info().rss for p in (process, *helpers)))
            cpu = {p.pid: sum(p.cpu_times()[:2]) for p in (process, *helpers)}
        time.sleep(0.1)
    seconds = time.perf_counter() - start
    if process.returncode:
        sys.exit(f"{name} failed")
    print(
        f"{name:10} {side}^3  {seconds:6.1f} s  {seconds / side**3 * 1e9:5.0f} ns a voxel  "
        f"{sum(cpu.values()) - before:6.1f} s CPU  {peak / 1e9:5.2f} GB  {process.stdout.readline().strip()}",
        flush=True,
    )
    return seconds / side**3


IN_MEMORY = """
import sys, volseg
result = volseg.segment(volseg.load(sys.argv[1]))
assert result.volume.in_memory
result.save(sys.argv[2])
print(f"{len(result):,} structures")
"""


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--side", type=int, default=1024)
    parser.add_argument("--folder", type=Path, default=Path(tempfile.gettempdir(), "volseg-beyond-memory"))
    parser.add_argument("--input", choices=["zarr", "tiff", "raw"], default="zarr")
    parser.add_argument("--workers", type=int)
    parser.add_argument("--disk-only", action="store_true", help="skip the run in memory")
    options = parser.parse_args()
    folder, side = options.folder.resolve(), options.side
    folder.mkdir(exist_ok=True)
    outputs = folder / "disk.ome.zarr", folder / "memory.ome.zarr"

    def command(side):
        path = scan(folder, side, options.input)
        return ["-m", "volseg", "segment", path, "-o", outputs[0], "--scratch", folder]

    subprocess.run([sys.executable, *command(100), "-q"], check=True)  # compiles the kernels
    with ExitStack() as stack:
        arguments, helpers = command(side), []
        if options.workers:
            from distributed import LocalCluster

            cluster = LocalCluster(
                n_workers=options.workers,
                threads_per_worker=1,
                host="127.0.0.1",
                dashboard_address=None,
                scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
            )
            arguments += ["--scheduler", stack.enter_context(cluster).scheduler_address]
            helpers = [psutil.Process(pid) for pid in (os.getpid(), *(w.pid for w in cluster.workers.values()))]
        on_disk = timed("on disk", side, arguments, helpers)
    if options.disk_only:
        return
    held = side if memory.fits(memory.work_bytes((side,) * 3, 2)) else side // 2
    in_memory = timed("in memory", held, ["-c", IN_MEMORY, scan(folder, held, options.input), outputs[1]])
    print(f"On disk, a voxel takes {on_disk / in_memory:.2f} times as long.")
    if held == side:
        a, b = (zarr.open_array(path / "labels/structures/0", mode="r") for path in outputs)
        differing = sum(np.count_nonzero(a[box] != b[box]) for box in tiles(a.shape, 384))
        print(f"{differing} voxels differ.")
        sys.exit(bool(differing))


if __name__ == "__main__":
    main()
