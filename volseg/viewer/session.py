"""What the user has done and chosen in the viewer. It knows no screen."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable
from dataclasses import replace
from typing import TypeVar, cast

import numpy as np
from numpy.typing import ArrayLike

from volseg.core.correctable import Correctable
from volseg.core.errors import VolsegError
from volseg.core.labelmap import LabelMap
from volseg.io.outputs import AnyPath
from volseg.render.display_options import DisplayOptions
from volseg.viewer.doubt import doubts
from volseg.viewer.saving import Saver
from volseg.viewer.succession import Succession

T = TypeVar("T")

UNDO_BYTES = 2**31
UNDO_STEPS = (5, 200)
"""Each step back holds a label array: as many as fit are kept, within this range."""


class Session:
    """A label map, with the user's selection, corrections and choice of what to show.

    Attributes
    ----------
    labelmap
        What is on show: the result, a coarser level of a very large one, or what is proposed.
    display
        What is shown of it. `hide` and `translucent` hold labels, which follow their structures through changes.
    selected
        Labels, in the order in which they were chosen.
    proposal
        Words for a split or a cut that is on show, but not yet accepted.
    message, refused
        A line for the user, and whether it says why something was not done.
    """

    def __init__(
        self, labelmap: LabelMap, display: DisplayOptions | None = None, save_to: AnyPath | None = None
    ) -> None:
        self.saver = Saver(labelmap, save_to)
        self.open(labelmap, display or DisplayOptions())

    def open(self, result: LabelMap, display: DisplayOptions) -> None:
        """Start on a result."""
        self._opened = result
        self.labelmap = self._accepted = labelmap = result.overview()
        self.display = replace(
            display,
            show=None,
            hide=self._all_but(display.shown(labelmap)),
            translucent=None if display.translucent is None else frozenset(labelmap.select(display.translucent)),
            context=display.context if display.show is None else display.has_context(),
        )
        self.selected: tuple[int, ...] = ()
        self.past: list[Correctable] = []
        self.future: list[Correctable] = []
        self.wanted_level: float | None = None
        self.proposal: str | None = None
        self._reviewed: frozenset[int] = frozenset()
        self._sliding = False
        self.say((self.saver.resume(self.segmentation) if self.editable else None) or " ".join(labelmap.notes))

    @property
    def editable(self) -> bool:
        """Labels from a file have no tree to cut or correct."""
        return isinstance(self.labelmap, Correctable)

    @property
    def result(self) -> LabelMap:
        """Every voxel, with the corrections that were accepted."""
        return self._accepted if self.editable else self._opened

    @property
    def segmentation(self) -> Correctable:
        """The result, for a correction to start from."""
        if not self.editable:
            raise VolsegError("these labels can be explored, but not corrected")
        if self.proposal:
            raise VolsegError("first accept the two parts, or cancel")
        return cast(Correctable, self.labelmap)

    @property
    def hidden(self) -> frozenset[int]:
        return cast(frozenset[int], self.display.hide)

    def say(self, message: str, refused: bool = False) -> None:
        self.message, self.refused = message[:1].upper() + message[1:] if refused else message, refused

    def attempt(self, action: Callable[[], T]) -> T | None:
        """Do something for the user. If it is refused, nothing changes and the message says why."""
        try:
            return action()
        except VolsegError as error:
            self.say(str(error), refused=True)
            return None

    def click(self, label: int, adding: bool = False) -> None:
        """On a structure, or on 0 for none."""
        kept = tuple(other for other in self.selected if other != label) if adding else ()
        self.selected = (*kept, label) if label and not (adding and label in self.selected) else kept

    def next_doubtful(self) -> int:
        """Select the most doubtful structure that has not had its turn."""
        structures = self.labelmap.structures
        order = [structures[k].label for k in np.argsort(-doubts(self.segmentation), kind="stable").tolist()]
        waiting = [label for label in order if label not in self._reviewed and label not in self.hidden]
        if not waiting:
            self._reviewed = frozenset()
            raise VolsegError("every structure on show has had its turn; the next press starts again")
        self.selected, self._reviewed = (waiting[0],), self._reviewed | {waiting[0]}
        self.say(f"Most doubtful first: {len(self._reviewed):,} of {len(order):,}.")
        return waiting[0]

    def merge(self) -> None:
        if len(self.selected) > 1:
            self.correct(self.segmentation.merge(*self.selected), f"Merged {len(self.selected):,} structures.")

    def remove(self) -> None:
        if count := len(self.selected):
            self.correct(self.segmentation.remove(*self.selected), f"Removed {count:,} structure{'s' * (count > 1)}.")

    def rename(self, name: str, label: int | None = None) -> None:
        """This structure, or the last that was selected."""
        if not (label or self.selected):
            raise VolsegError("first select the structure to name")
        label = self.labelmap.select(label or self.selected[-1])[0]
        if name.strip() not in ("", self.segmentation.structures[label - 1].name):
            self.correct(self.segmentation.rename(label, name.strip()), "Renamed.")

    def paint(self, path: ArrayLike, radius: float, normal: ArrayLike | None, erase: bool, hint: bool) -> None:
        """With the last selected structure, or with a new one if none is."""
        label = 0 if erase else self.selected[-1] if self.selected else None
        result = self.segmentation.paint(label, path, radius, normal, hint)
        name = result.seeds.painted[-1].name
        self.correct(result, "Erased." if erase else f"Painted {name}.")
        if not erase:
            self.selected = tuple(result.select(name))

    def split(self, a: ArrayLike, b: ArrayLike) -> None:
        """Propose to part a structure between two points."""
        self._propose(self.segmentation.split(np.asarray(a).tolist(), np.asarray(b).tolist()), "Split")

    def cut(self, label: int, point: ArrayLike, normal: ArrayLike) -> None:
        """Propose to part a structure along a plane."""
        self._propose(self.segmentation.cut(label, point, normal), "Cut")

    def _propose(self, result: Correctable, verb: str) -> None:
        last = result.seeds.painted if verb == "Cut" else result.seeds.points
        names = (result.seeds.names - self.segmentation.seeds.names) | {last[-1].name}
        self._show(result, recolour=True)
        new = [s for s in result.structures if s.name in names]
        self.selected = (new[-1].label,)  # the smaller part alone, so that Remove takes no more than is outlined
        self.proposal = f"{verb} off {new[-1].voxels:,} voxels as {new[-1].name}?"
        self.say("")

    def accept(self) -> None:
        if self.proposal:
            self._remember()
            self._commit("Parted in two.")

    def cancel(self) -> None:
        if self.proposal:
            self._show(self._accepted)
            self.proposal = None
            self.say("Cancelled.")

    def set_level(self, level: float) -> None:
        """Ask for a level. Only the last one asked for before `settle` is cut, so a slider never lags behind."""
        self.wanted_level = level

    def settle(self) -> None:
        level, self.wanted_level = self.wanted_level, None
        if level is not None and level != self.segmentation.level:
            self.correct(self.segmentation.at(level=level), f"Level {level:g}.", remember=not self._sliding)
            self._sliding = True  # one undo takes back the whole slide

    def undo(self) -> None:
        if self.proposal:
            self.cancel()
        elif self.past:
            self.future.append(self.segmentation)
            self._show(self.past.pop())
            self._commit("Undone.")

    def redo(self) -> None:
        if self.future:
            self.past.append(self.segmentation)
            self._show(self.future.pop())
            self._commit("Redone.")

    def save(self) -> None:
        self.settle()
        self.say(self.saver.save(self.segmentation))

    def restyle(self, **display: object) -> None:
        self.display = replace(self.display, **display)  # type: ignore[arg-type]

    def toggle_hidden(self, labels: Collection[int]) -> None:
        self.restyle(hide=_toggled(self.hidden, labels))

    def isolate(self) -> None:
        if self.selected:
            self.restyle(hide=self._all_but(self.selected))

    def fade(self) -> None:
        self.restyle(translucent=_toggled(frozenset(self.display.see_through(self.labelmap)), self.selected))

    def show_all(self) -> None:
        self.restyle(hide=frozenset(), translucent=None)

    def _all_but(self, labels: Iterable[int]) -> frozenset[int]:
        return frozenset(structure.label for structure in self.labelmap.structures).difference(labels)

    def correct(self, result: Correctable, message: str, remember: bool = True) -> None:
        news = [note for note in result.notes if note not in self.segmentation.notes]
        if remember:
            self._remember()
        self._show(result, recolour=True)
        self._commit(" ".join(news) or message)

    def _remember(self) -> None:
        steps = int(np.clip(UNDO_BYTES // self.labelmap.labels.nbytes, *UNDO_STEPS))
        self.past, self.future = [*self.past, cast(Correctable, self._accepted)][-steps:], []

    def _show(self, result: LabelMap, recolour: bool = False) -> None:
        change, faded = Succession(self.labelmap, result), cast(frozenset[int] | None, self.display.translucent)
        if recolour and isinstance(result, Correctable):  # before anything has seen it, and so also in what is saved
            result.colours = colours = change.colours()
            saved = tuple((s.voxels, f"#{colours[s.label].tobytes().hex()}") for s in result.structures)
            result.seeds = replace(result.seeds, colours=saved)
        self.labelmap, self.selected = result, tuple(sorted(change.heirs(self.selected)))
        self._reviewed = change.heirs(self._reviewed)
        self.restyle(hide=change.heirs(self.hidden), translucent=faded and change.heirs(faded))

    def _commit(self, message: str) -> None:
        self._accepted, self.proposal, self._sliding = self.labelmap, None, False
        self.say(message)
        self.saver.keep(self.segmentation.seeds)


def _toggled(members: frozenset[int], labels: Collection[int]) -> frozenset[int]:
    return members.difference(labels) if members.issuperset(labels) else members.union(labels)
