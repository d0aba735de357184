import numpy as np
import pytest
import SimpleITK as sitk
import tifffile
from PIL import Image

import volseg


def write(folder, names, array):
    folder.mkdir(parents=True, exist_ok=True)
    for number, plane in enumerate(array):
        Image.fromarray(plane).save(folder / (names(number) if callable(names) else names.format(number)))
    return folder


@pytest.mark.parametrize(
    "names",
    [
        "slice{}.png",
        "{}.TIF",
        "岩 2024-05-01 run 3 ({}).tiff",
        "sample1.{}.png",
        "z{}_c1_40kV.png",
        lambda k: f"{'Slice' if k % 2 else 'slice'}{k}.{'PNG' if k % 3 else 'tif'}",
        lambda k: f"rec-{k * 10:04}.png",
        lambda k: f"z_{k - 5}.png",
        lambda k: f"at {k * 0.25:.2f}mm.png",
        lambda k: f"at {k * 0.25:g}mm.png",
        lambda k: f"at_{k * 0.25 - 1.5:g}.png",
        lambda k: f"{k}_{9000 - k * k}.png",
    ],
)
def test_natural_order(tmp_path, voxels, names):
    volume = volseg.load(write(tmp_path, names, voxels))
    np.testing.assert_array_equal(volume.array, voxels, strict=True)
    assert len(volume.files) == 12
    assert not volume.grid.spacing_known


