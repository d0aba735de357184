"""Where the viewer writes. The places are fixed before it opens, so nobody who drives it can choose a file.

A file is replaced only while it holds nothing but what this viewer has loaded or written.
"""

from __future__ import annotations

import re
import shlex
import tempfile
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from volseg.core.errors import VolsegError
from volseg.io.outputs import LABEL_FORMATS, AnyPath, check_output, extension_of
from volseg.io.seed_files import read_own_seeds, write_seeds
from volseg.render.picture import unused_path
from volseg.viewer.saved_pair import ABSENT, Checksums, SavedPair, checksum

if TYPE_CHECKING:
    from volseg.core.correctable import Correctable
    from volseg.core.labelmap import LabelMap
    from volseg.core.seeds import Seeds

STEM, LABELS, SEEDS, UNSAVED = "volseg", ".labels.nii.gz", ".seeds.json", ".unsaved.seeds.json"
DEFAULT = STEM + ".seg.nrrd"
"""It holds names and colours, as NIfTI cannot."""


class Saver:
    """Saves labels with their seeds, and keeps a copy of the seeds for as long as they are not saved.

    Attributes
    ----------
    unsaved
        That copy, if there is one.
    """

    def __init__(self, labelmap: LabelMap, path: AnyPath | None = None) -> None:
        if path:
            check_output(path, labelmap.volume, LABEL_FORMATS)
        wanted = Path(path or DEFAULT).absolute()
        default = re.fullmatch(rf"{STEM}(-\d+)?{re.escape(LABELS)}", wanted.name)
        length = len(LABELS if default else extension_of(wanted))
        self._named, self._folder = bool(path), wanted.parent
        self._stem, self._extension = wanted.name[:-length], wanted.name[-length:]
        self._pair: SavedPair | None = None
        self._known = Checksums()
        self._saved: Seeds | None = None
        self._has_written = False
        self.unsaved: Path | None = None
        self._unsaved_sum = ABSENT

    def resume(self, opened: Correctable) -> str | None:
        """Take over the save, and the unsaved corrections, that the viewer opens with. Gives a warning, or None."""
        self._saved, continued = opened.seeds, Checksums()
        for number in self._numbers(UNSAVED) if opened.seeds or opened.seeds.level else ():
            with suppress(VolsegError):
                seeds, checksums = read_own_seeds(path := self._path(number, UNSAVED))
                if seeds == opened.seeds and _same_scan(seeds, opened):
                    self._saved, self.unsaved, self._unsaved_sum = None, path, checksum(path)
                    continued = Checksums(checksums.get("labels", ABSENT), checksums.get("seeds", ABSENT))
                    break
        most = -1
        for pair in map(self._numbered, sorted({1, *self._numbers(SEEDS)})):
            if pair.is_unused():
                continue
            known = pair.checksums()  # before reading: what changes meanwhile is then not taken for loaded
            with suppress(VolsegError):
                is_continued = known.seeds == continued.seeds != ABSENT and known.labels in (continued.labels, ABSENT)
                loaded = len(opened.seeds) + 1 if is_continued else self._loaded_points(pair, known, opened)
                if loaded is not None and loaded > most:
                    self._pair, self._known, most = pair, known, loaded
        if self._named and self._pair is None and not self._numbered(1).is_unused():
            return f"{self._in_the_way(self._numbered(1))} Save will write {self._unused().labels.name}."
        return None

    def save(self, segmentation: Correctable) -> str:
        """Write both files, and say so."""
        wanted = self._pair or self._numbered(1)
        pair, known = self._pair or self._unused(), self._known
        if known.labels and not pair.labels.exists() and _has_other_labels(pair, segmentation):
            pair, known = self._unused(), Checksums()
        while not (pair.holds_only(known) and (written := pair.write(segmentation, known))):
            pair, known = self._unused(), Checksums()
        reason = f". {self._in_the_way(wanted)}" if pair != wanted and (self._named or self._pair) else ""
        self._pair, self._known, self._saved, self._has_written = pair, written, segmentation.seeds, True
        self._forget()
        return f"Saved {pair.labels.name} and {pair.seeds.name} in {self._folder}{reason}"

    def keep(self, seeds: Seeds) -> None:
        """Called at each change, so that even a crash loses none."""
        if seeds == self._saved and self._pair_is_intact():
            self._forget()
            return
        try:
            self._keep_in(self._own_unsaved() or unused_path(self._folder / self._stem, UNSAVED), seeds)
        except VolsegError:  # a read-only folder
            self._keep_in(Path(tempfile.mkdtemp(prefix="volseg-"), "unsaved" + SEEDS), seeds)

    def farewell(self) -> str | None:
        """How to go on, for a user who leaves with unsaved corrections, or whose save went under another name."""
        pair = self._pair or self._numbered(1)
        save_to = f" --save-to {shlex.quote(str(pair.labels))}" if self._named else ""
        if self.unsaved:
            return f"Your unsaved corrections are kept: go on with --seeds {shlex.quote(str(self.unsaved))}{save_to}"
        if self._named and self._has_written and pair != self._numbered(1):
            return f"Saved under a numbered name: go on with --seeds {shlex.quote(str(pair.seeds))}{save_to}"
        return None

    def _loaded_points(self, pair: SavedPair, known: Checksums, opened: Correctable) -> int | None:
        """How many seeds a save holds, if the viewer has all that it holds."""
        if known.seeds == ABSENT:
            return 0 if self._named and known.labels and _shows(opened, pair.labels) else None
        seeds, checksums = read_own_seeds(pair.seeds)
        if not (
            _same_scan(seeds, opened)
            and {*seeds.points, *seeds.painted} <= {*opened.seeds.points, *opened.seeds.painted}
        ):
            return None
        if not seeds and (seeds.level != opened.seeds.level or not (self._named or seeds.level)):
            return None
        if known.labels == ABSENT:  # then the seeds may be those of a label file in another format
            return None if _has_other_labels(pair, opened) else len(seeds)
        if checksums.get("labels", known.labels) != known.labels:
            return None
        if seeds and "labels" in checksums:
            return len(seeds)
        replayed = opened if seeds == opened.seeds else opened.with_seeds(seeds).at(level=seeds.level)
        return len(seeds) if _shows(replayed, pair.labels) else None

    def _pair_is_intact(self) -> bool:
        return self._pair is None or checksum(self._pair.seeds) == self._known.seeds

    def _keep_in(self, path: Path, seeds: Seeds) -> None:
        write_seeds(seeds, path, self._known._asdict() if self._pair else None)
        self.unsaved, self._unsaved_sum = path, checksum(path)

    def _own_unsaved(self) -> Path | None:
        return self.unsaved if self.unsaved and checksum(self.unsaved) == self._unsaved_sum else None

    def _forget(self) -> None:
        if path := self._own_unsaved():
            with suppress(OSError):  # a copy too many is no reason to stop
                path.unlink()
        self.unsaved = None

    def _path(self, number: int, extension: str) -> Path:
        return self._folder / f"{self._stem}{f'-{number}' * (number > 1)}{extension}"

    def _numbered(self, number: int) -> SavedPair:
        return SavedPair(self._path(number, self._extension), self._path(number, SEEDS))

    def _unused(self) -> SavedPair:
        return next(filter(SavedPair.is_unused, map(self._numbered, count(1))))

    def _numbers(self, extension: str) -> list[int]:
        """Those under which a file of this kind exists."""
        pattern = re.compile(rf"{re.escape(self._stem)}(?:-([1-9]\d*))?{re.escape(extension)}")
        matches = (pattern.fullmatch(path.name) for path in self._folder.glob(f"*{extension}"))
        return sorted(int(match[1] or 1) for match in matches if match)

    @staticmethod
    def _in_the_way(pair: SavedPair) -> str:
        return f"{pair.labels.name} and its seeds are left as they are: they hold work that is not loaded here."


def _same_scan(seeds: Seeds, opened: Correctable) -> bool:
    grid = seeds.grid
    return grid is None or (grid.shape == opened.grid.shape and np.allclose(grid.spacing, opened.grid.spacing, 1e-3))


def _has_other_labels(pair: SavedPair, segmentation: Correctable) -> bool:
    stem, scan = str(pair.seeds).removesuffix(SEEDS), {Path(file).resolve() for file in segmentation.volume.files}
    others = (Path(stem + extension) for extension in (LABELS, *LABEL_FORMATS))
    return any(other.exists() and other.resolve() not in scan for other in others)


def _shows(segmentation: Correctable, path: Path) -> bool:
    """Whether a label file has no voxel and no name that the segmentation lacks."""
    from volseg.io.scans import read_labels

    labels, source = read_labels(path, segmentation.volume)
    own = {structure.label: structure.name for structure in segmentation.structures}
    given = {label: name for label, name in source.names.items() if name != f"structure {label}"}
    return given.items() <= own.items() and np.array_equal(labels, segmentation.labels)
