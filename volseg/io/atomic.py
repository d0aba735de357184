"""Outputs appear whole or not at all, and leave no draft behind."""

import atexit
import os
import platform
import shutil
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import NamedTuple

from volseg.core.errors import VolsegError
from volseg.workspace.termination import unwinding_on_termination

DRAFT_PREFIX = f".volseg-{zlib.crc32(os.fsencode(platform.node())):08x}-"
"""It stands for this machine, since only here can one tell whether the process that made a draft still runs."""


class _Move(NamedTuple):
    draft: Path
    target: Path
    aside: Path


_save: ContextVar[tuple[ExitStack, list[_Move]] | None] = ContextVar("save", default=None)


@contextmanager
def all_or_nothing() -> Iterator[tuple[ExitStack, list[_Move]]]:
    """Make one save of all that this thread saves inside the block: the files appear at its end, or none changes."""
    if outer := _save.get():
        yield outer
        return
    with unwinding_on_termination(), ExitStack() as drafts:
        moves: list[_Move] = []
        drafts.callback(_save.reset, _save.set((drafts, moves)))
        yield drafts, moves
        _move_in(moves)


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
    with all_or_nothing() as (drafts, moves), writing(path):
        # Beside the target, because only a move within one file system is atomic.
        folder = drafts.enter_context(draft_folder(target.parent))
        (new := folder / "new").mkdir()
        yield (draft := new / Path(path).name)
        for number, file in enumerate([*set(new.iterdir()) - {draft}, draft]):
            moves.append(_Move(file, target if file == draft else target.with_name(file.name), folder / str(number)))


@contextmanager
def writing(path: str | os.PathLike[str]) -> Iterator[None]:
    """Turn the system's refusal into one line that names the output."""
    try:
        yield
    except OSError as error:
        raise VolsegError(f"cannot write {path}: {error.strerror or error}") from error


@contextmanager
def draft_folder(parent: Path) -> Iterator[Path]:
    """A hidden folder for the length of the block. Those that killed processes left in `parent` are removed.

    It is not `tempfile`'s. On Windows that tries names for ever in a folder that cannot be written, and mode 0o700
    gives a private access list, which files would keep when they are moved out.
    """
    for other in parent.glob(f"{DRAFT_PREFIX}[0-9]*-*"):
        import psutil

        with suppress(ValueError):
            if not psutil.pid_exists(int(other.name.split("-")[2])):
                shutil.rmtree(other, ignore_errors=True)
    folder = parent / f"{DRAFT_PREFIX}{os.getpid()}-{os.urandom(4).hex()}"
    try:
        folder.mkdir(0o777 if os.name == "nt" else 0o700)
        yield folder
    except KeyboardInterrupt:
        atexit.register(shutil.rmtree, folder, ignore_errors=True)  # a thread may still be writing
        raise
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def _move_in(moves: list[_Move]) -> None:
    """Move every draft into place, or else put back what was there."""
    with ExitStack() as undo:
        for move in moves:
            with writing(move.target):
                if len(moves) > 1 or move.draft.is_dir():  # one file is replaced in one step
                    undo.callback(_move_back, move)
                if len(moves) > 1 and move.target.is_file():
                    shutil.copyfile(move.target, move.aside)  # not moved, so that it is never missing
                # Some file systems have no permissions to keep.
                for heir in (move.draft, move.aside):
                    with suppress(PermissionError, FileNotFoundError):
                        shutil.copymode(move.target, heir)
                if move.draft.is_dir() and move.target.is_dir():
                    move.target.replace(move.aside)
                move.draft.replace(move.target)
        undo.pop_all()


def _move_back(move: _Move) -> None:
    if not move.draft.exists():
        move.target.replace(move.draft)
    if move.aside.exists() and not move.target.exists():
        move.aside.replace(move.target)
