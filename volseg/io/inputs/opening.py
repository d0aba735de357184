"""Tell what kind of input a path is, and open it with its reader. Each reader is imported only when it is needed."""

from __future__ import annotations

import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from importlib import import_module
from pathlib import Path

from volseg.core.errors import VolsegError
from volseg.io.inputs import ome_zarr, pictures
from volseg.io.inputs.choosing import choose_series
from volseg.io.inputs.folders import beside, files_in, is_dicom
from volseg.io.inputs.source import Request, Source, blaming, by

READERS = {
    **dict.fromkeys((".nii", ".nii.gz", ".hdr", ".hdr.gz", ".img", ".img.gz"), "nifti.open_file"),
    **dict.fromkeys((".nrrd", ".nhdr"), "nrrd.open_file"),
    **dict.fromkeys((".mha", ".mhd"), "metaimage.open_file"),
    ".vti": "vti.open_file",
    ".npy": "raw.open_npy",
    **dict.fromkeys((".raw", ".vol"), "raw.open_file"),
}
"""For each ending, the function that opens such a file."""
SECOND_HALVES = (".img", ".img.gz", ".raw", ".vol")
"""Files that hold the voxels of a header beside them, if there is one."""
MOST_SCREENSHOTS = 4
"""So few numbered pictures beside a scan are views of it. More are the scan, and the file may be its labels."""
KINDS = "DICOM, NIfTI, NRRD, MetaImage, VTI, OME-Zarr, TIFF, PNG, BMP, JPEG, .npy, raw or zip"


@contextmanager
def opened(path: Path, request: Request) -> Iterator[Source]:
    """A scan as it is stored. Whatever goes wrong inside the block is one line that names a file."""
    with blaming(path), ExitStack() as temporary, warnings.catch_warnings():
        # They warn of each departure from a standard. Those that matter become errors.
        warnings.filterwarnings("ignore", module="pydicom|highdicom|tifffile|PIL")
        if path.is_dir() and (path.suffix.lower() == ".zarr" or ome_zarr.is_zarr(path)):
            yield ome_zarr.open_folder(path, request)
        elif path.is_dir():
            yield _open_folder(path, request)
        elif not path.is_file():
            raise VolsegError("is not an ordinary file" if path.exists() else "no such file or folder")
        elif not path.stat().st_size:
            raise VolsegError("is empty")
        elif path.suffix.lower() == ".zip":
            from volseg.io.inputs.archive import unpacked

            folder = temporary.enter_context(unpacked(path))
            source = _open_folder(folder, request)
            if not all(file.resolve().is_relative_to(folder.resolve()) for file in source.files):
                raise VolsegError("holds a header that points to a file outside the archive")
            members = tuple(path / file.relative_to(folder) for file in source.files)
            yield replace(source, files=members if source.format == "DICOM" else (path,))
        else:
            yield _open_file(path, request)


def _reader_for(path: Path) -> str | None:
    return next((reader for ending, reader in READERS.items() if path.name.lower().endswith(ending)), None)


def _open_file(path: Path, request: Request) -> Source:
    reader = _reader_for(path)
    if request.shape is not None or request.dtype is not None:
        if path.suffix.lower() in pictures.SUFFIXES or (reader and not path.name.lower().endswith(SECOND_HALVES)):
            raise VolsegError("has a header of its own; --shape and --dtype are for raw files")
        reader = "raw.open_file"
    elif path.suffix.lower() in (".raw", ".zraw") and (header := beside(path, ".mhd", ".nhdr")):
        return _open_file(header, request)
    elif path.suffix.lower() in pictures.SUFFIXES:
        return _open_picture(path, request)
    elif (reader is None or path.suffix.lower() == ".img") and is_dicom(path):
        return _open_dicom_file(path, request)
    if reader is None:
        raise VolsegError(f"is not a scan that volseg reads ({KINDS}); if it is raw, give --shape and --dtype")
    module, function = reader.split(".")
    return getattr(import_module(f"{__package__}.{module}"), function)(path, request)


def _open_dicom_file(path: Path, request: Request) -> Source:
    from volseg.io.inputs import dicom, labels

    if request.labels and (source := labels.open_dicom_seg(path)):
        return source
    if path.name.upper() == "DICOMDIR":
        return _open_folder(path.parent, request)
    files = [path] if dicom.is_whole_scan(path) else {*files_in(path.parent, nested=False), path}
    if (source := dicom.open_files(sorted(files), request, named=path)) is None:
        raise VolsegError("is a DICOM file that holds no image")
    return source


def _open_picture(path: Path, request: Request) -> Source:
    """A TIFF file of many slices, or the stack that one slice belongs to."""
    from volseg.io.inputs import numbering, stack

    described = pictures.describe(path)
    if described is None or (request.labels and pictures.kind_of(path) == "TIFF"):  # labels may be one slice thick
        from volseg.io.inputs import tiff

        return tiff.open_file(path, request)
    runs = numbering.runs_of(file for file in files_in(path.parent, nested=False) if _is_picture(file))
    for run in runs:
        if path in run.files and len(run.files) > 2:
            return stack.open_run(run, request).noting(f"It is one slice, so all of {run.pattern.name} were read.")
    raise VolsegError(f"is 2-D ({by(described[0][::-1])}); give the folder that holds all the slices")


def _is_picture(path: Path) -> bool:
    return path.suffix.lower() in pictures.SUFFIXES


def _open_folder(folder: Path, request: Request) -> Source:
    """The DICOM series in a folder; or else its stack of slices; or else its one scan."""
    from volseg.io.inputs import numbering, stack

    files = files_in(folder, nested=True)
    scans = [file for file in files if _reader_for(file) and not file.name.lower().endswith(SECOND_HALVES)]
    stems = {file.with_suffix("") for file in scans}
    scans += [file for file in files if _reader_for(file) == "raw.open_file" and file.with_suffix("") not in stems]
    others = sorted({file for file in files if not _is_picture(file)} - set(scans))
    if any(map(is_dicom, others)):
        from volseg.io.inputs import dicom

        if source := dicom.open_files(others, request):
            return source

    runs = numbering.runs_of(filter(_is_picture, files))
    stacks = [run for run in runs if stack.is_stack(run)]
    scans += [file for run in runs if run not in stacks for file in run.files if stack.holds_slices(file)]
    if stacks and not (scans and max(len(run.files) for run in stacks) <= MOST_SCREENSHOTS):
        return stack.open_runs(folder, stacks, request)
    if not scans and len(runs) == 1:
        scans = list(runs[0].files)  # opening it tells what is wrong with it
    if not scans:
        lone = "; its pictures are 2-D and not numbered as slices" if runs else ""
        raise VolsegError(f"holds no scan that volseg reads ({KINDS}){lone}" if files else "is empty")
    options = {file.relative_to(folder).as_posix(): (f"{file.stat().st_size:,} bytes", file) for file in scans}
    key = choose_series(options, request.series, what="scans")
    with blaming(options[key][1]):
        return _open_file(options[key][1], replace(request, series=None))
