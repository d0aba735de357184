import numpy as np
import pydicom
import pytest
from pydicom import uid

import volseg


@pytest.fixture(autouse=True)
def nothing_printed(capfd):
    """ITK, GDCM and VTK write to the terminal when they are unhappy. A user should see our one line only."""
    yield
    assert capfd.readouterr().err == ""


@pytest.fixture
def voxels():
    """A small scan in which no two voxels are alike, so that any flip or swap shows."""
    return (np.arange(12 * 9 * 7).reshape(12, 9, 7) * 5).astype(np.uint16)


@pytest.fixture
def refusal():
    """The message with which a scan is refused."""

    def message(path, **options):
        with pytest.raises(volseg.VolsegError) as caught:
            volseg.load(path, **options)
        assert "\n" not in str(caught.value)
        return str(caught.value)

    return message


class Ramp:
    """An intensity that tells where a voxel is, and that linear interpolation keeps exactly."""

    def __call__(self, points):
        return 2000 + np.asarray(points) @ [7, 11, 17]

    def share_right(self, volume, tolerance=1.5):
        """Of the voxels, the share that hold the value of their place. Resampling adds empty corners."""
        points = volume.grid.to_points(np.moveaxis(np.indices(volume.grid.shape), 0, -1))
        return np.mean(np.abs(volume.array - self(points)) <= tolerance)


@pytest.fixture
def ramp():
    return Ramp()


@pytest.fixture
def write_series(ramp):
    """Write a CT series of the ramp, and return its files in slice order. Names and numbers run against that order."""

    def write(folder, heights=range(0, 20, 2), *, axes=((1, 0, 0), (0, 1, 0)), along=(0, 0, 1), **options):
        name, edit = options.pop("name", "IM{}"), options.pop("edit", lambda dataset, index: None)
        slope, offset = options.pop("slope", lambda index: 1), options.pop("offset", 0)
        folder.mkdir(parents=True, exist_ok=True)
        series, (rows, columns), paths = uid.generate_uid(), np.indices((40, 32)), []
        for index, height in enumerate(heights):
            position = np.add((-5, 3, 1), np.multiply(along, height))
            points = (
                position + columns[..., None] * np.multiply(axes[0], 0.5) + rows[..., None] * np.multiply(axes[1], 0.75)
            )
            dataset = pydicom.Dataset()
            dataset.file_meta = pydicom.dataset.FileMetaDataset()
            dataset.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
            dataset.set_pixel_data(
                np.round((ramp(points) + offset + 1024) / slope(index)).astype("u2"), "MONOCHROME2", 16
            )
            fields = {
                "SOPClassUID": uid.CTImageStorage,
                "PatientName": "Doe^Jane",
                "StudyInstanceUID": "1.2.3",
                "SeriesInstanceUID": series,
                "SeriesNumber": 2,
                "Modality": "CT",
                "ImageType": ["ORIGINAL", "PRIMARY", "AXIAL"],
                "InstanceNumber": len(heights) - index,
                "ImagePositionPatient": position.round(4).tolist(),
                "ImageOrientationPatient": np.round(axes, 6).ravel().tolist(),
                "PixelSpacing": [0.75, 0.5],
                "SliceThickness": 5,
                "RescaleSlope": slope(index),
                "RescaleIntercept": -1024,
            }
            dataset.update({key: value for key, value in (fields | options).items() if value is not None})
            edit(dataset, index)
            paths.append(folder / name.format(len(heights) - index))
            dataset.save_as(paths[-1], enforce_file_format=True)
        return paths

    return write
