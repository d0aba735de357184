"""Find the files that may belong to a scan, and name them to libraries."""

import os
from pathlib import Path

from volseg.core.errors import VolsegError
from volseg.io.inputs.blocks import head_of

MOST_FILES = 200_000
"""In a folder or an archive. The largest studies have a tenth as many."""


def is_litter(name: str) -> bool:
    """Whether a file or folder is hidden, or one that macOS adds to archives."""
    return name.startswith(".") or name == "__MACOSX"


def files_in(folder: Path, *, nested: bool) -> list[Path]:
    """The ordinary files in a folder, in order. Links to folders are not followed."""
    found: list[Path] = []
    with os.scandir(folder) as entries:
        for entry in sorted((entry for entry in entries if not is_litter(entry.name)), key=lambda entry: entry.name):
            if not entry.is_dir() and (entry.is_file() or not Path(entry).exists()):  # a broken link is a lost slice
                found.append(folder / entry.name)
            elif nested and entry.is_dir(follow_symlinks=False) and os.access(entry, os.R_OK):
                found += files_in(folder / entry.name, nested=True)
            if len(found) > MOST_FILES:
                raise VolsegError(f"holds more than {MOST_FILES:,} files, which is the limit; name the scan's folder")
    return found


def in_utf8(path: Path) -> bool:
    """Whether ITK and VTK can open it: they take no other name."""
    return os.fsencode(path) == str(path).encode(errors="replace")


def beside(path: Path, *suffixes: str) -> Path | None:
    """The file with the same stem and one of some suffixes, in either case."""
    names = (path.stem + spelling for suffix in suffixes for spelling in (suffix, suffix.upper()))
    return next((other for other in map(path.with_name, names) if other.is_file()), None)


def is_dicom(path: Path) -> bool:
    """By its content, since DICOM files have any name. Old ones have no preamble, and begin with group 2 or 8."""
    head = head_of(path, 132) if os.access(path, os.R_OK) else b""
    return head[128:] == b"DICM" or (head[:2] in (b"\x02\0", b"\x08\0") and head[3:4] == b"\0")
