"""Outputs appear whole or not at all."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from volseg.core.errors import VolsegError


@contextmanager
def whole_or_nothing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a temporary path of the same name, and move what was written there into place if nothing went wrong.

    Files written beside it (the data of a detached header) move too. A folder replaces a folder with all that it
    holds, so whoever writes one checks first that nothing would be lost.

    Raises
    ------
    VolsegError
        If the system refuses, as on a full disk. What was at `path` is then unchanged.
    """
    target = Path(os.path.realpath(path))
    try:
        # Beside the target, because only a move within one file system is atomic.
        with tempfile.TemporaryDirectory(prefix=".volseg-", dir=target.parent, ignore_cleanup_errors=True) as scratch:
            draft = Path(scratch, "new", Path(path).name)
            draft.parent.mkdir()
            yield draft
            for companion in set(draft.parent.iterdir()) - {draft}:
                companion.replace(target.with_name(companion.name))
            _replace(target, draft, aside=Path(scratch, "old"))
    except OSError as error:
        raise VolsegError(f"cannot write {path}: {error.strerror or error}") from error


def _replace(target: Path, draft: Path, aside: Path) -> None:
    if target.exists():
        with suppress(PermissionError):  # some file systems have no permissions to keep
            shutil.copymode(target, draft)
    try:
        if draft.is_dir() and target.is_dir():
            target.replace(aside)
        draft.replace(target)
    finally:
        if aside.exists() and not target.exists():
            aside.replace(target)
