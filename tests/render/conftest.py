import numpy as np
import pytest
from PIL import Image

from volseg import Grid, LabelMap, Volume


@pytest.fixture
def balls():
    """Make a label map of balls, each (centre x, y, z, radius) in millimetres. Later ones lie over earlier ones."""

    def make(*spheres, grid=None, names=None):
        grid = grid or Grid((36, 40, 48))
        points = grid.to_points(np.moveaxis(np.indices(grid.shape), 0, -1))
        labels = np.zeros(grid.shape, np.uint16)
        for label, (*centre, radius) in enumerate(spheres, 1):
            labels[np.linalg.norm(points - centre, axis=-1) < radius] = label
        return LabelMap(labels, grid, Volume(np.where(labels, 200, 20).astype(np.uint8), grid), names)

    return make


@pytest.fixture
def picture(tmp_path):
    """Draw a label map on black, small, and give the pixels."""

    def draw(labelmap, **options):
        path = labelmap.plot(tmp_path / "picture.png", **{"size": (160, 160), "background": "black", **options})
        with Image.open(path) as image:
            return np.array(image)

    return draw
