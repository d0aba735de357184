import numpy as np
import pytest
import tifffile
from PIL import Image

import volseg


def _by_page(path, array):
    with tifffile.TiffWriter(path) as writer:
        for plane in array:
            writer.write(plane)


def _by_pillow(path, array, **options):
    pages = [Image.fromarray(plane) for plane in array]
    pages[0].save(path, save_all=True, append_images=pages[1:], **options)


def _with_thumbnail(path, array):
    tifffile.imwrite(path, array[0, :3, :3], subfiletype=1, metadata=None)
    tifffile.imwrite(path, array, append=True, metadata=None)


WRITERS = {
    "plain": tifffile.imwrite,
    "big-endian BigTIFF": lambda path, array: tifffile.imwrite(path, array, bigtiff=True, byteorder=">"),
    "deflate in tiles": lambda path, array: tifffile.imwrite(path, array, compression="zlib", tile=(16, 16)),
    "ImageJ, as channels": lambda path, array: tifffile.imwrite(path, array, imagej=True),
    "ImageJ, one directory": lambda path, array: tifffile.imwrite(path, array, imagej=True, truncate=True),
    "one directory": lambda path, array: tifffile.imwrite(path, array, truncate=True),
    "OME, deflate": lambda path, array: tifffile.imwrite(path, array, ome=True, compression="zlib"),
    "a fourth axis": lambda path, array: tifffile.imwrite(path, array[None]),
    "a last axis": lambda path, array: tifffile.imwrite(path, array[..., None]),
    "grey as RGB": lambda path, array: tifffile.imwrite(path, np.stack([array] * 3, -1), photometric="rgb"),
    "white is zero": lambda path, array: tifffile.imwrite(path, ~array, photometric="miniswhite"),
    "72 dpi": lambda path, array: tifffile.imwrite(path, array, resolution=(72, 72), resolutionunit="INCH"),
    "72 dpi through ImageJ": lambda path, array: tifffile.imwrite(
        path, array, imagej=True, resolution=(72, 72), metadata={"unit": "inch"}
    ),
    "a page at a time": _by_page,
    "a thumbnail first": _with_thumbnail,
    "Pillow": _by_pillow,
    "LZW": lambda path, array: _by_pillow(path, array, compression="tiff_lzw"),
    "LZW, bottom up": lambda path, array: _by_pillow(path, array, compression="tiff_lzw", tiffinfo={274: 4}),
    "PackBits": lambda path, array: _by_pillow(path, array, compression="packbits"),
}


@pytest.mark.parametrize("how", WRITERS)
def test_ways_to_save_a_stack(tmp_path, voxels, refusal, how):
    WRITERS[how](path := tmp_path / "a.TIF", voxels)
    volume = volseg.load(path)
    np.testing.assert_array_equal(volume.array, voxels, strict=True)
    assert not volume.grid.spacing_known

    data = path.read_bytes()
    for kept in np.linspace(0.1, 0.9, 9):
        path.write_bytes(data[: int(kept * len(data))])
        try:  # where all voxels come first, what is lost may be only their directories
            np.testing.assert_array_equal(volseg.load(path).array, voxels)
        except volseg.VolsegError as error:
            assert "cut off" in str(error)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("shape", [(3, 9, 7), (4, 9, 7), (2, 9, 7), (5, 1, 7)])
def test_shapes_that_look_like_colour(tmp_path, shape):
    array = np.arange(np.prod(shape), dtype="u2").reshape(shape) * 9
    tifffile.imwrite(tmp_path / "a.tif", array)
    np.testing.assert_array_equal(volseg.load(tmp_path / "a.tif").array, array)


@pytest.mark.parametrize(
    ("metadata", "spacing"),
    [
        ({"unit": "micron", "spacing": 8}, (0.002, 0.004, 0.008)),
        ({"unit": r"\u00B5m", "spacing": 8}, (0.002, 0.004, 0.008)),
        ({"unit": "nm", "zunit": "mm", "spacing": 8}, (2e-6, 4e-6, 8)),
        ({"unit": "cm"}, (20, 40, 10)),
        ({"unit": "inch", "spacing": 1}, (50.8, 101.6, 25.4)),
    ],
)
def test_imagej_spacing(tmp_path, voxels, metadata, spacing):
    tifffile.imwrite(
        tmp_path / "a.tif", voxels, imagej=True, resolution=(1 / 2, 1 / 4), metadata=metadata | {"axes": "ZYX"}
    )
    assert volseg.load(tmp_path / "a.tif").grid.spacing == pytest.approx(spacing)


