import gc
import os
import shutil
import signal
import sys
from dataclasses import replace
from pathlib import Path

import dask.array as da
import numpy as np
import pytest
import tifffile
import zarr
from click.testing import CliRunner
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import volseg
from volseg import Grid, VolsegError, Volume
from volseg.cli.main import main
from volseg.io import overview, staging
from volseg.io.inputs.source import Request
from volseg.io.outputs import save_scan
from volseg.io.unread import open_volume
from volseg.labelmap import load_drawable
from volseg.separate.cuts import Cuts
from volseg.separate.graph import VOXELS
from volseg.workspace import memory
from volseg.workspace.blocks import Workspace, tiles
from volseg.workspace.disk import DiskWorkspace
from volseg.workspace.scratch import Scratch, ScratchArray

pytestmark = pytest.mark.filterwarnings("ignore:The `numpy.array_equal` function")


def run(*arguments):
    return CliRunner().invoke(main, arguments, catch_exceptions=False)


def listed():
    gc.collect()
    return sorted(path.name for path in Path().iterdir())


@pytest.fixture
def little_memory(monkeypatch):
    """As on a machine whose memory holds blocks, but not the work on this scan."""
    monkeypatch.setattr(memory, "WORK_BYTES", 10**6)
    monkeypatch.setattr(signal, "signal", lambda *_: None)


@pytest.mark.parametrize("chunks", [(1, 30, 410), (37, 11, 53), -1])
@pytest.mark.slow
def test_a_dask_array_gives_the_same_labels_whatever_its_chunks(scan, expected, chunks, little_memory):
    result = volseg.segment(da.from_array(scan, chunks))
    assert isinstance(result.labels, da.Array)
    assert np.array_equal(result.labels, expected.labels)
    assert result.structures == expected.structures


def test_a_small_dask_or_zarr_array_is_separated_in_memory(scan, expected):
    for array in (da.from_array(scan[None], 50), zarr.array(scan)):
        labels = volseg.segment(array).labels
        assert isinstance(labels, np.ndarray)
        assert np.array_equal(labels, expected.labels)


@pytest.mark.parametrize("kind", ["zarr", "slices", "tiff", "raw", "nii.gz"])
@pytest.mark.slow
def test_a_scan_that_does_not_fit_goes_to_disk_by_itself(scan, expected, kind, little_memory):
    name, options = {"zarr": "a.ome.zarr", "tiff": "a.tif", "slices": "a"}.get(kind, f"a.{kind}"), []
    if kind == "raw":
        scan.astype(">u2").tofile(name)
        options = ["--shape", "410,30,100", "--dtype", ">u2"]
    elif kind == "slices":
        Path(name).mkdir()
        for number, plane in enumerate(scan):
            tifffile.imwrite(f"a/{number}.tif", plane)
    else:
        save_scan(expected.volume, name)
    done = run("segment", name, *options, "-o", "labels.ome.zarr")
    assert done.exit_code == 0, done.output
    assert "a block at a time" in done.output
    assert np.array_equal(volseg.load_labels("labels.ome.zarr").labels, expected.labels)
    del done
    assert listed() == [name, "labels.ome.zarr"]


@pytest.mark.parametrize("room", [4e5, 4e6])
def test_thin_pieces_make_the_same_copy(scan, expected, room):
    save_scan(expected.volume, "a.nii")
    unread = open_volume("a.nii", Request(), lazy=True).array
    copy = staging.copied(unread, DiskWorkspace(Scratch(".", 0), room, 2, None))
    assert copy.chunks[0] < 96
    assert np.array_equal(copy, scan)
    with pytest.raises(VolsegError, match="smaller chunks"):
        staging.copied(unread, DiskWorkspace(Scratch(".", 0), 1e4, 2, None))


@pytest.mark.parametrize(
    "options",
    [
        {"by": "material"},
        {"method": "granular"},
        {"material": "dark"},
        {"structures": 3},
        {"box": (0, 200, 0, 30, 0, 99)},
    ],
    ids=str,
)
@pytest.mark.slow
def test_options_give_the_same_labels(scan, options):
    assert np.array_equal(volseg.segment(scan, scratch=".", **options).labels, volseg.segment(scan, **options).labels)


