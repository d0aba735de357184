"""Time `volseg.load` beside the plain library call that a user would write.

    python benchmarks/loading.py [--cpu] [--sides 160 512] [KIND ...]

Each scan has 500 slices of 16 bits; a side of 512 holds ten times the voxels of one of 160. The time is the best of
three calls, with the files in the system's cache and the imports done. The memory is the most that a fresh process
takes beyond its imports, in sizes of the scan; it is not measured on Windows.
"""

import argparse
import multiprocessing
import sys
import tempfile
import time
import timeit
from pathlib import Path

import numpy as np
import pydicom
import SimpleITK as sitk
import tifffile

from volseg import load

SLICES = 500


def make(side):
    """The simulated knee, stretched, with fresh noise so that it packs like a real scan."""
    knee = load("sample:knee").array
    picks = (np.linspace(0, n - 1, m, dtype=int) for n, m in zip(knee.shape, (SLICES, side, side), strict=True))
    scan = (knee[np.ix_(*picks)] + 1024).astype(np.uint16)
    return scan + np.random.default_rng(0).integers(0, 16, scan.shape, np.uint16)


def write_dicom(folder, scan):
    dataset = pydicom.examples.ct  # a scanner's header, private tags and all
    del dataset.PixelPaddingValue
    for number, plane in enumerate(scan):
        dataset.set_pixel_data(plane, "MONOCHROME2", 12)
        dataset.InstanceNumber, dataset.ImagePositionPatient = number, [0, 0, number]
        dataset.save_as(folder / f"{number:04}.dcm")


def write_slices(suffix):
    def write(folder, scan):
        for number, plane in enumerate(scan):
            sitk.WriteImage(sitk.GetImageFromArray(plane), folder / f"{number:04}{suffix}")

    return write


def write_file(path, scan):
    sitk.WriteImage(sitk.GetImageFromArray(scan), path, useCompression=path.stem == "packed")


def itk_array(names):
    return sitk.GetArrayFromImage(sitk.ReadImage(names))


# kind: (the file's name, or "" for a folder; how it is written; the plain call)
KINDS = {
    "dicom": ("", write_dicom, lambda path: itk_array(sitk.ImageSeriesReader.GetGDCMSeriesFileNames(path))),
    "tiff-slices": ("", write_slices(".tif"), lambda path: tifffile.imread(sorted(path.iterdir()))),
    "png-slices": ("", write_slices(".png"), lambda path: itk_array(sorted(map(str, path.iterdir())))),
    "tiff": ("scan.tif", tifffile.imwrite, tifffile.imread),
    "nii": ("scan.nii", write_file, itk_array),
    "nii.gz": ("scan.nii.gz", write_file, itk_array),
    "nrrd": ("packed.nrrd", write_file, itk_array),
    "mha": ("packed.mha", write_file, itk_array),
}


def peak_bytes():
    """Linux hands the parent's `ru_maxrss` down to a new process, so there the process's own status is read."""
    if sys.platform == "linux":
        return 1024 * int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0])
    if sys.platform == "darwin":
        import resource

        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return float("nan")


def measure(kind, path, ours, cpu):
    call = load if ours else KINDS[kind][2]
    before = peak_bytes()
    times = timeit.repeat(lambda: call(path), timer=time.process_time if cpu else time.perf_counter, number=1, repeat=3)
    return min(times), peak_bytes() - before


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("kinds", nargs="*", default=list(KINDS), help=", ".join(KINDS))
    parser.add_argument("--sides", nargs="+", type=int, default=[160, 512])
    parser.add_argument("--cpu", action="store_true", help="count processor time, for a busy machine")
    options = parser.parse_args()

    print("| Input | Voxels | volseg, s | Plain call, s | volseg, memory | Plain call, memory |\n" + "|---" * 6 + "|")
    for side in options.sides:
        scan = make(side)
        for kind in options.kinds:
            name, write, _ = KINDS[kind]
            with tempfile.TemporaryDirectory() as folder:
                write(path := Path(folder, name), scan)
                with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
                    ours, plain = (pool.apply(measure, (kind, path, who, options.cpu)) for who in (True, False))
            times = f"{ours[0]:.2f} | {plain[0]:.2f}"
            memory = f"{ours[1] / scan.nbytes:.1f}x | {plain[1] / scan.nbytes:.1f}x"
            print(f"| {kind} | {side} x {side} x {SLICES} | {times} | {memory} |", flush=True)


if __name__ == "__main__":
    main()
