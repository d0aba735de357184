"""The one command that makes the weights."""

from pathlib import Path

import click
import torch
from torch.utils.data import DataLoader, default_collate

from training.chance import Chance
from training.examples import Example
from training.export import export
from training.fit import Training
from training.library import Library
from training.network import UNet
from training.recipes import RECIPES

SHOWN_TO_EXPORT = 32
SMALLEST_SIDE = 48
"""On the CPU, bfloat16 gives wrong gradients where a level is only two voxels wide."""
EXISTING = click.Path(exists=True, path_type=Path)


@click.command()
@click.argument("kind", type=click.Choice(list(RECIPES)))
@click.argument("folder", type=click.Path(file_okay=False, path_type=Path))
@click.option("--data", envvar="VOLSEG_DATA", type=EXISTING, help="The real scans and the atlases.")
@click.option("--start", type=EXISTING, help="The .pt file of an earlier run, to go on from.")
@click.option("--steps", default=20_000, show_default=True)
@click.option("--batch", default=4, show_default=True)
@click.option("--side", type=click.IntRange(SMALLEST_SIDE), help="Voxels along a scene, in place of the recipe's.")
@click.option("--skeletons", default=60, show_default=True, help="How many of each kind to make up.")
@click.option("--seed", default=0, show_default=True)
@click.option("--workers", default=0, show_default=True, help="Processes that paint scenes. With 0, the device does.")
def main(
    kind: str,
    folder: Path,
    data: Path | None,
    start: Path | None,
    steps: int,
    batch: int,
    side: int | None,
    skeletons: int,
    seed: int,
    workers: int,
) -> None:
    """Train the network for a KIND of scan, and write it to FOLDER as .onnx and .pt. Run it again to resume."""
    recipe, device = RECIPES[kind], "cuda" if torch.cuda.is_available() else "cpu"
    painter = "cpu" if workers else device
    torch.set_flush_denormal(True)
    torch.backends.cudnn.benchmark = torch.backends.cuda.matmul.allow_tf32 = True
    torch.manual_seed(seed)
    folder.mkdir(parents=True, exist_ok=True)
    library = Library(recipe.shelves(data, seed, skeletons), folder, painter)

    def examples(step: int) -> Example:
        chances = (Chance((seed, step, k), side or recipe.side, painter) for k in range(batch))
        return default_collate([recipe.draw(library, chance) for chance in chances])

    network = UNet(recipe.widths, recipe.outputs)
    if start:
        network.load_state_dict(torch.load(start))
    training, path = Training(network, folder / f"{kind}.checkpoint", device), folder / recipe.weights
    left = range(training.done + 1, steps + 1)
    training.run(DataLoader(left, None, num_workers=workers, collate_fn=examples, pin_memory=painter != device), steps)

    network = training.averaged.cpu()
    torch.save({name: weight.half() for name, weight in network.state_dict().items()}, path.with_suffix(".pt"))
    shown = (recipe.draw(library, Chance((seed, 0, k), SMALLEST_SIDE, painter)) for k in range(SHOWN_TO_EXPORT))
    export(network, (example.image[0].cpu().numpy() for example in shown), path.with_suffix(".onnx"))


if __name__ == "__main__":
    main()