def test_a_mask_as_a_file_or_a_dask_array(scan):
    mask = np.broadcast_to(np.arange(410) > 200, scan.shape)
    np.save("mask.npy", mask)
    labels = volseg.segment(scan, mask=mask).labels
    for given_as in ("mask.npy", da.from_array(mask, 40)):
        assert np.array_equal(volseg.segment(scan, mask=given_as, scratch=".").labels, labels)


def test_corrections_and_materials(scan, expected):
    def corrected(result):
        return result.split((20, 15, 19), (390, 15, 86)).merge(4, 5, name="pair").at(level=0.5)

    on_disk = corrected(volseg.segment(scan, scratch="."))
    assert np.array_equal(on_disk.labels, corrected(expected).labels)
    assert np.array_equal(on_disk.volume.array[7, ::-3], scan[7, ::-3])
    assert np.array_equal(on_disk.materials, expected.materials)
    held = on_disk.in_memory().at(level=1)
    assert type(held.labels) is type(held.materials) is np.ndarray


def test_repairs_are_those_of_loading(scan):
    ct = scan.astype(np.float32) - 1200
    ct[:, :3], ct[5, 5, 5], ct[99, 20, 400] = -3024, np.nan, np.inf
    np.save("ct.npy", ct)
    on_disk, loaded = volseg.segment("ct.npy", scratch=".").volume, volseg.load("ct.npy")
    assert on_disk.notes == loaded.notes
    assert len(loaded.notes) == 3
    assert np.array_equal(on_disk.array, loaded.array)


@pytest.mark.slow
def test_streamed_outputs_equal_those_from_memory(scan, monkeypatch):
    volume = Volume(scan, Grid(scan.shape, (0.5, 0.5, 0.6), (3, -4, 5), (0, 1, 0, -1, 0, 0, 0, 0, 1)))
    held, result = volseg.segment(volume), volseg.segment(volume, scratch=".")
    monkeypatch.setattr(memory, "WORK_BYTES", 10**6)
    for name in ("a.nii", "a.nii.gz", "a.nrrd", "a.tif", "a.ome.zarr"):
        result.save(name)
        back = volseg.load_labels(name)
        assert np.array_equal(back.labels, held.labels)
        assert back.grid.difference(volume.grid) is None
    result.save("a.stl")
    assert len(list(Path("a.stl").iterdir())) == len(held)
    result.save("a.csv")
    held.save("b.csv")
    assert Path("a.csv").read_text() == Path("b.csv").read_text()


def test_an_output_that_needs_it_all_is_refused_before_any_work(expected, little_memory, monkeypatch):
    save_scan(expected.volume, "a.nii")
    monkeypatch.setattr(volseg, "segment", None)
    done = run("segment", "a.nii", "-o", "labels.ome.zarr", "-o", "a.glb")
    assert "Error: writing a.glb needs" in done.output
    assert ".zarr" in done.output
    assert listed() == ["a.nii"]


def test_an_output_that_needs_it_all_is_written_if_it_fits(scan, expected):
    volseg.segment(scan, scratch=".").save("a.seg.nrrd")
    assert np.array_equal(volseg.load_labels("a.seg.nrrd").labels, expected.labels)


def test_info_reads_only_the_header(expected, little_memory):
    save_scan(expected.volume, "a.nii")
    assert "410 x 30 x 100 voxels of uint16" in run("info", "a.nii").output


def test_too_little_disk_is_refused(scan, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: shutil._ntuple_diskusage(1e9, 1e9, 1e6))
    with pytest.raises(VolsegError, match=r"scratch space.*--scratch"):
        volseg.segment(scan, scratch=".")
    assert listed() == []


