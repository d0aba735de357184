"""What each part of the method earns: quality with that part taken out, as a table for docs/method.md.

    VOLSEG_DATA=... python benchmarks/ablation.py [CASE ...]

A case is a labelled scan, or a phantom and its seed. The scans and the scoring script lie in $VOLSEG_DATA.
`map` is a network's map of cells, given as `--probability`.
"""

import argparse
import os
import sys
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree
from volseg_samples import fibres

import volseg
from volseg.separate import hierarchy, similarity
from volseg.separate.cuts import Cuts

CASES = ("engine", "beads:11", "grains:11", "assembly:11", "fibres:11", "map:11", "knee_a", "feet", "knee_mri")
CONSTANTS = np.arange(0, 3.1, 0.5)


class Without:
    """Evidence with some of its cues, or of its prior, replaced."""

    def __init__(self, evidence, prior=None, **cues):
        self.evidence, self.replaced = evidence, cues
        self.volume, self.materials = evidence.volume, evidence.materials
        self.prior = replace(evidence.prior, **prior or {})

    def cues(self, box, wanted):
        return self.evidence.cues(box, wanted)._replace(**self.replaced)


@contextmanager
def constant_similarity():
    with (
        patch.object(similarity, "within_body", lambda depth, *_: np.ones_like(depth)),
        patch.object(similarity, "across_faces", lambda first, *_: np.ones(len(first))),
        patch.object(hierarchy, "of_centroids", lambda pairs, *_: np.ones(len(pairs))),
    ):
        yield


def map_of_cells(seed, side=96):
    """The probabilities and labels of a ball of cells, between which the map only dips to 0.55, over about 7 voxels."""
    random, places = np.random.default_rng(seed), np.moveaxis(np.indices((side,) * 3), 0, -1) - side / 2
    centres = 22 * (np.argwhere(np.ones((5, 5, 5))) - 2 + random.uniform(-0.3, 0.3, (125, 3)))
    centres = centres[np.linalg.norm(centres, axis=1) < 38]
    distances, cells = KDTree(centres).query(places, 2)
    to_wall = np.diff(distances**2)[..., 0] / (2 * np.linalg.norm(np.diff(centres[cells], axis=-2)[..., 0, :], axis=-1))
    inside = np.linalg.norm(places, axis=-1) < 45
    chance = ndimage.gaussian_filter(inside * (1 - 0.45 * np.exp(-(to_wall**2) / 18)), 0.7)
    return (chance + random.normal(0, 0.03, chance.shape)).clip(0, 1), (cells[..., 0] + 1) * inside


def ablated(scan, quality, **options):
    """The quality of one scan under each change, and at each constant cut."""
    full = volseg.segment(scan, **options)
    separation, row = full._cuts.separation, {"volseg": quality(full.labels)}
    evidence = separation.scope.evidence
    changes = {
        "Similarity constant": (constant_similarity(), evidence, (1, 1, 1)),
        "No nearness": (nullcontext(), Without(evidence, nearness=0.0), (1, 1, 1)),
        "No probability": (nullcontext(), Without(evidence, probability=1.0), (1, 1, 1)),
        "No intensity": (nullcontext(), Without(evidence, {"contrast": np.inf}), (1, 1, 1)),
        "No orientation": (nullcontext(), Without(evidence, {"oriented": False}), (1, 1, 1)),
        "No position": (nullcontext(), evidence, (1, 1, 0)),
    }
    for name, (context, changed, weights) in changes.items():
        with context:
            row[name] = quality(volseg.segment(scan, evidence=changed, weights=weights).labels)

    scored, at_constants = {full._cut.labels.tobytes(): row["volseg"]}, []
    for cut in CONSTANTS:
        with patch.object(hierarchy, "_surviving", lambda tree, *_, cut=cut: np.full(tree.leaves, cut)):
            result = volseg.Segmentation(full._run, Cuts(separation, None), volseg.Seeds())
        if (key := result._cut.labels.tobytes()) not in scored:
            scored[key] = quality(result.labels)
        at_constants.append(scored[key])
    return row, at_constants


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("cases", nargs="*", default=CASES)
    cases, data = parser.parse_args().cases, Path(os.environ["VOLSEG_DATA"])
    sys.path.insert(0, str(data / "judge"))
    from score import score
    from separation import PARTLY_LABELLED, files

    rows, constants = [], []
    for case in cases:
        (kind, _, seed), options = case.partition(":"), {}
        if kind == "map":
            options["probability"], labels = map_of_cells(int(seed))
            scan, reference = (
                volseg.Volume(each, volseg.Grid(labels.shape)) for each in (options["probability"], labels)
            )
        elif kind == "fibres":
            phantom = fibres.simulate(int(seed))
            scan, reference = phantom.volume, volseg.Volume(phantom.labels, phantom.grid)
        else:
            scan, reference = map(volseg.load, files(case, data / "scans"))

        def quality(labels, truth=reference.array, strays_count=not case.startswith(PARTLY_LABELLED)):  # noqa: B008
            return score(truth, labels.astype("i4"), strays_count).quality

        row, at_constants = ablated(scan, quality, **options)
        rows.append(row)
        constants.append(at_constants)
        print(case, *row.values(), "|", *at_constants, file=sys.stderr, flush=True)

    best = np.mean(constants, axis=0).argmax()
    table = {name: [row[name] for row in rows] for name in rows[0]}
    table[f"Best constant cut ({CONSTANTS[best]:g})"] = np.array(constants)[:, best]
    print("| | " + " | ".join(cases) + " | Mean |\n|" + "---|" * (len(cases) + 2))
    for name, qualities in table.items():
        print(f"| {name} | " + " | ".join(f"{value:.3f}" for value in (*qualities, np.mean(qualities))) + " |")


if __name__ == "__main__":
    main()
