"""The choice of evidence, its narrowing, and evidence that users bring."""

import numpy as np
import pytest
from scipy import ndimage

import volseg
from volseg import Seed, Seeds, VolsegError
from volseg.evidence import Cues, Material, Prior


@pytest.fixture(scope="module")
def knee(simulated_knee):
    box = (slice(45, -45), slice(None), slice(None))
    grid = simulated_knee.grid
    box = tuple(slice(*part.indices(n)[:2]) for part, n in zip(box, grid.shape, strict=True))
    return volseg.Volume(simulated_knee.volume.array[box], grid.crop(box))


def test_the_kind_is_told_and_can_be_overruled(knee):
    guessed, asked = volseg.segment(knee), volseg.segment(knee, kind="materials")
    assert (guessed.kind, asked.kind) == ("ct", "materials")
    assert "Hounsfield" in guessed.reason and "asked" in asked.reason
    assert "bone" in guessed.material_names and "bone" not in asked.material_names


def test_a_range_narrows_the_bones_and_keeps_them_apart(knee):
    whole, dense = volseg.segment(knee), volseg.segment(knee, intensity=(300, np.inf))
    kept = dense.labels > 0
    assert 0 < kept.sum() < 0.9 * np.count_nonzero(whole.labels)
    assert [s.voxels for s in dense.structures] == np.bincount(dense.labels.ravel())[1:].tolist()
    assert np.unique([whole.labels[kept], dense.labels[kept]], axis=1).shape[1] == len(dense) == len(whole)
    assert np.array_equal(dense.rename(1, "femur").labels, dense.labels)


@pytest.fixture(scope="module")
def cells(pack):
    """A scan that shows nothing, a map of what is in it, and the truth."""
    truth = pack[1][:, :60, :60]
    scan = np.random.default_rng(0).normal(100, 9, truth.shape)
    return scan, ndimage.gaussian_filter((truth > 0).astype("f4"), 0.8), truth


@pytest.mark.parametrize("saved", [lambda p: p, lambda p: (255 * p).astype("u1"), lambda p: p > 0.5])
def test_a_probability_map_is_separated(saved, cells, overlaps):
    scan, probability, truth = cells
    result = volseg.segment(scan, spacing=0.5, probability=saved(probability))
    assert result.kind == "probability"
    assert overlaps(truth, result.labels)[np.unique(truth, return_counts=True)[1][1:] > 500].min() > 0.8


def test_a_map_in_percent_is_refused(cells):
    with pytest.raises(volseg.VolsegError, match="reaches only"):
        volseg.segment(cells[0], probability=100 * cells[1])


def test_a_wide_dip_in_the_probability_parts_what_has_no_crease_and_no_neck():
    places = abs(np.indices((72, 72, 72)) - 35.5)
    chance = (places.max(axis=0) < 33) * (1 - 0.42 * np.exp(-(abs(places - 11).min(axis=0) ** 2) / 10))
    assert len(volseg.segment(chance, spacing=1, probability=chance, weights=(2, 1, 1))) == 27
    assert len(volseg.segment(chance, spacing=1, probability=chance, weights=(0, 1, 1))) == 1


def test_a_map_in_a_file_gives_the_same_on_disk(cells, tmp_path):
    import tifffile

    tifffile.imwrite(path := tmp_path / "map.tif", cells[1])
    expected = volseg.segment(cells[0], probability=cells[1]).labels
    assert np.array_equal(volseg.segment(cells[0], probability=path, scratch=tmp_path).labels.compute(), expected)


class Bar:
    """A bar with a holed sheet across it, and an improbable block beside it."""

    materials = (Material("air", 0, structure=False), Material("bone", 1))
    prior = Prior(smallest=50, least_probability=0.8)

    def __init__(self, volume, workspace=None):
        self.volume = volume

    def cues(self, box, wanted):
        z, y, x = np.mgrid[box]
        bar, block = (abs(z - 15) < 11) & (abs(y - 15) < 11), (abs(z - 15) < 8) & (abs(y - 36) < 5)
        sheet = (abs(x - 25) < 1) & ((z % 8 > 1) | (y % 8 > 1))
        return Cues(bar | block, np.where(block, 0.6, 1), sheet)


BLANK = np.zeros((30, 44, 60))


@pytest.mark.parametrize("made", [False, True])
def test_own_evidence_parts_bodies_at_its_sheets_and_drops_improbable_ones(made):
    result = volseg.segment(BLANK, evidence=Bar(volseg.Volume(BLANK, volseg.Grid(BLANK.shape))) if made else Bar)
    assert result.labels[15, 15, [0, 23, 27, 59]].tolist() == [2, 2, 1, 1]
    assert len(result) == 2 and np.count_nonzero(result.labels) == 21 * 21 * 60
    assert len(result.with_seeds(Seeds((Seed("block", (30, 36, 15)),)))) == 3


def faulty(change):
    return type("Faulty", (Bar,), {"cues": lambda self, box, wanted: change(Bar.cues(self, box, wanted))})


@pytest.mark.parametrize(
    "options, message",
    [
        ({"kind": "pet"}, "one of materials, ct, mri"),
        ({"kind": "mri"}, "cannot be taken as an MRI"),
        ({"kind": "ct", "probability": BLANK}, "only one"),
        ({"probability": BLANK[1:]}, "does not lie on the scan's grid"),
        ({"probability": BLANK - 3}, "runs from -3"),
        ({"evidence": object()}, "needs volume"),
        ({"evidence": faulty(lambda cues: cues._replace(material=cues.material[1:]))}, "shapes"),
        ({"evidence": faulty(lambda cues: cues._replace(material=cues.material * 2))}, "materials 0 to 2"),
        ({"evidence": faulty(lambda cues: cues._replace(nearness=np.nan))}, "NaN"),
    ],
)
def test_faulty_evidence_is_named(options, message):
    with pytest.raises(VolsegError, match=message):
        volseg.segment(BLANK, **options)


@pytest.mark.parametrize(
    ("radius", "gap", "room", "count"),
    [(3, 1, 9, 1), (3, 5, 9, 2), (8, 1, 9, 2), (3, 1, -1, 2)],
    ids=["a splinter", "far away", "large", "cut by the border"],
)
def test_only_a_splinter_crosses_a_narrow_gap(radius, gap, room, count, ball):
    shape, middle = (60, 60, 54 + gap + 2 * radius + room), (30, 30, 54 + gap + radius)
    solid = ball(shape, middle, radius)
    solid[4:-4, 4:-4, 4:55] = True

    class Solids:
        materials, prior = (Material("air", 0, False), Material("solid", 1)), Prior(splinter=0.03, gap=3)

        def __init__(self, volume, workspace):
            self.volume = volume

        def cues(self, box, wanted):
            return Cues(solid[box].astype(np.uint8))

    result = volseg.segment(solid.astype("f4"), spacing=1, evidence=Solids)
    assert len(result) == count and np.array_equal(result.labels > 0, solid)
