"""How many of the wrong structures are among the most doubtful fifth.

    python benchmarks/doubt.py [NAME ...]

It takes every NAME.nii.gz in $VOLSEG_DATA/scans that has a NAME.labels.nii.gz, but for MRI, whose references leave
tissue out. A structure is wrong unless it overlaps one of the reference by more than half of their union. 255 in a
reference marks what is not judged, and structures that lie mostly there do not count.
"""

import os
import sys
from pathlib import Path

import numpy as np

import volseg
from volseg.metrics import compare
from volseg.viewer.doubt import doubts

NOT_JUDGED = 255


def judged(result: volseg.Segmentation, reference: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each structure, whether it counts and whether it is wrong."""
    pairs = compare(result.labels, reference)
    known = pairs.second != NOT_JUDGED
    ours, theirs, shared = pairs.first[known].astype(int), pairs.second[known].astype(int), pairs.counts[known]
    sizes = np.bincount(ours, shared, len(result) + 1)
    matches = (theirs > 0) & (shared > (sizes[ours] + np.bincount(theirs, shared)[theirs] - shared) / 2)
    return 2 * sizes[1:] > [s.voxels for s in result.structures], ~np.isin(np.arange(len(result)) + 1, ours[matches])


def main() -> None:
    folder = Path(os.environ["VOLSEG_DATA"], "scans")
    names = sys.argv[1:] or sorted(path.name.split(".")[0] for path in folder.glob("*.labels.nii.gz"))
    found = []
    for name in (name for name in names if "mri" not in name and "_t1" not in name):
        result = volseg.segment(folder / f"{name}.nii.gz")
        counts, wrong = judged(result, volseg.load_labels(folder / f"{name}.labels.nii.gz", result.volume).labels)
        survivals = np.array([structure.survival for structure in result.structures])
        found.append(np.column_stack([wrong, doubts(result), -survivals])[counts])
        print(f"{name}: {wrong[counts].sum()} of {counts.sum()} wrong", flush=True)
    for title, groups in (("of each scan", found), ("of all scans together", [np.concatenate(found)])):
        for column, score in ((1, "doubt"), (2, "survival alone")):
            fifths = [rows[np.argsort(-rows[:, column], kind="stable")[: round(len(rows) / 5)], 0] for rows in groups]
            hits, total = np.concatenate(fifths), sum(rows[:, 0].sum() for rows in groups)
            print(f"The fifth {title}, by {score}: {len(hits)} structures, {hits.sum():.0f} of the {total:.0f} wrong")


if __name__ == "__main__":
    main()
