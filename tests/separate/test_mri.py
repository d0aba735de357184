import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

import volseg
from volseg import Grid, Volume
from volseg.evidence.kinds import choose_kind
from volseg.evidence.mri.femoral_cartilage import on_the_femur
from volseg.evidence.mri.network import SLIVER, TILE, Findings
from volseg.evidence.mri.tissues import BONE
from volseg.features.bias_field import fit_gain
from volseg.workspace.blocks import BLOCK, Workspace, extent, tiles, whole

SPACING = (1.0, 1.0, 1.5)
SUPPRESSED = {"skin": 0.5, "fat": 0.25, "muscle": 1.0, "cartilage": 1.5, "cortex": 0.02, "marrow": 0.1}
T1 = {"skin": 0.35, "fat": 1.0, "muscle": 0.35, "cartilage": 0.4, "cortex": 0.05, "marrow": 0.9}


def scanned(ideal, rng, drift=0.5, noise=0.015):
    """As a coil on one side sees it: blurred, drifting, and a magnitude of noisy numbers."""
    z, y, x = np.ogrid[tuple(slice(-1, 1, n * 1j) for n in ideal.shape)]
    signal = ndimage.gaussian_filter(ideal, (0.3, 0.5, 0.5)) * np.exp(drift * (x + 0.6 * y * y + 0.4 * z))
    return 1000 * np.hypot(signal + rng.normal(0, noise, ideal.shape), rng.normal(0, noise, ideal.shape))


def texture(shape, rng, sigma):
    field = ndimage.gaussian_filter(rng.standard_normal(shape), sigma)
    return field / field.std()


def knee(signals, **scanner):
    """Two bones that run out of the scan at its ends and a kneecap, in muscle, marbled fat and skin."""
    rng = np.random.default_rng(0)
    z, y, x = np.ogrid[-66:66:1.5, -60:60, -70:70]
    radius = np.hypot(z, x) + 0 * y
    surfaces = [
        np.minimum(np.sqrt(z**2 + x**2 + (y + 23) ** 2) - 21, np.maximum(radius - 14, y + 23)),
        np.maximum(radius - 22 + y / 8, 2 - y),
        np.sqrt(z**2 + (x + 34) ** 2 + (y + 20) ** 2) - 10,
    ]
    nearest, veins = np.min(surfaces, axis=0), texture(radius.shape, rng, (0.8, 1.2, 1.2))
    layers = {
        "marrow": nearest < -1.2,
        "cortex": nearest < 0,
        "cartilage": nearest < 2,
        "muscle": (radius < 44) & (x > -20) | (radius < 54) & (veins > 1),
        "fat": radius < 54,
        "skin": radius < 56,
    }
    ideal = np.select(list(layers.values()), [signals[name] for name in layers])
    ideal *= 1 + 0.05 * texture(radius.shape, rng, 1.5)
    return scanned(ideal, rng, **scanner), np.select([surface < 0 for surface in surfaces], [1, 2, 3])


def overlaps(labels, truth):
    """The intersection over union of each true structure with the label that covers most of it."""
    found = {k: labels == 1 + np.bincount(labels[truth == k], minlength=2)[1:].argmax() for k in np.unique(truth)[1:]}
    return np.array([(mask & (truth == k)).sum() / (mask | (truth == k)).sum() for k, mask in found.items()])


def bones(result):
    return [structure for structure in result.structures if structure.material == "bone"]


@pytest.fixture(scope="module")
def suppressed():
    return knee(SUPPRESSED)


@pytest.fixture(scope="module")
def tissues(suppressed):
    return choose_kind(Volume(suppressed[0], Grid(suppressed[0].shape, SPACING)), Workspace()).prepare()


@pytest.fixture(scope="module")
def classified(tissues):
    return tissues.cues(whole(tissues.volume.grid.shape), (1, BONE))


def test_dark_bones_come_out_whole_with_the_rest_as_context(suppressed):
    scan, truth = suppressed
    result = volseg.segment(scan, spacing=SPACING)
    assert len(bones(result)) == 3
    assert overlaps(result.labels, truth).min() > 0.75
    assert result.context[44, :, 100:120].all() and not result.context[:, :, :8].any()


