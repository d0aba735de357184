"""Which kind of scan this is, which most files do not say."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from volseg.core.errors import VolsegError
from volseg.core.volume import Volume
from volseg.evidence.ct.bones import find_bones
from volseg.evidence.ct.recognition import recognise
from volseg.evidence.even.finding import find_materials, trials
from volseg.evidence.mri import recognition as mri
from volseg.evidence.mri.tissues import find_tissues
from volseg.evidence.protocol import Evidence
from volseg.features.samples import SMOOTHING
from volseg.features.subsample import take_subsample
from volseg.workspace.blocks import Workspace

KINDS = ("materials", "ct", "mri")


class Choice(NamedTuple):
    """A kind of evidence, why it was taken, and the call that does its costly work."""

    kind: str
    reason: str
    prepare: Callable[[], Evidence]


def choose_kind(volume: Volume, workspace: Workspace, kind: str | None = None) -> Choice:
    """The kind that is asked for, or else the one that the scan looks like."""
    if kind not in (None, *KINDS):
        raise VolsegError(f"the kind must be one of {', '.join(KINDS)}, not {kind!r}")
    asked = kind and "it was asked for"
    first = take_subsample(volume, SMOOTHING, workspace)
    if kind in (None, "ct") and (found := recognise(volume, first, workspace, certain=kind == "ct")):
        scan, reason = found
        return Choice("ct", asked or reason, partial(find_bones, scan, workspace))

    trial = next(blurs := trials(volume, first, workspace))
    if kind in (None, "mri") and (seen := mri.recognise(volume, trial, workspace, certain=kind == "mri")):
        return Choice("mri", asked or seen.reason, partial(find_tissues, seen.scan, seen.signal, workspace))
    if kind == "mri":
        raise VolsegError("this scan shows no tissue above the noise, so it cannot be taken as an MRI")
    reason = asked or "it shows neither bone nor the tissues of an MRI"
    return Choice("materials", reason, partial(find_materials, volume, first, [trial, *blurs][-1], workspace))
