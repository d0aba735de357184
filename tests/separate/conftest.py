import numpy as np
import pytest
from scipy import ndimage
from volseg_samples import engine, knee

import volseg


@pytest.fixture(scope="session")
def scanned():
    """What a scanner makes of ideal intensities: blurred and noisy."""

    def scan(ideal, blur=0.8, noise=3.0, seed=0):
        image = ndimage.gaussian_filter(np.asarray(ideal, np.float32), blur, mode="nearest")
        return image + np.random.default_rng(seed).normal(0, noise, image.shape).astype(np.float32)

    return scan


@pytest.fixture(scope="session")
def ball():
    def inside(shape, centre, radius):
        return (
            sum((axis - at) ** 2 for axis, at in zip(np.indices(shape, sparse=True), centre, strict=True)) < radius**2
        )

    return inside


@pytest.fixture(scope="session")
def overlaps():
    """For each true structure, its intersection over union with the label that covers most of it."""

    def measure(truth, labels):
        table = np.zeros((truth.max() + 1, labels.max() + 1))
        np.add.at(table, (truth, labels), 1)
        union = table.sum(axis=0) + table.sum(axis=1)[:, None] - table
        present = table[1:].any(axis=1)
        return (table / union.clip(1))[1:, 1:].max(axis=1, initial=0)[present]

    return measure


@pytest.fixture(scope="session")
def pack(scanned):
    """Touching beads of mixed size, which span several blocks, and their labels."""
    rng, shape = np.random.default_rng(3), (48, 110, 110)
    truth, centres = np.zeros(shape, np.uint8), []
    for radius in np.linspace(13, 6, 6000):
        centre = rng.uniform(radius + 1, np.array(shape) - radius - 2)
        gaps = [np.linalg.norm(centre - other) - radius - size for other, size in centres]
        if not gaps or -1 < min(gaps) < 0.5:
            centres.append((centre, radius))
            distance = sum((axis - at) ** 2 for axis, at in zip(np.indices(shape, sparse=True), centre, strict=True))
            truth[(distance < radius**2) & (truth == 0)] = len(centres)
    return scanned(40 + 120 * (truth > 0), noise=6), truth


@pytest.fixture(scope="session")
def beads(three_beads):
    return volseg.segment(three_beads)


@pytest.fixture(scope="session")
def simulated_engine():
    return engine.simulate()


@pytest.fixture(scope="session")
def simulated_knee():
    return knee.simulate()
