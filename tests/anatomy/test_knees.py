"""Recognition from labels alone: real bones from the training labels, and made-up ones."""

from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage
from scipy.spatial.transform import Rotation

import volseg
from volseg import Grid
from volseg.anatomy.knees import name_knees
from volseg.anatomy.lattice import UNSEEN, Lattice, strides
from volseg.anatomy.model import BONES, mean_knee

LABELS = Path(__file__).parents[2] / "training/labels"
KNEES = {"ct_010": {1: "tibia", 2: "femur", 3: "fibula"}, "ct_042": {1: "femur", 2: "tibia", 3: "patella"}}
NOT_JUDGED = 255
SPACE = Grid((70, 60, 50), (3, 3, 3), (-75, -90, -105))
POINTS = SPACE.to_points(np.moveaxis(np.indices(SPACE.shape), 0, -1))
WHOLE = dict(enumerate(BONES, 1))


def named(labels, grid=SPACE, materials=None):
    lattice = Lattice(labels[tuple(slice(None, None, step) for step in strides(grid))].astype(np.int16), grid)
    return name_knees(lattice, dict.fromkeys(range(1, int(labels.max()) + 1), "bone") | (materials or {}))


def left_knee(flexion=0):
    labels = np.zeros(SPACE.shape, np.uint8)
    for label, (bone, turn) in enumerate(zip(BONES, (flexion, 0, 0.3 * flexion, 0), strict=True), 1):
        inside = mean_knee().bones[bone].at(POINTS @ Rotation.from_euler("x", -turn, degrees=True).as_matrix())[0] < 0
        labels[inside & (labels == 0)] = label
    return labels


def ball(centre, radius):
    return np.linalg.norm(POINTS - centre, axis=-1) < radius


def rod(a, b, radius):
    along = np.clip((POINTS - a) @ np.subtract(b, a) / np.square(np.subtract(b, a)).sum(), 0, 1)
    return ball(a + along[..., None] * np.subtract(b, a), radius)