def test_bright_marrow_is_told_from_the_fat_that_is_as_bright():
    scan, truth = knee(T1)
    result = volseg.segment(Volume(scan, Grid(scan.shape, SPACING), "MR"))
    assert len(bones(result)) == 3
    assert overlaps(result.labels, truth).min() > 0.75


@pytest.mark.slow
@pytest.mark.parametrize(
    "change",
    [
        lambda a: a[::-1, ::-1, ::-1],
        lambda a: a[36:, 15:-15, 12:-30],
        lambda a: np.pad(a, 12),
    ],
    ids=["flipped", "cropped through the bones", "padded"],
)
def test_bones_are_found_wherever_the_scan_ends(suppressed, change):
    scan, truth = map(change, suppressed)
    assert overlaps(volseg.segment(scan, spacing=SPACING).labels, truth).min() > 0.75


def test_bones_are_found_under_more_noise_and_drift():
    scan, truth = knee(SUPPRESSED, drift=-0.8, noise=0.08)
    assert overlaps(volseg.segment(scan, spacing=SPACING).labels, truth).min() > 0.75


def test_units_of_length_and_intensity_change_next_to_nothing(suppressed):
    scan, truth = suppressed
    other = volseg.segment(scan / 64 - 9, spacing=np.divide(SPACING, 1e3))
    assert overlaps(other.labels, truth) == pytest.approx(
        overlaps(volseg.segment(scan, spacing=SPACING).labels, truth), abs=0.05
    )


def test_femoral_cartilage_lies_on_the_bone_that_bears_most_of_it():
    bone, plate, nothing = np.zeros((3, 30, 40, 40), np.uint8)
    bone[:8] = bone[20:] = 255
    plate[8:10], plate[18:20, :10] = 240, 240
    kept = on_the_femur(Findings([bone, plate, nothing], nothing, None, None)).shares[1]
    assert kept[8:10].min() >= 240 and not kept[10:].any()


def test_what_is_far_brighter_than_the_marrow_is_less_likely_bone(tissues, suppressed):
    scan, truth = suppressed
    revised = tissues.marrow.revised(np.full(scan.shape, 0.7, np.float32), whole(scan.shape))
    assert np.median(revised[truth > 0]) == pytest.approx(0.7) and revised.max() <= 0.7001
    assert revised[44, :, 103:108].max() < 0.5  # muscle


@pytest.mark.slow
def test_labels_on_disk_are_those_in_memory(suppressed, tmp_path):
    results = (volseg.segment(suppressed[0], spacing=SPACING, scratch=folder) for folder in (None, tmp_path))
    assert np.array_equal(*(np.asarray(result.labels) for result in results))


def test_another_tissue_can_be_asked_for(suppressed):
    result = volseg.segment(suppressed[0], spacing=SPACING, material="middle")
    assert result.labels[44, :, 105].all() and not result.labels[44, 10:50, 70].any()
    assert {"middle", "bone"} < {
        each.name for each in volseg.segment(suppressed[0], spacing=SPACING, by="material").structures
    }


@given(st.tuples(st.integers(0, 87), st.integers(0, 119), st.integers(0, 139)), st.integers(1, 40))
def test_a_box_is_classified_as_in_the_whole_scan(tissues, classified, start, size):
    sent = pickle.loads(pickle.dumps(tissues))
    box = tuple(slice(a, min(a + size, n)) for a, n in zip(start, sent.volume.grid.shape, strict=True))
    material, _, nearness = sent.cues(box, (1, BONE))
    assert np.array_equal(material, classified[0][box])
    assert np.allclose(nearness, classified.nearness[box], atol=1e-4) or not material.any()


@given(st.tuples(*[st.floats(-0.6, 0.6)] * 3))
def test_drift_is_told_from_the_steps_between_tissues(terms):
    z, y, x = np.ogrid[-1:1:30j, -1:1:30j, -1:1:30j]
    log_gain = 0.5 * x + terms[0] * y + terms[1] * z * z + terms[2] * x * y
    signal = np.where(texture(log_gain.shape, np.random.default_rng(0), 3) + x > 0, 1.0, 0.5) * np.exp(log_gain)
    assert (np.log(fit_gain(signal, signal > 0)) - log_gain).std() < 0.03


