"""Every skeleton, built once and kept on disk, and the odds of drawing each."""

import pickle
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from training import made_up, sources, strangers
from training.chance import Chance
from training.scenes import Example, example
from training.skeletons import Skeleton

Weighted = list[tuple[Skeleton, float]]
STRANGERS = 0.07
"""The share of examples that are no CT of bone."""


class Shelf(NamedTuple):
    """Skeletons of one kind, their share of all examples, and whether their own scans are used."""

    skeletons: Weighted
    share: float
    real: bool = False


class Library(NamedTuple):
    """`mri` holds scans with their voxel sizes."""

    shelves: list[Shelf]
    mri: list[tuple[np.ndarray, np.ndarray]]


def build(data: Path | None, folder: Path, seed: int, count: int) -> Library:
    """`count` made-up skeletons of each kind, and with `data` the real scans and the atlases."""

    def kept(name: str, make: Callable[[], Iterable[tuple[Skeleton, float]]]) -> Weighted:
        if not (path := folder / f"{name}.pickle").exists():
            path.with_suffix(".part").write_bytes(pickle.dumps(list(make())))
            path.with_suffix(".part").replace(path)
        return pickle.loads(path.read_bytes())

    def many(make: Callable[[np.random.Generator], Skeleton]) -> Weighted:
        name = f"{make.__name__}-{seed}-{count}"
        return kept(name, lambda: ((make(np.random.default_rng([seed, k])), 1.0) for k in range(count)))

    shelves = [Shelf(many(made_up.heap), 0.17), Shelf(many(made_up.braincase), 0.025), Shelf(many(made_up.spine), 0.2)]
    if data:
        scans, atlases = (
            kept("scans", lambda: sources.labelled_scans(data)),
            kept("atlases", lambda: sources.atlases(data)),
        )
        shelves += [Shelf(scans, 0.45, real=True), Shelf(scans, 0.12), Shelf(atlases, 0.11)]
    return Library(shelves, sources.mri_scans(data) if data else [])


def draw(library: Library, chance: Chance) -> Example:
    shelf = library.shelves[chance.pick([shelf.share for shelf in library.shelves])]
    skeleton, _ = shelf.skeletons[chance.pick([weight for _, weight in shelf.skeletons])]
    bones = example(chance, skeleton, shelf.real)
    if not chance.odds(STRANGERS):
        return bones
    if library.mri and chance.odds(0.35):
        image = strangers.mri(chance, *library.mri[chance.rng.integers(len(library.mri))])
    else:
        image = strangers.materials(chance, bones.share - 0.5)
    return Example(image, *np.zeros((4, *image.shape), np.float32))
