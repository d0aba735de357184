import json
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

import volseg
from volseg import Grid, LabelMap, VolsegError, Volume
from volseg.cli.main import main
from volseg.io.outputs import save_scan

zarr = pytest.importorskip("zarr")

VOXELS = np.random.default_rng(0).integers(0, 999, (6, 7, 8), np.uint16)


@pytest.fixture(autouse=True)
def own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def image(path, array=VOXELS, axes="zyx", version="0.4", unit="micrometer", level="s0"):
    """As other programs write them, with x, y, z scales of 1, 2, 3 and offsets of 10, 20, 30."""
    named = [{"name": n, **({"type": "space", "unit": unit} if n in "zyx" and unit else {})} for n in axes]
    scale = [{"x": 1, "y": 2, "z": 3}.get(name, 1) for name in axes]
    steps = [{"type": "scale", "scale": scale}, {"type": "translation", "translation": [10 * s for s in scale]}]
    if version == "0.6":
        steps, space = [{"type": "sequence", "transformations": steps}], {"coordinateSystems": [{"axes": named}]}
    else:
        space = {"axes": named}
    ome = {"multiscales": [{**space, "datasets": [{"path": level, "coordinateTransformations": steps}]}]}
    old = version == "0.4"
    group = zarr.create_group(path, zarr_format=2 if old else 3, attributes=ome if old else {"ome": ome})
    group.create_array("s0", data=array, chunks=(4,) * array.ndim)


@pytest.fixture
def labelmap():
    labels = np.zeros((20, 150, 270), np.uint16)
    labels[2:9, 10:140, 5:100], labels[9:, 50:, 90:] = 1, 300
    return LabelMap(
        labels, Grid(labels.shape, (0.5, 0.5, 2), (1, 2, 3), (0, 1, 0, 1, 0, 0, 0, 0, -1)), names={300: "rod"}
    )


@pytest.mark.parametrize("version", ["0.4", "0.5", "0.6"])
@pytest.mark.parametrize("axes", ["zyx", "tczyx", "xyz", "yxzc"])
def test_axes_units_and_offsets(version, axes):
    full = "tczyx"
    array = VOXELS[None, None].transpose([full.index(n) for n in axes] + [k for k in (0, 1) if full[k] not in axes])
    image("a.ome.zarr", array.reshape(array.shape[: len(axes)]), axes, version)
    for path in ("a.ome.zarr", "a.ome.zarr/s0"):
        volume = volseg.load(path)
        assert np.array_equal(volume.array, VOXELS)
        assert volume.grid.difference(Grid(VOXELS.shape, (0.001, 0.002, 0.003), (0.01, 0.02, 0.03))) is None


def test_channels_series_and_bare_arrays():
    zarr.create_group("a.zarr", zarr_format=2)
    image("a.zarr/0", np.stack([VOXELS, VOXELS + 1]), "czyx")
    with pytest.raises(VolsegError, match="--frame"):
        volseg.load("a.zarr")
    assert np.array_equal(volseg.load("a.zarr", frame=1).array, VOXELS + 1)
    zarr.create_array("a.zarr/raw", data=VOXELS.astype(">u2"), zarr_format=2)
    with pytest.raises(VolsegError, match="--series"):
        volseg.load("a.zarr")
    bare = volseg.load("a.zarr", series="raw")
    assert np.array_equal(bare.array, VOXELS)
    assert not bare.grid.spacing_known


def test_faults_are_named():
    Path("empty.zarr").mkdir()
    image("flat.zarr", axes="cyx")
    image("lost.zarr", level="s1")
    image("out.zarr", level="../flat.zarr/s0")
    image("damaged.zarr")
    Path("damaged.zarr/s0/0.0.0").write_bytes(b"broken")
    causes = {"empty": "not a Zarr", "flat": "2-D", "lost": "s1 is missing", "out": "outside", "damaged": "damaged"}
    for name, cause in causes.items():
        with pytest.raises(VolsegError, match=f"^{name}.zarr: .*{cause}"):
            volseg.load(f"{name}.zarr")


