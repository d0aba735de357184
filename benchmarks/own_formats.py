"""Time the two jobs for which volseg spells a header itself, beside the libraries that could do them.

    python benchmarks/own_formats.py

Times are processor time, the best of three. `loading.py` and `outputs.py` time the voxels.
"""

import subprocess
import sys
import tempfile
import time
import timeit
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from volseg import Grid, LabelMap

COPIES = {
    "volseg": "from volseg import load_labels; load_labels('a.nii').save('b.nii')",
    "SimpleITK": "import SimpleITK as sitk; sitk.WriteImage(sitk.ReadImage('a.nii'), 'b.nii')",
    "nibabel": "import nibabel as nib; nib.save(nib.load('a.nii'), 'b.nii')",
}
SEGMENTS = 2000


def fresh(code, folder):
    """The time in a new process that has imported what every run of volseg needs."""
    script = f"import time, volseg.labelmap; t = time.process_time(); {code}; print(time.process_time() - t)"
    return min(float(subprocess.check_output([sys.executable, "-c", script], cwd=folder)) for _ in range(3))


def best(call):
    return min(timeit.repeat(call, timer=time.process_time, number=1, repeat=3))


def main():
    labels = np.arange(1, SEGMENTS + 1, dtype=np.uint16).reshape(-1, 10, 10)
    labelmap = LabelMap(labels, Grid(labels.shape))
    with tempfile.TemporaryDirectory() as folder:
        labelmap.save(Path(folder, "a.nii"))
        for name, code in COPIES.items():
            print(f"A small NIfTI file in and out, with imports, {name}: {fresh(code, folder):.3f} s")
        path = Path(folder, "a.seg.nrrd")
        print(f".seg.nrrd of {SEGMENTS} segments, volseg: {best(lambda: labelmap.save(path)):.3f} s")
        image = sitk.ReadImage(path)
        print(f".seg.nrrd of {SEGMENTS} segments, SimpleITK: {best(lambda: sitk.WriteImage(image, path, True)):.3f} s")


if __name__ == "__main__":
    main()
