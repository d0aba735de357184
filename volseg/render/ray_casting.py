"""A picture of the layers by isosurface ray casting, on the processor.

For one picture, starting VTK and OpenGL takes longer than casting every ray here, and a server may have no OpenGL.
Rays leap over space that holds no surface, and are cast densely only where the picture has edges.
"""

from __future__ import annotations

import math
from functools import partial

import numpy as np
from PIL import Image

from volseg.render.camera import CameraPose
from volseg.render.layers import SURFACE, Layers
from volseg.render.lighting import FACE_ON, LIGHTING, LIGHTS, RIM, SHELL_OPACITY
from volseg.workspace.parallel import kernel, thread_map

STEPS = (0.4, 1.5)
"""Between the samples of a ray, in voxels: where it grazes a surface, and where the cover is 0 or full."""
BRICK = 4
"""Voxels along the edge of the cubes that are known to hold a surface or none."""
LONGEST_LEAP = 12
"""In bricks."""
FIRST_RAYS = 1.0
"""The first rays lie at most this many voxels apart, so that none of the thinnest parts slips between them."""
BEND, EDGE = 6, 24
"""Second differences of a colour's byte, above which a pixel gets a ray of its own, and above which it gets four."""
WITHIN_PIXEL = np.array([(-1, -3), (3, -1), (1, 3), (-3, 1)], np.float32) / 8
"""A turned grid, which smooths nearly level edges best."""
RAYS_AT_ONCE, ABREAST = 8192, 64
"""For a thread, and within it in lock-step."""

_LEVEL = SURFACE - 0.5
_BEFORE, _AT, _FAR, _SIDE = 3, 4, 5, 6
"""After a ray's origin: how far its last and next samples and its end lie, and 1 inside a structure or -1 outside."""
_AMBIENT, _DIFFUSE, _SPECULAR = (LIGHTING[name] for name in ("ambient", "diffuse", "specular"))
_SHININESS = int(LIGHTING["specular_power"])


