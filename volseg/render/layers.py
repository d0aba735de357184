"""The structures as smooth fields on a grid of cubes, from which the volume and the surfaces are both made.

Imports no VTK.
"""

from __future__ import annotations

import threading
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from threadpoolctl import threadpool_limits

from volseg.core.labelmap import LabelMap
from volseg.core.volume import Box, Grid
from volseg.features.filters import looked_up
from volseg.render.body import body_of
from volseg.render.boxes import boxes_of
from volseg.render.display_options import DisplayOptions
from volseg.render.palette import Palette
from volseg.render.smoothing import REACH_SIGMAS, blur_for, coverage_of, resampled
from volseg.render.upright import aligned_extent, axis_aligned, direction_of, upright
from volseg.workspace.blocks import extent
from volseg.workspace.parallel import thread_map

DISPLAY_VOXELS = 32_000_000
"""A larger scan is reduced for display: about one voxel per pixel or two, in 128 MB of texture."""
LONGEST_AXIS = (128, 1980)
"""In display voxels. Fewer look blocky; with its margins, more might not fit a texture of 2,048."""
VOXELS_PER_SLICE = 2.5
"""Thick slices are blurred so much that a finer display grid would show no more."""
KINDS = ("context", "translucent", "solid")
"""From the outside in."""
SURFACE = 128
"""The cover at a structure's surface."""
GROOVE = 0.45
"""How far a structure gives way to a touching one, so that colours never blend on a visible surface."""
CONTEXT_BLUR = 1.6
"""Flesh is blurred this much more than structures: only its outline matters."""
CUT_SLOPE = 85
"""Cover per voxel across the clipping plane: as steep as at a blurred surface."""
WORTH_A_THREAD = 100_000
"""Display voxels. Threads that draw smaller parts only wait for each other."""
PICK_STEPS = 8
"""How far below a surface a picked point may lie, in half voxels."""


class Layer(NamedTuple):
    """Structures that are drawn alike."""

    coverage: np.ndarray
    """Bytes: 0 outside, `SURFACE` at the surface, 255 inside."""
    owner: np.ndarray
    """The label of the nearest structure, wherever there is cover."""
    shade: np.ndarray | None = None
    """Where a map is shown, its place on the palette's ramp, from 1."""


class Place(NamedTuple):
    """The box in which a structure is drawn, and how far exploding has moved it: all x, y, z."""

    middle: np.ndarray
    size: np.ndarray
    move: np.ndarray


class _Part(NamedTuple):
    label: int
    array: np.ndarray
    box: Box


