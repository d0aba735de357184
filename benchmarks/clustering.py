"""The papers' experiments, beside other clusterers. Prints the tables of docs/clustering.md.

    python benchmarks/clustering.py [--picture FILE.png] [--battery]

The public sets are read from $VOLSEG_DATA/points, and left out without it. Fuzzy c-means needs scikit-fuzzy, and
density peaks needs pydpc.
"""

import argparse
import os
import warnings
from collections.abc import Callable
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import numpy as np
from sklearn.cluster import HDBSCAN, KMeans, MeanShift, SpectralClustering, estimate_bandwidth

from volseg.cluster import CentroidLearning, GranularClustering
from volseg.cluster.granules import NORMS
from volseg.metrics import compare

Sets = dict[str, tuple[np.ndarray, np.ndarray]]
"""Samples and true labels by name. True label 0 is noise."""
Method = Callable[[np.ndarray, int], np.ndarray]


def shapes() -> Sets:
    random = np.random.default_rng(0)

    def cloud(count: int, centre: list[float], spread: float) -> np.ndarray:
        return random.normal(centre, spread, (count, len(centre)))

    def curve(angles: np.ndarray, radii: np.ndarray | float, spread: float) -> np.ndarray:
        return np.column_stack([radii * np.cos(angles), radii * np.sin(angles)]) + cloud(len(angles), [0, 0], spread)

    def ring(count: int, radius: float) -> np.ndarray:
        return curve(random.uniform(0, 2 * np.pi, count), radius, 0.15)

    def roll(turn: float) -> np.ndarray:
        angles = np.sqrt(random.uniform(9, 120, 1200))
        return np.column_stack([curve(angles + turn, angles, 0.2), random.uniform(0, 8, 1200)])

    def labelled(*parts: np.ndarray, first: int = 1) -> tuple[np.ndarray, np.ndarray]:
        return np.concatenate(parts), np.repeat(np.arange(len(parts)) + first, [len(part) for part in parts])

    bar, background = random.uniform([-4, -7], [10, -6], (600, 2)), random.uniform([-7, -9], [13, 7], (200, 2))
    return {
        "rings": labelled(cloud(200, [0, 0], 0.4), ring(400, 2.5), ring(600, 4)),
        "swiss rolls": labelled(roll(0), roll(np.pi)),
        "densities": labelled(cloud(400, [0, 0], 0.3), cloud(300, [2, 0], 0.3), cloud(250, [1, 7], 1.8)),
        "noisy shapes": labelled(
            background, ring(700, 4), cloud(300, [0, 0], 0.6), cloud(300, [8, 1], 0.7), bar, first=0
        ),
    }


def public_sets(name: str) -> Sets:
    if "VOLSEG_DATA" not in os.environ:
        print(f"Leaving out the sets of {name}.npz: VOLSEG_DATA is not set.\n")
        return {}
    arrays = np.load(Path(os.environ["VOLSEG_DATA"], "points", f"{name}.npz"))
    stems = [key.removesuffix(".x") for key in arrays if key.endswith(".x")]
    return {stem: (arrays[f"{stem}.x"].astype(float), arrays[f"{stem}.y"]) for stem in stems}


def fuzzy_c_means(samples: np.ndarray, count: int) -> np.ndarray:
    import skfuzzy

    return skfuzzy.cmeans(samples.T, count, 2, 1e-5, 300, seed=0)[1].argmax(axis=0)


def density_peaks(samples: np.ndarray, count: int) -> np.ndarray:
    """In place of a look at the decision graph, the centres are the samples with the largest density times delta."""
    import pydpc

    graph, labels = pydpc.Cluster(np.ascontiguousarray(samples), autoplot=False), np.full(len(samples), -1)
    labels[np.argsort(graph.density * graph.delta)[-count:]] = np.arange(count)
    for sample in graph.order[labels[graph.order] < 0]:
        labels[sample] = labels[graph.neighbour[sample]]
    return labels


