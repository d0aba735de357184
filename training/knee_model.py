"""Make volseg/anatomy/knee.npz, the mean knee that names are found by: python -m training.knee_model DATA

Only data whose terms allow shipped weights is named here. `knee_b` and the MRI scans are left out, to judge by.
"""

import sys
from pathlib import Path

import numpy as np
from scipy import ndimage

import volseg
from volseg.anatomy.ends import MIRROR, REACH
from volseg.anatomy.lattice import Lattice, strides
from volseg.anatomy.shapes import Shape, moved

MODEL = Path(volseg.__file__).with_name("anatomy") / "knee.npz"
OWN_LABELS = Path(__file__).with_name("labels")
STEP, UNIT = 2.5, 0.25
"""Millimetres between the values of a field, and in one unit of its bytes."""
ATLAS = {"femur": 7, "tibia": 8, "fibula": 9, "patella": 10}
"""It shows a straight left knee, upright in LPS, so x runs outwards, y backwards and z up."""
SOFT_PARTS = {
    "lateral meniscus": 1,
    "medial meniscus": 2,
    "femoral cartilage": 3,
    "lateral tibial cartilage": 4,
    "medial tibial cartilage": 5,
    "patellar cartilage": 6,
}
BOXES = {
    "femur": ((-55, -57.5, -40), (55, 37.5, 75)),
    "tibia": ((-55, -55, -105), (55, 45, -5)),
    "fibula": ((0, -20, -110), (65, 55, -20)),
    "patella": ((-35, -80, -25), (45, -25, 55)),
}
"""Where each bone's field lies, about the middle of the axis of flexion."""
FADE = 15.0
"""Millimetres from the edge of its scan over which a bone's share in the mean rises."""


def donors(data: Path) -> list[tuple[Path, dict[str, int]]]:
    """Label files, with the bones that each gives. The first is registered, and carries the second."""
    return [
        (data / "shapes/knee.nii.gz", {"femur": 7, "patella": 10}),
        (data / "shapes/knee.nii.gz", {"tibia": 8, "fibula": 9}),
        (data / "scans/knee_a.labels.nii.gz", {"femur": 1, "patella": 3}),
        (OWN_LABELS / "ct_017.nii.gz", {"femur": 1, "patella": 2}),
        (OWN_LABELS / "ct_042.nii.gz", {"femur": 1, "patella": 3}),
        (OWN_LABELS / "ct_010.nii.gz", {"tibia": 1, "fibula": 3}),
        (data / "scans/legs.labels.nii.gz", {"tibia": 2, "fibula": 4}),
        (data / "scans/legs.labels.nii.gz", {"tibia": 7, "fibula": 8}),
    ]


def make(data: Path) -> dict[str, np.ndarray]:
    atlas = volseg.load_labels(data / "shapes/knee.nii.gz")
    frame = _flexion_frame(_lattice(atlas).surface(ATLAS["femur"]))
    shapes = {name: _mean(name, [_field(atlas, label, frame, name)]) for name, label in ATLAS.items()}
    files = {path: volseg.load_labels(path) for path, _ in donors(data)}
    for _ in range(2):
        fields: dict[str, list[tuple[np.ndarray, np.ndarray]]] = {name: [] for name in ATLAS}
        for path, bones in donors(data):
            pose = _pose(_lattice(files[path]), bones, shapes)
            for name, label in bones.items():
                fields[name].append(_field(files[path], label, pose, name))
        shapes = {name: _mean(name, each) for name, each in fields.items()}
    model = {name: np.rint(shape.distances / UNIT).clip(-127, 127).astype(np.int8) for name, shape in shapes.items()}
    model |= {f"{name} corner": shape.corner for name, shape in shapes.items()}
    for name, label in SOFT_PARTS.items():
        model[name] = moved(_lattice(atlas).inside(label), frame).mean(axis=0)
    return model | {"step": np.array(STEP), "unit": np.array(UNIT)}


def _lattice(labels: volseg.LabelMap) -> Lattice:
    every = tuple(slice(None, None, stride) for stride in strides(labels.grid))
    return Lattice(labels.labels[every].astype(np.int32), labels.grid)


