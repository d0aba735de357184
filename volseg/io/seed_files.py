"""Read seeds from volseg's JSON, from 3D Slicer markups or from painted strokes, and write them as JSON."""

import csv
import json
import reprlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TypeGuard

import numpy as np

from volseg.core.errors import VolsegError
from volseg.core.seeds import Seed, Seeds, tidy_name
from volseg.core.volume import Grid
from volseg.io.atomic import whole_or_nothing
from volseg.io.outputs import AnyPath, check_place, extension_of

VERSION = 1
MOST_PAINTED_VOXELS = 2_000_000
"""Far above any strokes; a whole segmentation given by mistake would fill the memory with points."""
MOST_BYTES = 256 << 20
"""What that many points take as JSON."""
SIGNS_TO_LPS = {"LPS": (1, 1, 1), "RAS": (-1, -1, 1)}
MILLIMETRES = {"mm": 1.0, "um": 1e-3}
FCSV_SYSTEMS = {"0": "RAS", "1": "LPS"}
FCSV_COLUMNS = "id,x,y,z,ow,ox,oy,oz,vis,sel,lock,label,desc,associatedNodeID"
FCSV_STATUS_COLUMN, FCSV_NOT_PLACED = 14, ("0", "1", "3")
"""Slicer 5 adds a column that its header does not name, and writes points that were never placed."""


def read_seeds(path: AnyPath, grid: Grid) -> Seeds:
    """Seeds for a scan on this grid, from .json, .mrk.json, .fcsv or a label image.

    Raises
    ------
    VolsegError
        If the file is malformed. The message names the point.
    """
    file = Path(path)
    parse = {".json": _from_json, ".fcsv": _from_fcsv}.get(file.suffix.lower())
    if parse is None:
        return _from_strokes(file, grid)
    try:
        if file.stat().st_size > MOST_BYTES:
            raise ValueError(f"it is larger than the {MOST_BYTES >> 20} MB that a seeds file may have")
        return parse(file.read_bytes())
    except OSError as error:
        raise VolsegError(f"{path}: {error.strerror}") from error
    except json.JSONDecodeError as error:
        raise VolsegError(
            f"{path}: not valid JSON at line {error.lineno}, column {error.colno}: {error.msg}"
        ) from error
    except UnicodeError as error:
        raise VolsegError(f"{path}: not UTF-8 text; save it as UTF-8") from error
    except (ValueError, RecursionError, csv.Error) as error:
        raise VolsegError(f"{path}: {error}") from error


def write_seeds(seeds: Seeds, path: AnyPath) -> None:
    """Write JSON with one point on each line."""
    extension_of(path, [".json"])
    check_place(path)
    points = (json.dumps({"name": name, "at": [*map(float, at)]}, ensure_ascii=False) for name, at in seeds.points)
    head: dict[str, Any] = {"version": VERSION} | ({"level": float(seeds.level)} if seeds.level else {})
    if seeds.grid:
        head["scan"] = {"size": seeds.grid.shape[::-1], "spacing": seeds.grid.spacing}
    text = json.dumps(head)[:-1] + ', "points": [\n' + ",\n".join(f"  {point}" for point in points) + "\n]}\n"
    with whole_or_nothing(path) as draft:
        draft.write_text(text, encoding="utf-8", errors="backslashreplace")


def _from_json(content: bytes) -> Seeds:
    document = json.loads(content, object_pairs_hook=_without_repeats)
    if isinstance(document, dict) and "markups" in document:
        return Seeds(tuple(seed for markup in _objects(document, "markups") for seed in _from_markup(markup)))
    points = _objects(document, "points")
    if document.get("version", VERSION) != VERSION:
        raise ValueError(f'"version" must be {VERSION}, not {reprlib.repr(document["version"])}')
    if not _is_number(level := document.get("level", 0)):
        raise ValueError(f'"level" must be a number, not {reprlib.repr(level)}')
    seeds = (_seed(f"point {k}", p.get("name"), p.get("at"), SIGNS_TO_LPS["LPS"]) for k, p in enumerate(points, 1))
    return Seeds(tuple(seeds), float(level), _grid(document["scan"]) if "scan" in document else None)


def _grid(scan: Any) -> Grid:
    size, spacing = (scan.get(key) if isinstance(scan, dict) else None for key in ("size", "spacing"))
    if not (_is_triple(size) and _is_triple(spacing) and min(size) >= 1 and min(spacing) > 0):
        raise ValueError(f'"scan" needs a "size" and a "spacing" of three positive numbers, not {reprlib.repr(scan)}')
    return Grid(size[::-1], spacing)


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """JSON lets the last of two equal keys win, which would drop a point without a word."""
    fields: dict[str, Any] = {}
    for key, value in pairs:
        if fields.setdefault(key, value) != value:
            raise ValueError(f"the key {reprlib.repr(key)} stands twice in one object")
    return fields


