"""Time and memory of `CentroidLearning` beside fast_hdbscan, both at their defaults, on 20 Gaussian clouds in 3-D.

pip install fast_hdbscan
python benchmarks/clustering_speed.py [SAMPLES ...]
"""

import math
import multiprocessing
import resource
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from importlib import import_module

from sklearn.datasets import make_blobs

from volseg.metrics import compare

ESTIMATORS = [("volseg.cluster", "CentroidLearning"), ("fast_hdbscan", "HDBSCAN")]


def measure(module: str, name: str, count: int) -> str:
    estimator = getattr(import_module(module), name)
    samples, truth = make_blobs(count, 3, centers=20, center_box=(-30, 30), random_state=0)
    estimator().fit(samples[:3000])  # compiles
    wall, cpu = time.perf_counter(), time.process_time()
    labels = estimator().fit_predict(samples)
    wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    figures = [wall, cpu, cpu / (count * math.log2(count)) * 1e6, peak / 1e9, compare(truth, labels).nmi]
    return f"| {module} | {count:,} | " + " | ".join(f"{figure:.2f}" for figure in figures) + " |"


def main() -> None:
    print("| | samples | wall s | CPU s | CPU us / (n log2 n) | peak GB | NMI |\n" + "|---" * 7 + "|")
    # A fresh process for each run, so that the peak memory is its own.
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as pool:
        for count in map(int, sys.argv[1:] or [10**4, 10**5, 10**6]):
            for module, name in ESTIMATORS:
                print(pool.submit(measure, module, name, count).result(), flush=True)


if __name__ == "__main__":
    main()
