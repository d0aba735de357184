import subprocess
import sys
from itertools import permutations

import numpy as np
import pytest
import pyvista as pv
from hypothesis import given, settings
from hypothesis import strategies as st

import volseg
from volseg import Segmentation, VolsegError
from volseg.io.outputs import save_scan
from volseg.render.scene import new_plotter


@pytest.fixture
def image(balls):
    return pv.ImageData().volseg.load(balls)


@pytest.fixture
def parts(image):
    return image.volseg.segment()


@pytest.mark.slow
def test_pyvista_finds_the_plugins_and_imports_them_only_when_used():
    script = """
import sys, pyvista as pv
def ours(): return [name for name in sys.modules if name.split(".")[0] in ("volseg", "volseg_plugins")]
image, plotter = pv.ImageData(dimensions=(4, 4, 4)), pv.Plotter(off_screen=True)
assert not ours(), ours()
assert callable(image.volseg.segment) and callable(plotter.volseg.add)
"""
    subprocess.run([sys.executable, "-P", "-c", script], check=True)


def test_labels_equal_the_command_lines_and_lie_where_the_scan_does(balls, image, parts, command_line):
    assert type(parts) is pv.ImageData and parts.active_scalars_name == "labels"
    np.testing.assert_array_equal(parts.active_scalars, command_line(balls).ravel())
    assert parts["labels"].max() == 4
    corner = volseg.load(balls).grid.to_points(np.subtract(image.dimensions[::-1], 1))
    np.testing.assert_allclose(parts.GetPoint(parts.n_points - 1), corner)
    assert np.shares_memory(parts["intensity"], image["intensity"])


def test_the_input_is_not_changed(image):
    before = image.copy()
    image.volseg.segment().volseg.at(level=1)
    assert image == before and image.array_names == before.array_names and image.active_scalars_name == "intensity"


def test_cell_scalars_give_cell_labels_at_the_same_places(image, parts):
    cells = image.points_to_cells().volseg.segment()
    assert cells.active_scalars_info.association.name == "CELL" and "labels" not in cells.point_data
    np.testing.assert_array_equal(cells["labels"], parts["labels"])
    np.testing.assert_allclose(cells.volseg.table()["centroid_x"], parts.volseg.table()["centroid_x"])
    assert cells.threshold((2, 2)).n_cells == cells.volseg.table()["voxels"][1]


@pytest.mark.slow
@settings(max_examples=8)
@given(st.sampled_from(list(permutations(range(3)))), st.tuples(*[st.integers(-9, 9)] * 3), st.booleans())
def test_the_table_is_in_the_images_own_coordinates(balls, axes, offset, on_cells):
    image = pv.ImageData().volseg.load(balls)
    image = image.points_to_cells() if on_cells else image
    image.direction_matrix, image.offset = np.eye(3)[list(axes)], offset
    parts = image.volseg.segment()
    places = parts.cell_centers().points if on_cells else np.array([parts.GetPoint(k) for k in range(parts.n_points)])
    first = parts.volseg.table().rows()[0]
    centre = places[parts["labels"] == 1].mean(axis=0, dtype=float)
    np.testing.assert_allclose([first[f"centroid_{axis}"] for axis in "xyz"], centre, atol=1e-4)


def test_another_level_separates_nothing_again(balls, image, command_line):
    stages = []
    parts = image.volseg.segment(progress=lambda stage, *_: stages.append(stage))
    stages.clear()
    fewer = parts.volseg.at(structures=2)
    assert set(stages) == {"Labelling"}
    np.testing.assert_array_equal(fewer["labels"], command_line(balls, "--structures", 2).ravel())
    assert (fewer["labels"].max(), parts["labels"].max()) == (2, 4)
    np.testing.assert_array_equal(fewer.volseg.at(level=0)["labels"], parts["labels"])


def test_names_maps_and_the_summary_are_the_librarys(balls, image, parts):
    expected, mapped = volseg.segment(balls), parts.volseg.map("thickness")
    assert mapped.active_scalars_name == "thickness" and "thickness" not in parts.array_names
    np.testing.assert_array_equal(mapped["thickness"], expected.map("thickness").ravel())
    assert np.nanmax(mapped["thickness"]) == pytest.approx(24 * 0.02, rel=0.1)
    np.testing.assert_equal(mapped.volseg.summary(), expected.summary())
    assert "thickness" not in mapped.volseg.at(structures=2).array_names
    assert parts.copy().volseg.names() == {k: f"structure {k}" for k in (1, 2, 3, 4)}
    assert image.volseg.segment(kind="materials").volseg.labelmap().reason == "it was asked for"
    with pytest.raises(VolsegError, match="no map 'depth'"):
        parts.volseg.map("depth")


