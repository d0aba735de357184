"""A zip file of anything that volseg reads."""

import shutil
import tempfile
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from volseg.core.errors import VolsegError
from volseg.io.inputs.blocks import head_of
from volseg.io.inputs.folders import MOST_FILES
from volseg.io.inputs.source import FileError
from volseg.workspace.termination import unwinding_on_termination

MOST_BYTES = 64 * 2**30
"""Unpacked. A larger scan is better unpacked once, by hand."""
ALWAYS_FINE_BYTES, MOST_GROWTH = 2**30, 100
"""Scans unpack to a few times their size. Only small or blank ones grow a hundredfold."""


@contextmanager
def unpacked(path: Path) -> Iterator[Path]:
    """A temporary folder with an archive's files. Errors name them as if they were still inside it."""
    if not zipfile.is_zipfile(path):
        raise VolsegError("is cut off" if head_of(path, 2) == b"PK" else "is not a zip file")
    with (
        unwinding_on_termination(),
        zipfile.ZipFile(path) as archive,
        tempfile.TemporaryDirectory(prefix="volseg-") as folder,
    ):
        members = archive.infolist()
        total = sum(member.file_size for member in members)
        limit = min(MOST_BYTES, max(ALWAYS_FINE_BYTES, MOST_GROWTH * path.stat().st_size))
        if len(members) > MOST_FILES:
            raise VolsegError(f"holds {len(members):,} files, and the limit is {MOST_FILES:,}")
        if total > limit:
            raise VolsegError(f"claims to unpack to {total:,} bytes, and the limit for its size is {limit:,}")
        if total > shutil.disk_usage(folder).free:
            raise VolsegError(f"unpacks to {total:,} bytes, and the temporary folder has no room for that")
        if any(member.flag_bits & 1 for member in members):
            raise VolsegError("needs a password; unpack it first")
        try:
            # zipfile drops drives and ".." from names, makes no links, and stops at the size that a member claims.
            archive.extractall(folder)
        except NotImplementedError as error:
            raise VolsegError("is compressed in a way that Python cannot read; unpack it first") from error
        try:
            yield Path(folder)
        except VolsegError as error:
            kind = FileError if isinstance(error, FileError) else VolsegError
            raise kind(str(error).replace(folder, str(path))) from error
