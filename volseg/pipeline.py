"""From a scan to its segmentation: check what is asked, then run the stages."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from os import PathLike
from typing import Any

import numpy as np

from volseg.anatomy.naming import find_knees
from volseg.core.errors import VolsegError
from volseg.core.volume import Grid, Volume
from volseg.evidence import narrowing
from volseg.evidence.even.materials import EvenMaterials
from volseg.evidence.kinds import Choice, choose_kind
from volseg.evidence.probability import ProbabilityMap
from volseg.evidence.protocol import Evidence
from volseg.features.no_data import PartlyMeasured, measured
from volseg.features.samples import Weights
from volseg.features.subsample import take_subsample
from volseg.io.staging import copied, staged
from volseg.io.unread import as_any_volume, open_mask
from volseg.seeds import Seeds, as_seeds
from volseg.segmentation import Run, Segmentation, check_level
from volseg.separate.cuts import Cuts
from volseg.separate.partitions import Partitioner
from volseg.separate.scope import Region, Scope
from volseg.separate.separation import separate
from volseg.workspace.blocks import Progress, Workspace
from volseg.workspace.choosing import open_workspace, scheduler_of
from volseg.workspace.parallel import thread_limit

HEAVIEST = 8.0
"""The greatest weight of a feature. Weights are powers, and higher ones leave the range of single precision."""


def segment(
    scan: Any,
    *,
    spacing: Sequence[float] | None = None,
    structures: int | None = None,
    level: float | None = None,
    seeds: Seeds | str | PathLike[str] | None = None,
    kind: str | None = None,
    probability: Any = None,
    evidence: Evidence | Callable[[Volume, Workspace], Evidence] | None = None,
    material: narrowing.Which | Sequence[narrowing.Which] | None = None,
    intensity: tuple[float, float] | None = None,
    mask: Any = None,
    box: Sequence[float] | None = None,
    smallest: int | None = None,
    weights: Sequence[float] = (1.0, 1.0, 1.0),
    by: str = "structure",
    method: str = "centroid",
    threads: int | None = None,
    scratch: str | PathLike[str] | None = None,
    scheduler: Any = None,
    progress: Progress | None = None,
) -> Segmentation:
    """Separate a scan into its structures.

    Parameters
    ----------
    scan
        A path, a `Volume`, a SimpleITK image, a PyVista `ImageData`, or a numpy, Dask or Zarr array with axes
        z, y, x. One that does not fit memory is separated on disk, and its labels are then a Dask array.
    spacing
        The voxel size along x, y, z in millimetres, for an array or in place of the file's.
    structures, level
        Where to cut the tree: nearest to a number of structures, or finer (below 0) or coarser (above 0) than the
        level that survives longest.
    seeds
        Priors: `Seeds`, or the path of a seeds file, of 3D Slicer markups or of painted strokes.
    kind
        Which evidence to use, in place of the guess: "materials", "ct" or "mri".
    probability
        Or a map, on the scan's grid, of the probability that a voxel is in a structure: a path or an array.
    evidence
        Or your own `volseg.evidence.Evidence`, or a class or function that makes it of `(volume, workspace)`.
    material
        What to separate, in place of every solid material: numbers, names, "dark" or "bright".
    intensity
        Or a range (low, high) of intensities to separate.
    mask, box
        Where to separate: where an array or label image is not 0; within (x0, x1, y0, y1, z0, z1) in LPS millimetres.
    smallest
        Leave out structures of fewer voxels. By default only specks are.
    weights
        How much intensity, gradient and position count.
    by
        "structure", or "material" for one label per material.
    method
        "centroid", or "granular" for compact regions whose levels do not nest.
    threads
        By default, one for each usable core. The labels do not depend on it.
    scratch
        Work on disk, in this folder, whatever the scan's size. Scans that need a folder use the current one.
    scheduler
        Work on a `dask.distributed` cluster: its address or a `Client`. A Dask array uses the current client, if any.
    progress
        Called with the stage, the blocks done and the blocks in all.

    Examples
    --------
    >>> engine = segment("sample:engine")
    >>> engine.labels.shape == engine.volume.array.shape
    True
    """
    check_level(structures, level)
    if sum(given is not None for given in (kind, probability, evidence)) > 1:
        raise VolsegError("give a kind, a probability map or your own evidence, but only one of them")
    _check(material, intensity, box, smallest, weights, by, method, threads)
    scheduler = scheduler_of(scan) if scheduler is None else scheduler
    with thread_limit(threads):
        volume = as_any_volume(scan, spacing, lazy=scratch is not None or scheduler is not None)
    priors = as_seeds(Seeds() if seeds is None else seeds, volume.grid)
    saved = dict(priors.options)
    kind, box = kind or saved.get("kind"), saved.get("box") if box is None else box
    material = saved.get("material") if material is None and intensity is None else material
    Region(limits=box).check(volume.grid)
    repeat = partial(segment, kind=kind, probability=probability, evidence=evidence, material=material, box=box)
    repeat = partial(
        repeat,
        intensity=intensity,
        mask=mask,
        smallest=smallest,
        weights=weights,
        by=by,
        method=method,
        threads=threads,
    )
    workspace = open_workspace(volume.array, scratch, scheduler, threads, progress)
    mask = None if mask is None else copied(open_mask(mask, volume, lazy=not workspace.in_memory), workspace)
    volume = staged(volume, workspace)
    if probability is not None:
        evidence = partial(ProbabilityMap, staged(_as_map(probability, volume, workspace), workspace).array)

    scan, notes = measured(volume, workspace)
    choice = choose_kind(scan, workspace, kind) if evidence is None else _own(evidence, probability, scan, workspace)
    found = choice.prepare()
    if isinstance(scan, PartlyMeasured) and len(found.materials) == 1 and evidence is None:
        # Nothing but the specimen was kept, so the fill is its background.
        scan, notes = Volume(scan.array, scan.grid, scan.modality), notes[:-1]
        found = (choice := choose_kind(scan, workspace, kind)).prepare()
    notes += found.notes if isinstance(found, EvenMaterials) else ()
    scan = (
        found.volume if isinstance(found, EvenMaterials) and intensity is None else scan
    )  # which may leave out a tube
    region = Region(mask, box, scan.missing if isinstance(scan, PartlyMeasured) else None)
    scope = _scope(found, material, intensity, by == "material", workspace)
    scope = replace(scope, region=region, weights=Weights(*map(float, weights))).enveloped(workspace)

    run = Run(volume, workspace, choice.kind, choice.reason, notes, by == "material", repeat=repeat)
    partitioner = Partitioner(scope)
    level = priors.level if level is None and structures is None else level
    if by == "material":
        cuts = Cuts(partitioner.by_material(workspace), smallest)
    elif method == "granular":
        refit = partial(_granules, partitioner, smallest, workspace)
        cuts, level = refit(level or 0.0, structures)
        run = replace(run, refit=refit)
    else:
        cuts, namer = find_knees(separate(scope, workspace), smallest, workspace)
        run = replace(run, namer=namer)
    result = Segmentation(run, cuts.with_seeds(priors), replace(priors, level=float(level or 0.0)))
    return result if structures in (None, len(result)) else result.at(structures)


def _as_map(probability: Any, volume: Volume, workspace: Workspace) -> Volume:
    """Tools often drop a header, so only a map that has a voxel size of its own must lie on the scan."""
    given = as_any_volume(probability, None, lazy=not workspace.in_memory)
    placed = given.grid.spacing_known and given.grid != Grid(given.grid.shape)
    if (placed or given.grid.shape != volume.grid.shape) and (difference := given.grid.difference(volume.grid)):
        raise VolsegError(f"the probability map does not lie on the scan's grid: {difference}")
    return given


def _own(evidence: Any, probability: Any, scan: Volume, workspace: Workspace) -> Choice:
    def prepare() -> Evidence:
        made = evidence(scan, workspace) if callable(evidence) else evidence
        if not isinstance(made, Evidence):
            raise VolsegError(f"evidence needs volume, materials, prior and cues, and {type(made).__name__} lacks some")
        if made.volume.grid.shape != scan.grid.shape:
            raise VolsegError(f"the evidence is of shape {made.volume.grid.shape}, but the scan of {scan.grid.shape}")
        return made

    return Choice("own" if probability is None else "probability", "it was given", prepare)


def _scope(
    evidence: Evidence, material: Any, intensity: tuple[float, float] | None, with_context: bool, workspace: Workspace
) -> Scope:
    """What some evidence is asked for."""
    if material is not None:
        return Scope(evidence, narrowing.named(evidence, material))
    if intensity is None:
        return Scope(evidence, narrowing.usual(evidence, with_context))
    if not isinstance(evidence, EvenMaterials):
        return Scope(evidence, narrowing.in_range(evidence, *intensity), intensity=intensity)
    # Even materials are nothing but ranges of intensity.
    ranged = narrowing.with_range(evidence, take_subsample(evidence.volume, evidence.smoothing, workspace), *intensity)
    return Scope(ranged, narrowing.usual(ranged))


def _granules(
    partitioner: Partitioner, smallest: int | None, workspace: Workspace, level: float, structures: int | None
) -> tuple[Cuts, float]:
    separation, level = partitioner.by_granules(workspace, level, structures)
    return Cuts(separation, smallest), level


def _check(
    material: Any,
    intensity: Sequence[float] | None,
    box: Sequence[float] | None,
    smallest: int | None,
    weights: Sequence[float],
    by: str,
    method: str,
    threads: int | None,
) -> None:
    faults = {
        "give a material or an intensity range, not both": material is not None and intensity is not None,
        f"the intensity range must be two rising numbers, not {intensity}": intensity is not None
        and not (len(intensity) == 2 and intensity[0] < intensity[1]),
        f"the box must be six numbers (x0, x1, y0, y1, z0, z1), not {box}": box is not None and np.size(box) != 6,
        f"the smallest structure must be at least 1 voxel, not {smallest}": smallest is not None and smallest < 1,
        f"the weights must be three numbers from 0 to {HEAVIEST:g}, not all 0, but are {weights}": len(weights) != 3
        or not all(0 <= weight <= HEAVIEST for weight in weights)
        or not any(weights),
        f"by must be 'structure' or 'material', not {by!r}": by not in ("structure", "material"),
        f"the method must be 'centroid' or 'granular', not {method!r}": method not in ("centroid", "granular"),
        f"the number of threads must be at least 1, not {threads}": threads is not None and threads < 1,
    }
    for message, failed in faults.items():
        if failed:
            raise VolsegError(message)
