"""The error of each measure on shapes of known size that lie oblique to the grid: the table in docs/measures.md.

Each shape is scanned in four ways. Its labels are the scan's half level, so they hold all the faults of blur.

    python benchmarks/measure_errors.py [SHAPE ...]
"""

import sys

import numpy as np
from scipy import ndimage
from scipy.spatial.transform import Rotation

from volseg import Grid, LabelMap, Volume

# Slice thickness (the pixels are 1 mm), blur in mm, noise as a share of the contrast; None for labels with no scan.
SCANNERS = {"sharp": (1, 0.8, 0.03), "soft, noisy": (1, 1.3, 0.08), "3 mm slices": (3, 0.8, 0.03), "labels": None}
TURNS = [Rotation.from_euler("xyz", a, degrees=True).as_matrix() for a in ((20, 31, 47), (-50, 12, 8), (6, 72, -30))]


def scanned(solids, side, scanner, turn):
    """The label map of solids, each a function of the oblique coordinates u, v, w that is negative inside."""
    slices, blur, noise = scanner or (1, 0, 0)
    places = np.tensordot(turn, np.indices((side,) * 3, np.float32) - (side - 0.7) / 2, 1).astype(np.float32)
    distances = np.array(solids(*places))
    share = ndimage.gaussian_filter(np.clip(0.5 - distances.min(axis=0), 0, 1), blur)
    share, distances = (a.reshape(*a.shape[:-3], -1, slices, side, side).mean(axis=-3) for a in (share, distances))
    share += np.random.default_rng(0).normal(0, noise, share.shape)
    labels = (ndimage.gaussian_filter(share, 0.5 * (noise > 0.05)) > 0.5) * (distances.argmin(axis=0) + 1)
    grid = Grid(share.shape, (1, 1, slices))
    return LabelMap(labels.astype(np.uint8), grid, scanner and Volume(share.astype(np.float32), grid))


def norm(*parts):
    return np.sqrt(sum(part**2 for part in parts))


def both(*distances):
    return np.maximum.reduce(distances)


def ball(scan):
    t = scan(lambda u, v, w: [norm(u, v, w) - 15], 48).table()
    yield "volume of a ball 30 wide", t["volume"][0], np.pi / 6 * 30**3, "%"
    yield "its surface_area", t["surface_area"][0], np.pi * 30**2, "%"
    for name in ("length", "width", "thickness_median"):
        yield f"its {name}", t[name][0], 30, "mm"


def plate(scan):
    for thickness in (3, 6):
        t = scan(lambda u, v, w, t=thickness: [both(abs(u) - t / 2, norm(v, w) - 22)], 54).table()
        yield f"thickness_median of a disc {thickness} thick", t["thickness_median"][0], thickness, "mm"
    yield "its width", t["width"][0], 6, "mm"


def tube(scan):
    t = scan(lambda u, v, w: [both(abs(norm(v, w) - 14) - 2.5, abs(u) - 20)], 60).table()
    yield "thickness_median of a tube's wall of 5", t["thickness_median"][0], 5, "mm"
    yield "its length", t["length"][0], np.hypot(40, 33), "mm"


def rod(scan):
    t = scan(lambda u, v, w: [norm(np.maximum(abs(u) - 14, 0), v, w) - 6], 48).table()
    yield "length of a rod 40 by 12 with round ends", t["length"][0], 40, "mm"
    yield "its width", t["width"][0], 12, "mm"


def fibre(scan):
    t = scan(lambda u, v, w: [both(norm(u, norm(v + 8, w) - 24) - 3, -v - 8)], 66).table()
    yield "fibre_length of a half ring 6 thick", t["fibre_length"][0], 24 * np.pi, "%"
    yield "its thickness_median", t["thickness_median"][0], 6, "mm"


def joint(scan):
    for gap in (1, 2, 5):
        t = scan(lambda u, v, w, g=gap: [both(norm(u, v, w) - 24, g / 2 + s * u) for s in (-1, 1)], 54).table()
        yield f"joint_space of {gap} between flat faces", t["joint_space"][0].get(2, np.nan), gap, "mm"
    t = scan(lambda u, v, w: [norm(u, v, w) - 14, both(abs(norm(u, v, w) - 21) - 4, u)], 60).table()
    yield "joint_space of 3 in a socket", t["joint_space"][0].get(2, np.nan), 3, "mm"


def contact(scan):
    for gap in (-3, -1, 1, 4):
        t = scan(lambda u, v, w, g=gap: [norm(u + s * (12 + g / 2), v, w) - 12 for s in (-1, 1)], 60).table()
        if gap < 0:
            area = np.pi * (12**2 - (12 + gap / 2) ** 2)
            yield f"contact_area of balls 24 wide that overlap by {-gap}", t["contact_area"][0], area, "%"
        else:
            yield f"contact_area of those {gap} apart", t["contact_area"][0], 0, "mm2"
            yield "their nearest_gap", t["nearest_gap"][0], gap, "mm"
    t = scan(lambda u, v, w: [both(norm(v, w) - 8, abs(u - s * 10) - 12, -s * u - 2) for s in (-1, 1)], 54).table()
    yield "contact_area of rods 16 wide, end to end", t["contact_area"][0], np.pi * 64, "%"


def void(scan):
    for radius in (1.5, 3, 6):
        solids = lambda u, v, w, r=radius: [both(norm(u, v, w) - 20, r - norm(u - 14 + r, v, w))]  # noqa: E731
        voids = scan(solids, 48).voids()
        found = len(voids["volume"]) == 1
        drawn = 4.189 * radius * (radius**2 + 1 / 4)  # its edge is a ramp one voxel wide
        yield f"volume of a void {2 * radius:g} wide", voids["volume"][0] if found else np.nan, drawn, "%"
    yield "its distance_to_surface of 6", voids["distance_to_surface"][0], 6, "mm"


def lattice(scan):
    def struts(u, v, w):
        a, b, c = (each % 12 - 6 for each in (u, v, w))
        return [both(np.minimum.reduce([norm(a, b), norm(b, c), norm(a, c)]) - 3, norm(u, v, w) - 40)]

    solid = (3 * np.pi * 9 * 12 - 8 * np.sqrt(2) * 27) / 12**3
    yield "porosity of a lattice in air", 100 * scan(struts, 90).summary()["porosity"], 100 * (1 - solid), "points"


SHAPES = {shape.__name__: shape for shape in (ball, plate, tube, rod, fibre, joint, contact, void, lattice)}

if __name__ == "__main__":
    print("The worst error at three angles", *SCANNERS, sep=" | ")
    for name in sys.argv[1:] or SHAPES:
        rows = {}
        for scanner in SCANNERS.values():
            found = [SHAPES[name](lambda *shape, s=scanner, t=turn: scanned(*shape, s, t)) for turn in TURNS]
            for row, results in enumerate(zip(*found, strict=True)):
                what, _, truth, unit = results[0]
                errors = (np.array([result[1] for result in results]) - truth) * (100 / truth if unit == "%" else 1)
                worst = errors[np.abs(errors).argmax()]
                cell = "missed" if np.isnan(worst) else f"{worst:+.{2 if unit == 'mm' else 1}f}"
                rows.setdefault(row, [f"{what} ({unit})"]).append(cell)
        print(*(" | ".join(row) for row in rows.values()), sep="\n", flush=True)