@dataclass(frozen=True)
class Layers:
    """What is drawn of a label map.

    Attributes
    ----------
    grid
        The display grid: cubes along x, y and z, just large enough for what is drawn.
    layers
        Those of the `KINDS` that have something in them, in this order.
    palette
        The colours. Label 0 is the context.
    places
        Where each structure is drawn.
    cut
        A point on the clipping plane, if there is one.
    """

    grid: Grid
    layers: dict[str, Layer]
    palette: Palette
    places: dict[int, Place]
    cut: np.ndarray | None = None

    def outline(self, samples: int = 96) -> np.ndarray:
        """Points (n, 3) that span what is drawn, for a camera to fit."""
        stride = max(1, max(self.grid.shape) // samples)
        drawn = [np.argwhere(layer.coverage[::stride, ::stride, ::stride]) for layer in self.layers.values()]
        indices = np.concatenate([np.empty((0, 3)), *drawn]) * stride
        return self.grid.to_points(indices if len(indices) > 1 else [(0, 0, 0), self.grid.shape])

    def pick(self, point: np.ndarray, direction: np.ndarray) -> tuple[int, np.ndarray] | None:
        """The first structure on a line of sight, and where it is hit in the scan. Solid ones come first."""
        step, reach = self.grid.spacing[0] / 2, np.linalg.norm(self.grid.shape) * self.grid.spacing[0] / 2
        middle = self.grid.to_points(np.divide(self.grid.shape, 2))
        line = point + np.outer((middle - point) @ direction + np.arange(-reach, reach, step), direction)
        indices = np.rint(self.grid.to_indices(line)).astype(int)
        inside = ((indices >= 0) & (indices < self.grid.shape)).all(axis=1)
        voxels = tuple(indices[inside].T)
        for layer in (self.layers[kind] for kind in ("solid", "translucent") if kind in self.layers):
            if len(hits := np.flatnonzero(layer.coverage[voxels] >= SURFACE)):
                label = int(layer.owner[voxels][hits[0]])
                # A little below the surface, where the point is safely in the structure.
                below = slice(hits[0], hits[0] + PICK_STEPS)
                deepest = np.argmax(layer.coverage[voxels][below] * (layer.owner[voxels][below] == label))
                return label, line[inside][hits[0] + deepest] - self.places[label].move
        return None


def build_layers(labelmap: LabelMap, display: DisplayOptions | None = None, voxels: int = DISPLAY_VOXELS) -> Layers:
    """Smooth what `display` shows of a label map onto a display grid of about `voxels` at most."""
    display = display or DisplayOptions()
    palette = display.palette(labelmap)
    labels, grid = upright(labelmap.labels, labelmap.grid)
    shades = None if palette.shades is None else upright(palette.shades, labelmap.grid)[0]
    boxes = boxes_of(upright(labelmap.consecutive, labelmap.grid)[0])
    box_of = dict(zip((structure.label for structure in labelmap.structures), boxes, strict=True))
    see_through = set(display.see_through(labelmap))
    parts = [_Part(label, labels, box_of[label]) for label in display.shown(labelmap)]
    if display.has_context() and (context := labelmap.context) is not None:
        body = upright(body_of(context, labelmap.labels > 0), labelmap.grid)[0]
        parts[:0] = [_Part(0, body, box) for box in boxes_of(body)]  # the largest, so first
    if not parts:
        return Layers(grid, {}, palette, {})

    # From here on, positions are millimetres from the first voxel along the array's axes.
    lows = np.array([[s.start for s in part.box] for part in parts]) * grid.steps
    highs = np.array([[s.stop - 1 for s in part.box] for part in parts]) * grid.steps
    shifts = display.explode * (lows + highs - lows.min(axis=0) - highs.max(axis=0)) / 2
    lows, highs = lows + shifts, highs + shifts
    step = display_step(highs.max(axis=0) - lows.min(axis=0) + grid.steps, grid, voxels)
    sigmas = blur_for(grid.steps, step) * np.array([[1 if part.label else CONTEXT_BLUR] for part in parts])
    corner = (lows - REACH_SIGMAS * sigmas).min(axis=0) - step
    starts = ((lows - REACH_SIGMAS * sigmas - corner) / step).astype(int)
    stops = ((highs + REACH_SIGMAS * sigmas - corner) / step).astype(int) + 2
    shape = tuple(stops.max(axis=0) + 1)
    cubes = replace(grid, shape=shape, spacing=(step,) * 3, origin=tuple(grid.to_points(corner / grid.steps)))

    kinds = ["translucent" if part.label in see_through else "solid" if part.label else "context" for part in parts]
    stacks = {kind: _Stack(shape, labels.dtype, shades is not None and kind != "context") for kind in set(kinds)}

    strides = reading_strides([extent(part.box) for part in parts], grid.steps, step)
    placings = np.stack([(lows - corner) / step - starts, strides * grid.steps / step, sigmas / step], axis=1)

    def draw(number: int) -> None:
        part, box = parts[number], tuple(map(slice, starts[number].tolist(), stops[number].tolist()))
        every, sigma = tuple(slice(None, None, k) for k in strides[number].tolist()), placings[number, 2]
        mask, shade = part.array[part.box][every] == (part.label or 1), None
        placed = (*placings[number].tolist(), extent(box))
        blurred = resampled(mask, *placed)
        if shades is not None and part.label:
            values = shades[part.box][every] * mask
            weights = resampled(values > 0, *placed)
            shade = np.rint(resampled(values, *placed) / np.maximum(weights, 1e-9)) * (weights > blurred / 2)
        stacks[kinds[number]].add(part.label, coverage_of(blurred, sigma), box, shade)

    with threadpool_limits(1, "blas"):  # whose own threads would fight these
        small = (stops - starts).prod(axis=1) < WORTH_A_THREAD
        batches = [np.flatnonzero(small), *np.flatnonzero(~small)[:, None]]
        thread_map(lambda batch: list(map(draw, batch.tolist())), batches)
    layers = {}
    for kind in filter(stacks.__contains__, KINDS):
        coverage, owner, shade = stacks[kind].layer()
        coverage, aligned = axis_aligned(coverage, cubes)
        shade = None if shade is None else axis_aligned(shade, cubes, order=0)[0]
        layers[kind] = Layer(coverage, axis_aligned(owner, cubes, order=0)[0], shade)
    cut = None if display.clip is None else _cut(layers, aligned, direction_of(display.clip), display.clip_depth)
    middles, moves = grid.to_points((lows + highs) / 2 / grid.steps), grid.to_points(shifts / grid.steps) - grid.origin
    sizes = aligned_extent((highs - lows + grid.steps).T, grid)[::-1].T
    places = {part.label: Place(*place) for part, *place in zip(parts, middles, sizes, moves, strict=True)}
    return Layers(aligned, layers, palette, places, cut)


def display_step(size: np.ndarray, grid: Grid, voxels: int) -> float:
    """The edge of a display voxel, for something of this size along the axes of the scan's grid."""
    size, steps = aligned_extent(size, grid), grid.steps
    wanted = min(max(steps.min(), steps.max() / VOXELS_PER_SLICE), size.max() / LONGEST_AXIS[0])
    return float(max(wanted, np.cbrt(size.prod() / voxels), size.max() / LONGEST_AXIS[1]))


def reading_strides(shape: ArrayLike, steps: np.ndarray, step: float) -> np.ndarray:
    """Detail far below the display's is skipped, except in parts so small that they might be skipped whole."""
    return np.maximum(1, np.minimum(step // steps, np.floor_divide(shape, 16))).astype(int)


class _Stack:
    """The greatest and the second greatest cover at each voxel."""

    def __init__(self, shape: tuple[int, ...], dtype: np.dtype, shaded: bool) -> None:
        self.first, self.second, self.owner = (
            np.zeros(shape, np.uint8),
            np.zeros(shape, np.uint8),
            np.zeros(shape, dtype),
        )
        self.shade = np.zeros(shape, np.uint8) if shaded else None
        self._adding, self._shared = threading.Lock(), False

    def add(self, label: int, coverage: np.ndarray, box: Box, shade: np.ndarray | None) -> None:
        first, second, owner = self.first[box], self.second[box], self.owner[box]
        with self._adding:
            wins = coverage > first
            if first.any():  # of equals the lower label wins, whichever thread comes first
                wins |= (coverage == first) & (owner > label)
                np.maximum(second, np.minimum(first, coverage), out=second)
                self._shared = True
            if self.shade is not None and shade is not None:
                np.copyto(self.shade[box], shade, where=wins, casting="unsafe")
            np.copyto(owner, label, where=wins, casting="unsafe")
            np.maximum(first, coverage, out=first)

    def layer(self) -> Layer:
        groove = (np.arange(256, dtype=np.uint8) * np.float32(GROOVE)).astype(np.uint8)
        return Layer(
            self.first - looked_up(groove, self.second) if self._shared else self.first, self.owner, self.shade
        )


def _cut(layers: dict[str, Layer], grid: Grid, outward: np.ndarray, depth: float) -> np.ndarray:
    """Cut a side off the layers, and give a point on the plane. Cutting the fields leaves lit, closed faces."""
    slopes = (outward @ np.reshape(grid.direction, (3, 3)))[::-1].astype(np.float32)
    z, y, x = np.ix_(*(slope * np.arange(n, dtype=np.float32) for slope, n in zip(slopes, grid.shape, strict=True)))
    height = z + y + x
    coverages = [layer.coverage for kind, layer in layers.items() if kind != "context" or len(layers) == 1]
    drawn = height[np.any(coverages, axis=0)]
    plane = drawn.max() - depth * np.ptp(drawn) if drawn.size else 0
    kept = np.clip(SURFACE + CUT_SLOPE * (plane - height), 0, 255) / 255
    for layer in layers.values():  # a product rounds the edge, where a minimum would leave it toothed
        np.multiply(layer.coverage, kept, out=layer.coverage, casting="unsafe")
    return grid.to_points(plane * slopes)
