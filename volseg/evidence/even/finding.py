"""What a scan of even materials is made of, measured from its subsample."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from volseg.core.volume import Volume
from volseg.evidence.even.end_slices import even_ends
from volseg.evidence.even.fringes import without_fringes
from volseg.evidence.even.levels import edge_width, find_levels
from volseg.evidence.even.materials import EvenMaterials, nearest_level
from volseg.evidence.even.rings import without_rings
from volseg.evidence.even.shading import without_shading
from volseg.evidence.even.tubes import without_tube
from volseg.evidence.protocol import Material
from volseg.features.samples import SMOOTHING
from volseg.features.subsample import Subsample, take_subsample
from volseg.workspace.blocks import Workspace

SMOOTHINGS = (SMOOTHING, 1.0, 1.6)
"""Blurs, in voxels, that are tried until the noise is low enough."""
LEAST_CONTRAST_TO_NOISE = 8.0
SHARP_EDGE, SOFTEST = 3.3, 3.0
"""Voxels over which an edge of a sharp scan rises, and the most times that which is allowed for."""
MOST_VALUES, THRESHOLDED_SMOOTHING = 8, 1.05
"""A scan of so few values has been thresholded. This blur gives its creases the look that a scanner's would."""
SURROUNDS = 0.85
"""A material that holds this share of the scan's border is the medium round the specimen."""
STANDS_OUT = 8.0
"""Noise levels by which specks too small to have a level of their own must differ from the background."""
CORRECTIONS = (
    (without_rings, "Ring artefacts were taken out before materials were chosen."),
    (without_tube, "A tube round the specimen was left out. A range of intensities still reaches it."),
    (even_ends, "Over-bright end slices were evened before materials were chosen."),
    (without_shading, "Shading, as from beam hardening, was evened before materials were chosen."),
)
"""Each returns the same volume if it finds nothing to undo."""


class Trial(NamedTuple):
    """The levels and the noise that a subsample shows at one blur."""

    smoothing: float
    subsample: Subsample
    levels: np.ndarray
    noise: float


def trials(volume: Volume, first: Subsample, workspace: Workspace) -> Iterator[Trial]:
    """Ever stronger blurs, until the materials stand out of the noise. `first` is the subsample at the least."""
    for smoothing in SMOOTHINGS:
        subsample = first if smoothing == SMOOTHING else take_subsample(volume, smoothing, workspace)
        yield (trial := Trial(smoothing, subsample, *find_levels(subsample)))
        if len(trial.levels) > 1 and np.diff(trial.levels).min() > LEAST_CONTRAST_TO_NOISE * trial.noise:
            return


def find_materials(volume: Volume, first: Subsample, last: Trial, workspace: Workspace) -> EvenMaterials:
    """The evidence, from the last of the `trials`."""
    thresholded = len(values := _few_values(first)) > 1
    notes: list[str] = []
    for undo, note in () if thresholded else CORRECTIONS:
        if len(last.levels) > 1 and (corrected := undo(volume, last.subsample, last.levels, workspace)) is not volume:
            before = None if corrected.array is volume.array else first  # a tube changes only what counts as data
            volume, first = corrected, take_subsample(corrected, SMOOTHING, workspace, before)
            *_, last = trials(volume, first, workspace)
            notes.append(note)
    smoothing, subsample, levels, noise = last
    if thresholded:
        smoothing, subsample, levels, noise = THRESHOLDED_SMOOTHING, first, values, 0.0
    elif len(levels) == 1:
        smoothing, subsample, levels = SMOOTHING, first, _with_specks(first)
    elif len(real := without_fringes(volume, levels)) < len(levels):
        levels = real
        notes.append("The fringes along edges were taken for phase contrast, and for no material.")
    background = _background(subsample, levels)
    materials = tuple(
        Material(f"material {k}", level, structure=k > background) for k, level in enumerate(levels.tolist())
    )
    if thresholded:
        return EvenMaterials(volume, materials, smoothing, thresholded=True)
    softness = float(np.clip(edge_width(subsample, levels) / SHARP_EDGE, 1, SOFTEST))
    return EvenMaterials(volume, materials, max(smoothing, SMOOTHING * softness), noise, softness, notes=tuple(notes))


def _few_values(subsample: Subsample) -> np.ndarray:
    """The values of a scan that has been thresholded: two, or a few in flat regions. None of any other."""
    values = np.unique(subsample.values[:: len(subsample.values) // 1000 + 1])
    values = np.unique(subsample.values) if len(values) <= MOST_VALUES else values
    few = len(values) == 2 or (len(values) <= MOST_VALUES and not np.median(subsample.gradient))
    return values.astype(float) if few else np.zeros(0)


def _with_specks(subsample: Subsample) -> np.ndarray:
    """The one material's level, and that of anything darker or brighter that stands out of its noise."""
    middle = float(np.median(subsample.intensity))
    offsets = subsample.intensity - middle
    limit = STANDS_OUT * 1.48 * np.median(np.abs(offsets)) + 1e-5 * abs(middle)
    tails = offsets[offsets < -limit], offsets[offsets > limit]
    return np.sort([middle, *(middle + np.sign(t[0]) * np.percentile(np.abs(t), 95) for t in tails if len(t) > 8)])


def _background(subsample: Subsample, levels: np.ndarray) -> int:
    """The darkest material, or a medium that surrounds something brighter. A matrix holds more pores than that."""
    on_rim = np.bincount(nearest_level(subsample.intensity[subsample.rim], levels), minlength=len(levels))
    medium = int(on_rim.argmax())
    if not medium or on_rim[medium] <= SURROUNDS * on_rim.sum():
        return 0
    materials = nearest_level(subsample.intensity, levels)
    return medium if (materials > medium).sum() > (materials < medium).sum() else 0