def _objects(parent: Any, key: str) -> list[dict[str, Any]]:
    items = parent.get(key) if isinstance(parent, dict) else None
    if not isinstance(items, list) or not all(isinstance(item, dict) for item in items):
        raise ValueError(f'expected "{key}": [{{...}}, ...] inside an object')
    return items


def _from_markup(markup: dict[str, Any]) -> Iterator[Seed]:
    if markup.get("type", "Fiducial") != "Fiducial":
        raise ValueError(f"seeds must be a point list, not markups of type {reprlib.repr(markup['type'])}")
    unit = markup.get("coordinateUnits", "mm")
    size = _choose("coordinateUnits", unit[0] if isinstance(unit, list) and unit else unit, MILLIMETRES)
    scale = tuple(
        size * sign for sign in _choose("coordinateSystem", markup.get("coordinateSystem", "LPS"), SIGNS_TO_LPS)
    )
    for number, point in enumerate(_objects({"controlPoints": []} | markup, "controlPoints"), 1):
        if point.get("positionStatus", "defined") == "defined":
            yield _seed(f"point {number}", point.get("label"), point.get("position"), scale)


def _from_fcsv(content: bytes) -> Seeds:
    header = {"columns": FCSV_COLUMNS}
    rows = csv.reader(content.decode("utf-8-sig").splitlines(keepends=True), skipinitialspace=True, strict=True)
    points = []
    for row in rows:
        cells = [cell.strip() for cell in row]
        if cells and cells[0].startswith("#"):
            key, _, value = ",".join(cells).lstrip("#").partition("=")
            header[key.strip().lower()] = value.strip(" ,")
        elif any(cells):
            points.append((rows.line_num, cells))
    if "coordinatesystem" not in header:
        raise ValueError('it has no line "# CoordinateSystem = LPS" (or RAS), so its points could lie in either')
    system = header["coordinatesystem"].upper()
    scale = _choose("CoordinateSystem", FCSV_SYSTEMS.get(system, system), SIGNS_TO_LPS)
    columns = header["columns"].lower().split(",")
    seeds = []
    for line, cells in points:
        if len(columns) == FCSV_STATUS_COLUMN < len(cells) and cells[FCSV_STATUS_COLUMN] in FCSV_NOT_PLACED:
            continue
        fields = dict(zip(columns, cells, strict=False))
        try:
            at = [float(fields[axis]) for axis in "xyz"]
        except (KeyError, ValueError):
            raise ValueError(
                f"line {line} has no numbers x, y and z between commas: {reprlib.repr(cells[:4])}"
            ) from None
        seeds.append(_seed(f"line {line}", fields.get("label"), at, scale))
    return Seeds(tuple(seeds))


def _choose(key: str, value: Any, choices: dict[str, Any]) -> Any:
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"{key} must be {' or '.join(choices)}, not {reprlib.repr(value)}")
    return choices[value]


def _seed(where: str, name: Any, at: Any, scale: tuple[float, ...]) -> Seed:
    if type(name) not in (str, int) or not tidy_name(str(name)):
        raise ValueError(f"{where} needs a name, not {reprlib.repr(name)}")
    if not _is_triple(at):
        raise ValueError(f"{where} ({reprlib.repr(name)}) needs a place of three numbers, not {reprlib.repr(at)}")
    x, y, z = (float(value * factor) for value, factor in zip(at, scale, strict=True))
    return Seed(str(name), (x, y, z))


def _is_triple(value: Any) -> TypeGuard[Any]:
    return isinstance(value, list) and len(value) == 3 and all(map(_is_number, value))


def _is_number(value: Any) -> bool:
    return type(value) in (int, float) and abs(value) < 1e30  # not NaN, nor an integer too long for a float


def _from_strokes(file: Path, grid: Grid) -> Seeds:
    from volseg.io.scans import read_labels

    painted, own, given = read_labels(file)
    if (count := np.count_nonzero(painted)) > MOST_PAINTED_VOXELS:
        raise VolsegError(f"{file}: {count:,} voxels are painted, and the limit is {MOST_PAINTED_VOXELS:,}")
    # Strokes may be cropped or flipped. But at the scan's size they are its voxels, whatever the editor made of the
    # spacing, unless they say that they are turned another way.
    unplaced = not own.spacing_known or own == Grid(own.shape, own.spacing)
    if own.shape != grid.shape or not (unplaced or np.allclose(own.direction, grid.direction, atol=1e-3)):
        if grid.spacing_known and not own.spacing_known:
            raise VolsegError(f"{file} has no voxel size, and does not match the scan: {own.difference(grid)}")
        grid = own
    # A name such as "structure 2" would pass for the number of a result.
    names = {label: name for label, name in given.items() if name != f"structure {label}"}
    indices = np.argwhere(painted)
    labels, points = painted[tuple(indices.T)].tolist(), grid.to_points(indices).tolist()
    return Seeds(
        tuple(
            Seed(names.get(label, f"seed {label}"), (x, y, z)) for label, (x, y, z) in zip(labels, points, strict=True)
        )
    )
