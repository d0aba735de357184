"""Read seeds from volseg's JSON, from 3D Slicer markups or from painted strokes, and write them as JSON."""

import csv
import io
import json
import math
import re
import reprlib
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple, TypeGuard, TypeVar

import numpy as np

from volseg.core.errors import VolsegError
from volseg.core.names import one_line
from volseg.core.paint import Paint
from volseg.core.seeds import BACKGROUND, Seed, Seeds, tidy_name
from volseg.core.volume import Grid
from volseg.io.atomic import whole_or_nothing
from volseg.io.outputs import AnyPath, check_place, extension_of

T = TypeVar("T")

VERSIONS = (1, 2)
"""Version 2 adds paint and options. A file with neither is written as version 1, which any release reads."""
OWN_KEYS = {"version", "level", "scan", "checksums", "points", "painted", "options", "colours"}
PAINT_KEYS = {"name", "corner", "size", "runs"}
MARKUPS_KEYS = {"markups", "type", "coordinateSystem", "coordinateUnits", "controlPoints", "position", "positionStatus"}
KEYS = {key.lower(): key for key in (*OWN_KEYS, *MARKUPS_KEYS, *PAINT_KEYS, "at", "label")}
MOST_PAINTED_VOXELS = 2_000_000
"""Far above any strokes; a whole segmentation given by mistake would fill the memory with points."""
MOST_BYTES = 256 << 20
"""What that many points take as JSON."""
SIGNS_TO_LPS = {"LPS": (1, 1, 1), "RAS": (-1, -1, 1)}
MILLIMETRES = {"mm": 1.0, "um": 1e-3}
IS_PLACED = {"undefined": False, "preview": False, "defined": True, "missing": False}
FCSV_SYSTEMS = {"0": "RAS", "1": "LPS"}
FCSV_COLUMNS = "id,x,y,z,ow,ox,oy,oz,vis,sel,lock,label,desc,associatedNodeID"
FCSV_IS_PLACED = {str(number): placed for number, placed in enumerate(IS_PLACED.values())}
"""Slicer 5 adds two columns that its header does not name. The first is the point's status."""


class _Point(NamedTuple):
    """As a file has it. One that was never placed has no place."""

    name: str
    at: tuple[float, float, float] | None


def read_seeds(path: AnyPath, grid: Grid) -> Seeds:
    """Seeds for a scan on this grid, from .json, .mrk.json, .fcsv or a label image.

    Raises
    ------
    VolsegError
        If the file is malformed. The message names the point.
    """
    suffix = Path(path).suffix.lower()
    if suffix == ".json":
        return _parse(path, lambda content: _from_json(_decode(content)))
    return _parse(path, _from_fcsv) if suffix == ".fcsv" else _from_strokes(Path(path), grid)


def read_own_seeds(path: AnyPath) -> tuple[Seeds, dict[str, str]]:
    """The seeds and checksums that `write_seeds` was given. Refuses a file with more, which a save would lose."""

    def parse(content: bytes) -> tuple[Seeds, dict[str, str]]:
        seeds = _from_json(document := _decode(content))
        checksums = document.get("checksums", {})
        annotated = any(len(p) > 2 for p in document["points"]) or any(
            len(p) > 4 for p in (document["painted"] if seeds.painted else ())
        )
        unread = set(document) & {key for key in ("painted", "options", "colours") if not getattr(seeds, key)}
        if set(document) - OWN_KEYS or unread or annotated or not isinstance(checksums, dict):
            raise ValueError("it holds more than seeds")
        return seeds, checksums

    return _parse(path, parse)


def write_seeds(seeds: Seeds, path: AnyPath, checksums: Mapping[str, str] | None = None) -> None:
    """Write JSON with one point on each line. `checksums` are those of the viewer's save that the seeds belong to."""
    extension_of(path, [".json"])
    check_place(path)
    lists: dict[str, list[Any]] = {"points": [{"name": name, "at": [*map(float, at)]} for name, at in seeds.points]}
    head: dict[str, Any] = {"version": 2 if seeds.painted or seeds.options else 1}
    if seeds.level:
        head["level"] = float(seeds.level)
    if seeds.options:
        head["options"] = dict(seeds.options)
    if seeds.grid:
        head["scan"] = {"size": seeds.grid.shape[::-1], "spacing": seeds.grid.spacing}
        if seeds.painted:
            head["scan"] |= {"origin": seeds.grid.origin, "direction": seeds.grid.direction}
    if seeds.painted:
        lists["painted"] = [
            {"name": name, "corner": corner[::-1], "size": shape[::-1], "runs": runs}
            for name, corner, shape, runs in seeds.painted
        ]
    if checksums:
        head["checksums"] = checksums
    text = json.dumps(head)[:-1]
    for key, items in lists.items():
        text += f', "{key}": [\n' + ",\n".join(f"  {json.dumps(item, ensure_ascii=False)}" for item in items) + "\n]"
    text += f', "colours": {json.dumps(seeds.colours)}}}\n' if seeds.colours else "}\n"
    with whole_or_nothing(path) as draft:
        draft.write_text(text, encoding="utf-8", errors="backslashreplace")


