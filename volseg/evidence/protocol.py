"""The protocol between a kind of scan and the clusterer: what is said of each voxel, and what is expected of a body."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol, runtime_checkable

import numpy as np

from volseg.core.volume import Box, Volume
from volseg.features.samples import SMOOTHING

LARGEST_FRAGMENT = 10
"""An improbable body of more than this many smallest bodies is something else, and no part of its neighbour."""


class Material(NamedTuple):
    """A material, with its typical intensity.

    If `structure`, it is separated by default. If `context`, it is drawn faintly round the structures, as flesh is.
    """

    name: str
    level: float
    structure: bool = True
    context: bool = False


class Cues(NamedTuple):
    """What is known of each voxel of a box. A number stands for an array full of it.

    Attributes
    ----------
    material
        An index into `Evidence.materials`.
    probability
        That the voxel is of this material: 0.5 on a blurred surface, 1 inside.
    nearness
        To another body of the same material: 0 inside a body and at its free surface, 1 on the sheet where two meet.
        The sheet may have holes. Its voxels keep their material, and go to the bodies on either side.
    """

    material: np.ndarray
    probability: np.ndarray | float = 1.0
    nearness: np.ndarray | float = 0.0


class Bodies(NamedTuple):
    """Groups of voxels, one entry each.

    Attributes
    ----------
    material, voxels, volume
        The volume is in cubic millimetres.
    depth, intensity, purity, probability
        Means. Depth is in voxels of the finest axis; purity is high where probability is and nearness is not. The
        probability of a pore is the share of it that lies in the specimen's envelope.
    contact
        Its area against other separated materials.
    solidity
        Its volume over that of the ellipsoid with its moments: 0.9 or more if it is convex.
    """

    material: np.ndarray
    voxels: np.ndarray
    volume: np.ndarray
    depth: np.ndarray
    intensity: np.ndarray
    purity: np.ndarray
    probability: np.ndarray
    contact: np.ndarray
    solidity: np.ndarray


@dataclass(frozen=True, eq=False, kw_only=True)
class Prior:
    """What a kind of scan expects of its bodies. A subclass may override the three methods that apply it.

    Attributes
    ----------
    cut, spread
        The height in the merge tree at which bodies are likeliest to part, and its uncertainty. Joins inside one body
        lie near 0, and grazing contacts past 4.
    smallest, thinnest
        A body of fewer cubic millimetres, or of less mean depth in voxels, is a fragment. A fragment goes to a
        structure that it touches, or else to the background.
    least_probability
        So is a body of a lower mean probability. If it is large, it goes to the background.
    splinter, gap
        So is a body below this share of its neighbour's volume, unless they are plainly apart. For one that is far
        below it, a body within so many millimetres is a neighbour too.
    sheet
        Above this nearness, a voxel counts as a surface that depth is measured from.
    smoothing, contrast
        For the intensity of a sample: the blur in voxels, and the difference that counts as 1. By default that is the
        least step between two materials; with `inf`, intensity counts for nothing.
    oriented
        Whether bodies may be fibres, tows or plates. Those that prove to be are followed along their direction.
    lattices
        Whether a body may be a lattice, a foam or a network of trabeculae. Then a smooth neck parts only convex bodies.
    undivided
        Materials whose bodies do not touch each other, so that a neck in one is no reason to part it.
    """

    cut: float = 2.0
    spread: float = 0.7
    smallest: float = 0.0
    thinnest: float = 0.0
    least_probability: float = 0.0
    splinter: float = 0.0
    gap: float = 0.0
    sheet: float = 0.8
    smoothing: float = SMOOTHING
    contrast: float | None = None
    oriented: bool = False
    lattices: bool = False
    undivided: tuple[int, ...] = ()

    def foreign(self, bodies: Bodies) -> np.ndarray:
        """Which bodies are no structure, nor part of one. So is the air round it all, when pores are separated."""
        improbable = (bodies.probability < self.least_probability) & (bodies.volume > LARGEST_FRAGMENT * self.smallest)
        return improbable | (bodies.material == 0) & (bodies.probability < 0.5)

    def fragments(self, bodies: Bodies) -> np.ndarray:
        """Which bodies are at most part of a neighbour."""
        slight = (bodies.volume < self.smallest) | (bodies.depth < self.thinnest)
        return slight | (bodies.probability < self.least_probability)

    def adopts(self, host: np.ndarray, material: np.ndarray, intensity: np.ndarray) -> np.ndarray:
        """Whether a structure of the `host` material takes a fragment of some material and mean intensity."""
        return host == material


@runtime_checkable
class Evidence(Protocol):
    """What a kind of scan says of its voxels.

    It is made once for a scan, by a function or class of `(volume, workspace)`. That is the place for work on the
    whole scan, whose results it keeps in `workspace.zeros` stores. To run on a cluster it must pickle.
    """

    @property
    def volume(self) -> Volume:
        """The scan, with any correction of its intensities."""

    @property
    def materials(self) -> Sequence[Material]:
        """The background first. At most 127."""

    @property
    def prior(self) -> Prior: ...

    def cues(self, box: Box, wanted: tuple[int, ...]) -> Cues:
        """The cues in a box, which lies inside the scan. Threads call this at once, for boxes that may overlap.

        `wanted` are the materials that are being separated, and may be ignored. To save work, the voxels of others
        may be called background. With none wanted, every material must be right, and nothing else is read.
        """
