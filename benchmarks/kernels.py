"""Why the separation keeps kernels of its own: the CPU time of each beside the nearest library call, on one block.

    python benchmarks/kernels.py

The others (edge sides, votes along rays, joining) have no counterpart in scipy or scikit-image.
"""

import subprocess
import sys
import time

import numpy as np
from scipy import ndimage
from scipy.sparse import coo_array
from skimage.feature import hessian_matrix, hessian_matrix_eigvals
from skimage.measure import regionprops_table
from skimage.segmentation import watershed

import volseg
from volseg.cluster.sums import add_links
from volseg.features import filters
from volseg.features.sheets import find_valleys
from volseg.separate.basins import find_basins
from volseg.separate.depth import find_depth, in_voxels
from volseg.separate.fields import Fields
from volseg.separate.graph import build_graph
from volseg.workspace.blocks import BLOCK, Workspace, read, whole


def seconds(function):
    function()
    times = []
    for _ in range(3):
        start = time.process_time()
        function()
        times.append(time.process_time() - start)
    return min(times)


def import_seconds(statement):
    code = f"import time, numpy, numba; start = time.process_time(); {statement}; print(time.process_time() - start)"
    return float(subprocess.check_output([sys.executable, "-c", code]))


def jobs():
    block = volseg.load("sample:grains").array[:BLOCK, :BLOCK, :BLOCK].astype(np.float32)
    grid, workspace, scope = volseg.Grid(block.shape), Workspace(1), volseg.segment(block)._scope
    solid, cubic, smooth = (block > block.mean()).astype(np.uint8), np.ones(3), filters.smooth(block, 0.6)
    fields = Fields(solid, solid * 255, solid, find_depth(solid, grid, workspace))
    density = filters.smooth(in_voxels(fields.depth), 0.8)
    basins = find_basins(lambda box: read(density, box), solid, grid, workspace)
    labels = basins.read(whole(block.shape)).astype(np.uint16)
    table = np.arange(labels.max() + 1, dtype=np.int32)
    pairs = np.column_stack([labels[1:].ravel(), labels[:-1].ravel()])[(labels[1:] != labels[:-1]).ravel()]
    ones = np.ones((len(pairs), 2), np.float32)
    return {
        "Gaussian blur | `ndimage.gaussian_filter`": (
            lambda: filters.smooth(block, 0.6),
            lambda: ndimage.gaussian_filter(block, 0.6, radius=1),
        ),
        "Hessian sheets | `skimage.feature.hessian_matrix_eigvals`": (
            lambda: find_valleys(smooth, cubic, 2.0, 5, 5, -np.inf),
            lambda: hessian_matrix_eigvals(hessian_matrix(block, 0.6, use_gaussian_derivatives=False)),
        ),
        "Depth | `ndimage.distance_transform_edt`": (
            lambda: find_depth(solid, grid, workspace),
            lambda: ndimage.distance_transform_edt(solid),
        ),
        "Basins | `skimage.segmentation.watershed`": (
            lambda: find_basins(lambda box: read(density, box), solid, grid, workspace),
            lambda: watershed(-density, mask=solid, connectivity=3),
        ),
        "Moments and contacts | `skimage.measure.regionprops_table`, moments only": (
            lambda: build_graph(scope, fields, basins, workspace),
            lambda: regionprops_table(labels, density, ("bbox", "moments_weighted")),
        ),
        "Summing links | `sparse.coo_array.tocsr`": (
            lambda: add_links(pairs, ones),
            lambda: [coo_array((column, (pairs.min(axis=1), pairs.max(axis=1)))).tocsr() for column in ones.T],
        ),
        "Relabelling | `np.take`": (lambda: filters.looked_up(table, labels), lambda: table.take(labels)),
    }


def main():
    print("| Kernel | Library | volseg (ms) | Library (ms) | Ratio |\n|---|---|---|---|---|")
    for name, pair in jobs().items():
        ours, theirs = map(seconds, pair)
        print(f"| {name} | {1e3 * ours:.1f} | {1e3 * theirs:.1f} | {theirs / ours:.1f} |", flush=True)
    for statement in ("import scipy.ndimage", "import scipy.sparse", "from skimage.segmentation import watershed"):
        print(f"{statement}: {import_seconds(statement):.2f} s")


if __name__ == "__main__":
    main()