def _flexion_frame(femur: np.ndarray) -> np.ndarray:
    """The axis of flexion joins the centres of the balls that fit the backs of the two condyles."""
    low = femur[femur[:, 2] < femur[:, 2].min() + 35]
    middle, centres = (low.min(axis=0) + low.max(axis=0)) / 2, []
    for side in (-1, 1):
        back = low[(side * (low[:, 0] - middle[0]) > 8) & (low[:, 1] > middle[1])]
        centres.append(np.linalg.lstsq(np.c_[2 * back, np.ones(len(back))], np.square(back).sum(axis=1))[0][:3])
    x = (centres[1] - centres[0]) / np.linalg.norm(centres[1] - centres[0])
    y = np.cross([0, 0, 1], x) / np.linalg.norm(np.cross([0, 0, 1], x))
    frame = np.eye(4)
    frame[:3, :3], frame[:3, 3] = np.column_stack([x, y, np.cross(x, y)]), np.mean(centres, axis=0)
    return np.linalg.inv(frame)


def _pose(lattice: Lattice, bones: dict[str, int], shapes: dict[str, Shape]) -> np.ndarray:
    """From upright, with the ends at the joint together. The fibula lies outwards, which tells a tibia's hand."""
    (name, label), (other, other_label) = bones.items()
    down = -1 if name == "femur" else 1
    own, theirs = (
        points[down * points[:, 2] > (down * points[:, 2]).max() - 30]
        for points in (lattice.inside(label), shapes[name].inside)
    )
    starts, surface = np.array([np.eye(4), MIRROR]), lattice.surface(label)
    starts[:, :3, 3] = theirs.mean(axis=0) - moved(own, starts).mean(axis=1)
    near = np.linalg.norm(surface - own.mean(axis=0), axis=1) < REACH
    poses, misfits = shapes[name].register(surface[near], starts, 20)
    head = lattice.inside(other_label)
    head = head[np.linalg.norm(head - own.mean(axis=0), axis=1) < REACH]
    outwards = moved(head, poses)[..., 0].mean(axis=1) * (other == "fibula")
    print(f"{name}: misfits {misfits.round(2)} mm")
    return poses[(misfits - outwards).argmin()]


def _field(labels: volseg.LabelMap, label: int, pose: np.ndarray, name: str) -> tuple[np.ndarray, np.ndarray]:
    """A bone's signed distances in the model's box, and their weights."""
    low, high = np.array(BOXES[name])
    points = low + STEP * np.moveaxis(np.indices(np.rint((high - low) / STEP).astype(int) + 1), 0, -1)
    indices = labels.grid.to_indices(moved(points, np.linalg.inv(pose)))
    # On a grid of half the step, with the scan's edge repeated so that a cut is no surface.
    fine = np.stack(
        [
            ndimage.zoom(indices[..., k], (2 * np.array(points.shape[:3]) - 1) / points.shape[:3], order=1)
            for k in range(3)
        ]
    )
    inside = (
        ndimage.map_coordinates((labels.labels == label).view(np.uint8), fine, float, order=1, mode="nearest") > 0.5
    )
    outwards, inwards = (ndimage.distance_transform_edt(side, STEP / 2) for side in (~inside, inside))
    distances = ndimage.gaussian_filter(np.where(inside, STEP / 4 - inwards, outwards - STEP / 4), 1, mode="nearest")
    margin = (np.minimum(indices, np.subtract(labels.grid.shape, 1) - indices) * labels.grid.steps).min(axis=-1)
    return distances[::2, ::2, ::2], np.minimum(np.exp(4 * (margin / FADE - 1)), 1)


def _mean(name: str, fields: list[tuple[np.ndarray, np.ndarray]]) -> Shape:
    distances, weights = np.swapaxes(fields, 0, 1)
    return Shape(np.average(distances, axis=0, weights=weights), np.array(BOXES[name][0]), STEP)


if __name__ == "__main__":
    np.savez_compressed(MODEL, **make(Path(sys.argv[1])))  # type: ignore[arg-type]
