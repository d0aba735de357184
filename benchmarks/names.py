"""How often bones get their names, and a wrong one, in random poses, sizes and crops: names.py DATA [TRIES]"""

import json
import sys
from collections import Counter
from pathlib import Path

import numpy as np
from scipy import ndimage
from scipy.spatial.transform import Rotation

import volseg
from volseg.anatomy.knees import name_knees
from volseg.anatomy.lattice import UNSEEN, Lattice

UNSEEN_KNEES = ("knee_b", "knee_mri", "knee_t1")
OTHERS = ("hip", "feet", "abdomen", "pelvis_a", "pelvis_b", "spine_mri_a", "spine_mri_b", "spine_mri_c", "engine")
NOT_JUDGED = 255


def rescanned(scan, random, width):
    """The labels turned, perhaps mirrored, resized and on thick slices, in a cube of this width."""
    size, steps = random.uniform(0.8, 1.2), np.array([random.choice([3, 5]), 3, 3])
    shape = (width / steps).astype(int)
    turn = Rotation.random(random_state=random).as_matrix() * random.choice([-1, 1])
    matrix = turn * steps / size / scan.grid.steps[:, None]
    labelled = np.argwhere((scan.array[::2, ::2, ::2] > 0) & (scan.array[::2, ::2, ::2] != NOT_JUDGED))
    offset = 2 * random.choice(labelled) - matrix @ shape / 2
    labels = ndimage.affine_transform(scan.array, matrix, offset, shape, np.int16, 0, "grid-constant", UNSEEN)
    return Lattice(np.where(labels == NOT_JUDGED, 0, labels), volseg.Grid(shape, steps[::-1]))


def main(data, tries=20):
    truths, random = json.loads((data / "scans/names.json").read_text()), np.random.default_rng(0)
    print("| Scans | Field of view | Bones in view | Named rightly | Named wrongly |\n|---|---|---|---|---|")
    for title, names in {"Knees that the model has not seen": UNSEEN_KNEES, "No knee": OTHERS}.items():
        for view, widths in {"A cube of 450 mm": (450, 450), "A cube of 70 to 160 mm": (70, 160)}.items():
            counts = Counter()
            for name in names:
                scan = volseg.load(data / f"scans/{name}.labels.nii.gz")
                for _ in range(tries):
                    lattice = rescanned(scan, random, random.uniform(*widths))
                    bones = np.unique(lattice.labels[lattice.labels > 0]).tolist()
                    counts["bones"] += len(bones)
                    for label, said in name_knees(lattice, dict.fromkeys(bones, "bone")).items():
                        right = name in UNSEEN_KNEES and said == truths[name][str(label)]
                        counts[right] += 1
                        if not right:
                            print(f"{name}: {label} is called {said}", file=sys.stderr)
            print(f"| {title} | {view} | {counts['bones']} | {counts[True]} | {counts[False]} |", flush=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]), *map(int, sys.argv[2:]))