def test_arrays_are_chosen_by_name(image, parts):
    image["last"] = (parts["labels"] == 4).astype(np.uint8)
    image.set_active_scalars("last")
    assert image.volseg.segment("intensity", mask="last")["labels"].max() == 1
    np.testing.assert_array_equal(parts.volseg.segment()["labels"], parts["labels"])  # the scan, not its labels
    assert len(image.volseg.labelmap("last")) == 1


def test_an_edited_or_moved_result_is_measured_as_it_is_now(image):
    edited, moved = image.volseg.segment(), image.volseg.segment()
    assert isinstance(edited.volseg.labelmap(), Segmentation)
    before = moved.volseg.table()["centroid_x"]
    edited["labels"][edited["labels"] == 2] = 0
    moved.origin = np.add(moved.origin, (5, 0, 0))
    assert edited.volseg.table()["label"].tolist() == [1, 3, 4]
    np.testing.assert_allclose(moved.volseg.table()["centroid_x"], before + 5)
    np.testing.assert_allclose(moved.volseg.at(level=0).volseg.table()["centroid_x"], before + 5)


def test_names_survive_a_file(image, parts, tmp_path):
    named = parts.volseg.labelmap().rename(2, "fémur")
    named.save(tmp_path / "ours.vti")
    image.volseg.segment(seeds=named.seeds).save(tmp_path / "theirs.vti")
    for name in ("ours.vti", "theirs.vti"):
        assert pv.read(tmp_path / name).volseg.labelmap().select("fémur") == [2]


def test_an_unknown_voxel_size_stays_unknown_until_it_is_set(balls, tmp_path):
    array = volseg.load(balls).array
    save_scan(volseg.Volume(array, volseg.Grid(array.shape, spacing_known=False)), tmp_path / "bare.nii")
    image = pv.ImageData().volseg.load(tmp_path / "bare.nii")
    assert image.volseg.segment().volseg.table()["unit"][0] == "voxel"
    image.spacing = (2, 2, 2)
    assert image.volseg.segment().volseg.table()["unit"][0] == "mm"


def test_a_blank_image_has_no_structures():
    image = pv.ImageData(dimensions=(8, 8, 8))
    image["flat"] = np.ones(512)
    parts = image.volseg.segment()
    assert not parts["labels"].any() and not len(parts.copy().volseg.table()["label"])


def test_faults_name_their_cause(image):
    image["vectors"] = np.random.default_rng(0).random((image.n_points, 3))
    image["halves"] = np.full(image.n_points, 0.5)
    inactive = image.copy()
    inactive.set_active_scalars(None)
    for call, words in [
        (lambda: image.volseg.segment("inten"), "no array 'inten'"),
        (lambda: image.volseg.segment("vectors"), "'vectors'.*colour"),
        (lambda: image.volseg.segment(spacing=1), "spacing"),
        (lambda: image.volseg.at(level=1), "segment"),
        (lambda: image.volseg.labelmap("halves"), "no label map"),
        (image.volseg.table, "no array 'labels'"),
        (inactive.volseg.segment, "no active scalars"),
        (pv.ImageData(dimensions=(3, 3, 3)).volseg.segment, "no point or cell array"),
    ]:
        with pytest.raises(VolsegError, match=words):
            call()


@pytest.fixture
def plotter(opengl):
    plotter = new_plotter((200, 160), (0, 0, 0), off_screen=True)
    yield plotter
    plotter.close()


def test_structures_are_drawn_among_the_users_own_things(parts, plotter, painted):
    def shown():
        plotter.render()
        pixels = plotter.screenshot()
        return [painted(pixels, colour).sum() > 30 for colour in parts.volseg.labelmap().colours[1:]]

    box = plotter.add_mesh(pv.Box(parts.bounds), style="wireframe", color="white")
    scene = plotter.volseg.add(parts, hide=3)
    plotter.view_xy()
    assert shown() == [True, True, False, True]
    plotter.volseg.remove(scene)
    assert not any(shown()) and list(plotter.actors.values()) == [box]


def test_a_scan_is_separated_before_it_is_drawn(balls, image, parts, plotter):
    for source in (image, balls, parts.volseg.labelmap(), parts.copy()):
        np.testing.assert_array_equal(plotter.volseg.add(source).labelmap.labels.ravel(), parts["labels"])


def test_labels_that_were_made_on_disk_arrive_as_an_array(image, parts, plotter, tmp_path):
    staged = image.volseg.segment(scratch=tmp_path)
    np.testing.assert_array_equal(staged["labels"], parts["labels"])
    assert plotter.volseg.add(staged).actors


def test_the_lookup_table_gives_pyvistas_own_filters_the_same_colours(parts, plotter, painted):
    plotter.add_mesh(parts.threshold((2, 2), all_scalars=True), cmap=parts.volseg.lookup_table(), show_scalar_bar=False)
    pixels = plotter.screenshot()
    assert [painted(pixels, c).sum() > 30 for c in parts.volseg.labelmap().colours[1:]] == [
        False,
        True,
        False,
        False,
    ]