def _parse(path: AnyPath, parse: Callable[[bytes], T]) -> T:
    try:
        if Path(path).stat().st_size > MOST_BYTES:
            raise ValueError(f"it is larger than the {MOST_BYTES >> 20} MB that a seeds file may have")
        return parse(Path(path).read_bytes())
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


def _seeds(points: Iterable[_Point], level: float = 0.0, grid: Grid | None = None) -> Seeds:
    """The placed points, with a note on whatever is not taken as it stands in the file."""
    points = list(points)
    placed = tuple(Seed(name, at) for name, at in points if at)
    notes = [] if points or grid or level else ["The seeds file holds no points."]
    if unplaced := [name for name, at in points if not at]:
        notes.append(f"Points that the seeds file marks as not placed are left out: {reprlib.repr(unplaced)[1:-1]}.")
    spellings = Counter(map(tidy_name, {seed.name for seed in placed}))
    if alike := sorted(name for name, number in spellings.items() if number > 1 and name != BACKGROUND):
        notes.append(f"Seed names that only look alike are taken as one: {reprlib.repr(alike)[1:-1]}.")
    return Seeds(placed, level, grid, tuple(notes))


def _decode(content: bytes) -> Any:
    return json.loads(content, object_pairs_hook=_fields)


def _from_json(document: Any) -> Seeds:
    if isinstance(document, dict) and "markups" in document:
        if document.get("points"):
            raise ValueError('it has both "markups" and "points"; keep one of them')
        return _seeds(point for markup in _objects(document, "markups") for point in _from_markup(markup))
    points = _objects(document, "points")
    if document.get("version", 1) not in VERSIONS:
        raise ValueError(f'"version" must be 1 or 2, not {reprlib.repr(document["version"])}')
    if not _is_number(level := document.get("level", 0)):
        raise ValueError(f'"level" must be a number, not {reprlib.repr(level)}')
    seeds = (_point(f"point {k}", p.get("name"), p.get("at"), SIGNS_TO_LPS["LPS"]) for k, p in enumerate(points, 1))
    grid = _grid(document["scan"]) if "scan" in document else None
    found = replace(_seeds(seeds, float(level), grid), colours=_colours(document.get("colours")))
    if document.get("version", 1) == 1:
        return found
    painted = _objects({"painted": []} | document, "painted")
    if painted and not (grid and {"origin", "direction"} <= document["scan"].keys()):
        raise ValueError('"painted" needs a "scan" with an "origin" and a "direction"')
    paints = tuple(_paint(f"paint {k}", paint, grid) for k, paint in enumerate(painted, 1) if grid)
    return replace(found, painted=paints, options=_options(document.get("options", {})))


def _paint(where: str, paint: dict[str, Any], grid: Grid) -> Paint:
    name, corner, size, runs = (paint.get(key) for key in ("name", "corner", "size", "runs"))
    if not isinstance(name, str) or not tidy_name(name):
        raise ValueError(f"{where} needs a name, not {reprlib.repr(name)}")
    if not (_are_counts(corner) and _are_counts(size) and len(corner) == len(size) == 3):
        raise ValueError(f'{where} needs a "corner" and a "size" of three whole numbers')
    if any(start + n > most for start, n, most in zip(corner, size, grid.shape[::-1], strict=True)):
        raise ValueError(f"{where} lies outside the scan")
    if not (_are_counts(runs) and any(runs[1::2]) and sum(runs) <= math.prod(size)):
        raise ValueError(f'{where} needs "runs" of whole numbers that paint something and fit its size')
    return Paint(name, tuple(corner[::-1]), tuple(size[::-1]), tuple(runs))


