"""Quality on the phantom of crossing fibres, with and without orientation, beside the tuned watershed.

    VOLSEG_DATA=... python benchmarks/fibres.py [--seeds 11 12 13] [--pressed 0.75]

The scoring script and the peers lie in $VOLSEG_DATA.
"""

import argparse
import os
import sys
import tempfile
from pathlib import Path

from ablation import Without
from volseg_samples import fibres

import volseg


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--seeds", nargs="+", type=int, default=[11, 12, 13])
    parser.add_argument("--pressed", type=float, default=0.75)
    args = parser.parse_args()
    sys.path.insert(0, str(Path(os.environ["VOLSEG_DATA"]) / "judge"))
    from score import score
    from separation import write
    from tuned_peer import best

    print("| Seed | Fibres | Tuned peer | Without orientation | volseg |\n|---|---|---|---|---|")
    for seed in args.seeds:
        phantom = fibres.simulate(seed, pressed=args.pressed)
        full = volseg.segment(phantom.volume)
        plain = Without(full._cuts.separation.scope.evidence, {"oriented": False})
        results = volseg.segment(phantom.volume, evidence=plain), full
        with tempfile.TemporaryDirectory() as folder:
            write(phantom.volume.array, (1, 1, 1), f"{folder}/fibres.nii.gz")
            write(phantom.labels, (1, 1, 1), f"{folder}/fibres.labels.nii.gz")
            qualities = [best("fibres", Path(folder))[0]]
        qualities += [score(phantom.labels, result.labels.astype("i4"), True).quality for result in results]
        print(f"| {seed} | {len(phantom)} | " + " | ".join(f"{each:.3f}" for each in qualities) + " |", flush=True)


if __name__ == "__main__":
    main()
