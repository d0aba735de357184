"""The result of separating a scan: its structures at one level, from which any other level or correction follows."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import count
from os import PathLike
from typing import Any

import numpy as np

from volseg.anatomy.naming import Namer
from volseg.core.errors import VolsegError
from volseg.core.labelmap import Structure
from volseg.core.seeds import BACKGROUND, Seed, tidy_name
from volseg.core.volume import Box, Volume
from volseg.evidence.narrowing import usual
from volseg.features.subsample import Histogram, take_subsample
from volseg.labelmap import LabelMap
from volseg.painting import Paintable
from volseg.seeds import Seeds, as_seeds
from volseg.separate.basins import Basins
from volseg.separate.cuts import Cuts
from volseg.separate.painting import painted_over
from volseg.separate.scope import Scope
from volseg.workspace.blocks import Progress, Store, Workspace, tiles
from volseg.workspace.lazy import as_array

Point = Sequence[float]
DOUBTFUL = 0.25
"""A survival so short that the level is little more than a guess."""


@dataclass(frozen=True, eq=False)
class Run:
    """What all the segmentations from one call of `segment` share.

    `refit` is for a method with no tree: it gives the cuts, and their level, for a level or a number of structures.
    `repeat` is `segment` with the keywords of that call.
    """

    volume: Volume
    workspace: Workspace
    kind: str
    reason: str
    notes: tuple[str, ...] = ()
    by_material: bool = False
    refit: Callable[[float, int | None], tuple[Cuts, float]] | None = None
    repeat: partial[Segmentation] | None = None
    namer: Namer | None = None


class Segmentation(LabelMap, Paintable):
    """The structures of a scan. Label 1 is the largest. Methods return a new segmentation and leave this one as it is.

    Attributes
    ----------
    level
        Where the tree is cut: 0 is the level that survives longest, more is coarser.
    seeds
        Every prior and correction so far. Passing them to `segment` gives the same labels again.
    kind, reason
        Which evidence was used, and why.
    notes
        What the user should know about the result, one sentence each.
    """

    volume: Volume
    seeds: Seeds

    def __init__(self, run: Run, cuts: Cuts, seeds: Seeds) -> None:
        self._run, self._cuts = run, cuts
        self._cut, self._basins = painted_over(cuts, seeds)
        self.volume, self.grid, self.workspace, self.level = run.volume, run.volume.grid, run.workspace, seeds.level
        self.seeds = replace(seeds, grid=self.grid)
        if not (region := self._scope.region).is_everything:
            self.region = partial(region.inside, self.grid)
        cut, self.numbers = self._cut, np.arange(len(self._cut.voxels)) + 1
        self._recognised = run.namer.names(cut, self._basins) if run.namer else {}
        self.kind, self.reason, self.notes = run.kind, run.reason, (*run.notes, *seeds.notes)
        if not len(self):
            blank = len(self.material_levels) == 1
            self.notes += ("No structures found" + (": the scan is blank, or one even material." if blank else "."),)
        elif not self.level and not seeds and np.average(cut.survivals < DOUBTFUL, weights=cut.voxels) > 0.5:
            self.notes += ("No level stands out: look at a finer and a coarser one too.",)

    @cached_property
    def structures(self) -> list[Structure]:  # type: ignore[override]
        cut = self._cut
        materials = np.array(self.material_names, object)[cut.materials].tolist()
        return list(map(Structure, count(1), self._names, cut.voxels.tolist(), materials, cut.survivals.tolist()))

    @cached_property
    def _names(self) -> list[str]:
        cut, taken = self._cut, set(self._cut.names)  # a correction renumbers, so a free name may be a number's by now
        plain = [f"structure {label}" for label in range(1, len(self) + 1)]
        plain = [self.material_names[k] for k in cut.materials] if self._run.by_material else plain
        for label, name in self._recognised.items():
            plain[label - 1] = name
        return [
            name or (own + " (unnamed)" if own in taken else own) for name, own in zip(cut.names, plain, strict=True)
        ]

    @cached_property
    def colours(self) -> np.ndarray:
        """`colours[label]` is that structure's uint8 RGB: as it was saved with the seeds, or unlike its neighbours'."""
        if [voxels for voxels, _ in self.seeds.colours] != self._cut.voxels.tolist():
            return super().colours
        saved = bytes.fromhex("000000" + "".join(colour[1:] for _, colour in self.seeds.colours))
        return np.frombuffer(saved, np.uint8).reshape(-1, 3).copy()

    @cached_property
    def store(self) -> Store:  # type: ignore[override]
        workspace, basins = self.workspace, self._basins
        labels = workspace.zeros(self.grid.shape, self._cut.labels.dtype)
        blocks = [(box, basins.around(box, self._cut.labels)) for box in tiles(self.grid.shape)]
        workspace.map("Labelling", partial(_store_labels, labels), blocks)
        return labels

    @property
    def materials(self) -> np.ndarray:
        """The material of each voxel, as an index into `material_names`; 0 is the darkest."""
        store = self._cuts.separation.materials(self.workspace)  # shared with the results on disk that this came from
        return np.asarray(store) if self.workspace.in_memory else as_array(store)

    def _materials(self) -> tuple[Store, tuple[str, ...]]:
        return self._cuts.separation.materials(self.workspace), self.material_names

    @property
    def material_names(self) -> tuple[str, ...]:
        return tuple(material.name for material in self._scope.evidence.materials)

    @property
    def material_levels(self) -> np.ndarray:
        """The typical intensity of each material."""
        return np.array([material.level for material in self._scope.evidence.materials])

    @cached_property
    def context(self) -> np.ndarray | None:  # type: ignore[override]
        scope = self._scope
        asked = scope.wanted if scope.wanted != usual(scope.evidence) else ()
        flesh = [k for k, material in enumerate(scope.evidence.materials) if material.context and k not in asked]
        return np.isin(self.materials, flesh) if flesh else None

    @cached_property
    def histogram(self) -> Histogram:
        """The intensity-gradient histogram that the materials were found in."""
        evidence = self._scope.evidence
        return take_subsample(evidence.volume, evidence.prior.smoothing, self.workspace).histogram()

    def in_memory(self) -> Segmentation:
        if (held := super().in_memory()) is not self:
            held._run = replace(self._run, volume=held.volume, workspace=held.workspace)
            vars(held).pop("context", None)
        return held

    def counts(self) -> tuple[np.ndarray, np.ndarray]:
        """Levels, rising, and the number of structures at each: one entry for every partition of the tree."""
        return self._cuts.counts()

    @property
    def level_range(self) -> tuple[float, float]:
        """The levels beyond which little changes."""
        levels = np.array([-4.0, 4.0]) if self._run.refit else self.counts()[0]
        return float(np.clip(levels[0], -6, -1)), float(np.clip(levels[-1], 1, 8))

    @property
    def surviving(self) -> tuple[float, float]:
        """The levels round 0 over which the default partition lasts."""
        return self._cuts.unseeded.surviving() if self._cuts.separation.joinable else (0.0, 0.0)

    def at(self, structures: int | None = None, level: float | None = None) -> Segmentation:
        """The same tree cut at another level, or where it comes nearest to a number of structures."""
        check_level(structures, level)
        cuts, level = self._cuts, level or 0.0
        if self._run.refit:
            cuts, level = self._run.refit(level, structures)
            cuts = cuts.with_seeds(self.seeds)
        elif structures is not None:
            levels, counts = self.counts()
            level = float(levels[np.lexsort((np.abs(levels), np.abs(counts - structures)))[0]])
        result = Segmentation(self._run, cuts, replace(self.seeds, level=float(level)))
        if structures is not None and len(result) != structures:
            result.notes += (f"No level gives {structures} structures; the nearest is {len(result)}.",)
        return result

    def with_seeds(self, seeds: Seeds | str | PathLike[str]) -> Segmentation:
        """The result under these seeds, in place of the present ones, at the present level."""
        seeds = replace(as_seeds(seeds, self.grid), level=self.level, options=self.seeds.options)
        cuts = self._cuts if seeds.points == self.seeds.points else self._cuts.with_seeds(seeds)
        return Segmentation(self._run, cuts, seeds)

    @property
    def options(self) -> dict[str, Any]:
        """The kind, material and box that were asked for, or None."""
        assert self._run.repeat
        return {key: self._run.repeat.keywords[key] for key in ("box", "kind", "material")}

    def with_options(self, progress: Progress | None = None, **options: Any) -> Segmentation:
        """Separate the scan again with this `kind`, `material` and `box`, under the same seeds, which record them."""
        assert self._run.repeat
        given = {key: value for key, value in sorted(options.items()) if value is not None}
        superseded = [
            *self.options,
            *["intensity"] * ("material" in given),
            *["probability", "evidence"] * ("kind" in given),
        ]
        seeds = replace(self.seeds, options=tuple(given.items()))
        return self._run.repeat(self.volume, seeds=seeds, progress=progress, **dict.fromkeys(superseded))

    def merge(self, *labels: int | str, name: str | None = None) -> Segmentation:
        """Make one structure of several. Unless given a name, it keeps the largest one's seeded name, or else the
        largest one's recognised name if no other has one."""
        chosen = self.select(labels)
        known = [seeded for label in chosen if (seeded := self._cut.names[label - 1])]
        if [label for label in chosen if label in self._recognised] == chosen[:1]:
            known.append(self._recognised[chosen[0]])
        return self._named(chosen, self._free(name or (known[0] if known else self._new_names()[0]), chosen))

    def remove(self, *labels: int | str) -> Segmentation:
        return self._named(self.select(labels), BACKGROUND)

    def rename(self, label: int | str, name: str) -> Segmentation:
        chosen = self.select(label)
        if len(chosen) != 1:
            raise VolsegError(f"one structure is renamed at a time, but {label!r} is {len(chosen)}")
        return self._named(chosen, self._free(name, chosen))

    def split(self, a: Point, b: Point, names: tuple[str, str] | None = None) -> Segmentation:
        """Part one structure between two points in it, x, y, z in LPS millimetres, at its weakest contact."""
        first, second = names or self._new_names()
        ends = (Seed(first, _as_point(a)), Seed(second, _as_point(b)))
        label, other = self._cut.labels[self._basins.at(Seeds(ends).voxels(self.grid))].tolist()
        if not label or label != other:
            raise VolsegError(f"a split needs two points in one structure, but they lie in labels {label} and {other}")
        if self._free(first, [label]) == self._free(second, [label]):
            raise VolsegError(f"the two parts need two names, but both are {first!r}")
        old = self._cut.names[label - 1]
        if old and not names:
            ends = (ends[0]._replace(name=old), ends[1]._replace(name=first))
        if any(paint.name == old for paint in self.seeds.painted):
            return self._split_painted(label, ends)
        points = [
            seed._replace(name=min(ends, key=lambda end: math.dist(end.at, seed.at)).name) if seed.name == old else seed
            for seed in self.seeds.points
        ]
        return self.with_seeds(replace(self.seeds, points=(*points, *ends), notes=()))

    def _free(self, name: str, labels: list[int]) -> str:
        """A name for these structures that would neither remove them nor join them to another."""
        if (name := tidy_name(name)) == BACKGROUND:
            raise VolsegError(f"the name {name!r} is kept for what is removed")
        free = {*labels, *self._recognised}  # a recognised name gives way
        if name in self._names and any(other == name and k not in free for k, other in enumerate(self._names, 1)):
            raise VolsegError(f"another structure is called {name!r}; merge the two if they are one")
        return name

    def _named(self, labels: list[int], name: str) -> Segmentation:
        """Give structures one name: their seeds take it, and one with no seed gets one at its densest point."""
        old, separation = {self._cut.names[label - 1] for label in labels}, self._cuts.separation
        points = [seed._replace(name=name) if seed.name in old else seed for seed in self.seeds.points]
        painted = tuple(paint._replace(name=name) if paint.name in old else paint for paint in self.seeds.painted)
        unseeded = [label for label in labels if self._cut.names[label - 1] is None]
        heaviest = separation.graph.heaviest(self._cut.labels[: len(separation.graph.sums)], unseeded)
        points += [Seed(name, _as_point(at)) for at in self.grid.to_points(separation.basins.peaks[heaviest])]
        return self.with_seeds(replace(self.seeds, points=tuple(points), painted=painted, notes=()))

    def _new_names(self) -> tuple[str, str]:
        used = self.seeds.names
        unused = (name for k in count(1) if (name := f"part {k}") not in used)
        return next(unused), next(unused)

    @property
    def _scope(self) -> Scope:
        return self._cuts.separation.scope

    def __repr__(self) -> str:
        return f"<Segmentation: {len(self)} structures at level {self.level:g}, shape {self.grid.shape}>"


def check_level(structures: int | None, level: float | None) -> None:
    if structures is not None and level is not None:
        raise VolsegError("give a number of structures or a level, not both")
    if structures is not None and structures < 1:
        raise VolsegError(f"the number of structures must be at least 1, not {structures}")
    if level is not None and not math.isfinite(level):
        raise VolsegError(f"the level must be a finite number, not {level}")


def _as_point(point: Any) -> tuple[float, float, float]:
    x, y, z = map(float, point)
    return x, y, z


def _store_labels(labels: Store, block: tuple[Box, Basins]) -> None:
    box, basins = block
    labels[box] = basins.read(box)