def test_too_little_memory_is_refused(scan, expected, monkeypatch):
    save_scan(expected.volume, "a.nii.gz")
    monkeypatch.setenv("VOLSEG_MEMORY", "0.01")
    with pytest.raises(VolsegError, match="even a block at a time"):
        volseg.segment(scan, scratch=".")
    monkeypatch.setattr(memory, "TRIFLE", 0)
    with pytest.raises(VolsegError, match=r"a.nii.gz: it can only be read whole.*OME-Zarr"):
        volseg.segment("a.nii.gz")
    with pytest.raises(VolsegError, match=r"so much fine detail.*--box"):
        Workspace().map("Climbing", np.zeros, [10, 10])


@pytest.mark.parametrize("module", ["zarr", "dask.array", "distributed"])
def test_a_missing_extra_is_named(scan, module, monkeypatch):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(VolsegError, match=r'the dask extra: .*pip install .*"zarr>='):
        volseg.segment(scan, scheduler="tcp://127.0.0.1:0")


def test_scratch_lasts_as_long_as_the_labels(scan, expected):
    labels = volseg.segment(scan, scratch=".").labels
    volseg.segment(scan[:20], scratch=".")  # must not take the first run's folder for a leftover
    [folder] = listed()
    assert len(list(Path(folder).glob("*.zarr"))) == 1
    assert np.array_equal(labels, expected.labels)
    shutil.rmtree(folder)
    with pytest.raises(VolsegError, match="removed while in use"):
        labels.compute()


@pytest.mark.skipif(os.name != "posix", reason="needs signals")
@pytest.mark.parametrize("stop", ["SIGINT", "SIGTERM", "SIGKILL"])
@pytest.mark.slow
def test_an_interrupted_run_leaves_nothing_that_looks_finished(expected, command, stop):
    save_scan(expected.volume, "a.nii")
    while_writing = f"""
import os, signal, volseg.io.write_ome_zarr as writer
signal.signal(signal.SIGINT, signal.default_int_handler)
thin = writer._thin
def stopping(finer, level, step, box):
    thin(finer, level, step, box)
    if (box[0].start, box[2].start) == (0, 192):
        os.kill(os.getpid(), signal.{stop})
writer._thin = stopping
"""
    process = command("segment", "a.nii", "--scratch", ".", "-o", "labels.ome.zarr", before=while_writing)
    assert "Traceback" not in process.communicate()[1]
    assert process.returncode
    if stop == "SIGKILL":
        [draft] = Path().rglob("labels.ome.zarr")
        assert str(draft).startswith(".volseg-")
        with pytest.raises(VolsegError):
            volseg.load_labels(draft)
        Scratch(".", 0)
        assert listed() == [draft.parts[0], "a.nii"]
    else:
        assert listed() == ["a.nii"]


@given(st.data())
@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
def test_a_scratch_array_reads_as_zarr_does(data):
    shape = tuple(data.draw(st.integers(1, most)) for most in (20, 200, 200))
    depth, dtype = data.draw(st.sampled_from([1, 8, 96])), data.draw(st.sampled_from(["u1", "i2", "f4"]))
    array = ScratchArray(Scratch(".", 0), shape, dtype, depth)
    for k, box in list(enumerate(tiles(shape, array.chunks)))[::2][:6]:
        array[box] = np.random.default_rng(k).integers(0, 99, shape).astype(dtype)[box]
    box = tuple(slice(*sorted(data.draw(st.integers(0, n)) for _ in "ab")) for n in shape)
    assert np.array_equal(array[box], zarr.open_array(array.path)[box])


@pytest.mark.slow
def test_more_labels_than_16_bits_hold():
    along = np.arange(41 * 6) % 6 > 1
    cubes = da.from_array(200 * (along[:, None, None] & along[:, None] & along).astype(np.uint8), 100)
    result = volseg.segment(cubes, smallest=1, scratch=".")
    result.save("a.ome.zarr")
    labels = zarr.open_array("a.ome.zarr/labels/structures/0")[:]
    assert len(result) == len(np.unique(labels[3::6, 3::6, 3::6])) == labels.max() == 41**3
    assert np.bincount(labels.ravel())[1:].tolist() == [s.voxels for s in result.structures]


