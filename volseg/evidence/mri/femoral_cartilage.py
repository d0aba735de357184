"""Keeps the femoral cartilage on the femur. The network also sees a little of it along the rim of the tibia."""

from __future__ import annotations

import numpy as np

from volseg.evidence.mri.network import Findings
from volseg.workspace.blocks import grown, occupied, overlap, whole

THICKEST = 4.5
"""Working voxels from the femur to which its cartilage reaches."""
SURE = 0.9
"""The share from which cartilage shows which bone is the femur."""


def on_the_femur(findings: Findings) -> Findings:
    """A femur is a bone that bears at least half as much of the cartilage as any other: there may be two legs."""
    from scipy import ndimage

    bone, plate, *others = findings.shares
    share = np.zeros(plate.shape, np.uint8)
    everything = whole(share.shape)
    box = overlap(grown(occupied(plate[everything] > 255 // 4, everything) or everything, int(THICKEST)), everything)
    bones = ndimage.label((bone[box] > 255 // 2) & (findings.nearness[box] < 255 // 2))[0]
    borne = np.bincount(ndimage.maximum_filter(bones, 5)[plate[box] > SURE * 255], minlength=bones.max() + 1)
    borne[0] = 0
    away = ndimage.distance_transform_edt(~(borne > borne.max() / 2)[bones])
    share[box] = plate[box] * (THICKEST + 0.5 - away).clip(0, 1)
    return findings._replace(shares=[bone, share, *others])