def _options(options: Any) -> tuple[tuple[str, Any], ...]:
    checks: dict[str, Callable[[Any], bool]] = {
        "kind": lambda kind: isinstance(kind, str),
        "material": lambda names: isinstance(names, list) and all(type(name) in (str, int) for name in names),
        "box": lambda box: isinstance(box, list) and len(box) == 6 and all(map(_is_number, box)),
    }
    if not isinstance(options, dict) or not all(key in checks and checks[key](v) for key, v in options.items()):
        raise ValueError(f'"options" may hold a "kind", a list "material" and a "box", not {reprlib.repr(options)}')
    return tuple((key, tuple(v) if isinstance(v, list) else v) for key, v in sorted(options.items()))


def _colours(colours: Any) -> tuple[tuple[int, str], ...]:
    """Version 1 left this key to the user, so anything else under it is passed over."""
    try:
        return tuple((int(voxels), re.findall(r"\A#[0-9a-fA-F]{6}\Z", colour)[0]) for voxels, colour in colours)
    except (TypeError, ValueError, IndexError, OverflowError):
        return ()


def _grid(scan: Any) -> Grid:
    size, spacing = (scan.get(key) if isinstance(scan, dict) else None for key in ("size", "spacing"))
    if not (_is_triple(size) and _is_triple(spacing) and min(size) >= 1 and min(spacing) > 0):
        raise ValueError(f'"scan" needs a "size" and a "spacing" of three positive numbers, not {reprlib.repr(scan)}')
    origin, direction = scan.get("origin", [0, 0, 0]), scan.get("direction", np.eye(3).ravel().tolist())
    if not (
        _is_triple(origin) and isinstance(direction, list) and len(direction) == 9 and all(map(_is_number, direction))
    ):
        raise ValueError(f'"scan" needs an "origin" of three numbers and a "direction" of nine: {reprlib.repr(scan)}')
    return Grid(size[::-1], spacing, origin, tuple(direction))


