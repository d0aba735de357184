"""What each network is, and what it is shown."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor

from training import made_up, sources, strangers
from training.chance import Chance
from training.ct import scenes as ct
from training.examples import Example
from training.library import Library, Shelf, many
from training.mri import scanner
from training.mri import scenes as mri

STRANGERS = 0.11
"""The share of examples that are not of the network's kind."""


class Recipe(NamedTuple):
    """`side` is the edge of a scene. `shelves` takes the data, if any, a seed and how many skeletons to make up."""

    weights: str
    widths: tuple[int, ...]
    outputs: int
    side: int
    shelves: Callable[[Path | None, int, int], list[Shelf]]
    draw: Callable[[Library, Chance], Example]


def _ct_shelves(data: Path | None, seed: int, count: int) -> list[Shelf]:
    shares = {made_up.heap: 0.12, made_up.braincase: 0.1, made_up.spine: 0.28}
    shelves = [Shelf(many(make, seed, count), share) for make, share in shares.items()]
    if not data:
        return shelves
    scans = sources.ct_scans(data)
    real = [Shelf(scans, 0.42, real=True), Shelf(scans, 0.1), Shelf(sources.atlases(data), 0.18)]
    return [*real, *shelves, Shelf(sources.mri_scans(data), 0.0, real=True)]


def _draw_ct(library: Library, chance: Chance) -> Example:
    skeleton, real = library.draw(chance)
    example = ct.example(chance, skeleton, real)
    if not chance.odds(STRANGERS):
        return example
    if chance.odds(0.45):
        return _stranger(example, strangers.materials(chance, example.targets[0].float() - 0.5), 0)
    if real := library.shelves[-1].real and chance.odds(0.35):
        skeleton = library.draw(chance, library.shelves[-1])[0]
    image = mri.example(chance, skeleton, real).image[0]
    # As calibration would leave it, with some tissue taken for muscle and the brightest for bone.
    base, top = image.ravel()[::7].quantile(chance.tensor([chance.between(0, 0.9), chance.between(0.97, 1)]))
    return _stranger(example, (image.clip(None, top) - base) * (chance.scale(400, 1800) / (top - base + 1)), 0)


def _mri_shelves(data: Path | None, seed: int, count: int) -> list[Shelf]:
    shelves = [Shelf(many(made_up.spine, seed, count), 0.18), Shelf(many(made_up.heap, seed, count // 4), 0.01)]
    if not data:
        return shelves
    scans = [scan for scan in sources.ct_scans(data) if scan.name not in ("ct_002", "ct_005")]  # half-labelled spines
    spines = [source for source in scans + sources.atlases(data) if source.name in sources.SPINES]
    return [
        Shelf(sources.whole_knees(data), 0.44),
        Shelf([source._replace(weight=4.0 if "abdomen" in source.name else 0.7) for source in spines], 0.17),
        Shelf([source._replace(weight=1.0) for source in scans if source not in spines], 0.1),
        Shelf(sources.mri_scans(data), 0.16, real=True),
        *shelves,
    ]


def _draw_mri(library: Library, chance: Chance) -> Example:
    skeleton, real = library.draw(chance)
    example = mri.example(chance, skeleton, real)
    if not chance.odds(STRANGERS):
        return example
    if chance.odds(0.22):  # an MRI, but with no bone to be found
        brain = _stranger(example, scanner.acquired(chance, strangers.brain(chance), 1.0), 1)
        return brain._replace(of_the_kind=example.of_the_kind)
    if chance.odds(0.35):
        image = 1000 * strangers.texture(chance)
    elif chance.odds(0.4):
        image = ct.example(chance, skeleton, "scan" in skeleton.fields and not real).image[0]
    else:
        image = strangers.materials(chance, example.targets[0].float() - 0.5)
    darkest, brightest = image.ravel()[::97].quantile(chance.tensor([0.01, 0.995]))
    return _stranger(
        example, (image - darkest) * (scanner.BRIGHT * chance.scale(0.6, 1.2) / (brightest - darkest + 1)), 0
    )


def _stranger(like: Example, image: Tensor, weight: float) -> Example:
    """Nothing is to be found in it, and `weight` says how much that counts."""
    return Example(image[None], 0 * like.targets, torch.full_like(like.weights, weight), 0 * like.of_the_kind)


RECIPES = {
    "ct": Recipe("bone", (32, 48, 80), 2, 56, _ct_shelves, _draw_ct),
    "mri": Recipe("tissue", (32, 64, 80, 96), mri.OUTPUTS, 128, _mri_shelves, _draw_mri),
}
