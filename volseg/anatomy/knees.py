"""Knees among a scan's structures. A femur or a tibia is told by its shape, and the other parts by their place."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import chain
from typing import NamedTuple

import numpy as np

from volseg.anatomy.ends import LEAST_BULK, REACH, Match, matches
from volseg.anatomy.lattice import UNSEEN, Lattice
from volseg.anatomy.model import mean_knee
from volseg.anatomy.shapes import moved, near, scale, some, turns_about_x
from volseg.core.volume import Grid

Parts = dict[str, list[int]]
BONE = "bone"
SURE, LIKELY = 0.88, 0.83
"""The overlap with the model at which an end is enough alone, and at which two that form a joint are. Real knees reach
0.90 to 0.95. The nearest other bone, a tibia at the ankle, reaches 0.81."""
SURE_MISFIT = (0.5, 1.4)
"""Millimetres from the model within which an end must lie to be enough alone: when next to none of it is seen, and all.
A cropped vertebra or femoral head may overlap the model well."""
LEAST_SEEN = 0.3
"""The share of an end that the scan must show: a smaller part of one bone may be like a part of another."""
SIZES = (0.65, 1.4)
"""Of a person's knee, as multiples of the model's."""
JOINT = 20.0
"""Millimetres within which a femur and a tibia must agree on the middle of their knee."""
PLAIN_HAND = 0.5
"""Millimetres by which a knee must fit one hand better than the other, to tell medial from lateral with no fibula."""
LEAST_PART = 0.2
"""A structure with less of the bone that the scan should show is a chip."""
SOFT_REACH, ONE_SIDE = 30.0, 0.85
"""A cartilage's centre lies within so many millimetres of the model's, and this share of it on its own side."""


class Place(NamedTuple):
    """Where to seek a bone: turned about the axis of flexion by some degrees, from one of the `anchors` that
    the knee has, and on average at most `slack` millimetres outside the model."""

    anchors: dict[str, range]
    slack: float


PLACES = {
    "femur": Place({"tibia": range(-10, 140, 10)}, 2.0),
    "tibia": Place({"femur": range(10, -140, -10)}, 2.0),
    "fibula": Place({"tibia": range(1)}, 6.0),
    "patella": Place({"tibia": range(-20, 50, 10), "femur": range(20, -100, -10)}, 8.0),
}
WITH_CONDYLES = ("femur", "tibia")
FUSES_WITH = {"fibula": "tibia", "patella": "femur"}
CARRIED_BY = {"femoral cartilage": "femur", "patellar cartilage": "patella"}
"""The other soft parts move with the tibia."""


def name_knees(lattice: Lattice, materials: Mapping[int, str]) -> dict[int, str]:
    """The names of those structures, given as label and material, that are plainly parts of a knee.

    The pieces of a cartilage or a meniscus share its name, as do those of a bone that meet outside the scan.
    """
    points = {label: inside for label in materials if len(inside := lattice.inside(label))}
    bulky = [k for k in points if materials[k] == BONE and len(points[k]) * lattice.grid.voxel_volume >= LEAST_BULK]
    knees = sorted(_knees(lattice, bulky), key=lambda knee: tuple(knee.centre))
    names: dict[int, str] = {}
    for knee, form in zip(knees, _forms(knees, lattice.whole), strict=True):
        around = {k: each for k, each in points.items() if k not in names and near(each, knee.centre, 2 * REACH).any()}
        for name, pieces in knee.parts(lattice, around, materials).items():
            names |= dict.fromkeys(pieces, form.format(name))
    return names


@dataclass(frozen=True)
class Knee:
    """A femur, a tibia or both, that were told by their shape."""

    ends: tuple[Match, ...]

    @property
    def centre(self) -> np.ndarray:
        return np.mean([_origin(end) for end in self.ends], axis=0)

    @property
    def rightness(self) -> float:
        """How much better it fits as a right knee than as a left one, in millimetres."""
        return float(sum(end.misfits[0] - end.misfits[1] for end in self.ends))

    def parts(self, lattice: Lattice, points: dict[int, np.ndarray], materials: Mapping[int, str]) -> Parts:
        """The labels of each part that is there, among structures that are given as points."""
        likelier = self._parts(lattice, points, materials, self.rightness > 0)
        if "fibula" in likelier or abs(self.rightness) > PLAIN_HAND:
            return likelier
        other = self._parts(lattice, points, materials, self.rightness <= 0)
        return other if "fibula" in other else likelier

    def _parts(
        self, lattice: Lattice, points: dict[int, np.ndarray], materials: Mapping[int, str], right: bool
    ) -> Parts:
        anchors = {end.bone: end.poses[int(right)] for end in self.ends}
        poses, labels = dict(anchors), {end.bone: [end.label] for end in self.ends if end.label in points}
        fused = set()
        for bone, place in PLACES.items():
            anchor = next((each for each in poses if each in place.anchors), None)  # first those told by shape
            if bone in anchors or not anchor:
                continue
            turned = turns_about_x(np.array(place.anchors[anchor])) @ poses[anchor]
            free = {k: each for k, each in points.items() if materials[k] == BONE and k not in chain(*labels.values())}
            if found := _bone_in_place(lattice, bone, turned, place.slack, free):
                labels[bone], poses[bone] = found
            elif (host := FUSES_WITH.get(bone)) in labels and _fills(lattice, labels[host], poses[host], bone, turned):
                fused.add(host)
        sided = "fibula" in labels or abs(self.rightness) > PLAIN_HAND
        for name in mean_knee().centres:
            material = name.removeprefix("medial ").removeprefix("lateral ")
            pose = poses.get(CARRIED_BY.get(name, "tibia"), next(iter(anchors.values())))
            alike = {k: moved(each, pose) for k, each in points.items() if materials[k] == material}
            if (sided or name == material) and (pieces := _soft_part(name, material, alike)):
                labels[name] = pieces
        return {name: pieces for name, pieces in labels.items() if name not in fused}


def _knees(lattice: Lattice, bones: list[int]) -> Iterator[Knee]:
    ends = [end for label in bones if (end := next(filter(_is_likely, matches(lattice, label)), None))]
    ends.sort(key=lambda end: -end.overlap)
    while ends:
        best, *others = ends
        joined = [end for end in others if np.linalg.norm(_origin(end) - _origin(best)) < JOINT]
        ends = [end for end in others if all(end is not each for each in joined)]
        partner = [end for end in joined if end.bone != best.bone and _are_hinged(best, end)][:1]
        if partner or _is_sure(best):
            yield Knee((best, *partner))


def _is_likely(end: Match) -> bool:
    return end.overlap >= LIKELY and end.seen >= LEAST_SEEN and bool(SIZES[0] < 1 / scale(end.pose) < SIZES[1])


def _is_sure(end: Match) -> bool:
    return end.overlap >= SURE and end.misfits.min() * scale(end.pose) <= np.interp(end.seen, (0, 1), SURE_MISFIT)


def _are_hinged(a: Match, b: Match) -> bool:
    """Whether, as bones of one hand, they point outwards within 45 degrees of each other."""
    return bool(a.poses[0, 0, :3] @ b.poses[0, 0, :3] > np.sqrt(0.5) * scale(a.poses[0]) * scale(b.poses[0]))


def _origin(end: Match) -> np.ndarray:
    return np.linalg.inv(end.pose)[:3, 3]


def _bone_in_place(
    lattice: Lattice, bone: str, poses: np.ndarray, slack: float, points: dict[int, np.ndarray]
) -> tuple[list[int], np.ndarray] | None:
    """The structure with most of itself in a bone's place, in one of some poses, and that pose.

    Where the scan ends between two condyles, each is a structure, and the lesser follows.
    """
    shape, volumes, outside = mean_knee().bones[bone], {}, {}
    for label, inside in points.items():
        # All of a patella lies at the knee, but the other bones go on.
        own = inside if bone == "patella" else inside[near(moved(inside, poses[0]), np.zeros(3), 1.5 * REACH)]
        if len(own) and (misfits := shape.at(moved(some(own, 200), poses))[0].clip(0).mean(axis=1)).min() <= slack:
            volumes[label], outside[label] = len(own) * lattice.grid.voxel_volume, misfits
    if not volumes:
        return None
    pieces = sorted(volumes, key=volumes.__getitem__, reverse=True)
    best = outside[pieces[0]].argmin()
    parted = bone in WITH_CONDYLES and lattice.is_cut_off(pieces[0])
    pieces[1:] = [k for k in pieces[1:] if parted and outside[k][best] <= slack and lattice.is_cut_off(k)]
    seen = (lattice.at(moved(shape.inside, np.linalg.inv(poses[best]))) != UNSEEN).sum() * shape.volume_each
    volume = sum(volumes[label] for label in pieces) * scale(poses[best]) ** 3
    return (pieces, poses[best]) if volume >= LEAST_PART * seen else None


def _fills(lattice: Lattice, host: list[int], pose: np.ndarray, bone: str, poses: np.ndarray) -> bool:
    """Whether the structure of a bone's host, in its pose, also takes up most of that bone's place in one of some."""
    shapes = mean_knee().bones
    points = moved(shapes[bone].inside, np.linalg.inv(poses))
    beyond = shapes[FUSES_WITH[bone]].at(moved(points, pose))[0] > PLACES[FUSES_WITH[bone]].slack
    return bool((np.isin(lattice.at(points), host) & beyond).mean(axis=1).max() > 0.5)


def _soft_part(name: str, material: str, points: dict[int, np.ndarray]) -> list[int]:
    """The structures in a part's place, of those of its material, given as points in the model's frame."""
    centres = mean_knee().centres
    found = [label for label, each in points.items() if near(each.mean(axis=0), centres[name], SOFT_REACH)]
    if name != material:
        middle = (centres[f"medial {material}"][0] + centres[f"lateral {material}"][0]) / 2
        found = [k for k in found if ((points[k][:, 0] > middle) == (centres[name][0] > middle)).mean() >= ONE_SIDE]
    return found


def _forms(knees: list[Knee], grid: Grid) -> list[str]:
    """How the names in each knee are told from those in the others. The knees are in order along x, right to left.

    A header may be a default or a mistake, so sides are given only where the anatomy bears it out.
    """
    if len(knees) == 2 and grid != Grid(grid.shape, grid.spacing):
        across = np.abs(knees[1].centre - knees[0].centre).argmax() == 0
        upright = all(end.pose[2, 2] > 0 and end.pose[1, 1] > 0 for knee in knees for end in knee.ends)
        if across and upright and knees[0].rightness > 0 > knees[1].rightness:
            return ["right {}", "left {}"]
    return ["{}"] if len(knees) == 1 else [f"{{}} of knee {number + 1}" for number in range(len(knees))]
