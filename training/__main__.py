"""The one command that makes the weights."""

from pathlib import Path

import click
import torch

from training.chance import Chance
from training.export import export
from training.fit import fit
from training.library import build, draw

SHOWN_TO_EXPORT = 32
EXISTING = click.Path(exists=True, path_type=Path)


@click.command()
@click.argument("folder", type=click.Path(file_okay=False, path_type=Path))
@click.option("--data", envvar="VOLSEG_DATA", type=EXISTING, help="The real scans and the atlases.")
@click.option("--start", type=EXISTING, help="The bone.pt of an earlier run, to go on from.")
@click.option("--steps", default=36_000, show_default=True)
@click.option("--skeletons", default=60, show_default=True, help="How many of each kind to make up.")
@click.option("--seed", default=0, show_default=True)
@click.option("--threads", default=1, show_default=True)
def main(
    folder: Path, data: Path | None, start: Path | None, steps: int, skeletons: int, seed: int, threads: int
) -> None:
    """Train the network for bone in CT, and write bone.onnx and bone.pt in FOLDER. Run it again to resume."""
    torch.set_num_threads(threads)
    torch.set_flush_denormal(True)
    folder.mkdir(parents=True, exist_ok=True)
    library = build(data, folder, seed, skeletons)
    network = fit(library, folder / "checkpoint.pt", steps, seed, start)
    torch.save({name: weight.half() for name, weight in network.state_dict().items()}, folder / "bone.pt")
    export(network, (draw(library, Chance(seed, 0, k)).image for k in range(SHOWN_TO_EXPORT)), folder / "bone.onnx")


if __name__ == "__main__":
    main()