def methods() -> dict[str, Method]:
    """Those marked with a star are told the number of clusters."""

    def told(make: Callable) -> Method:
        return lambda samples, count: make(n_clusters=count).fit_predict(samples)

    models: dict[tuple[str, int], CentroidLearning] = {}

    def ours(solver: str, samples: np.ndarray, count: int, *, told: bool) -> np.ndarray:
        if (key := (solver, id(samples))) not in models:
            models[key] = CentroidLearning(solver=solver).fit(samples)
        return models[key].labels_at(count) if told else models[key].labels_

    solvers = ("multilevel", "adaptive", "step")
    return {
        **{solver: partial(ours, solver, told=False) for solver in solvers},
        "HDBSCAN": lambda x, _: HDBSCAN(max(5, len(x) // 100), copy=True).fit_predict(x),
        "mean shift": lambda x, _: MeanShift(
            bandwidth=estimate_bandwidth(x, n_samples=500), seeds=x[:: len(x) // 150]
        ).fit_predict(x),
        **{f"{solver}*": partial(ours, solver, told=True) for solver in solvers},
        **{f"{shape}*": told(partial(GranularClustering, shape=shape)) for shape in NORMS},
        "k-means*": told(partial(KMeans, n_init=10, random_state=0)),
        "spectral*": told(partial(SpectralClustering, affinity="nearest_neighbors", random_state=0)),
        **({"fuzzy c-means*": fuzzy_c_means} if find_spec("skfuzzy") else {}),
        **({"density peaks*": density_peaks} if find_spec("pydpc") else {}),
    }


def print_table(head: list[str], rows: list[list[str]]) -> None:
    print(*("| " + " | ".join(row) + " |" for row in [head, ["---"] * len(head), *rows]), "", sep="\n", flush=True)


def print_agreement(sets: Sets, results: dict[str, dict[str, np.ndarray]], each: bool) -> None:
    """NMI over the samples that are not truly noise. What a method calls noise counts as one cluster."""
    rows, measures = [], ["nmi", "gce", "nvi", "rand"]
    for method, labels in results.items():
        tables = [compare(truth[truth > 0], labels[name][truth > 0]) for name, (_, truth) in sets.items()]
        means = [np.mean([getattr(table, measure) for table in tables]) for measure in measures]
        rows.append([method, *(f"{table.nmi:.2f}" for table in tables if each), *(f"{mean:.3f}" for mean in means)])
    print_table(["", *(sets if each else []), "mean NMI", "GCE", "NVI", "Rand"], rows)


def print_noise(sets: Sets, results: dict[str, dict[str, np.ndarray]]) -> None:
    noisy = {name: truth == 0 for name, (_, truth) in sets.items() if (truth == 0).any()}

    def precision_recall(called: np.ndarray, true: np.ndarray) -> str:
        return f"{true[called].mean():.2f} / {called[true].mean():.2f}" if called.any() else "- / 0.00"

    rows = [
        [method, *(precision_recall(results[method][name] < 0, true) for name, true in noisy.items())]
        for method in ("multilevel", "HDBSCAN")
    ]
    print_table(["precision / recall", *noisy], rows)


def draw(sets: Sets, results: dict[str, dict[str, np.ndarray]], path: Path) -> None:
    import matplotlib.pyplot as plt

    shown = {"multilevel": "CentroidLearning", "HDBSCAN": "HDBSCAN", "hypersphere*": "GranularClustering*"}
    figure, rows = plt.subplots(len(sets), len(shown) + 1, figsize=(11, 2.4 * len(sets)), layout="constrained")
    for (survival, *panels), (name, (samples, _)) in zip(rows, sets.items(), strict=True):
        CentroidLearning().fit(samples).plot_survival(survival).set_title(name, loc="left")
        for panel, (method, title) in zip(panels, shown.items(), strict=True):
            labels = results[method][name]
            colours = np.where(labels[:, None] < 0, (0, 0, 0, 1), plt.colormaps["tab10"](labels % 10))
            panel.scatter(*samples[:, :2].T, s=3, c=colours, linewidths=0)
            panel.set(title=title if survival is rows[0, 0] else "", aspect="equal")
            panel.set_axis_off()
    figure.savefig(path, dpi=90)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--picture", type=Path, help="draw the four shapes into this file")
    parser.add_argument(
        "--battery", action="store_true", help="run the quick methods on the 41 sets of the battery instead"
    )
    options = parser.parse_args()
    warnings.filterwarnings("ignore", "Graph is not fully connected")

    sets, chosen = public_sets("battery") if options.battery else public_sets("paper") | shapes(), methods()
    if not sets:
        return
    if options.battery:
        chosen = {name: chosen[name] for name in ("multilevel", "HDBSCAN", "multilevel*", "k-means*")}
    results = {
        method: {name: run(samples, len(set(truth) - {0})) for name, (samples, truth) in sets.items()}
        for method, run in chosen.items()
    }
    print_agreement(sets, results, each=not options.battery)
    print_noise(sets, results)
    if options.picture and not options.battery:
        draw(shapes(), results, options.picture)


if __name__ == "__main__":
    main()
