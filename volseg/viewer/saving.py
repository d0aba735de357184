"""Where the viewer writes. The places are fixed before it opens, so nobody who drives it can choose a file."""

from __future__ import annotations

import shlex
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING

from volseg.core.errors import VolsegError
from volseg.io.outputs import FORMATS, AnyPath, check_output, extension_of
from volseg.io.seed_files import write_seeds
from volseg.render.picture import unused_path

if TYPE_CHECKING:
    from volseg.core.correctable import Correctable as Segmentation
    from volseg.core.labelmap import LabelMap

STEM = "volseg"
LABEL_FORMATS = {extension: kind for extension, kind in FORMATS.items() if kind.takes in ("array", "labelmap")}


class Saver:
    """Saves labels with their seeds, and keeps a copy of the seeds for as long as they are not saved."""

    def __init__(self, labelmap: LabelMap, path: AnyPath | None = None) -> None:
        if path:
            check_output(path, labelmap.volume, LABEL_FORMATS)
        self._labels = Path(path).absolute() if path else None
        name = self._labels.name[: -len(extension_of(self._labels))] if self._labels else STEM
        self._stem = (self._labels.parent if self._labels else Path.cwd()) / name
        self._seeds: Path | None = None
        self.unsaved: Path | None = None

    def save(self, segmentation: Segmentation) -> str:
        """Write both files, and say so. Names that the user did not give replace no file but our own."""
        self._labels = self._labels or unused_path(self._stem, ".labels.nii.gz")
        self._seeds = self._seeds or unused_path(self._stem, ".seeds.json")
        write_seeds(segmentation.seeds, self._seeds)
        segmentation.save(self._labels)
        self.forget()
        return f"Saved {self._labels.name} and {self._seeds.name} in {self._stem.parent}"

    def keep(self, segmentation: Segmentation) -> None:
        """Called at each correction, so that even a crash loses none."""
        try:
            self._keep_in(segmentation, self.unsaved or unused_path(self._stem, ".unsaved.seeds.json"))
        except VolsegError:  # a read-only folder
            self._keep_in(segmentation, Path(tempfile.mkdtemp(prefix="volseg-"), "unsaved.seeds.json"))

    def _keep_in(self, segmentation: Segmentation, path: Path) -> None:
        write_seeds(segmentation.seeds, path)
        self.unsaved = path

    def forget(self) -> None:
        if self.unsaved:
            self.unsaved.unlink(missing_ok=True)
        self.unsaved = None

    def farewell(self) -> str | None:
        """What to tell a user who leaves with corrections that are not saved."""
        if self.unsaved is None:
            return None
        return f"Your unsaved corrections are kept: go on with --seeds {shlex.quote(str(self.unsaved))}"
