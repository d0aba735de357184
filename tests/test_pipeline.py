"""What holds for any scan, however it is laid out and wherever the call comes from."""

import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage
from scipy.spatial.transform import Rotation

import volseg
from volseg import Grid, Seed, Seeds, VolsegError, Volume

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def blobs(shape, rng):
    field = ndimage.gaussian_filter(rng.normal(size=shape), 2.5)
    return ndimage.gaussian_filter(20.0 + 90 * (field > 0), 0.7) + rng.normal(0, 1, shape)


@st.composite
def volumes(draw):
    shape = draw(st.tuples(*[st.sampled_from([1, 2, 7, 20, 33])] * 3))
    rng = np.random.default_rng(draw(st.integers(0, 999)))
    array = blobs(shape, rng).astype(draw(st.sampled_from(["u1", "i1", ">u2", "<i2", ">f4", "f2", "f8", "i8"])))
    array = draw(st.sampled_from([array, np.asfortranarray(array), array.repeat(2, 1)[::-1, ::2]]))
    spacing = np.array(draw(st.tuples(*[st.sampled_from([1, 1, 1.3, 4])] * 3))) * draw(st.sampled_from([1e-4, 1, 30]))
    direction = Rotation.random(random_state=rng).as_matrix() * draw(st.sampled_from([1, -1]))
    return Volume(array, Grid(shape, spacing, rng.normal(0, 50, 3) * spacing, direction))


@given(volumes())
def test_labels_lie_on_the_grid_in_order_of_size_and_the_input_is_unchanged(volume):
    before = volume.array.copy()
    result = volseg.segment(volume)
    assert result.grid == volume.grid
    assert np.array_equal(volume.array, before)
    assert result.labels.shape == result.materials.shape == before.shape
    sizes = np.bincount(result.labels.ravel())[1:].tolist()
    assert sizes == [s.voxels for s in result.structures] == sorted(sizes, reverse=True)


@given(volumes(), st.floats(-4, 4), st.floats(0, 4))
def test_coarser_levels_nest_finer_ones(volume, level, rise):
    result = volseg.segment(volume)
    fine, coarse = result.at(level=level), result.at(level=level + rise)
    assert np.array_equal(fine.labels > 0, coarse.labels > 0)
    assert len(np.unique(np.stack([fine.labels.ravel(), coarse.labels.ravel()]), axis=1).T) == len(
        np.unique(fine.labels)
    )


@given(volumes(), st.lists(st.sampled_from(["a", "b", "c", "background"]), min_size=1, max_size=6), st.floats(-3, 3))
def test_seeds_are_obeyed_wherever_they_lie(volume, names, level):
    flat = np.random.default_rng(len(names)).permutation(volume.array.size)[: len(names)]
    voxels = np.column_stack(np.unravel_index(flat, volume.grid.shape))
    seeds = [Seed(name, tuple(at)) for name, at in zip(names, volume.grid.to_points(voxels), strict=False)]
    result = volseg.segment(volume, seeds=Seeds(tuple(seeds)), level=level)
    called = ["background", *(s.name for s in result.structures)]
    assert [called[label] for label in result.labels[tuple(voxels.T)]] == [seed.name for seed in seeds]
    assert len(set(called)) == len(called)
    assert np.bincount(result.labels.ravel())[1:].tolist() == [s.voxels for s in result.structures]


@given(volumes(), st.sampled_from([".nii.gz", ".nrrd", ".mha", ".tif", ".seg.nrrd"]))
def test_save_then_load_is_the_identity(tmp_path_factory, volume, extension):
    result, path = volseg.segment(volume), tmp_path_factory.mktemp("labels") / f"labels{extension}"
    result.save(path)
    loaded = volseg.load_labels(path)
    assert np.array_equal(loaded.labels, result.labels)
    assert loaded.grid.difference(result.grid) is None


def test_labels_are_the_same_at_any_thread_count_and_from_several_threads():
    scan = blobs((20, 120, 200), np.random.default_rng(0))
    with ThreadPoolExecutor(3) as pool:
        first, *others = pool.map(lambda threads: volseg.segment(scan, threads=threads, level=-1).labels, (1, 2, 7))
    assert first.max() > 1
    assert all(np.array_equal(first, other) for other in others)


def test_every_kind_of_input_gives_the_same_labels(three_beads):
    volume = volseg.load(three_beads)
    expected = volseg.segment(three_beads).labels
    for scan in (volume, volume.to_sitk(), volume.to_pyvista(), volume.array):
        assert np.array_equal(volseg.segment(scan).labels, expected)


@pytest.mark.parametrize(
    "options, message",
    [
        ({"material": "steel"}, "no material 'steel'"),
        ({"material": 1, "intensity": (0, 1)}, "not both"),
        ({"intensity": (5, 1)}, "two rising numbers"),
        ({"mask": np.ones((2, 2, 2))}, "the mask has shape"),
        ({"weights": (0, 0, 0)}, "not all 0"),
        ({"structures": 0}, "at least 1"),
        ({"level": np.nan}, "finite"),
        ({"method": "magic"}, "'magic'"),
    ],
)
def test_bad_options_are_named(three_beads, options, message):
    with pytest.raises(VolsegError, match=message):
        volseg.segment(three_beads, **options)


NOT_BUILT = {"NUMBA_OPT": "2"}  # a setting that the package holds no kernels for


def command(*arguments, **environment):
    line = [sys.executable, "-m", "volseg", "segment", *map(str, arguments)]
    return subprocess.Popen(
        line, env=os.environ | environment, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    )


@pytest.mark.slow
def test_two_first_runs_at_once_say_that_they_compile_and_the_next_does_not(three_beads, tmp_path):
    cache = str(tmp_path / "cache")
    runs = [command(three_beads, "-o", tmp_path / f"{k}.nii", NUMBA_CACHE_DIR=cache, **NOT_BUILT) for k in range(2)]
    assert all("Compiling" in run.communicate()[1] and run.returncode == 0 for run in runs)
    assert (
        "Compiling"
        not in command(three_beads, "-o", tmp_path / "2.nii", NUMBA_CACHE_DIR=cache, **NOT_BUILT).communicate()[1]
    )
    assert len({(tmp_path / f"{k}.nii").read_bytes() for k in range(3)}) == 1


@pytest.mark.skipif(os.name != "posix", reason="signals are sent another way")
@pytest.mark.slow
def test_ctrl_c_leaves_no_output_and_no_traceback(three_beads, tmp_path):
    run = command(three_beads, "-o", tmp_path / "labels.nii", NUMBA_CACHE_DIR=str(tmp_path / "cache"), **NOT_BUILT)
    next(line for line in run.stderr if "Compiling" in line)
    run.send_signal(signal.SIGINT)
    assert "Traceback" not in run.communicate()[1]
    assert run.returncode
    assert [path.name for path in tmp_path.iterdir()] == ["cache"]


def test_a_box_that_misses_the_scan_is_told_where_the_scan_is(three_beads):
    with pytest.raises(volseg.VolsegError, match="spans 0,71,0,39,0,39 in LPS"):
        volseg.segment(three_beads, box=(-60, -10, -30, -10, 0, 39))