@pytest.mark.parametrize("blank", [False, True])
def test_two_validators_accept_what_we_write(labelmap, blank):
    pytest.importorskip("ome_zarr_models")
    from ome_zarr_models.v05 import Image, ImageLabel
    from yaozarrs import validate_zarr_store

    labelmap = LabelMap(labelmap.labels * 0, Grid(labelmap.grid.shape, spacing_known=False)) if blank else labelmap
    labelmap.save("labels.ome.zarr")
    save_scan(Volume(labelmap.labels, labelmap.grid), "scan.ome.zarr")
    for path in ("labels.ome.zarr", "labels.ome.zarr/labels/structures", "scan.ome.zarr"):
        validate_zarr_store(path)
    assert Image.from_zarr(zarr.open_group("scan.ome.zarr")).labels is None
    assert Image.from_zarr(zarr.open_group("labels.ome.zarr")).labels.attributes.ome.labels == ["structures"]
    described = ImageLabel.from_zarr(zarr.open_group("labels.ome.zarr/labels/structures")).attributes.ome
    assert len(described.multiscales[0].datasets) == 3
    colours = {entry.label_value: list(entry.rgba[:3]) for entry in described.image_label.colors or ()}
    assert colours == {s.label: labelmap.colours[s.label].tolist() for s in labelmap.structures}


def test_labels_come_back_and_thick_slices_are_kept_in_the_pyramid(labelmap):
    labelmap.save("a.ome.zarr")
    back = volseg.load_labels("a.ome.zarr")
    assert (back.grid, back.structures) == (labelmap.grid, labelmap.structures)
    assert np.array_equal(back.labels, labelmap.labels)
    coarsest = volseg.load_labels("a.ome.zarr/labels/structures/2")
    assert np.array_equal(coarsest.labels, labelmap.labels[:, ::4, ::4])
    assert coarsest.grid.spacing == (2, 2, 2)


def test_a_small_scan_from_file_to_file_keeps_its_unit():
    scan = np.zeros((30, 30, 30), np.uint8)
    scan[8:22, 8:22, 8:22] = 200
    image("a.ome.zarr", scan)
    done = CliRunner().invoke(main, ["segment", "a.ome.zarr/", "-o", "b.ome.zarr"])
    assert done.stdout.startswith("1 structure\n")
    assert "on disk" not in done.output
    [multiscale] = zarr.open_group("b.ome.zarr").attrs["ome"]["multiscales"]
    assert multiscale["axes"][0]["unit"] == "micrometer"
    assert multiscale["datasets"][0]["coordinateTransformations"][0]["scale"] == pytest.approx([3, 2, 1])


def test_only_our_own_store_is_replaced(labelmap):
    for _ in range(2):
        labelmap.save("ours.zarr")
    with pytest.raises(VolsegError, match="it is an input"):
        LabelMap(labelmap.labels, labelmap.grid, volseg.load("ours.zarr/labels/structures")).save("ours.zarr")
    image("theirs.zarr")
    zarr.create_group("ours.zarr/labels/painted")
    for path in ("theirs.zarr", "ours.zarr"):
        with pytest.raises(VolsegError, match="volseg did not write"):
            labelmap.save(path)


def test_version_0_2_nests_its_chunks_without_saying_so():
    group = zarr.create_group("a.zarr", zarr_format=2, attributes={"multiscales": [{"datasets": [{"path": "0"}]}]})
    nested = {"name": "v2", "separator": "/"}
    group.create_array("0", data=VOXELS[None, None], chunks=(1, 1, 4, 4, 4), chunk_key_encoding=nested)
    fields = json.loads(Path("a.zarr/0/.zarray").read_text())
    del fields["dimension_separator"]
    Path("a.zarr/0/.zarray").write_text(json.dumps(fields))
    np.testing.assert_array_equal(volseg.load("a.zarr").array, VOXELS)


@pytest.mark.parametrize("output", ["own", {"name": "own"}])
def test_version_0_6_has_the_units_of_the_system_that_a_level_names(output):
    units = {"atlas": "millimeter", "own": "nanometer"}
    systems = [{"name": name, "axes": [{"name": n, "unit": unit} for n in "zyx"]} for name, unit in units.items()]
    level = {"path": "0", "coordinateTransformations": [{"type": "scale", "scale": [3, 2, 1], "output": output}]}
    ome = {"multiscales": [{"coordinateSystems": systems, "datasets": [level]}]}
    zarr.create_group("a.zarr", attributes={"ome": ome}).create_array("0", data=VOXELS)
    assert volseg.load("a.zarr").grid.spacing == pytest.approx((1e-6, 2e-6, 3e-6))
