"""Numbered structures on a scan's grid, and all that can be made of them."""

from __future__ import annotations

from collections.abc import Mapping
from copy import copy
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from volseg.core import labelmap as core
from volseg.core.errors import VolsegError
from volseg.core.labelmap import Structure
from volseg.core.lookup import by_label
from volseg.core.volume import Box, Grid, Volume
from volseg.io import outputs
from volseg.io.inputs.labels import as_labels
from volseg.io.inputs.source import Request, by
from volseg.io.outputs import AnyPath
from volseg.io.overview import coarsened, is_drawn_whole
from volseg.io.scans import UNKNOWN_SPACING, open_scan, read_labels
from volseg.io.unread import Unread
from volseg.workspace import memory
from volseg.workspace.blocks import Store, Workspace, tiles, whole
from volseg.workspace.lazy import as_array

if TYPE_CHECKING:
    from volseg.measure.measures import Measures
    from volseg.measure.table import Table


class LabelMap(core.LabelMap):
    """Numbered structures on a grid. It has the same members in memory, on disk and on a cluster.

    Attributes
    ----------
    grid
        Where the labels lie.
    structures
        One entry per label that occurs, in rising order of label. Labels from a file may have gaps.
    volume
        The scan, if there is one.
    notes
        What the user should know about it, one sentence each.
    """

    def __init__(
        self,
        labels: Any,
        grid: Grid,
        volume: Volume | None = None,
        names: Mapping[int, str] | None = None,
        workspace: Workspace | None = None,
    ) -> None:
        if labels.shape != grid.shape:
            raise VolsegError(f"the labels have shape {labels.shape}, but their grid has {grid.shape}")
        self.store = labels if labels.dtype.kind == "u" else as_labels(labels)
        self.grid, self.volume, self.workspace = grid, volume, workspace or Workspace()
        blocks = self.workspace.map("Counting", partial(_runs, self.store), tiles(grid.shape))
        values, counts = _totals(*map(np.concatenate, zip(*blocks, strict=True)))
        self.numbers = values[values > 0].astype(np.int64)
        self.structures = [
            Structure(label, (names or {}).get(label, f"structure {label}"), voxels)
            for label, voxels in zip(values.tolist(), counts.tolist(), strict=True)
            if label
        ]

    @cached_property
    def labels(self) -> np.ndarray:
        """Unsigned integers, z, y, x; 0 is the background. A Dask array if they are on disk."""
        return as_array(self.store)

    @cached_property
    def colours(self) -> np.ndarray:
        """`colours[label]` is that structure's uint8 RGB. Neighbours differ clearly."""
        from volseg.measure.colours import choose_colours

        return choose_colours(self)

    @cached_property
    def measures(self) -> Measures:
        """What the tables, the maps and the surfaces are made from, and share."""
        from volseg.measure.measures import Measures

        return Measures(self)

    def table(self) -> Table:
        """The measures of every structure, as a dictionary of columns. Each is measured when it is first read."""
        return self._table

    @cached_property
    def _table(self) -> Table:
        from volseg.measure.columns import structure_table

        return structure_table(self, self.measures)

    def contacts(self) -> Table:
        """One row for each contact or pore throat: its two labels, area, place and normal."""
        from volseg.measure.columns import contact_table

        return contact_table(self.measures)

    def voids(self) -> Table:
        """One row for each void: its structure, size, place and distance to the surface."""
        from volseg.measure.columns import void_table

        return void_table(self.measures)

    def map(self, name: str) -> np.ndarray:
        """The local "thickness" or "gap" at each voxel, in the grid's unit; NaN where there is none."""
        from volseg.measure.maps import MAPS, map_in

        if name not in MAPS:
            raise VolsegError(f"there is no map {name!r}; there are {' and '.join(MAPS)}")
        memory.require(self._bytes_whole, "a map of these labels")
        return map_in(self, name, whole(self.grid.shape))[0]

    def summary(self) -> dict[str, Any]:
        """The specimen as a whole: porosity, the share of each material, count, sizes and coordination."""
        return self._summary

    @cached_property
    def _summary(self) -> dict[str, Any]:
        from volseg.measure.summary import summary

        return summary(self.measures, self._materials())

    def _materials(self) -> tuple[Store, tuple[str, ...]] | None:
        return None

    @property
    def _bytes_whole(self) -> int:
        return memory.work_bytes(self.grid.shape, self.volume.array.dtype.itemsize if self.volume else 0)

    def in_memory(self) -> Self:
        """The same with numpy arrays: itself, unless it is on disk.

        Raises
        ------
        VolsegError
            If there is no room for them.
        """
        if self.workspace.in_memory:
            return self
        memory.require(self._bytes_whole, "holding these labels and their scan")
        held = copy(self)
        held.store = held.labels = np.asarray(self.store)
        held.colours, held.workspace = self.colours, Workspace(self.workspace.threads)
        held.volume = self.volume and replace(self.volume, array=np.asarray(self.volume.array))
        return held

    def overview(self) -> LabelMap:
        """What a picture is drawn from: these labels in memory, at a coarser level if they are on disk and many.

        Its table is still that of every voxel.
        """
        return self if self.workspace.in_memory else self._overview

    @cached_property
    def _overview(self) -> LabelMap:
        from volseg.measure.table import Table

        if is_drawn_whole(self.grid):
            return self.in_memory()
        names = {s.label: s.name for s in self.structures}
        colours = {s.label: self.colours[s.label] for s in self.structures}
        coarse, table = _coarser(self.store, self.grid, self.volume, names, colours), self.table()
        rows = np.isin(table["label"], coarse.numbers)
        coarse._table = Table({name: partial(lambda name: table[name][rows], name) for name in table})
        return coarse

    def save(self, path: AnyPath, **meshing: Any) -> None:
        """Write labels, surfaces, a table or a picture, as the extension says: whole or not at all.

        Surfaces take `cavities` (False), `smoothing` (1, from 0 to 2) and `triangles` (the most for each).
        """
        kind = outputs.check_output(path, self.volume)
        if meshing and kind.takes != "surfaces":
            raise VolsegError(f"cannot write {path} with {' or '.join(meshing)}: only .stl, .glb and .vtp take options")
        if kind.takes == "picture":
            self.plot(path)
        else:
            outputs.save(self if kind.streams else self.in_memory(), path, **meshing)

    def plot(
        self,
        path: AnyPath | None = None,
        *,
        kind: str = "3d",
        web: bool = False,
        window: bool = False,
        port: int = 0,
        save_to: AnyPath | None = None,
        **options: Any,
    ) -> Any:
        """Explore the structures, or write a picture of them.

        Parameters
        ----------
        path
            What to write: a picture (.png, .jpg), a turntable (.gif, .mp4) or a report (.html). With no path the viewer
            opens, in a browser or inline in Jupyter; with no display, a new PNG is written in the current folder.
        kind
            "3d", "slices" for a sheet of slices, or "diagnostic" for the figure that explains a segmentation.
        web, port
            Serve the viewer to a browser even with no display, on this port of the loopback address or any free one.
        window
            Open a plain PyVista window instead, with no editing.
        save_to
            Where the viewer's Save writes the labels. The seeds go beside them.
        **options
            What to show: show, hide, translucent, context, clip, clip_depth, explode, colour_by, colour_map.
            How: view, size, background, legend, scale_bar, axes, frames.

        Returns
        -------
        The path that was written; or the label map with its corrections, once the viewer is closed. In Jupyter, the
        viewer, or a still picture if the kind is not "3d".
        """
        if path is not None:
            from volseg.render.picture import write_picture

            return write_picture(self, path, kind=kind, **options)
        from volseg.viewer.showing import show_labelmap

        return show_labelmap(self, kind, web, window, port, save_to, **options)