@pytest.mark.skipif("VOLSEG_SLOW" not in os.environ, reason="takes minutes: set VOLSEG_SLOW")
def test_indices_past_31_bits():
    """Touching beads fill the last slices of 2.4 billion voxels, and those in the far corner are separated."""
    near = (np.arange(21) - 10) ** 2
    bead = (near[:, None, None] + near[:, None] + near < 11**2) * np.uint8(200)
    empty = da.zeros((1176, 1344, 1344), dtype=np.uint8, chunks=168)
    beads = da.tile(da.from_array(np.tile(bead, (8, 8, 8))), (1, 8, 8))
    result = volseg.segment(da.concatenate([empty, beads]), box=(1218, 1343) * 3)
    assert len(result) == 6**3
    assert len(np.unique(result.labels[1228::21, 1228::21, 1228::21].compute())) == 6**3
    assert not result.labels[1207, 1228, 1228].compute()


def test_counts_past_32_bits(expected):
    separation = expected._cuts.separation
    many = separation.graph.sums.copy()
    many[:, VOXELS:] *= 2**20
    cuts = Cuts(replace(separation, graph=separation.graph._replace(sums=many), joinable=False), None)
    assert cuts.at(0).voxels.sum() == int(separation.graph.sums[:, VOXELS].sum()) * 2**20
    assert cuts.at(0).voxels[0] > 2**32


def test_render_draws_from_a_coarser_level(expected, monkeypatch, opengl, painted):
    from PIL import Image

    monkeypatch.setattr(overview, "MOST_DRAWN", 200_000)
    save_scan(expected.volume, "scan.ome.zarr")
    expected.save("labels.ome.zarr")
    for chunk in Path("labels.ome.zarr/labels/structures/0/c").glob("*/*/*"):
        chunk.write_bytes(b"not to be read")
    done = run("render", "labels.ome.zarr", "-o", "a.png", "--size", "400x200", "--view", "front")
    assert "coarser level: 205 x 15 x 50" in done.output
    assert all(painted(Image.open("a.png"), colour).sum() > 20 for colour in expected.colours[1:])
    drawn = load_drawable("labels.ome.zarr", open_volume("scan.ome.zarr", Request(), lazy=True))
    assert np.array_equal(drawn.labels, expected.labels[::2, ::2, ::2])
    assert np.array_equal(drawn.volume.array, expected.volume.array[::2, ::2, ::2])
    assert "a report needs every voxel" in run("render", "labels.ome.zarr", "-o", "a.html").output


@pytest.mark.slow
def test_render_separates_on_disk(expected, monkeypatch, little_memory):
    monkeypatch.setattr(overview, "MOST_DRAWN", 200_000)
    save_scan(expected.volume, "a.nii")
    done = run("render", "a.nii", "--slices", "a.png", "--diagnostic", "b.png")
    assert "coarser level" in done.output
    assert done.exit_code == 0
    del done
    assert listed() == ["a.nii", "a.png", "b.png"]


@pytest.mark.slow
def test_a_coarser_picture_shows_the_measures_of_every_voxel(scan, expected, monkeypatch, little_memory):
    monkeypatch.setattr(overview, "MOST_DRAWN", 200_000)
    result = volseg.segment(scan, scratch=".")
    drawn = result.overview()
    assert drawn.grid.shape == (50, 15, 205)
    assert drawn.table()["volume"].tolist() == expected.table()["volume"].tolist()
    result.plot("a.html", size=(64, 64))
    page = Path("a.html").read_text(encoding="utf-8")
    assert "410 \N{MULTIPLICATION SIGN} 30" in page and f">{expected.structures[0].voxels:,}<td" in page


def test_a_result_is_of_one_class_wherever_it_lies(scan, expected):
    on_disk = volseg.segment(scan, scratch=".")
    assert type(on_disk) is type(on_disk.in_memory()) is type(expected) is volseg.Segmentation
    assert expected.in_memory() is expected
    assert list(on_disk.table()) == list(expected.table())
