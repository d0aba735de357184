"""A simulated CT of a twin-cylinder engine: an alloy block, and steel parts that touch it and each other."""

from functools import reduce
from math import cos, radians, sin

import numpy as np

from volseg.labelmap import LabelMap

from .solids import Space, carve, join

ALLOY, STEEL = 120, 235  # grey levels; air is 0
CLEARANCE = 0.4  # mm between mating parts: less than a voxel, so a threshold fuses them
BLUR, NOISE = 0.55, 3.0  # of the scanner, in mm and grey levels

# In millimetres. The crankshaft lies along x at z = 0, and the cylinders stand on it.
CYLINDERS = {1: (-23.0, 50.0), 2: (23.0, 230.0)}  # number: (x, crank angle in degrees)
BORE_RADIUS, THROW, ROD_LENGTH, DECK = 19.0, 12.0, 50.0, 82.0
BEARINGS_AT = 57.0


def simulate() -> LabelMap:
    """The exact parts, with the scan as their `volume`."""
    space = Space((-76, -42, -41), (84, 43, 124), (1, 1, 1))
    steel = _crank_train(space) | _bearings(space) | _valves(space)
    block = carve(_casting(space), *steel.values())

    density = ALLOY * space.filled(block) + STEEL * reduce(np.add, map(space.filled, steel.values()))
    scan = space.blurred(density, BLUR)
    scan += NOISE * np.sqrt(0.1 + scan / ALLOY) * space.texture(np.random.default_rng(0), 0.4)
    return space.label_map({"block": block} | steel, np.clip(scan.round(), 0, 255).astype(np.uint8))


def _casting(space: Space) -> np.ndarray:
    """The crankcase, the finned barrel and the head, bored out."""
    body = join(space.cylinder("x", (0, 0, 0), 36, 128, 6), space.box((0, 0, 60), (50, 27, 42), 9), fillet=6)
    fins = [space.box((0, 0, z), (60, 37, 2.5), 2.4) for z in range(48, 97, 12)]
    feet = [space.box((x, 0, -32), (9, 37, 5), 3) for x in (-42, 42)]
    hollows = [space.cylinder("x", (0, 0, 0), 29, 100, 4)]
    for side, (x, _) in zip((-1, 1), CYLINDERS.values(), strict=True):
        hollows.append(space.cylinder("z", (x, 0, DECK / 2), BORE_RADIUS, DECK))
        hollows.append(space.cylinder("x", (side * BEARINGS_AT, 0, 0), 23 if side < 0 else 12, 30))
        hollows += [space.cylinder("z", (x + offset, 0, DECK + 4), 7, 14) for offset in (-10.5, 10.5)]
    return carve(join(body, *fins, *feet, fillet=2), *hollows)


def _crank_train(space: Space) -> dict[str, np.ndarray]:
    """Two pistons, their connecting rods, and the crankshaft with its flywheel."""
    pins = {n: (x, THROW * sin(radians(angle)), THROW * cos(radians(angle))) for n, (x, angle) in CYLINDERS.items()}
    pieces = [space.cylinder("x", (x, 0, 0), 10, length) for x, length in ((-53, 38), (0, 24), (57, 46))]
    for x, y, z in pins.values():
        pieces.append(space.cylinder("x", (x, y, z), 8.5, 26))
        pieces += [space.cylinder("x", (x + offset, y / 3, z / 3), 19, 8, 2) for offset in (-12, 12)]
    crankshaft = join(*pieces, fillet=2)

    parts = {"crankshaft": crankshaft}
    parts["flywheel"] = carve(space.cylinder("x", (73, 0, 0), 30, 12, 2), crankshaft, gap=CLEARANCE)
    for number, (x, y, z) in pins.items():
        wrist = (x, 0, z + (ROD_LENGTH**2 - y**2) ** 0.5)
        rod = join(space.cylinder("x", (x, y, z), 15.5, 9, 2), space.limb((x, y, z), wrist, 5.5, 5), fillet=3)
        piston = space.cylinder("z", (x, 0, wrist[2] + 6), BORE_RADIUS - CLEARANCE, 20, 1.5)
        grooves = [carve(abs(space.z - wrist[2] - h) - 0.8, space.cylinder("z", wrist, 17, 60)) for h in (8, 12)]
        skirt = space.cylinder("z", (x, 0, wrist[2] - 4), 12, 10, 3)
        parts[f"connecting rod {number}"] = carve(rod, crankshaft, gap=CLEARANCE)
        parts[f"piston {number}"] = carve(piston, rod - CLEARANCE, skirt, *grooves)
    return parts


def _bearings(space: Space) -> dict[str, np.ndarray]:
    """A ball bearing at one end of the crankshaft and a plain bush at the other."""

    def ring(x: float, inner: float, outer: float) -> np.ndarray:
        return carve(space.cylinder("x", (x, 0, 0), outer, 12), space.cylinder("x", (x, 0, 0), inner, 20))

    parts = {"bush": ring(BEARINGS_AT, 10 + CLEARANCE, 17), "bearing race": ring(-BEARINGS_AT, 21.4, 28)}
    for number, angle in enumerate(np.linspace(0, 2 * np.pi, 7, endpoint=False), 1):
        centre = (-BEARINGS_AT, 15.7 * sin(angle), 15.7 * cos(angle))
        parts[f"ball {number}"] = space.ellipsoid(centre, (5.6, 5.6, 5.6))
    return parts


def _valves(space: Space) -> dict[str, np.ndarray]:
    """Two valves to a cylinder, each closed on a seat ring that is pressed into the head."""
    parts = {}
    for number, (x, _) in CYLINDERS.items():
        for name, at in (("inlet", x - 10.5), ("exhaust", x + 10.5)):
            head, stem = space.cylinder("z", (at, 0, DECK - 1), 7.5, 4, 1.5), space.cylinder("z", (at, 0, 100), 3, 38)
            valve = parts[f"{name} valve {number}"] = join(head, stem, fillet=4)
            seat, throat = (space.cylinder("z", (at, 0, DECK + 4), *size) for size in ((10, 6), (5.8, 12)))
            parts[f"{name} seat {number}"] = carve(seat, throat, valve - CLEARANCE)
    return parts
