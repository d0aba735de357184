"""Nothing is sized by the highest label."""

import numpy as np
import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import volseg
from volseg import Grid, LabelMap, Volume, metrics
from volseg.core.lookup import SparseLookup, by_label
from volseg.io.outputs import FORMATS

HIGH = 2**32 - 1


def cubes(second):
    """A hollow box, and a cube inside it."""
    labels = np.zeros((20, 20, 20), "u4")
    labels[1:19, 1:19, 1:19], labels[3:17, 3:17, 3:17], labels[6:14, 6:14, 6:14] = second, 0, 1
    grid = Grid(labels.shape)
    return LabelMap(labels, grid, Volume((labels > 0).astype("i2"), grid))


@pytest.fixture(autouse=True)
def little_memory():
    """Too little address space for even a byte for each number."""
    resource = pytest.importorskip("resource")
    limits = resource.getrlimit(resource.RLIMIT_AS)
    resource.setrlimit(resource.RLIMIT_AS, (psutil.Process().memory_info().vms + (3 << 30), limits[1]))
    yield
    resource.setrlimit(resource.RLIMIT_AS, limits)


@given(st.lists(st.integers(0, 200), min_size=1, unique=True), st.data())
def test_a_sparse_lookup_reads_as_the_array_does(labels, data):
    values = np.random.default_rng(0).integers(0, 256, (len(labels), 3), np.uint8)
    dense, sparse = by_label(labels, values, 7), SparseLookup(np.array(labels), values, 7)
    wanted = data.draw(st.lists(st.integers(0, max(labels)), min_size=1))
    assert len(dense) == len(sparse)
    for key in (wanted[0], wanted, np.array([wanted], "u4"), slice(1, None)):
        assert np.array_equal(dense[key], sparse[key])


def test_colours_and_measures_do_not_depend_on_the_numbers():
    high, low = cubes(HIGH), cubes(2)
    assert np.array_equal(high.colours[HIGH], low.colours[2])
    assert np.array_equal(high.colours[high.labels], low.colours[low.labels])
    assert high.table()["label"].tolist() == [1, HIGH]
    assert high.table()["nearest"].tolist() == [HIGH, 1]
    assert high.table()["surface_area"].tolist() == low.table()["surface_area"].tolist()
    assert metrics.compare(high.labels, low.labels).nmi == pytest.approx(1)


@pytest.mark.slow
@pytest.mark.parametrize("options", [{}, {"kind": "slices"}, {"colour_by": "volume", "hide": 1}], ids=str)
def test_pictures_do_not_depend_on_the_numbers(opengl, tmp_path, options):
    high, low = (cubes(label).plot(tmp_path / f"{label}.png", size=(96, 96), **options) for label in (HIGH, 2))
    assert np.array_equal(Image.open(high), Image.open(low))


@pytest.mark.parametrize("extension", [e for e, kind in FORMATS.items() if kind.takes != "picture" and e != ".dcm"])
def test_every_output_is_written_and_keeps_the_number(tmp_path, extension):
    high, path = cubes(HIGH), tmp_path / f"a{extension}"
    high.save(path)
    if FORMATS[extension].takes == "array" or extension in (".seg.nrrd", ".zarr", ".vti"):
        assert np.array_equal(volseg.load_labels(path).labels, high.labels)
    elif extension in (".label", ".txt", ".csv", ".json"):
        assert str(HIGH) in path.read_text()
    elif extension.startswith(".summary"):
        cubes(2).save(low := tmp_path / f"b{extension}")
        assert path.read_text() == low.read_text()
    elif extension == ".vtp":
        assert set(pytest.importorskip("pyvista").read(path)["labels"].tolist()) == {1, HIGH}
    else:
        assert all(file.stat().st_size > 1000 for file in (path.iterdir() if path.is_dir() else [path]))


def test_pyvistas_lookup_table(opengl, painted):
    import pyvista as pv

    high = cubes(HIGH)
    image = high.grid.to_pyvista(labels=high.labels)
    plotter = pv.Plotter(off_screen=True, window_size=(96, 96))
    shell = image.threshold((HIGH - 1, HIGH), all_scalars=True)
    plotter.add_mesh(shell, cmap=image.volseg.lookup_table(), show_scalar_bar=False)
    assert painted(plotter.screenshot(), high.colours[HIGH]).sum() > 100
    plotter.close()
