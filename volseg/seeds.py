"""Seeds that can be read from a file, and saved to one."""

from __future__ import annotations

from os import PathLike

from volseg.core import seeds as core
from volseg.core.volume import Grid


class Seeds(core.Seeds):
    __doc__ = core.Seeds.__doc__

    @classmethod
    def load(cls, path: str | PathLike[str], grid: Grid) -> Seeds:
        """Read seeds for a scan on this grid: volseg's JSON, 3D Slicer's markups, or painted strokes."""
        from volseg.io.seed_files import read_seeds

        return cls(**vars(read_seeds(path, grid)))

    def save(self, path: str | PathLike[str]) -> None:
        """Write the seeds as JSON, for `--seeds`."""
        from volseg.io.seed_files import write_seeds

        write_seeds(self, path)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, core.Seeds) and core.Seeds(**vars(self)) == core.Seeds(**vars(other))

    __hash__ = core.Seeds.__hash__


def as_seeds(seeds: core.Seeds | str | PathLike[str], grid: Grid) -> Seeds:
    """Seeds, or those in a file, checked against a scan's grid."""
    checked = Seeds(**vars(seeds)) if isinstance(seeds, core.Seeds) else Seeds.load(seeds, grid)
    return checked.on(grid)
