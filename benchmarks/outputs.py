"""Time the colours, the surfaces and each writer, beside the plain library call that a user would write.

    python benchmarks/outputs.py [--cpu] [--sides 128 276] [--contents 10 20000 noise] [JOB ...]

A side of 276 holds ten times the voxels of one of 128. The job "dcm" needs VOLSEG_DATA.
"""

import argparse
import os
import tempfile
import time
import warnings
from functools import partial
from pathlib import Path

import highdicom as hd
import numpy as np
import pydicom
import pyvista as pv
import SimpleITK as sitk
import tifffile
import trimesh
from pydicom.sr.codedict import codes
from scipy import ndimage
from skimage.measure import marching_cubes

from volseg import Grid, LabelMap, Volume, load
from volseg.measure.surfaces import surfaces


def make(side, content):
    """A lattice of so many touching balls, or ten labels as pure noise."""
    rng = np.random.default_rng(0)
    if content == "noise":
        labels = rng.integers(0, 11, (side,) * 3, np.uint8)
    else:
        count = int(content)
        per_axis = int(np.ceil(count ** (1 / 3)))
        cell, within = np.divmod((np.arange(side) + 0.5) * per_axis / side, 1)
        z, y, x = np.ix_(*[cell.astype(np.int32)] * 3)
        labels = (z * per_axis + y) * per_axis + x + 1
        inside = sum(np.ix_(*[(within - 0.5).astype(np.float32) ** 2] * 3)) < 0.52**2
        labels = (labels * (inside & (labels <= count))).astype(np.min_scalar_type(count))
    grid = Grid(labels.shape)
    return LabelMap(labels, grid, Volume(rng.integers(0, 1000, labels.shape, np.int16), grid))


def surface_nets(labelmap):
    """One mesh with shared walls, in which no structure is closed by itself."""
    return labelmap.grid.to_pyvista(labels=labelmap.labels).contour_labels("all")


def cubes(labelmap):
    """Closed, but not smoothed."""
    for label, box in enumerate(ndimage.find_objects(labelmap.labels), 1):
        if box:
            yield label, *marching_cubes(np.pad(labelmap.labels[box] == label, 1), 0.5)[:2]


def plain_stl(labelmap, path):
    for label, points, faces in cubes(labelmap):
        pv.PolyData.from_regular_faces(points, faces).smooth_taubin().save(path.with_stem(str(label)))


def plain_glb(labelmap, path):
    trimesh.Scene([trimesh.Trimesh(points, faces, process=False) for _, points, faces in cubes(labelmap)]).export(path)


def plain_itk(labelmap, path):
    sitk.WriteImage(labelmap.grid.to_sitk(labelmap.labels), path, useCompression=path.suffix != ".nii")


def plain_seg(labelmap, path):
    """Right only if the scan was not resampled."""
    sources = [pydicom.dcmread(file, stop_before_pixels=True) for file in labelmap.volume.files]
    tissue = codes.SCT.Tissue
    segments = [hd.seg.SegmentDescription(s.label, s.name, tissue, tissue, "MANUAL") for s in labelmap.structures]
    hd.seg.Segmentation(sources, labelmap.labels, "BINARY", segments, hd.UID(), 1, hd.UID(), 1, *"abcd").save_as(path)


def afresh(labelmap, cached):
    vars(labelmap).pop(cached, None)
    return getattr(labelmap, cached)


# job: (ours, the plain call, its name). Writers find the colours and the table ready, as those are timed apart.
JOBS = {
    "colours": (lambda m, _: afresh(m, "colours"), None, ""),
    "surfaces": (lambda m, _: sum(1 for _ in surfaces(m)), lambda m, _: surface_nets(m), "contour_labels"),
    **dict.fromkeys(("nii", "nii.gz", "nrrd", "seg.nrrd", "mha"), (LabelMap.save, plain_itk, "SimpleITK")),
    "tif": (LabelMap.save, lambda m, path: tifffile.imwrite(path, m.labels, compression="zlib"), "tifffile"),
    "vti": (LabelMap.save, lambda m, path: m.grid.to_pyvista(labels=m.labels).save(path), "PyVista"),
    "label": (LabelMap.save, None, ""),
    "csv": (LabelMap.save, lambda m, path: m.table().to_pandas().to_csv(path), "pandas"),
    "json": (LabelMap.save, lambda m, path: m.table().to_pandas().to_json(path, orient="records"), "pandas"),
    "stl": (LabelMap.save, plain_stl, "marching_cubes, smooth_taubin"),
    "glb": (LabelMap.save, plain_glb, "marching_cubes, trimesh"),
    "vtp": (LabelMap.save, lambda m, path: surface_nets(m).save(path), "contour_labels"),
    "dcm": (LabelMap.save, plain_seg, "highdicom"),
}


def seconds(clock, function, labelmap, job):
    with tempfile.TemporaryDirectory() as folder:
        start = clock()
        function(labelmap, Path(folder, f"out.{job}"))
        return clock() - start


def report(clock, case, labelmap, warm_up, jobs):
    for job in jobs:
        ours, plain, name = JOBS[job]
        times = []
        for function in filter(None, (ours, plain)):
            seconds(clock, function, warm_up, job)
            times.append(f"{seconds(clock, function, labelmap, job):.3f}")
        print(f"| {case} | {job} | {times[0]} | {''.join(times[1:])} | {name} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("jobs", nargs="*", default=list(JOBS))
    parser.add_argument("--sides", nargs="+", type=int, default=[128, 276])
    parser.add_argument("--contents", nargs="+", default=["10", "20000", "noise"])
    parser.add_argument("--cpu", action="store_true", help="count CPU time, for a busy machine")
    args = parser.parse_args()
    warnings.filterwarnings("ignore", module="highdicom")  # they would print the patient's name
    run = partial(report, time.process_time if args.cpu else time.perf_counter)
    print("| Labels | Job | volseg (s) | Plain (s) | Plain call |\n|---|---|---|---|---|")
    for content in args.contents:
        for side in args.sides:
            labelmap = make(side, content)
            warm_up = LabelMap(
                make(16, "8").labels.astype(labelmap.labels.dtype), Grid((16,) * 3), make(16, "8").volume
            )
            # The surfaces of noise have three triangles a voxel, which a large volume cannot hold.
            skipped = {"dcm"} | ({"surfaces", "stl", "glb", "vtp"} if content == "noise" and side > 128 else set())
            if {"csv", "json"} & set(args.jobs):
                dict(labelmap.table())
            run(f"{side}^3, {content}", labelmap, warm_up, [job for job in args.jobs if job not in skipped])
    if "dcm" in args.jobs and "VOLSEG_DATA" in os.environ:
        volume = load(Path(os.environ["VOLSEG_DATA"], "dicom", "knee_b"))
        bands = LabelMap(np.digitize(volume.array, [200, 500, 900]).astype(np.uint8), volume.grid, volume)
        run("knee_b, 3", bands, bands, ["dcm"])


if __name__ == "__main__":
    main()
