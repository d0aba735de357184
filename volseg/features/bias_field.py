"""The smooth field of brightness that a receiver coil or beam hardening lays over a scan, and its undoing."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np

from volseg.core.volume import Box
from volseg.features.coarse import Coarse
from volseg.features.corrected import Corrected

DEGREE = 3
"""Of the polynomial that is the bias field's logarithm. A higher one starts to follow the anatomy."""
PAIRS, PAIR_REACH = 60_000, 8
"""So many pairs of cells are compared, at most this many cells apart along each axis."""
SAME_TISSUE = (0.3, 0.3, 0.2, 0.15, 0.1, 0.1, 0.07, 0.07, 0.07, 0.07)
"""For each round of the fit, the log ratio left in a pair beyond which its cells count as different tissues."""
ANATOMICAL = 0.05
"""The deviation of a tissue's own log signal over the body. A bias field no greater than this is left alone."""
STIFFNESS = 1e-4
"""The pull of every coefficient towards 0, for each pair: it holds the bias field level where there is no tissue."""


@dataclass(frozen=True, eq=False)
class BiasCorrected(Corrected):
    """A scan with its signal above `air` divided by a gain."""

    gain: Coarse
    air: float

    def __getitem__(self, box: Box) -> np.ndarray:
        air = np.float32(self.air)
        return (np.asarray(self.array[box], np.float32) - air) / self.gain.on(box) + air


def fit_gain(signal: np.ndarray, even: np.ndarray) -> np.ndarray:
    """The gain at every cell, with a median of 1, from those that lie inside `even` tissue of a positive signal.

    Two cells near each other mostly hold the same tissue, so their ratio is the bias field's. No levels need be known.
    """
    cells, rng = np.argwhere(even), np.random.default_rng(0)
    first = cells[rng.integers(len(cells), size=PAIRS)]
    second = (first + rng.integers(-PAIR_REACH, PAIR_REACH + 1, first.shape)).clip(0, np.array(even.shape) - 1)
    first, second = (ends[even[tuple(second.T)]].T for ends in (first, second))

    ratios = np.log(signal[tuple(first)] / signal[tuple(second)])
    field = fit_ratios(first, second, ratios, even.shape, DEGREE, SAME_TISSUE)
    field *= max(0.0, 1 - ANATOMICAL**2 / (field[even].var() + 1e-12))
    seen = field[even]
    return np.exp(field.clip(seen.min(), seen.max()) - np.median(seen)).astype(np.float32)


def fit_ratios(
    first: np.ndarray,
    second: np.ndarray,
    ratios: np.ndarray,
    shape: Sequence[int],
    degree: int,
    tolerances: Sequence[float],
) -> np.ndarray:
    """The polynomial, at every cell, whose differences best match the log `ratios` of most pairs of cells (3, n)."""
    powers = np.array([p for p in product(range(degree + 1), repeat=3) if 0 < sum(p) <= degree])
    z, y, x = (np.linspace(-1, 1, n)[:, None] ** powers[:, axis] for axis, n in enumerate(shape))
    terms = z[first[0]] * y[first[1]] * x[first[2]] - z[second[0]] * y[second[1]] * x[second[2]]
    coefficients = np.zeros(len(powers))
    for tolerance in tolerances:
        weights = (1 + ((ratios - terms @ coefficients) / tolerance) ** 2) ** -2
        pull = STIFFNESS * (weights.sum() + 1) * np.eye(len(powers))
        coefficients = np.linalg.solve((terms.T * weights) @ terms + pull, (terms.T * weights) @ ratios)
    return (z[:, None] * y * coefficients) @ x.T