def _fields(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """JSON lets the last of two equal keys win, and an optional key in another letter case would pass unseen."""
    fields: dict[str, Any] = {}
    for key, value in pairs:
        if fields.setdefault(KEYS.get(key.strip().lower(), key), value) != value:
            raise ValueError(f"the key {reprlib.repr(key)} stands twice in one object")
    return fields


def _objects(parent: Any, key: str) -> list[dict[str, Any]]:
    items = parent.get(key) if isinstance(parent, dict) else None
    if not isinstance(items, list) or not all(isinstance(item, dict) for item in items):
        raise ValueError(f'expected "{key}": [{{...}}, ...] inside an object')
    return items


def _from_markup(markup: dict[str, Any]) -> Iterator[_Point]:
    if str(markup.get("type", "Fiducial")).strip().lower() != "fiducial":
        raise ValueError(f"seeds must be a point list, not markups of type {reprlib.repr(markup['type'])}")
    unit = markup.get("coordinateUnits", "mm")
    size = _choose("coordinateUnits", unit[0] if isinstance(unit, list) and unit else unit, MILLIMETRES)
    scale = tuple(
        size * sign for sign in _choose("coordinateSystem", markup.get("coordinateSystem", "LPS"), SIGNS_TO_LPS)
    )
    for number, point in enumerate(_objects({"controlPoints": []} | markup, "controlPoints"), 1):
        if _choose(f"positionStatus of point {number}", point.get("positionStatus", "defined"), IS_PLACED):
            yield _point(f"point {number}", point.get("label"), point.get("position"), scale)
        else:
            yield _Point(str(point.get("label", number)), None)


def _from_fcsv(content: bytes) -> Seeds:
    header: dict[str, str] = {}
    rows = csv.reader(io.StringIO(content.decode("utf-8-sig"), newline=""), skipinitialspace=True, strict=True)
    lines, widths = [], set()
    for row in rows:
        cells = [cell.strip() for cell in row]
        if cells and cells[0].startswith("#"):
            key, _, value = (part.strip(" ,") for part in ",".join(cells).lstrip("#").lower().partition("="))
            if key in ("coordinatesystem", "columns") and header.setdefault(key, value) != value:
                raise ValueError(f"line {rows.line_num} contradicts an earlier line on the {key}; give one point list")
            widths.add(len(cells))
        elif any(cells):
            lines.append((rows.line_num, cells))
    if "coordinatesystem" not in header:
        raise ValueError('it has no line "# CoordinateSystem = LPS" (or RAS), so its points could lie in either')
    system = header["coordinatesystem"]
    scale = _choose("CoordinateSystem", FCSV_SYSTEMS.get(system, system), SIGNS_TO_LPS)
    columns = header.get("columns", FCSV_COLUMNS).split(",")
    return _seeds(_from_row(f"line {line}", cells, columns, len(cells) in widths, scale) for line, cells in lines)


def _from_row(where: str, cells: list[str], columns: list[str], padded: bool, scale: tuple[float, ...]) -> _Point:
    """A row that is `padded` is as wide as the header, as a spreadsheet makes them all."""
    fields, extra = dict(zip(columns, cells, strict=False)), cells[len(columns) :]
    extra = [cell.removesuffix(".0") for cell in extra]
    # A stray comma pushes the name, or a part of it, into the description, and the empty cells after it off the end.
    while extra and not extra[-1] and (padded or extra[0] or not fields.get("desc")):
        extra.pop()
    if extra and not (len(extra) <= 2 and extra[0] in FCSV_IS_PLACED and all(map(str.isdecimal, extra))):
        raise ValueError(
            f"{where} has {len(cells)} cells for {len(columns)} columns: "
            "put a name with a comma in quotes, and write numbers with a decimal point"
        )
    if extra and not FCSV_IS_PLACED[extra[0]]:
        return _Point(fields.get("label", where), None)
    try:
        at = [float(fields[axis]) for axis in "xyz"]
    except (KeyError, ValueError):
        raise ValueError(f"{where} has no numbers x, y and z between commas: {reprlib.repr(cells[:4])}") from None
    return _point(where, fields.get("label"), at, scale)


def _choose(key: str, value: Any, choices: dict[str, T]) -> T:
    for choice, meaning in choices.items():
        if isinstance(value, str) and value.strip().lower() == choice.lower():
            return meaning
    raise ValueError(f"{key} must be {' or '.join(choices)}, not {reprlib.repr(value)}")


def _point(where: str, name: Any, at: Any, scale: tuple[float, ...]) -> _Point:
    if type(name) not in (str, int) or not one_line(name := str(name)).strip():
        raise ValueError(f"{where} needs a name, not {reprlib.repr(name)}")
    if not _is_triple(at):
        raise ValueError(f"{where} ({reprlib.repr(name)}) needs a place of three numbers, not {reprlib.repr(at)}")
    x, y, z = (float(value * factor) for value, factor in zip(at, scale, strict=True))
    return _Point(name if tidy_name(name) else ascii(name)[1:-1], (x, y, z))  # an invisible name is spelt out


def _is_triple(value: Any) -> TypeGuard[Any]:
    return isinstance(value, list) and len(value) == 3 and all(map(_is_number, value))


def _are_counts(value: Any) -> TypeGuard[list[int]]:
    return isinstance(value, list) and all(type(number) is int and number >= 0 for number in value)


def _is_number(value: Any) -> bool:
    return type(value) in (int, float) and abs(value) < 1e30  # not NaN, nor an integer too long for a float


def _from_strokes(file: Path, grid: Grid) -> Seeds:
    from volseg.io.scans import read_labels

    painted, source = read_labels(file)
    own, given = source.grid, source.names
    if (count := np.count_nonzero(painted)) > MOST_PAINTED_VOXELS:
        raise VolsegError(f"{file}: {count:,} voxels are painted, and the limit is {MOST_PAINTED_VOXELS:,}")
    # Strokes may be cropped or flipped. But at the scan's size they are its voxels, whatever the editor made of the
    # spacing, unless they say that they are turned another way or lie elsewhere.
    unplaced = not own.spacing_known or own == Grid(own.shape, own.spacing)
    turned = not np.allclose(own.direction, grid.direction, atol=1e-3)
    shifted = np.allclose(own.spacing, grid.spacing, 1e-3) and np.abs(grid.to_indices(own.origin)).max() > 0.5
    if own.shape != grid.shape or (not unplaced and (turned or (shifted and any(own.origin)))):
        if grid.spacing_known and not own.spacing_known:
            raise VolsegError(f"{file} has no voxel size, and does not match the scan: {own.difference(grid)}")
        grid = own
    # A name such as "structure 2" would pass for the number of a result.
    names = {label: name for label, name in given.items() if tidy_name(name) not in ("", f"structure {label}")}
    indices = np.argwhere(painted)
    labels, points = painted[tuple(indices.T)].tolist(), grid.to_points(indices).tolist()
    return _seeds(_Point(names.get(k, f"seed {k}"), (x, y, z)) for k, (x, y, z) in zip(labels, points, strict=True))
