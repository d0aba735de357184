"""A label file and its seeds: what they hold, and replacing the two as one."""

from __future__ import annotations

import hashlib
import os
import secrets
import shutil
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from volseg.core.errors import VolsegError
from volseg.io.atomic import all_or_nothing
from volseg.io.outputs import FORMATS, extension_of
from volseg.io.seed_files import write_seeds

if TYPE_CHECKING:
    from volseg.core.correctable import Correctable

ABSENT = ""
"""The checksum of what is not there."""


class Checksums(NamedTuple):
    labels: str = ABSENT
    seeds: str = ABSENT


class SavedPair(NamedTuple):
    labels: Path
    seeds: Path

    def checksums(self) -> Checksums:
        return Checksums(checksum(*_files_of(self.labels)), checksum(self.seeds))

    def is_unused(self) -> bool:
        return not any(map(os.path.lexists, (*_files_of(self.labels), self.seeds)))

    def holds_only(self, known: Checksums) -> bool:
        """Whether each file is as it was known, or gone."""
        return all(now in (then, ABSENT) for now, then in zip(self.checksums(), known, strict=True))

    def write(self, segmentation: Correctable, known: Checksums) -> Checksums | None:
        """Replace both files or neither. Gives None if by then they hold anything else than was known.

        No system renames two files at once. So both are drafted, the old labels step aside, and the seeds go in before
        the new labels: a process that is killed in between leaves seeds with no labels, and never with wrong ones.
        """
        try:
            return self._swap(segmentation, known)
        except VolsegError as error:
            if isinstance(cause := error.__cause__, OSError):  # its path may be a hidden one
                raise VolsegError(f"cannot write {self.labels} and its seeds: {cause.strerror or cause}") from cause
            raise

    def _swap(self, segmentation: Correctable, known: Checksums) -> Checksums | None:
        with all_or_nothing() as (_, moves):
            segmentation.save(self.labels)
            labels = moves.copy()  # a header comes after its data
            labels_sum = checksum(*(move.draft for move in reversed(labels)))
            write_seeds(segmentation.seeds, self.seeds, {"labels": labels_sum})
            seeds, old = moves[-1], [move for move in reversed(labels) if move.target.exists()]
            written = Checksums(labels_sum, checksum(seeds.draft))
            if not self.holds_only(known):  # drafting takes long enough for another viewer to save
                moves.clear()
                return None
            for move in old:
                with suppress(OSError):  # some file systems have no permissions to keep
                    shutil.copymode(move.target, move.draft)
            aside = [move._replace(draft=move.target, target=move.aside.with_suffix(".old")) for move in old]
            moves[:] = [*aside, seeds, *labels]
        return written


def checksum(*paths: Path) -> str:
    """Of these files, or of all in these folders. What cannot be read has a checksum that nothing matches."""
    if not any(path.exists() for path in paths):
        return ABSENT
    total = hashlib.sha256()
    try:
        for path in paths:
            for file in filter(Path.is_file, [path, *sorted(path.rglob("*"))]):
                with file.open("rb") as content:
                    total.update(os.fsencode(file.relative_to(path).as_posix()))
                    total.update(hashlib.file_digest(content, "sha256").digest())
    except OSError:
        return secrets.token_hex()
    return total.hexdigest()


def _files_of(labels: Path) -> list[Path]:
    companion = FORMATS[extension_of(labels)].companion
    return [labels, labels.with_suffix(companion)] if companion else [labels]