def test_a_stripped_brain_has_fluid_grey_and_white_matter():
    rng = np.random.default_rng(0)
    z, y, x = np.ogrid[-50:50, -60:60, -50:50]
    radius = np.sqrt(z**2 + (0.8 * y) ** 2 + x**2)
    truth = np.select(
        [radius < 9, radius + 9 * texture(radius.shape, rng, 3) < 34, radius < 43, radius < 46], [1, 3, 2, 1]
    )
    scan = scanned(np.array([0, 0.3, 0.76, 1])[truth], rng, drift=0.25) * (truth > 0)
    materials = volseg.segment(scan).materials
    assert overlaps(materials, truth).min() > 0.7
    assert (materials == truth).mean() > 0.97


@pytest.mark.parametrize("noise", [0.01, 0.15])
@pytest.mark.parametrize("densities", [(1, 1), (0, 1), (0.6, 1)], ids=["solid", "porous", "two minerals"])
def test_a_cupped_core_is_no_mri(densities, noise):
    rng = np.random.default_rng(0)
    y, x = np.ogrid[-1:1:80j, -1:1:80j]
    ideal = np.where(texture((60, 80, 80), rng, 3) > 0, *densities) * (y**2 + x**2 < 0.8) * (0.6 + (y**2 + x**2) / 2)
    scan = ndimage.gaussian_filter(ideal, 0.9) + rng.normal(0, noise, ideal.shape)
    assert choose_kind(Volume(scan, Grid(scan.shape)), Workspace()).kind == "materials"


@pytest.mark.parametrize("shape", [(1, 1, 1), (1, 40, 40), (3, 5, 4), (30, 30, 30)])
@pytest.mark.parametrize("noise", [0, 1])
def test_an_mri_with_no_body_has_no_tissues(shape, noise):
    scan = np.random.default_rng(0).rayleigh(noise, shape)
    assert choose_kind(Volume(scan, Grid(shape), "MR"), Workspace()).kind == "materials"


def test_a_real_knee_has_its_bones_cartilages_and_menisci(real_data):
    result = volseg.segment(real_data / "scans" / "knee_mri.nii.gz")
    truth = volseg.load(real_data / "scans" / "knee_mri.labels.nii.gz").array
    assert overlaps(result.labels, np.where(truth == 255, 0, truth)).min() > 0.75
    plates = {f"{side} {part}" for side in ("medial", "lateral") for part in ("tibial cartilage", "meniscus")}
    assert {each.name for each in result.structures} >= plates | {"femoral cartilage", "patellar cartilage"}


def test_no_fascia_hangs_on_a_real_tibia(real_data):
    knee = volseg.segment(real_data / "scans/knee_mri.nii.gz")
    away = ndimage.distance_transform_edt(
        volseg.load(real_data / "scans/knee_mri.labels.nii.gz").array == 0, knee.grid.steps
    )
    assert (away[knee.labels == knee.select("tibia")[0]] > 5).sum() < 100


def test_loops_of_bowel_are_no_bones(real_data):
    spine = volseg.segment(real_data / "scans/spine_mri_a.nii.gz")
    air, marrow = (spine.material_levels[spine.material_names.index(name)] for name in ("air", "bone"))
    assert spine.table()["intensity_mean"].min() > air + (marrow - air) / 3


@given(st.tuples(*[st.integers(1, 700)] * 3))
def test_tiles_cover_a_scan_and_none_is_a_sliver(shape):
    sides = np.array([extent(tile) for tile in tiles(shape, TILE, SLIVER)])
    assert sides.prod(axis=1).sum() == np.prod(shape)
    assert (sides >= np.minimum(shape, BLOCK // 2)).all()


def test_a_real_spine_has_no_cartilage_of_a_knee(real_data):
    result = volseg.segment(real_data / "scans" / "spine_mri_b.nii.gz")
    assert len(bones(result)) == len(result) >= 5


def test_a_fine_powder_is_no_mri():
    along = ((np.arange(96) + 0.5) / 4.57 % 1 - 0.5) ** 2
    grains = np.float32(sum(np.ix_(along, along, along)) < 0.52**2)
    scan = 1000 * ndimage.gaussian_filter(grains, 0.6) + np.random.default_rng(0).normal(0, 20, grains.shape)
    assert choose_kind(Volume(scan, Grid(scan.shape)), Workspace()).kind == "materials"
