"""Every skeleton, built once and kept on disk, and the odds of drawing each."""

import pickle
from collections.abc import Callable, Iterable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch

from training.chance import Chance
from training.skeletons import Skeleton


class Source(NamedTuple):
    """How to make a skeleton, the name that it is kept under, and how often it is drawn from its shelf."""

    name: str
    make: Callable[[], Skeleton]
    weight: float = 1.0


class Shelf(NamedTuple):
    """Skeletons of one kind, their share of all examples, and whether their own scans are used."""

    sources: list[Source]
    share: float
    real: bool = False


def many(make: Callable[[np.random.Generator], Skeleton], seed: int, count: int) -> list[Source]:
    generators = (np.random.default_rng([seed, k]) for k in range(count))
    return [Source(f"{make.__name__}-{seed}-{k}", partial(make, rng)) for k, rng in enumerate(generators)]


class Library:
    """The skeletons of some shelves, on a device. Those that are not yet in `folder` are made."""

    def __init__(self, shelves: Iterable[Shelf], folder: Path, device: str = "cpu") -> None:
        self.shelves = [shelf for shelf in shelves if shelf.sources]
        paths = {folder / f"{each.name}.pickle": each.make for shelf in self.shelves for each in shelf.sources}
        missing = [(path, make) for path, make in paths.items() if not path.exists()]
        with ProcessPoolExecutor(mp_context=get_context("spawn")) as pool:
            list(pool.map(_keep, missing))
        self.skeletons = {path.stem: pickle.loads(path.read_bytes()).to(device).to(torch.float32) for path in paths}

    def draw(self, chance: Chance, shelf: Shelf | None = None) -> tuple[Skeleton, bool]:
        """A skeleton, and whether to use its own scan."""
        shelf = shelf or self.shelves[chance.pick([shelf.share for shelf in self.shelves])]
        source = shelf.sources[chance.pick([source.weight for source in shelf.sources])]
        return self.skeletons[source.name], shelf.real


def _keep(job: tuple[Path, Callable[[], Skeleton]]) -> None:
    path, make = job
    torch.set_num_threads(1)
    path.with_suffix(".part").write_bytes(pickle.dumps(make().to(torch.float16)))
    path.with_suffix(".part").replace(path)