def test_ome_spacing_is_in_microns_unless_it_says(tmp_path, voxels):
    metadata = {"axes": "ZYX", "PhysicalSizeX": 2, "PhysicalSizeY": 4, "PhysicalSizeZ": 3, "PhysicalSizeZUnit": "mm"}
    tifffile.imwrite(tmp_path / "a.ome.tif", voxels, metadata=metadata)
    assert volseg.load(tmp_path / "a.ome.tif").grid.spacing == pytest.approx((0.002, 0.004, 3))


@pytest.mark.parametrize(("axes", "place"), [("TZYX", 0), ("ZCYX", 1)])
@pytest.mark.parametrize("options", [{"imagej": True}, {"ome": True, "compression": "zlib"}])
def test_hyperstacks_ask_which_frame(tmp_path, voxels, refusal, axes, place, options):
    tifffile.imwrite(tmp_path / "a.tif", np.stack([voxels * 0, voxels], place), metadata={"axes": axes}, **options)
    assert "--frame 0 to 1" in refusal(tmp_path / "a.tif")
    np.testing.assert_array_equal(volseg.load(tmp_path / "a.tif", frame=1).array, voxels)


def test_two_stacks_in_one_file(tmp_path, voxels, refusal):
    tifffile.imwrite(tmp_path / "a.tif", voxels * 0)
    tifffile.imwrite(tmp_path / "a.tif", voxels, append=True)
    assert "--series" in refusal(tmp_path / "a.tif")
    np.testing.assert_array_equal(volseg.load(tmp_path / "a.tif", series=2).array, voxels)


def test_lzw_with_white_as_zero_reads_like_any_other(tmp_path, voxels):
    grey = (voxels % 251).astype("u1")
    for compression in ("raw", "tiff_lzw"):
        _by_pillow(tmp_path / "a.tif", grey, compression=compression, tiffinfo={262: 0})
        np.testing.assert_array_equal(volseg.load(tmp_path / "a.tif").array, grey)


@pytest.mark.parametrize(
    ("calibration", "meaning"),
    [
        ({"cf": 0, "c0": -32768.0, "c1": 1.0}, lambda v: (v - 32768.0).astype("i2")),
        ({"cf": 0, "c0": "-1000,5", "c1": 0.5}, lambda v: (v / 2 - 1000.5).astype("f4")),
        ({"cf": 1, "c0": 1, "c1": 0, "c2": 0.25}, lambda v: (1 + (v / 2) ** 2).astype("f4")),
        ({"cf": 21}, lambda v: v),
    ],
)
def test_imagej_calibration(tmp_path, voxels, calibration, meaning):
    (folder := tmp_path / "slices").mkdir()
    for path, array in [(tmp_path / "a.tif", voxels), *((folder / f"{k}.tif", v) for k, v in enumerate(voxels))]:
        tifffile.imwrite(path, array, imagej=True, metadata=calibration)
    for volume in map(volseg.load, (tmp_path / "a.tif", folder)):
        np.testing.assert_array_equal(volume.array, meaning(voxels), strict=True)
        assert ("not applied" in volume.notes[0]) == (calibration["cf"] == 21)


@pytest.mark.parametrize(("unit", "spacing"), [("um", (5, 2.5, 0.0015)), ("mm", (0.5, 0.25, 1.5))])
def test_a_resolution_in_centimetres_is_read_as_imagej_does(tmp_path, voxels, unit, spacing):
    options = {"resolution": (2, 4), "resolutionunit": "CENTIMETER", "metadata": {"unit": unit, "spacing": "1,5"}}
    tifffile.imwrite(tmp_path / "a.tif", voxels, imagej=True, **options)
    assert volseg.load(tmp_path / "a.tif").grid.spacing == pytest.approx(spacing)


@pytest.mark.parametrize("compression", [None, "lzw", "zstd", "packbits", "png"])
def test_compression_does_not_change_what_a_palette_means(tmp_path, voxels, compression):
    palette = np.random.default_rng(0).integers(0, 2**16, (3, 256), "u2")
    tifffile.imwrite(tmp_path / "a.tif", voxels.astype("u1"), colormap=palette, compression=compression)
    np.testing.assert_array_equal(volseg.load(tmp_path / "a.tif").array, voxels.astype("u1"))


def test_the_names_of_images_are_matched_and_never_printed(tmp_path, voxels, refusal):
    with tifffile.TiffWriter(tmp_path / "a.ome.tif") as writer:
        for name, array in {"Doe left": voxels * 0, "Doe right": voxels}.items():
            writer.write(array, metadata={"axes": "ZYX", "Name": name})
    assert "Doe" not in refusal(tmp_path / "a.ome.tif")
    np.testing.assert_array_equal(volseg.load(tmp_path / "a.ome.tif", series="right").array, voxels)
