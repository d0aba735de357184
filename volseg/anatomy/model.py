"""The mean knee, as training/knee_model.py makes it."""

from __future__ import annotations

from functools import cache
from importlib.resources import files
from typing import NamedTuple

import numpy as np

from volseg.anatomy.shapes import Shape

BONES = ("femur", "tibia", "patella", "fibula")


class Model(NamedTuple):
    """A straight left knee. The origin is the middle of the axis of flexion; x runs outwards, y backwards and z up."""

    bones: dict[str, Shape]
    centres: dict[str, np.ndarray]
    """Of the cartilages and menisci."""


@cache
def mean_knee() -> Model:
    with (files("volseg.anatomy") / "knee.npz").open("rb") as file, np.load(file) as saved:
        step, unit = float(saved["step"]), float(saved["unit"])
        bones = {name: Shape(saved[name] * unit, saved[f"{name} corner"], step) for name in BONES}
        return Model(bones, {name: saved[name] for name in saved if name.endswith(("cartilage", "meniscus"))})
