"""Compile the kernels of the usual jobs into the package, by doing those jobs on the samples.

The build runs this. After changing a kernel in a checkout, `python precompile.py` does it again.
"""

import os
import shutil
import tempfile
from multiprocessing import get_context
from pathlib import Path

import numpy as np
from scipy import ndimage

import volseg
from volseg.workspace import kernel_cache

SAMPLES = Path(__file__).parent / "sample_volumes"
SMALL = (64, 64)


def sample(name: str) -> volseg.Volume:
    return volseg.load(SAMPLES / f"simulated_{name}.nii.gz")


def separate(folder: Path) -> None:
    for name in ("engine", "grains", "knee"):
        result = volseg.segment(sample(name))
        assert result.labels.any() and result.at(level=-4).labels.any()  # labels are made when first read
    result.plot(folder / "flesh.png", size=SMALL)


def draw_and_measure(folder: Path) -> None:
    scan = sample("casting")
    pieces = ndimage.label(scan.array > scan.array.mean())[0]
    pieces[len(pieces) // 2 :] *= 2
    for dtype in (np.uint8, np.uint16):
        labelmap = volseg.LabelMap(pieces.astype(dtype), scan.grid, scan)
        labelmap.plot(folder / "picture.png", size=SMALL)
    dict(labelmap.table()), labelmap.summary()


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        os.environ["NUMBA_CACHE_DIR"] = folder
        if kernel_cache.has_common_processor():
            os.environ.update(NUMBA_CPU_NAME=kernel_cache.COMMON_PROCESSOR, NUMBA_CPU_FEATURES="")
        # Numba compiles on one core, and these two share few kernels.
        other = get_context("spawn").Process(target=draw_and_measure, args=[Path(folder)])
        other.start()
        try:
            separate(Path(folder))
        finally:
            other.join()
            kernel_cache.BUILT.mkdir(exist_ok=True)
            for path in Path(folder).rglob("*.nbc"):
                shutil.copy(path, kernel_cache.BUILT)


if __name__ == "__main__":
    main()
