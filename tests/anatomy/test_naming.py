"""Names through levels, corrections and outputs."""

import numpy as np
import pytest
from scipy import ndimage

import volseg
from volseg import Seed, Seeds
from volseg.evidence import Cues, Material, Prior

BONES = ["femur", "tibia", "patella", "fibula"]


@pytest.fixture(scope="module")
def knee():
    return volseg.segment("sample:knee")


def names(result):
    return [structure.name for structure in result.structures]


def test_names_and_numbers_select(knee):
    assert names(knee) == BONES
    assert knee.select(["Femur", "structure 3", 4]) == [1, 3, 4]


def test_names_reach_the_outputs(knee, tmp_path):
    knee.save(tmp_path / "knee.seg.nrrd")
    assert names(volseg.load_labels(tmp_path / "knee.seg.nrrd")) == list(knee.table()["name"]) == BONES


def test_the_users_name_wins(knee):
    assert names(knee.rename(1, "femur").rename(2, "tibia")) == BONES
    assert names(knee.rename(3, "Femur")) == ["structure 1", "tibia", "Femur", "fibula"]
    assert names(knee.with_seeds(Seeds((Seed("thigh", (0, 3, 45)),)))) == ["thigh", *BONES[1:]]


def test_names_outlast_the_bones_that_they_were_found_by(knee):
    assert names(knee.remove("femur", "tibia")) == ["patella", "fibula"]


def test_bones_that_are_joined_lose_their_names(knee):
    assert names(knee.merge("femur", "patella")) == ["part 1", "tibia", "fibula"]
    for count in (1, 2, 3):
        coarse = knee.at(structures=count)
        kept = {s.name: s.voxels for s in coarse.structures if s.name in BONES}
        assert kept.items() <= {s.name: s.voxels for s in knee.structures}.items()


def test_a_bone_keeps_its_name_when_it_is_painted_or_cut(knee):
    painted = knee.paint("femur", (30, 3, 45), radius=3)
    assert names(painted) == BONES
    assert sorted(names(knee.cut("femur", (0, 0, 70), (0, 0, 1)))) == sorted([*BONES, "part 1"])


def test_a_box_cuts_bones_as_the_scans_edge_does():
    assert names(volseg.segment("sample:knee", box=(-99, 99, -99, 99, -60, 45))) == BONES


def test_a_body_in_doubt_is_kept_only_in_the_place_of_a_bone(knee):
    bone, fibula = knee.labels > 0, knee.labels == 4
    bone[:12, :12, :12] = True
    probability = np.where(fibula | (knee.labels == 0), np.float32(0.6), 1)

    class Doubting:
        materials = Material("other", 0, structure=False), Material("bone", 400)
        volume, prior = knee.volume, Prior(least_probability=0.7, contrast=np.inf)

        def cues(self, box, wanted):
            return Cues(bone[box].view(np.uint8), probability[box])

    assert names(volseg.segment(knee.volume, evidence=Doubting())) == BONES


def test_condyles_that_meet_outside_the_scan_are_one_femur(real_data):
    knee = volseg.segment(real_data / "scans/knee_b.nii.gz")
    lowest = _femur(knee).any(axis=(1, 2)).argmax()
    cropped = volseg.segment(knee.volume.array[: lowest + 3], spacing=knee.grid.spacing)
    assert ndimage.label(_femur(cropped))[1] == 2


def _femur(result):
    return result.labels == names(result).index("femur") + 1


def test_real_legs_have_their_sides(real_data):
    legs = volseg.segment(real_data / "scans/legs.nii.gz")
    wanted = {f"{side} {bone}" for side in ("left", "right") for bone in ("femur", "tibia", "fibula")}
    assert wanted <= set(names(legs))
    across = dict(zip(legs.table()["name"], legs.table()["centroid_x"], strict=True))
    assert across["left tibia"] > across["right tibia"]
    smallest_unnamed = [name for name in names(legs) if name.startswith("structure")][-1]
    assert names(legs.merge("left femur", smallest_unnamed)).count("left femur") == 1
