"""Time each measure beside its peer, on lattices of 10 and of 20,000 touching balls, and say how far they agree.

    pip install localthickness porespy
    python benchmarks/measures.py [--cpu] [--side 192] [--contents 10 20000] [JOB ...]

Each of our times starts from labels and scan alone, though a table shares most of its passes between columns.
"""

import argparse
import time

import localthickness
import numpy as np
import porespy
import SimpleITK as sitk
from growth import scanned
from scipy import ndimage

from volseg import LabelMap

porespy.settings.tqdm["disable"], porespy.settings.loglevel = True, 50


def itk(measure, feret=False):
    def peer(labelmap):
        shapes = sitk.LabelShapeStatisticsImageFilter()
        shapes.SetComputeFeretDiameter(feret)
        shapes.Execute(labelmap.grid.to_sitk(labelmap.labels))
        return [getattr(shapes, measure)(label) for label in shapes.GetLabels()]

    return peer


def solid(function):
    """These peers know one phase and no labels, so touching balls are one body to them; they give radii."""
    return lambda labelmap: 2 * function(labelmap.labels > 0)[labelmap.labels > 0]


def throats(labelmap):
    return porespy.networks.regions_to_network(labelmap.labels.astype(int))["throat.cross_sectional_area"]


def column(name):
    return lambda labelmap: labelmap.table()[name]


JOBS = {
    "area": (column("surface_area"), {"SimpleITK": itk("GetPerimeter")}),
    "length": (column("length"), {"SimpleITK": itk("GetFeretDiameter", feret=True)}),
    "thickness": (
        column("thickness_median"),
        {"localthickness": solid(localthickness.local_thickness), "PoreSpy": solid(porespy.filters.local_thickness)},
    ),
    "contacts": (lambda labelmap: labelmap.contacts()["area"], {"PoreSpy": throats}),
    "voids": (column("voids"), {"scipy": lambda m: (ndimage.binary_fill_holes(m.labels > 0) > (m.labels > 0)).sum()}),
    "summary": (lambda labelmap: labelmap.summary()["porosity"], {}),
    "table": (lambda labelmap: dict(labelmap.table())["voxels"], {}),
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("jobs", nargs="*", default=list(JOBS))
    parser.add_argument("--side", type=int, default=192)
    parser.add_argument("--contents", nargs="+", default=["10", "20000"])
    parser.add_argument("--cpu", action="store_true", help="count CPU time, for a busy machine")
    args = parser.parse_args()
    clock, small = time.process_time if args.cpu else time.perf_counter, scanned(32, "8")
    print("structures | job | who | seconds | median value")
    for content in args.contents:
        large = scanned(args.side, content)
        for job in args.jobs:
            for who, function in {"volseg": JOBS[job][0], **JOBS[job][1]}.items():
                function(LabelMap(*small))
                labelmap, start = LabelMap(*large), clock()
                values = function(labelmap)
                print(f"{content} | {job} | {who} | {clock() - start:.2f} | {np.nanmedian(values):.4g}", flush=True)
