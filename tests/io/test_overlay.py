"""Labels lie on their scan in other programs too, whatever unit or second place the scan's file has."""

import os
import sys

import nibabel as nib
import numpy as np
import pytest
import SimpleITK as sitk

import volseg

SCAN = np.arange(4 * 5 * 6, dtype="<i2").reshape(4, 5, 6)
TURNED = np.array([[0, -0.75, 0, 7], [0.5, 0, 0, -3], [0, 0, 2, 11], [0, 0, 0, 1]])
MOVED = TURNED + np.pad([[30], [-20], [10]], [(0, 1), (3, 0)])


def nifti(sform, sform_code, qform_code, unit="mm", kind=nib.Nifti1Image, order="<"):
    def write(folder):
        scale = np.diag([{"micron": 1e3, "meter": 1e-3}.get(unit, 1)] * 3 + [1])
        image = kind(SCAN.T, None, kind.header_class(endianness=order))
        image.set_qform(scale @ TURNED, qform_code)
        image.set_sform(scale @ sform, sform_code)
        image.header.set_xyzt_units(unit)
        image.header["descrip"] = image.header["aux_file"] = image.header["intent_name"] = b"Doe^Jane"
        nib.save(image, folder / "scan.nii")
        return folder / "scan.nii"

    return write


def analyze(kind, x=0.5):
    def write(folder):
        image = kind(SCAN.T, TURNED)
        image.header["descrip"] = b"Doe^Jane"
        nib.save(image, path := folder / "scan.hdr")
        path.write_bytes(path.read_bytes().replace(np.float32(0.5).tobytes(), np.float32(x).tobytes()))
        return path

    return write


def text(name, header):
    def write(folder):
        (folder / name).write_bytes(header.encode() + SCAN.tobytes())
        return folder / name

    return write


def nrrd(lines):
    head = "NRRD0004\ntype: short\ndimension: 3\nsizes: 6 5 4\nendian: little\nencoding: raw\ncontent: Doe^Jane\n"
    return text("scan.nrrd", f"{head}{lines}\n\n")


def metaimage(lines):
    head = "ObjectType = Image\nNDims = 3\nComment = Doe^Jane\nDimSize = 6 5 4\nElementType = MET_SHORT\n"
    return text("scan.mha", f"{head}{lines}\nElementDataFile = LOCAL\n")


DIRECTIONS = "space directions: (0,500,0) (-750, 0, 0) (0,0,2000)\nspace origin: (10,20,30)"
SCANS = {
    "NIfTI": nifti(TURNED, 1, 1),
    "NIfTI in microns": nifti(TURNED, 1, 1, "micron"),
    "NIfTI in metres, big-endian": nifti(TURNED, 2, 1, "meter", order=">"),
    "aligned sform": nifti(MOVED, 2, 1),
    "scanner's sform": nifti(MOVED, 1, 1),
    "qform alone": nifti(MOVED, 0, 1, "micron"),
    "no place": nifti(MOVED, 0, 0),
    "Analyze": analyze(nib.AnalyzeImage),
    "Analyze, mirrored": analyze(nib.AnalyzeImage, -0.5),
    "SPM": analyze(nib.Spm2AnalyzeImage),
    "NRRD in RAS": nrrd(f"space: right-anterior-superior\n{DIRECTIONS}"),
    "NRRD in LAS": nrrd(f"space: LAS\n{DIRECTIONS}"),
    "NRRD in no space": nrrd(f"space dimension: 3\n{DIRECTIONS}"),
    "NRRD by axes": nrrd("spacings: 0.5 -0.75 2\naxis mins: 1 2 3"),
    "NRRD by nodes": nrrd("spacings: 0.5 0.75 2\naxis mins: 1 2 3\ncenters: node node node"),
    "NRRD in ignored microns": nrrd(f'space: LPS\n{DIRECTIONS}\nspace units: "um" "um" "um"'),
    "NRRD by axes in ignored cm": nrrd('spacings: 1 2 3\nunits: "cm" "cm" "cm"'),
    "MetaImage": metaimage("Position = 1 2 3\nOrientation = 0 1 0 -1 0 0 0 0 1\nElementSpacing = 0.5 0.75 2"),
    "MetaImage in ignored microns": metaimage("Offset = 1 2 3\nElementSpacing = 5 7 20\nDistanceUnits = um"),
}


