"""What a scan is made of: measured from its survey, with what it says of itself as a prior."""

from __future__ import annotations

import numpy as np

from volseg.core.volume import Volume
from volseg.features.samples import SMOOTHING
from volseg.separate.bones import find_bones, water_level
from volseg.separate.end_slices import even_ends
from volseg.separate.phases import Phases, nearest_level
from volseg.separate.sequences import find_tissues
from volseg.separate.survey import Survey, edge_width, find_levels, take_survey
from volseg.workspace.blocks import Workspace

SMOOTHINGS = (SMOOTHING, 1.0, 1.6)
"""Blurs, in voxels, that are tried until the noise is low enough."""
LEAST_CONTRAST_TO_NOISE = 8.0
SHARP_EDGE, SOFTEST = 3.3, 3.0
"""Voxels over which an edge of a sharp scan rises, and the most times that which is allowed for."""
SURROUNDS = 0.85
"""A material that holds this share of the scan's border is the medium round the specimen."""
STANDS_OUT = 8.0
"""Noise levels by which specks too small to have a level of their own must differ from the background."""


def find_materials(volume: Volume, workspace: Workspace) -> tuple[Volume, Phases, Survey]:
    """The scan with uneven brightness undone, its materials, and the survey that showed them."""
    first = take_survey(volume, SMOOTHING, workspace)
    if (water := water_level(first, volume.modality)) is not None:
        return volume, find_bones(volume, first, water, workspace), first
    for smoothing in SMOOTHINGS:
        survey = first if smoothing == SMOOTHING else take_survey(volume, smoothing, workspace)
        levels, noise = find_levels(survey)
        if mri := find_tissues(volume, survey, levels, workspace):
            return *mri, take_survey(mri[0], mri[1].smoothing, workspace)
        if len(levels) > 1 and np.diff(levels).min() > LEAST_CONTRAST_TO_NOISE * noise:
            break
    if len(levels) == 1:
        smoothing, survey = SMOOTHING, first
        levels = _with_specks(survey)
    elif (evened := even_ends(volume, levels)) is not volume:
        volume, survey = evened, take_survey(evened, smoothing, workspace)
        levels, noise = find_levels(survey)
    names = tuple(f"material {k}" for k in range(len(levels)))
    softness = float(np.clip(edge_width(survey, levels) / SHARP_EDGE, 1, SOFTEST))
    smoothing = max(smoothing, SMOOTHING * softness)
    return volume, Phases(levels, names, _solids(survey, levels), smoothing, noise, softness=softness), survey


def _with_specks(survey: Survey) -> np.ndarray:
    """The one material's level, and that of anything darker or brighter that stands out of its noise."""
    middle = float(np.median(survey.intensity))
    offsets = survey.intensity - middle
    limit = STANDS_OUT * 1.48 * np.median(np.abs(offsets)) + 1e-5 * abs(middle)
    tails = offsets[offsets < -limit], offsets[offsets > limit]
    return np.sort([middle, *(middle + np.sign(t[0]) * np.percentile(np.abs(t), 95) for t in tails if len(t) > 8)])


def _solids(survey: Survey, levels: np.ndarray) -> tuple[int, ...]:
    """Every material brighter than the background: the darkest, or a medium that surrounds something brighter."""
    on_rim = np.bincount(nearest_level(survey.intensity[survey.rim], levels)[0], minlength=len(levels))
    medium = int(on_rim.argmax())
    background = medium if medium < len(levels) - 1 and on_rim[medium] > SURROUNDS * on_rim.sum() else 0
    return tuple(range(background + 1, len(levels)))
