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
from volseg.evidence.mri.sequences import find_tissues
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

    modality = "MR" if kind else volume.modality
    for trial in trials(volume, first, workspace):
        if kind != "materials" and (tissues := find_tissues(volume, modality, trial, workspace)):
            reason = "the header says so" if modality == "MR" else "one stout body is flat at every intensity"
            return Choice("mri", asked or reason, lambda: tissues)
    if kind == "mri":
        raise VolsegError("this scan shows no body with two tissues above the noise, so it cannot be taken as an MRI")
    reason = asked or "it shows neither bone nor the tissues of an MRI"
    return Choice("materials", reason, partial(find_materials, volume, first, trial, workspace))