def itk_affine(path):
    image = sitk.ReadImage(path)
    return np.column_stack([np.reshape(image.GetDirection(), (3, 3)) * image.GetSpacing(), image.GetOrigin()])


def labels_of(volume):
    return volseg.LabelMap((volume.array % 3).astype("u1"), volume.grid, volume)


@pytest.mark.parametrize("how", SCANS)
def test_labels_lie_on_the_scan_in_itk_and_nibabel_and_come_back(tmp_path, how):
    scan = SCANS[how](tmp_path)
    labelmap = labels_of(volume := volseg.load(scan))
    for name in ("a.nii", "a.nii.gz", "a.nrrd", "a.seg.nrrd", "a.mha", "a.mhd"):
        labelmap.save(path := tmp_path / name)
        assert volseg.load_labels(path).grid.difference(volume.grid) is None
        assert b"Jane" not in path.read_bytes()
        if not ("ignored" in how and ".nii" in name):  # ITK applies the unit of NIfTI, and of nothing else
            np.testing.assert_allclose(itk_affine(path), itk_affine(scan), atol=1e-4, err_msg=name)
        if ".nii" in name and scan.suffix in (".nii", ".hdr"):
            np.testing.assert_allclose(nib.load(path).affine, nib.load(scan).affine, rtol=1e-6, atol=1e-6)


def test_nifti_2_and_a_slight_skew_which_itk_refuses(tmp_path):
    skewed = TURNED + np.pad([[0.01]], [(1, 2), (2, 1)])
    for write in (nifti(MOVED, 2, 1, "micron", nib.Nifti2Image), nifti(skewed, 2, 0)):
        volume = volseg.load(scan := write(tmp_path))
        labels_of(volume).save(path := tmp_path / "a.nii")
        np.testing.assert_allclose(nib.load(path).affine, nib.load(scan).affine, rtol=1e-6)
        np.testing.assert_allclose(itk_affine(path), volume.grid.affine[:3], atol=0.03)
        assert volseg.load_labels(path).grid.difference(volume.grid) is None


def test_the_scans_header_is_not_used_for_another_grid(tmp_path):
    scan = SCANS["NIfTI in microns"](tmp_path)
    for grid in (volseg.load(scan, spacing=3).grid, volseg.load(scan).grid.crop(np.s_[1:3, 1:3, 2:4])):
        volseg.LabelMap(np.ones(grid.shape, "u1"), grid).save(tmp_path / "a.nii")
        np.testing.assert_allclose(itk_affine(tmp_path / "a.nii"), grid.affine[:3], atol=1e-4)


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere every name is Unicode")
@pytest.mark.parametrize("extension", [".nii.gz", ".seg.nrrd", ".mha", ".mhd", ".tif", ".vti", ".ome.zarr"])
def test_names_in_no_encoding(tmp_path, extension):
    (folder := tmp_path / os.fsdecode(b"50% M\xfcller")).mkdir()
    labelmap = labels_of(volseg.load(SCANS["NRRD in RAS"](folder)))
    labelmap.save(path := folder / os.fsdecode(b"J\xfcrgen" + extension.encode()))
    np.testing.assert_array_equal(volseg.load_labels(path, labelmap.volume).labels, labelmap.labels)


@pytest.mark.parametrize("name", ["LISTER", "dose50%", " a", "=a", "~a"])
def test_names_that_a_metaimage_header_would_misread(tmp_path, name):
    labelmap = labels_of(volseg.load(SCANS["MetaImage"](tmp_path)))
    with pytest.raises(volseg.VolsegError, match=r"use another, or \.mha"):
        labelmap.save(tmp_path / f"{name}.mhd")