@pytest.mark.parametrize(
    "how", ["png LA", "png RGBA", "png P", "bmp L", "bmp RGB", "tif RGB", "tif P", "jpg L", "jpg RGB"]
)
def test_grey_saved_in_any_mode(tmp_path, voxels, how):
    suffix, mode = how.split()
    grey = (voxels // 16).astype("u1")
    for number, plane in enumerate(grey):
        Image.fromarray(plane).convert(mode).save(tmp_path / f"{number}.{suffix}")
    np.testing.assert_allclose(volseg.load(tmp_path).array, grey, atol=3 * suffix.startswith("j"))


def test_sixteen_bit_grey_as_rgb_and_lzw(tmp_path, voxels):
    for name, channels in {"a/{}.png": 3, "b/{}.tif": 3, "c/{}.tif": 1}.items():
        (tmp_path / name[0]).mkdir()
        for number, plane in enumerate(voxels):
            image = sitk.GetImageFromArray(np.dstack([plane] * channels).squeeze(), isVector=channels > 1)
            sitk.WriteImage(image, tmp_path / name.format(number), True, compressor="LZW" * name.endswith("tif"))
        np.testing.assert_array_equal(volseg.load(tmp_path / name[0]).array, voxels)


def test_colour_is_refused(tmp_path, refusal):
    assert "in colour" in refusal(write(tmp_path, "{}.png", np.full((3, 8, 8, 3), (200, 0, 0), "u1")))


def test_mixed_bit_depths(tmp_path, voxels, refusal):
    mixed = [np.minimum(voxels[0], 255).astype("u1"), *voxels[1:]]
    np.testing.assert_array_equal(volseg.load(write(tmp_path / "a", "{}.png", mixed)).array, mixed)
    bright = voxels // 16 * 257 + 257 * 9
    mixed = [*bright[:5], (bright[5] // 257).astype("u1"), *bright[6:]]
    np.testing.assert_array_equal(volseg.load(write(tmp_path / "b", "{}.png", mixed)).array, bright)
    assert "5.png: has 8 bits" in refusal(
        write(tmp_path / "c", "{}.png", [*voxels[:5] * 9, (voxels[0] // 2).astype("u1")])
    )


def test_labels_saved_among_the_slices_are_not_taken_for_the_scan(tmp_path, voxels):
    for name in ("labels.nii.gz", "labels.tif"):
        sitk.WriteImage(sitk.GetImageFromArray(voxels * 0), tmp_path / name)
    np.testing.assert_array_equal(volseg.load(write(tmp_path, "{}.tif", voxels)).array, voxels)


def test_previews_and_logs_are_left_out(tmp_path, voxels):
    write(tmp_path, lambda k: f"rec{k + 1:04}.tif", voxels)
    write(tmp_path / "jpeg", lambda k: f"rec{k + 1:04}.jpg", voxels.astype("u1"))
    write(tmp_path, "thumb{}.png", voxels[:, :3, :3])
    write(tmp_path, "preview{}.png", np.zeros((2, 40, 40), "u1"))
    for name in ("rec0000.tif", "rec_spr.tif", "rec0004 - Copy.tif"):
        Image.new("L", (20, 30)).save(tmp_path / name)
    for name in ("rec.log", "Thumbs.db", "._rec0002.tif", "broken.png"):
        (tmp_path / name).write_bytes(bytes(300))
    np.testing.assert_array_equal(volseg.load(tmp_path).array, voxels)


def test_two_stacks_are_listed_and_can_be_chosen(tmp_path, voxels, refusal):
    write(tmp_path, "scan1_{}.png", voxels * 0)
    write(tmp_path, "scan2_{}.png", voxels)
    assert "scan1_#.png (12 slices); scan2_#.png (12 slices)" in refusal(tmp_path)
    np.testing.assert_array_equal(volseg.load(tmp_path, series="scan2").array, voxels)
    np.testing.assert_array_equal(volseg.load(tmp_path / "scan2_7.png").array, voxels)


def test_projections_are_not_taken_for_the_slices(tmp_path, voxels, refusal):
    write(tmp_path, "rock{}.tif", np.zeros((80, 10, 10), "u2"))
    write(tmp_path / "rec", "rock_rec{}.png", np.concatenate([voxels, voxels]))
    assert "holds 2 stacks" in refusal(tmp_path)


def test_missing_numbers_are_named(tmp_path, voxels, refusal):
    write(tmp_path, lambda k: f"s{k + 98}.png", voxels)
    for number in (100, 104, 105, 106):
        (tmp_path / f"s{number}.png").unlink()
    assert "100, 104 to 106" in refusal(tmp_path)


def test_a_number_twice(tmp_path, voxels, refusal):
    write(tmp_path, "s{}.png", voxels)
    write(tmp_path, "s0{}.png", voxels[:1])
    assert "s0.png and s00.png" in refusal(tmp_path)


@pytest.mark.parametrize("suffix", ["png", "tif", "bmp", "jpg"])
@pytest.mark.parametrize("number", [0, 6, 11])
def test_a_bad_slice_is_named(tmp_path, refusal, suffix, number):
    noise = np.random.default_rng(0).integers(0, 255, (12, 30, 30), "u1")
    bad = write(tmp_path, "s{}." + suffix, noise) / f"s{number}.{suffix}"
    bad.write_bytes(bad.read_bytes()[:-200])
    assert refusal(tmp_path).startswith(f"{bad}: is cut off")
    bad.write_bytes(b"")
    assert refusal(tmp_path) == f"{bad}: is empty"


def test_a_slice_of_another_size_is_named(tmp_path, voxels, refusal):
    Image.new("L", (5, 5)).save(write(tmp_path, "s{}.png", voxels) / "s4.png")
    assert "s4.png: is 5 x 5 pixels, and the other slices are 7 x 9" in refusal(tmp_path)


@pytest.mark.parametrize(("extra", "depth"), [({"spacing": 50}, 0.05), ({}, 0.02)])
def test_imagej_slices_keep_their_scale(tmp_path, voxels, extra, depth):
    for number, plane in enumerate(voxels):
        metadata = {"unit": "um"} | extra
        tifffile.imwrite(tmp_path / f"{number}.tif", plane, imagej=True, resolution=(0.05, 0.05), metadata=metadata)
    assert volseg.load(tmp_path).grid.spacing == pytest.approx((0.02, 0.02, depth))


def test_an_ome_scan_of_one_file_to_a_slice(tmp_path, voxels):
    planes = "".join(
        f'<TiffData FirstZ="{k}" IFD="0" PlaneCount="1"><UUID FileName="z{k}.ome.tif">urn:uuid:{k}</UUID></TiffData>'
        for k in range(12)
    )
    pixels = 'SizeX="7" SizeY="9" SizeZ="12" SizeC="1" SizeT="1" PhysicalSizeX="2" PhysicalSizeY="2" PhysicalSizeZ="5"'
    for k, plane in enumerate(voxels):
        xml = (
            f'<?xml version="1.0"?><OME UUID="urn:uuid:{k}"><Image ID="Image:0"><Pixels DimensionOrder="XYZCT" '
            f'Type="uint16" {pixels}><Channel SamplesPerPixel="1"/>{planes}</Pixels></Image></OME>'
        )
        tifffile.imwrite(tmp_path / f"z{k}.ome.tif", plane, description=xml, metadata=None)
    volume = volseg.load(tmp_path / "z3.ome.tif")
    np.testing.assert_array_equal(volume.array, voxels)
    assert volume.grid.spacing == pytest.approx((0.002, 0.002, 0.005))
