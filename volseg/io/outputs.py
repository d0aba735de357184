"""Choose a writer by extension, and refuse a bad output before any work is done."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from volseg.core.errors import VolsegError, import_extra
from volseg.io.atomic import draft_folder, whole_or_nothing, writing
from volseg.workspace import memory
from volseg.workspace.termination import unwinding_on_termination

if TYPE_CHECKING:
    from volseg.core.labelmap import LabelMap
    from volseg.core.volume import Volume

AnyPath = str | os.PathLike[str]


class Format(NamedTuple):
    """A kind of output file.

    Attributes
    ----------
    writer
        "module:function", imported only when it is needed.
    takes
        What the writer takes before the path: an array and its grid, a table, or the whole label map, with
        options after the path if it makes surfaces. A picture has
        no writer here: `LabelMap.save` hands it to the renderer.
    companion
        The extension of a second file that appears beside it.
    streams
        Whether it can be written from labels that do not fit memory.
    """

    writer: str
    takes: Literal["array", "table", "labelmap", "surfaces", "picture"]
    companion: str | None = None
    streams: bool = False


_NIFTI = Format("volseg.io.write_images:write_nifti", "array", streams=True)
_METAIMAGE = Format("volseg.io.write_images:write_metaimage", "array")
_TIFF = Format("volseg.io.write_images:write_tiff", "array", streams=True)
_SNAP = Format("volseg.io.write_named_labels:write_snap", "labelmap", streams=True)
FORMATS = {
    ".nii.gz": _NIFTI,
    ".nii": _NIFTI,
    ".seg.nrrd": Format("volseg.io.write_named_labels:write_slicer", "labelmap"),
    ".nrrd": Format("volseg.io.write_images:write_nrrd", "array", streams=True),
    ".mha": _METAIMAGE,
    ".mhd": _METAIMAGE._replace(companion=".zraw"),
    ".tif": _TIFF,
    ".tiff": _TIFF,
    ".zarr": Format("volseg.io.write_ome_zarr:write_labels", "labelmap", streams=True),
    ".vti": Format("volseg.io.write_vtk:write_vti", "labelmap"),
    ".label": _SNAP,
    ".txt": _SNAP,
    ".dcm": Format("volseg.io.write_dicom_seg:write_dicom_seg", "labelmap"),
    ".stl": Format("volseg.io.write_meshes:write_stl", "surfaces", streams=True),
    ".glb": Format("volseg.io.write_meshes:write_glb", "surfaces"),
    ".vtp": Format("volseg.io.write_vtk:write_vtp", "surfaces"),
    ".summary.json": Format("volseg.io.write_tables:write_summary", "table", streams=True),
    ".csv": Format("volseg.io.write_tables:write_csv", "table", streams=True),
    ".json": Format("volseg.io.write_tables:write_json", "table", streams=True),
    ".png": Format("", "picture", streams=True),
    ".html": Format("", "picture", streams=True),
}
"""An extension stands before any shorter one that it ends with."""
SCAN_FORMATS = {extension: kind for extension, kind in FORMATS.items() if kind.takes == "array"}
SCAN_FORMATS[".zarr"] = Format("volseg.io.write_ome_zarr:write_scan", "array", streams=True)
TABLE_FORMATS = {extension: kind for extension, kind in FORMATS.items() if kind.takes == "table"}
LABEL_FORMATS = {extension: kind for extension, kind in FORMATS.items() if kind.takes not in ("table", "picture")}
STL_HEADER = b"volseg SPACE=LPS"
"""How our STL files begin. 3D Slicer looks for the second word; the first tells us that we may replace the file."""


def save(labelmap: LabelMap, path: AnyPath, **meshing: Any) -> None:
    """Write a label map, or what is made from it, as the extension says."""
    kind = check_output(path, labelmap.volume)
    if kind.takes == "array":
        _write(kind, path, labelmap.store, labelmap.grid)
    else:
        _write(kind, path, table_for(labelmap, path) if kind.takes == "table" else labelmap, **meshing)


def table_for(labelmap: LabelMap, path: AnyPath) -> Mapping[str, Any]:
    """The table that a file's name asks for: NAME.contacts.csv and the like, or else that of the structures."""
    from volseg.io.write_tables import as_row

    tables = {".contacts": labelmap.contacts, ".voids": labelmap.voids, ".summary": lambda: as_row(labelmap.summary())}
    return tables.get(Path(Path(path).stem).suffix.lower(), labelmap.table)()


def save_scan(volume: Volume, path: AnyPath) -> None:
    """Write a scan as it was loaded, and so on the same grid as its labels."""
    _write(check_output(path, volume, SCAN_FORMATS), path, volume.array, volume.grid)


