"""No kernel reads outside its arrays. Numba checks that only if told at its start, so this file runs itself anew."""

import os
import pkgutil
import subprocess
import sys
import tempfile
from importlib import import_module
from pathlib import Path

import numpy as np
import pytest
from scipy import ndimage

import volseg

SIDES = (1, 2, 3, 5, 17, 40)
TYPES = ("u1", "i1", ">u2", "i2", "f2", "f4", "f8", "i8", "bool")
LEVELS = {"materials": (10, 60, 120), "ct": (-100, 45, 900), "mri": (3, 50, 110)}


def scan_of(kind, shape, rng):
    """Blobs of three intensities, which reach the border and so lie at the far end of every halo."""
    field = ndimage.gaussian_filter(rng.normal(size=shape), rng.uniform(1.5, 4))
    ideal = np.take(LEVELS[kind], np.digitize(field, np.quantile(field, [0.35, 0.7]))).astype(float)
    return ndimage.gaussian_filter(ideal, 0.7) + rng.normal(0, 1, shape)


def cases(rng):
    for number in range(60):
        kind, shape = list(LEVELS)[number % 3], rng.choice(SIDES, 3)
        if number < 12:  # more than one block
            shape = rng.permutation([100, 24, 30])
        dtype = rng.choice(("i2", "f4") if kind == "ct" or number < 12 else TYPES)
        scan = scan_of(kind, shape, rng)
        scan = (scan > 50 if dtype == "bool" else scan.clip(0) if "u" in dtype else scan).astype(dtype)
        if dtype == "f4":
            scan[:, :4, :4] = rng.choice([np.nan, np.finfo("f4").min, -9999, 1e25])
        yield (
            kind,
            scan,
            rng.permutation([1, rng.choice([1, rng.uniform(1, 3)]), rng.uniform(1, 7)]) * rng.uniform(0.3, 2),
        )


def exercise(folder):
    rng = np.random.default_rng(0)
    for number, (kind, scan, spacing) in enumerate(cases(rng)):
        print(number, kind, scan.shape, scan.dtype, spacing, flush=True)
        options = ({}, {}, {"material": "dark"}, {"intensity": (40, np.inf)}, {"method": "granular"})[number % 5]
        try:
            result = volseg.segment(scan, spacing=spacing, kind=kind, **options)
        except volseg.VolsegError as error:
            assert "cannot be taken as" in str(error)
            continue
        voxels = np.unravel_index(rng.permutation(scan.size)[:6], scan.shape)
        points = result.grid.to_points(np.column_stack(voxels))
        seeded = result.with_seeds(volseg.Seeds(tuple(map(volseg.Seed, "abcabc", map(tuple, points)))))
        assert seeded.labels[voxels].all() and seeded.materials.shape == scan.shape
        assert len(seeded.colours) > len(seeded)
        if number < 3 or scan.size < 5000:
            for name in ("table.csv", "the.contacts.csv", "the.voids.csv", "the.summary.csv", "surfaces.vtp"):
                seeded.save(folder / name)
        if number % 5 == 1:
            view = (None, "top", "left", (1, 1, 1))[number % 4]
            seeded.plot(folder / "a.png", size=(64, 64), view=view, colour_by="thickness" if number < 3 else None)


def follow_fibres():
    from volseg_samples import fibres

    assert len(volseg.segment(fibres.simulate(side=50).volume)) > 5


def cluster_points():
    from volseg.cluster import CentroidLearning, GranularClustering

    rng = np.random.default_rng(0)
    for count, features in ((3, 1), (40, 2), (300, 20)):
        points = rng.normal(size=(count, features)) + 6 * rng.integers(2, size=(count, 1))
        for solver in ("multilevel", "adaptive"):
            CentroidLearning(solver=solver).fit(points, same=[(0, 1)], different=[(1, 2)])
        for shape in ("hypersphere", "hypercube"):
            GranularClustering(shape=shape).fit(points).predict(points)


def unreached():
    """The kernels that nothing has compiled."""
    for module in pkgutil.walk_packages(volseg.__path__, "volseg."):
        source = Path(module.module_finder.find_spec(module.name).origin).read_text(encoding="utf-8")
        for name, value in vars(import_module(module.name)).items() if "@kernel" in source else ():
            if hasattr(value, "py_func") and value.py_func.__module__ == module.name and not value.signatures:
                yield f"{module.name}.{name}"


@pytest.mark.slow
def test_every_kernel_stays_in_bounds(tmp_path):
    checked = os.environ | {"NUMBA_BOUNDSCHECK": "1", "NUMBA_CACHE_DIR": str(tmp_path)}
    run = subprocess.run([sys.executable, __file__], env=checked, capture_output=True, text=True)
    assert run.returncode == 0, run.stdout[-300:] + run.stderr


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        exercise(Path(scratch))
    follow_fibres()
    cluster_points()
    assert not (missed := list(unreached())), f"these kernels were not reached: {missed}"