class RayCaster:
    """Draws the same layers from any number of sides."""

    def __init__(self, drawn: Layers) -> None:
        self.drawn = drawn
        self._clearances = dict(
            zip(drawn.layers, thread_map(_clearance, [each.coverage for each in drawn.layers.values()]), strict=True)
        )
        self._labels = np.array(sorted({0, *drawn.places}))
        self._colours = np.array(drawn.palette.colours[self._labels], np.uint8)
        self._ramp = np.array(np.empty((0, 3)) if drawn.palette.ramp is None else drawn.palette.ramp, np.uint8)

    def picture(self, pose: CameraPose, size: tuple[int, int]) -> Image.Image:
        """RGBA, transparent where there is nothing."""
        (width, height), grid = size, self.drawn.grid
        pixel = pose.height / height
        corner = pose.focus + pixel / 2 * np.array([1 - width, height - 1, 0]) @ pose.frame
        axes = grid.to_indices(grid.origin + pose.frame * grid.spacing[0])
        across = pixel / grid.spacing[0]
        camera = np.array([grid.to_indices(corner), across * axes[0], -across * axes[1], -axes[2]])
        lights = np.array([(*(to @ axes / np.linalg.norm(to)), power, shiny) for to, power, shiny in LIGHTS])
        cast = partial(self._cast, camera, lights)

        apart = max(1, min(int(FIRST_RAYS / across), 3))
        rows, columns = -(-height // apart), -(-width // apart)
        first = cast(np.arange(rows * columns), columns, apart, np.full((1, 2), (apart - 1) / 2, np.float32))
        pixels = first.reshape(rows, columns, 4)
        if apart > 1:
            rough = (_bends(pixels) > BEND).repeat(apart, 0).repeat(apart, 1)[:height, :width]
            spread = Image.frombytes("RGBa", (columns, rows), pixels.tobytes())
            pixels = np.array(spread.resize(size, Image.Resampling.BILINEAR, (0, 0, width / apart, height / apart)))
            pixels[rough] = cast(np.flatnonzero(rough), width, 1, np.zeros((1, 2), np.float32))
        edges = _bends(pixels) > EDGE
        pixels[edges] = cast(np.flatnonzero(edges), width, 1, WITHIN_PIXEL)
        return Image.frombytes("RGBa", size, pixels.tobytes()).convert("RGBA")

    def _cast(
        self, camera: np.ndarray, lights: np.ndarray, places: np.ndarray, width: int, apart: int, offsets: np.ndarray
    ) -> np.ndarray:
        """Bytes (n, 4), multiplied by their alpha, at flat places of a lattice: the mean of rays at these offsets."""
        at_once = RAYS_AT_ONCE // len(offsets)

        def some(start: int) -> np.ndarray:
            row, column = np.divmod(places[start : start + at_once], width)
            rays = (apart * np.column_stack([column, row]).astype(np.float32)[:, None] + offsets).reshape(-1, 2)
            seen = np.zeros((len(rays), 4), np.float32)
            for kind, (coverage, owner, shade) in reversed(self.drawn.layers.items()):
                shade = np.empty((0, 0, 0), np.uint8) if shade is None else shade
                paints = owner, self._labels, self._colours, shade, self._ramp
                opacity = SHELL_OPACITY.get(kind, 1.0)
                _draw(coverage, self._clearances[kind], paints, opacity, camera, lights, rays, seen)
            return (np.einsum("ijk->ik", seen.reshape(-1, len(offsets), 4)) / len(offsets) + 0.5).astype(np.uint8)

        return np.concatenate([np.empty((0, 4), np.uint8), *thread_map(some, range(0, len(places), at_once))])


def _bends(pixels: np.ndarray) -> np.ndarray:
    """The greatest second difference at each pixel, along rows or columns and in any channel."""
    values = np.pad(pixels, ((1, 1), (1, 1), (0, 0)), "edge").astype(np.int16)
    twice = 2 * values[1:-1, 1:-1]
    bends = np.abs(values[:-2, 1:-1] + values[2:, 1:-1] - twice)
    np.maximum(bends, np.abs(values[1:-1, :-2] + values[1:-1, 2:] - twice), out=bends)
    return np.maximum(np.maximum(bends[..., 0], bends[..., 1]), np.maximum(bends[..., 2], bends[..., 3]))


def _clearance(coverage: np.ndarray) -> np.ndarray:
    """For each brick, the chessboard distance to one that holds a surface: negative inside a structure."""
    some, every = (_by_brick(coverage, extreme) >= SURFACE for extreme in (np.maximum, np.minimum))
    clear, distance = every | ~some, np.zeros(some.shape, np.int8)
    for _ in range(LONGEST_LEAP):
        distance += clear
        for axis in range(3):
            along = clear.swapaxes(0, axis)
            along[1:] &= along[:-1]
            along[:-1] &= along[1:]
    return np.where(every, -distance, distance)


def _by_brick(values: np.ndarray, extreme: np.ufunc) -> np.ndarray:
    """The greatest or least of each brick's voxels, with those of its far faces."""
    for axis in range(3):
        along = values.swapaxes(0, axis)
        found = along[::BRICK].copy(order="K")
        for offset in range(1, BRICK + 1):
            others = along[offset::BRICK]
            extreme(found[: len(others)], others, out=found[: len(others)])
        values = found.swapaxes(0, axis)
    return np.ascontiguousarray(values)


@kernel
def _draw(
    coverage: np.ndarray,
    clearance: np.ndarray,
    paints: tuple[np.ndarray, ...],
    opacity: float,
    camera: np.ndarray,
    lights: np.ndarray,
    rays: np.ndarray,
    seen: np.ndarray,
) -> None:
    """Add a layer's surfaces behind what each ray has seen, so that glass does not tint what it holds.

    The camera's rows are the first pixel's place, the steps to the next column and row, and the line of sight.
    """
    sight = camera[3, 0] + 1e-12, camera[3, 1] + 1e-12, camera[3, 2] + 1e-12
    dz, dy, dx = sight
    pz, py, px = 1 / dz, 1 / dy, 1 / dx
    # Rays take a step each in turn, since a step must wait for the ray's last one, but not for other rays'.
    numbers, states = np.empty(ABREAST, np.uint32), np.empty((ABREAST, 7))
    for first in range(0, len(rays), ABREAST):
        going = 0
        for ray in range(first, min(first + ABREAST, len(rays))):
            near, far = -np.inf, np.inf
            for axis, pace in enumerate((pz, py, px)):
                origin = camera[0, axis] + rays[ray, 0] * camera[1, axis] + rays[ray, 1] * camera[2, axis]
                low, high = (0.001 - origin) * pace, (coverage.shape[axis] - 1.001 - origin) * pace
                near, far, states[going, axis] = max(near, min(low, high)), min(far, max(low, high)), origin
            numbers[going], states[going, _AT], states[going, _BEFORE] = ray, near, near
            states[going, _FAR], states[going, _SIDE] = far, -1
            going += near < far and seen[ray, 3] < 255
        while going:
            for turn in range(going - 1, -1, -1):
                ray, slot = numbers[turn], np.uint32(turn)
                oz, oy, ox, at = states[slot, 0], states[slot, 1], states[slot, 2], states[slot, _AT]
                z, y, x = oz + at * dz, oy + at * dy, ox + at * dx
                k, j, i = _floor(z / BRICK), _floor(y / BRICK), _floor(x / BRICK)
                room = clearance[k, j, i]
                excess = -room if room else _cover(coverage, z, y, x) - _LEVEL
                if excess * states[slot, _SIDE] < 0:
                    states[slot, _SIDE] *= -1
                    hit = _crossing(coverage, (oz, oy, ox), sight, states[slot, _BEFORE], at)
                    place = oz + hit * dz, oy + hit * dy, ox + hit * dx
                    r, g, b, a = _lit(
                        _colour(coverage, paints, place), _normal(coverage, place), sight, lights, opacity
                    )
                    a *= 1 - seen[ray, 3] / 255
                    for channel, value in enumerate((r, g, b, 255.0)):
                        seen[ray, channel] += a * value
                    if opacity == 1:
                        at = np.inf
                if room:  # to just beyond the cube of bricks that is known to be clear
                    reach = (abs(room) - 0.5) * BRICK
                    at += min(
                        ((k + 0.5) * BRICK - z) * pz + reach * abs(pz),
                        ((j + 0.5) * BRICK - y) * py + reach * abs(py),
                        ((i + 0.5) * BRICK - x) * px + reach * abs(px),
                    )
                    step = 0.01
                else:
                    step = STEPS[0] + (STEPS[1] - STEPS[0]) / _LEVEL * abs(excess)
                states[slot, _BEFORE], states[slot, _AT] = at, at + step
                if not at + step < states[slot, _FAR]:
                    going -= 1
                    numbers[slot] = numbers[going]
                    for field in range(states.shape[1]):
                        states[slot, field] = states[going, field]


@kernel
def _floor(place: float) -> np.uint32:
    """Unsigned, which spares each index a test for counting from the end."""
    return np.uint32(int(place))


@kernel
def _cover(coverage: np.ndarray, z: float, y: float, x: float) -> float:
    one = np.uint32(1)
    k, j, i = _floor(z), _floor(y), _floor(x)
    w, v, u = z - k, y - j, x - i
    near = (1 - v) * coverage[k, j, i] + v * coverage[k, j + one, i]
    near += u * ((1 - v) * coverage[k, j, i + one] + v * coverage[k, j + one, i + one] - near)
    far = (1 - v) * coverage[k + one, j, i] + v * coverage[k + one, j + one, i]
    far += u * ((1 - v) * coverage[k + one, j, i + one] + v * coverage[k + one, j + one, i + one] - far)
    return near + w * (far - near)


@kernel
def _crossing(
    coverage: np.ndarray, origin: tuple[float, ...], sight: tuple[float, ...], before: float, after: float
) -> float:
    """Where a ray meets the surface between two of its points, which are close."""
    (z, y, x), (dz, dy, dx) = origin, sight
    first = _cover(coverage, z + before * dz, y + before * dy, x + before * dx) - _LEVEL
    last = _cover(coverage, z + after * dz, y + after * dy, x + after * dx) - _LEVEL
    return before + (after - before) * first / (first - last) if first * last < 0 else after


@kernel
def _normal(coverage: np.ndarray, place: tuple[float, ...]) -> tuple[float, ...]:
    """From central differences, which vary smoothly from voxel to voxel."""
    depth, height, width = coverage.shape
    z, y, x = place
    nz = _cover(coverage, max(z - 1, 0), y, x) - _cover(coverage, min(z + 1, depth - 1.001), y, x)
    ny = _cover(coverage, z, max(y - 1, 0), x) - _cover(coverage, z, min(y + 1, height - 1.001), x)
    nx = _cover(coverage, z, y, max(x - 1, 0)) - _cover(coverage, z, y, min(x + 1, width - 1.001))
    scale = 1 / (math.sqrt(nz * nz + ny * ny + nx * nx) + 1e-9)
    return nz * scale, ny * scale, nx * scale


@kernel
def _colour(coverage: np.ndarray, paints: tuple[np.ndarray, ...], place: tuple[float, ...]) -> tuple[float, ...]:
    """Of the eight voxels around, by their nearness and their cover: their owner's, or a map's where it has a value."""
    owner, labels, colours, shade, ramp = paints
    z, y, x = place
    red = green = blue = total = 0.0
    row = 0
    for corner in range(8):
        k, j, i = _floor(z + corner // 4), _floor(y + corner // 2 % 2), _floor(x + corner % 2)
        weight = (1 - abs(z - k)) * (1 - abs(y - j)) * (1 - abs(x - i)) * coverage[k, j, i] ** 2
        if weight > 0 and labels[row] != owner[k, j, i]:
            row, last = 0, len(labels) - 1
            while row < last:
                middle = (row + last) // 2
                row, last = (middle + 1, last) if labels[middle] < owner[k, j, i] else (row, middle)
        if shade.size and shade[k, j, i]:
            r, g, b = ramp[shade[k, j, i], 0], ramp[shade[k, j, i], 1], ramp[shade[k, j, i], 2]
        else:
            r, g, b = colours[row, 0], colours[row, 1], colours[row, 2]
        red, green, blue, total = red + weight * r, green + weight * g, blue + weight * b, total + weight
    scale = 1 / (total + 1e-9)
    return red * scale, green * scale, blue * scale


@kernel
def _lit(
    colour: tuple[float, ...], normal: tuple[float, ...], sight: tuple[float, ...], lights: np.ndarray, opacity: float
) -> tuple[float, ...]:
    """Phong's model, and for a shell a bright rim. Returns red, green, blue and alpha."""
    (nz, ny, nx), (dz, dy, dx) = normal, sight
    facing = -(nz * dz + ny * dy + nx * dx)
    side = -1.0 if facing < 0 and opacity < 1 else 1.0  # a shell is seen from within too
    diffuse, shine = _AMBIENT if opacity < 1 else 0.0, 0.0
    for light in range(len(lights)):
        lz, ly, lx, power = lights[light, 0], lights[light, 1], lights[light, 2], lights[light, 3]
        falling = side * (nz * lz + ny * ly + nx * lx)
        if falling > 0:
            diffuse += _DIFFUSE * power * falling
            mirrored = 2 * falling * side * facing + lz * dz + ly * dy + lx * dx
            shine += 255 * _SPECULAR * power * lights[light, 4] * max(mirrored, 0.0) ** _SHININESS
    rim = (1 - abs(facing)) ** 2 if opacity < 1 else 0.0
    diffuse, shine = diffuse + rim * (1 - diffuse), shine * (1 - rim)
    red, green, blue = colour
    alpha = opacity * (FACE_ON + RIM * rim) if opacity < 1 else 1.0
    return min(diffuse * red + shine, 255), min(diffuse * green + shine, 255), min(diffuse * blue + shine, 255), alpha