@settings(max_examples=6)
@given(st.sampled_from(sorted(KNEES)), st.integers(0, 2**16), st.sampled_from([-1, 1]), st.sampled_from([3, 5]))
def test_a_real_knee_is_named_in_any_pose(name, seed, hand, thickness):
    scan, grid = volseg.load(LABELS / f"{name}.nii.gz"), Grid((270 // thickness, 90, 90), (3, 3, thickness))
    matrix = hand * Rotation.random(random_state=seed).as_matrix() * grid.steps / scan.grid.steps[:, None]
    offset = np.divide(scan.grid.shape, 2) - matrix @ grid.shape / 2
    labels = ndimage.affine_transform(scan.array, matrix, offset, grid.shape, np.int16, 0, "grid-constant", UNSEEN)
    assert named(labels * (labels != NOT_JUDGED), grid) == KNEES[name]


@pytest.mark.parametrize("name", ["ct_003", "ct_005", "ct_007", "ct_018", "ct_020", "ct_031"])
def test_hips_ribs_and_vertebrae_keep_their_numbers(name):
    scan = volseg.load(LABELS / f"{name}.nii.gz")
    assert named(scan.array * (scan.array != NOT_JUDGED), scan.grid) == {}


@pytest.mark.parametrize("size", [1.0, 1.3])
def test_an_elbow_keeps_its_numbers(size):
    humerus = rod((0, 0, 20), (0, 0, 200), 11) | rod((-22, 0, 0), (22, 0, 0), 13) | rod((-30, 4, 14), (28, 4, 14), 7)
    humerus |= rod((-16, 2, 10), (0, 0, 50), 10) | rod((16, 2, 10), (0, 0, 50), 10)
    ulna = (rod((-8, 16, 8), (-8, 8, -30), 14) | rod((-8, 8, -30), (-6, 6, -200), 8)) & ~ndimage.binary_dilation(
        humerus
    )
    radius = ball((18, -2, -25), 11) | rod((18, -2, -25), (18, -2, -200), 7)
    assert named(np.select([humerus, ulna, radius], [1, 2, 3]), Grid(SPACE.shape, np.full(3, 3 * size))) == {}


@pytest.mark.parametrize("size", [0.12, 0.5])
def test_a_small_animal_keeps_its_numbers(size):
    assert named(left_knee(), Grid(SPACE.shape, np.full(3, 3 * size))) == {}


@pytest.mark.parametrize("flexion", [0, 45, 90])
def test_a_knee_may_be_bent(flexion):
    assert named(left_knee(flexion)) == WHOLE


@pytest.mark.parametrize("missing", [1, 2, 3, 4])
def test_any_bone_may_be_missing(missing):
    labels = left_knee()
    wanted = {k: name for k, name in WHOLE.items() if k != missing and (missing, name) != (2, "fibula")}
    assert named(labels * (labels != missing)) == wanted


@pytest.mark.parametrize(("slices", "labels"), [(slice(25, None), [1, 2, 3]), (slice(None, 33), [1, 2, 4])])
def test_a_bone_that_the_scan_only_grazes_is_named_by_its_place(slices, labels):
    cropped = left_knee()[slices]
    assert named(cropped, Grid(cropped.shape, SPACE.spacing)) == {k: WHOLE[k] for k in labels}


@pytest.mark.parametrize(("slices", "tied"), [(39, True), (None, False)], ids=["by the scan's edge", "by a break"])
def test_condyles_that_are_parted_share_a_name_only_where_they_may_meet_unseen(slices, tied):
    labels = left_knee()
    labels[(labels == 1) & (POINTS[..., 0] < 0) & (POINTS[..., 2] < 15)] = 5
    names = named(labels[:slices], Grid(labels[:slices].shape, SPACE.spacing))
    assert names[2] == "tibia"
    assert (names.get(1) == names.get(5) == "femur") == tied


@pytest.mark.parametrize(("host", "guest"), [(1, 3), (2, 4), (1, 2)])
def test_two_bones_in_one_structure_have_no_name(host, guest):
    labels = left_knee()
    labels[labels == guest] = host
    names = named(labels)
    assert host not in names
    assert names.items() <= WHOLE.items()


def test_a_fabella_is_no_patella():
    labels = left_knee()
    labels[labels == 3] = 0
    labels[ball((25, 27, 5), 6)] = 3
    assert 3 not in named(labels)


@pytest.mark.parametrize(
    ("origin", "direction", "forms"),
    [
        ((5, 5, 5), np.eye(3), ("right {}", "left {}")),
        ((5, 5, 5), np.diag([-1, 1, 1]), ("left {}", "right {}")),
        ((0, 0, 0), np.eye(3), ("{} of knee 1", "{} of knee 2")),  # no directions
        ((5, 5, 5), np.diag([1, 1, -1]), ("{} of knee 1", "{} of knee 2")),  # standing on its head
    ],
)
def test_two_legs_have_sides_only_if_the_header_is_to_be_believed(origin, direction, forms):
    left = left_knee()
    labels = np.concatenate([left[..., ::-1], (left + 4) * (left > 0)], axis=2)
    wanted = [form.format(bone) for form in forms for bone in BONES]
    assert named(labels, Grid(labels.shape, SPACE.spacing, origin, direction)) == dict(enumerate(wanted, 1))


@pytest.mark.parametrize("hand", [1, -1])
def test_cartilages_and_menisci_are_named_by_material_and_side(hand):
    labels, parts = left_knee(), dict(enumerate(mean_knee().centres, 5))
    for label, name in parts.items():
        labels[ball(mean_knee().centres[name] + (0, 9 * ("meniscus" in name), 0), 5)] = label
    materials = {label: name.removeprefix("medial ").removeprefix("lateral ") for label, name in parts.items()}
    assert named(labels[..., ::hand], materials=materials) == WHOLE | parts

    horns = np.where(ball(mean_knee().centres[parts[5]] + (0, -12, 0), 4), 11, labels)[..., ::hand]
    assert named(horns, materials=materials | {11: materials[5]})[11] == parts[5]

    labels[labels == 6] = 5  # the two menisci as one
    assert not {5, 6} & set(named(labels[..., ::hand], materials=materials))
