"""Which structure is which after a change. Labels are ranks by size, so every change shuffles them."""

from collections.abc import Collection

import numpy as np

from volseg.core.labelmap import LabelMap
from volseg.measure.colours import CLEARLY_DIFFERENT, difference, gaps_along_axes, palette
from volseg.metrics import compare

CONFUSABLE = CLEARLY_DIFFERENT / 2
"""A structure that has grown gives up its colour if it now touches one that is more alike than this."""
SAME_SHARE = 0.95
"""One that had this share of its voxels before has not grown, so a stroke of the brush changes no colour."""


class Succession:
    """From one segmentation of a scan to the next."""

    def __init__(self, old: LabelMap, new: LabelMap) -> None:
        self.old, self.new, self._overlaps = old, new, compare(old.labels, new.labels)

    def heirs(self, labels: Collection[int]) -> frozenset[int]:
        """The new structures that lie mostly in these old ones."""
        overlaps = self._overlaps
        shared = np.bincount(overlaps.second, overlaps.counts * np.isin(overlaps.first, list(labels)))
        return frozenset(s.label for s in self.new.structures if 2 * shared[s.label] > s.voxels)

    def colours(self) -> np.ndarray:
        """Colours for the new structures that leave the picture as it was, except where it has changed."""
        old, new, overlaps = self.old, self.new, self._overlaps
        colours, taken = np.zeros((len(new) + 1, 3), np.uint8), {0}
        changed = set(range(1, len(new) + 1))
        largest_first = np.c_[overlaps.first, overlaps.second, overlaps.counts][np.argsort(-overlaps.counts)]
        for before, after, voxels in largest_first.astype(int).tolist():
            if before not in taken and after and not colours[after].any():
                colours[after] = old.colours[before]
                taken.add(before)
                if voxels >= SAME_SHARE * new.structures[after - 1].voxels:
                    changed.remove(after)
        if not changed:
            return colours

        starts, others, gaps = gaps_along_axes(new).by_structure(len(new))
        choices = palette()
        apart = difference(choices[:, None], choices)
        numbers = {colour.tobytes(): number for number, colour in enumerate(choices)}
        chosen = np.array([numbers.get(colour.tobytes(), -1) for colour in colours])
        uses = np.bincount(chosen[chosen >= 0], minlength=len(choices))
        for label in sorted(changed):
            mine = slice(starts[label], starts[label + 1])
            beside = chosen[others[mine][gaps[mine] == 0]]
            room = apart[beside[beside >= 0]].min(axis=0, initial=CLEARLY_DIFFERENT)
            if chosen[label] < 0 or room[chosen[label]] < CONFUSABLE:
                chosen[label] = np.lexsort((uses, -room))[0]
                colours[label] = choices[chosen[label]]
                uses[chosen[label]] += 1
        return colours