def save_table(table: Mapping[str, Any], path: AnyPath) -> None:
    """Write a dictionary of columns as CSV or JSON."""
    _write(check_path(path, TABLE_FORMATS), path, table)


def _write(kind: Format, path: AnyPath, *content: Any, **options: Any) -> None:
    writer: Callable[..., None] = resolve_name(kind.writer)
    with whole_or_nothing(path) as draft:
        writer(*content, draft, **options)


def extension_of(path: AnyPath, formats: Iterable[str] = FORMATS) -> str:
    """Which of these extensions the path has, in any letter case."""
    for extension in formats:
        if Path(path).name.lower().endswith(extension):
            return extension
    raise VolsegError(f"cannot write {path}: its extension must be one of {' '.join(formats)}")


def check_output(path: AnyPath, volume: Volume | None, formats: Mapping[str, Format] = FORMATS) -> Format:
    """The format of an output, once it is clear that it can be written for this scan."""
    kind = check_path(path, formats)
    check_inputs_kept([path], volume.files if volume else ())
    if kind is FORMATS[".dcm"] and (volume is None or volume.format != "DICOM"):
        raise VolsegError(f"cannot write {path}: DICOM SEG refers to the source slices, so the scan must be DICOM")
    if volume and not kind.streams and not volume.in_memory:
        streamed = " ".join(extension for extension, other in formats.items() if other.streams)
        needed = memory.work_bytes(volume.grid.shape, volume.array.dtype.itemsize)
        memory.require(needed, f"writing {path}", f"these are written a part at a time: {streamed}")
    return kind


def check_path(path: AnyPath, formats: Mapping[str, Format] = FORMATS) -> Format:
    """The format of an output, once it is clear that its extension is known and its place can be written to."""
    extension = extension_of(path, formats)
    check_place(path, {".stl": _is_our_stl, ".zarr": _is_our_zarr}.get(extension))
    # MetaImage has no quoting: it would take such a data file for a list, a pattern or another name.
    if extension == ".mhd" and re.search(r"^(LIST|[\s=:~])|[%\x00-\x1f]", Path(path).name):
        raise VolsegError(f"cannot write {path}: a MetaImage header cannot refer to such a name; use another, or .mha")
    if extension == ".zarr":
        import_extra("zarr", "dask")
    if extension == ".dcm":
        import_extra("highdicom", "dicom-seg")
    return formats[extension]


def check_place(path: AnyPath, is_our_folder: Callable[[Path], bool] | None = None) -> None:
    """Refuse a path where no file can be made, or that holds something which must not be replaced."""
    target = Path(os.path.realpath(path))
    with writing(path):
        if not target.parent.is_dir():
            raise VolsegError(f"cannot write {path}: there is no folder {Path(path).parent}")
        if is_our_folder and target.exists():
            if not (target.is_dir() and is_our_folder(target)):
                raise VolsegError(f"cannot write the folder {path}: it would replace files that volseg did not write")
        elif target.exists() and not target.is_file():
            raise VolsegError(f"cannot write {path}: it is {'a folder' if target.is_dir() else 'not a plain file'}")
        if target.exists() and not os.access(target, os.W_OK):
            raise VolsegError(f"cannot write {path}: it is read-only")
        # Only trying tells: permissions say nothing of a read-only mount or a name that is too long.
        with unwinding_on_termination(), draft_folder(target.parent) as folder:
            (folder / target.name).touch()


def _is_our_stl(folder: Path) -> bool:
    return all(map(_is_disposable, folder.iterdir()))


def _is_our_zarr(folder: Path) -> bool:
    from volseg.io.inputs.ome_zarr import holds_only_ours

    return holds_only_ours(folder)


def _is_disposable(path: Path) -> bool:
    """Whether this is an STL file as we wrote it, or what a file browser leaves in a folder."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return path.name in (".DS_Store", "Thumbs.db") or file.read(len(STL_HEADER)) == STL_HEADER


def check_inputs_kept(outputs: Iterable[AnyPath], inputs: Iterable[AnyPath]) -> None:
    """Refuse an output that would replace an input under any of its names, or a file in an input folder."""
    existing = [file for output in outputs for file in _files_of(output) if file.exists()]
    if not existing:
        return
    kept = {_identity(Path(path)) for path in inputs if os.path.exists(path)}  # noqa: PTH110 (never raises)
    for file in existing:
        if kept.intersection(map(_identity, (file, *file.resolve().parents))):
            raise VolsegError(f"cannot write {file}: it is an input, and would be replaced")


def _files_of(output: AnyPath) -> list[Path]:
    kind = FORMATS.get(Path(output).suffix.lower())
    return [Path(output), *([Path(output).with_suffix(kind.companion)] if kind and kind.companion else [])]


def _identity(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_dev, status.st_ino
