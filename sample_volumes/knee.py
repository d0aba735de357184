"""A simulated CT of a right knee, in Hounsfield units, upright in LPS. The joint line is at z = 0."""

import numpy as np

from volseg.labelmap import LabelMap

from .solids import Space, carve, join

AIR, FAT, SKIN, MUSCLE, CARTILAGE, MARROW, SPONGY_BONE = -1000, -100, 30, 50, 90, -60, 270  # HU
JOINT_GAP = 1.4  # mm where bones come nearest: narrow enough for the scanner's blur to bridge
BLUR, NOISE = 0.55, 9.0  # of the scanner, in mm and HU
STEP = 4  # HU between stored values, which keeps the file small

# How bone changes with the distance from the joint line in mm: a thin shell round spongy bone, then a tube of marrow.
FROM_JOINT = (25, 70)
CORTEX_THICKNESS, CORTEX_DENSITY = (1.5, 4.2), (950, 1450)  # mm, HU


def simulate() -> LabelMap:
    """The exact bones, marrow included, with the scan as their `volume`."""
    space = Space((-62, -56, -78), (60, 64, 86), (1, 1, 1.25))
    random = np.random.default_rng(0)
    bones = _bones(space)
    skeleton = np.minimum.reduce(list(bones.values()))

    def by_height(values: tuple[float, float]) -> np.ndarray:
        return np.interp(abs(space.z), FROM_JOINT, values).astype(np.float32)

    leg = join(
        space.limb((0, 4, 120), (0, 4, 15), 56, 46),
        space.limb((0, 4, 0), (-3, 14, -110), 45, 45),
        skeleton - 9,
        fillet=6,
    )
    trabeculae = by_height((SPONGY_BONE, MARROW)) + by_height((55, 10)) * space.texture(random, 0.8)
    layers = (
        (leg, SKIN),
        (leg + 1.5, FAT),
        (np.maximum(_muscles(space), leg + 5), MUSCLE),
        (np.maximum(skeleton - 2.5, abs(space.z - 14) - 26), CARTILAGE),
        (skeleton, by_height(CORTEX_DENSITY)),
        (skeleton + by_height(CORTEX_THICKNESS), trabeculae),
    )
    scan = np.full(space.grid.shape, AIR, np.float32)
    for solid, density in layers:
        scan += space.filled(solid) * (density - scan)
    scan = space.blurred(scan, BLUR)
    scan += np.interp(scan, (AIR, 0), (NOISE / 6, NOISE)) * space.texture(random, 0.5)
    return space.label_map(bones, (STEP * np.round(scan / STEP)).astype(np.int16))


def _bones(space: Space) -> dict[str, np.ndarray]:
    """The outer side of the knee is towards -x, the front towards -y."""
    condyles = space.ellipsoid((-20, 6, 21), (15, 28, 21)), space.ellipsoid((20, 8, 21), (15, 27, 21.5))
    shaft = join(space.limb((-7, -3, 130), (-1, 0, 52), 13.5, 15), space.ellipsoid((0, 1, 33), (32, 19, 26)), fillet=18)
    notch, groove = space.limb((0, 9, 2), (0, 34, 22), 8, 10), space.limb((0, -18, -1), (0, -31, 30), 9, 10)
    femur = carve(join(shaft, *condyles, fillet=9), notch, groove, fillet=6)

    plateau = join(
        space.ellipsoid((-17, 6, -8), (20, 23, 14)),
        space.ellipsoid((17, 6, -8), (20, 24, 14)),
        space.limb((0, 3, -20), (1, 0, -62), 20, 13),
        space.limb((1, 0, -62), (2, -1, -130), 12, 11),
        space.limb((-2, -16, -30), (1, -9, -100), 4, 3),  # the tuberosity, and the crest of the shin
        fillet=11,
    )
    eminence = space.ellipsoid((0, 7, -1), (6, 8, 7))
    tibia = carve(join(carve(plateau, 0.5 - space.z, fillet=4), eminence, fillet=3), femur, gap=JOINT_GAP, fillet=2)

    kneecap = join(
        space.ellipsoid((-1, -25.5, 34), (21, 10.5, 17)), space.ellipsoid((0, -27, 22), (9, 6, 11)), fillet=7
    )
    head, stem = space.ellipsoid((-29, 20, -29), (11, 11, 12)), space.limb((-29, 21, -38), (-26, 21, -130), 6.5, 6.5)
    return {
        "femur": femur,
        "tibia": tibia,
        "patella": carve(kneecap, femur, gap=JOINT_GAP, fillet=2),
        "fibula": carve(join(head, stem, fillet=9), tibia, gap=JOINT_GAP, fillet=2),
    }


def _muscles(space: Space) -> np.ndarray:
    return join(
        space.limb((18, -12, 120), (22, -6, 50), 30, 18),  # the quadriceps, its tendon, and the patellar ligament
        space.limb((-24, -8, 120), (-22, -4, 58), 28, 16),
        space.ellipsoid((-1, -26, 72), (13, 5, 38)),
        space.limb((0, -28, 14), (-2, -21, -30), 4.5, 4),
        space.limb((20, 32, 120), (24, 30, 20), 24, 13),  # the hamstrings
        space.limb((-22, 30, 120), (-30, 26, 5), 22, 9),
        space.limb((14, 38, 5), (16, 34, -90), 13, 24),  # the calf
        space.limb((-14, 38, 5), (-16, 38, -90), 11, 20),
        space.limb((0, 24, -35), (-5, 18, -110), 16, 22),
        space.limb((-22, 0, -38), (-22, -2, -110), 11, 16),  # beside the shin
        fillet=2,
    )
