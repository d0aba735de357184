"""Examples of MRI: a cube cut from a real scan, or from a skeleton that is painted in a random contrast."""

import numpy as np
import torch
from torch import Tensor

from training.chance import Chance, step
from training.examples import REACH, Example, centre, ended, meeting
from training.mri import tissues
from training.mri.knees import PLATES
from training.mri.scanner import acquired, combined, recoloured
from training.sampling import placed, sampled
from training.scanner import resolved
from training.skeletons import FAR, NOT_JUDGED, Skeleton

OUTPUTS = 2 + len(PLATES) + 1
"""Bone and nearness; each plate of cartilage; the menisci."""
NEARNESS = (1.0, 0.6, 0.15)
THIN = 4.0
"""How much more an error counts in and beside cartilage, of which there is little."""


def example(chance: Chance, skeleton: Skeleton, real: bool) -> Example:
    """With `real`, from the skeleton's own scan."""
    voxel = chance.scale(0.75, 1.3) if chance.odds(0.85) else chance.scale(1.3, 2.0)
    middle = centre(chance, skeleton, {"cartilage": 1.3, "joint": 0.45, "bone": 0.55})
    margin = np.minimum(0.33 * chance.side * voxel / skeleton.step, np.divide(skeleton.shape, 2))
    middle = middle.clip(margin, skeleton.shape - margin)  # nothing is learnt beyond the skeleton's box
    places = placed(chance, middle, voxel / skeleton.step, skeleton.shape, {10: 1.6, 25: 5})
    canvas = tissues.Canvas(chance, skeleton, places, voxel, tissues.draw_signals(chance))
    nearest = sampled(skeleton.fields["nearest"], places, "nearest")
    judged = (places.abs().amax(-1) <= 1) & (nearest != NOT_JUDGED)
    depth, thin = (-canvas["first"], []) if real else _painted(canvas)
    if real:
        image = recoloured(chance, canvas["scan"])
    else:
        image = combined(chance, canvas.water, canvas.fat) / max(canvas.signals)
    image = acquired(chance, image, voxel, real)
    for axis, odds in enumerate((0.2, 0.15, 0.7 if "disc" in canvas else 0.35)):
        if chance.odds(odds):
            image, scanned = ended(chance, image, axis, both=axis == 2 and chance.odds(0.6))
            judged = judged * scanned
            if chance.odds(0.5):  # the last rows are dim, and perhaps there is nothing beyond them
                fading = resolved(chance, scanned.expand(image.shape), axis, 1, chance.scale(0.5, 4))
                image = image * (2 * fading - 1).clip(chance.either(0, chance.between(0, 0.6)))

    shown = (depth + canvas["first"] - canvas["shown"] if "shown" in canvas else depth) / voxel
    nearness, judged = meeting(shown, nearest, NEARNESS), judged.float()
    beside = shown > -REACH
    if "disc" in canvas:  # a false bridge round a disc must cross a sheet too
        between = (
            step(5 - canvas["disc"]) * step(3 - (canvas["second"] - canvas["first"])) * (canvas["second"] < FAR - 1)
        )
        nearness, beside = torch.maximum(nearness, between * step(-shown)), beside | (canvas["column"] < 6)
    outputs = [
        (step(shown), judged * (1 + nearness + (abs(shown) < 1.5) * (0.0 if real else 1.0))),
        (nearness, judged * beside * (2 + 3 * nearness)),
        *((share, judged * (1 + THIN * (canvas["first"] < 6) + 2 * THIN * share)) for share in thin),
    ]
    # Only knees that were put together have their cartilage labelled.
    unknown = (canvas["first"] < 8) * float("unlabelled knee" in canvas)
    outputs += [(torch.zeros_like(image), judged * (1 - unknown) * (1 + 0.5 * THIN * (canvas["first"] < 6)))] * (
        OUTPUTS - len(outputs)
    )
    axes = chance.rng.permutation(3).tolist()
    return Example.of(image.permute(axes), *((a.permute(axes), b.permute(axes)) for a, b in outputs))


def _painted(canvas: tissues.Canvas) -> tuple[Tensor, list[Tensor]]:
    """Gives the depth in bone, and in a knee the shares of cartilage and meniscus."""
    chance, first, second, thin = canvas.chance, canvas["first"], canvas["second"], []
    growth = chance.between(-0.2, 0.4) + chance.field(2.5, chance.between(0, 0.25))
    gap = canvas.varied(chance.scale(1, 3), 10, 0.3)
    if "meniscus" in canvas:
        gap = gap + chance.between(0.5, 3.5) * step((6 - canvas["femoral"]) / 4)
    depth = torch.minimum(growth - first, (second - first - gap) / 2 + (first > 3) * FAR)
    tissues.flesh(canvas)
    tissues.joints(canvas, depth)
    covered = step((8 - first.clip(0) - second.clip(0)) / 3)
    if "meniscus" in canvas:
        thin = tissues.knee(canvas, depth)
        covered = step((5 - torch.stack([canvas[name] for name in PLATES]).amin(0)) / 3)
    if "disc" in canvas:
        tissues.spine(canvas)
    tissues.bone(canvas, depth, covered)
    return depth, thin