def load_labels(path: AnyPath, volume: Volume | None = None) -> LabelMap:
    """Read a label map, with the names and colours that its file gives.

    With a `volume` the result lies on that scan's grid; a map that is cropped or flipped is put back on it.

    Raises
    ------
    VolsegError
        If the file holds anything but whole numbers from 0 up, or its voxels are not the scan's.
    """
    labels, source = read_labels(path, volume)
    labelmap = coloured(LabelMap(labels, source.grid, volume, source.names), source.colours)
    labelmap.notes = tuple(note for note in source.notes if note != UNKNOWN_SPACING)
    return labelmap


def load_drawable(path: str, volume: Volume | None) -> LabelMap:
    """`load_labels`, or an overview of large chunked labels and of the labels of a scan that was left unread."""
    from volseg.io.inputs import ome_zarr

    chunked, held = ome_zarr.is_zarr(Path(path)), volume is None or volume.in_memory
    if held and not chunked:
        return load_labels(path, volume)
    with open_scan(path, Request(labels=True)) as source:
        fits = held and is_drawn_whole(source.grid)
    if fits:
        return load_labels(path, volume)
    if volume and volume.grid.shape != source.grid.shape:
        raise VolsegError(f"{path}: does not lie on the scan's grid: {source.grid.difference(volume.grid)}")
    labels = Unread(path, Request(labels=True), source.grid.shape, source.dtype)
    return _coarser(labels, volume.grid if volume else source.grid, volume, source.names, source.colours)


def _coarser(
    labels: Any, grid: Grid, volume: Volume | None, names: Mapping[int, str] | None, colours: Mapping[int, Any]
) -> LabelMap:
    coarse = coloured(LabelMap(*coarsened(labels, grid, volume), names), colours)
    coarse.notes = (f"Drawn from a coarser level: {by(coarse.grid.shape[::-1])} of {by(grid.shape[::-1])} voxels.",)
    return coarse


def coloured(labelmap: LabelMap, colours: Mapping[int, Any]) -> LabelMap:
    """With these colours, if every structure has one."""
    labels = labelmap.numbers.tolist()
    if labels and all(label in colours for label in labels):
        labelmap.colours = by_label(labels, np.array([colours[label] for label in labels], np.uint8))
    return labelmap


def _runs(labels: Store, box: Box) -> tuple[np.ndarray, np.ndarray]:
    """The values in a block, and their counts. Sorting runs of equal voxels is far quicker than sorting voxels."""
    flat = labels[box].ravel()
    starts = np.r_[0, np.flatnonzero(flat[1:] != flat[:-1]) + 1]
    return _totals(flat[starts], np.diff(starts, append=flat.size))


def _totals(values: np.ndarray, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    distinct, which = np.unique(values, return_inverse=True)
    return distinct, np.bincount(which, counts).astype(np.int64)
