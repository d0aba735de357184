"""What the user has done and chosen in the viewer. It knows no screen."""

from __future__ import annotations

from collections.abc import Callable, Collection
from dataclasses import replace
from typing import Literal, cast

import numpy as np

from volseg.core.correctable import Correctable
from volseg.core.errors import VolsegError
from volseg.core.labelmap import LabelMap
from volseg.io.outputs import AnyPath
from volseg.render.display_options import DisplayOptions
from volseg.viewer.saving import Saver
from volseg.viewer.succession import Succession

Tool = Literal["merge", "split", "rename"]

HELP = "Click a structure to select it; Shift adds more. Drag to turn, scroll to zoom or to page through slices."
PROMPTS = {
    "merge": ("Merge: click the first structure. Esc cancels.", "Merge: click the structure to join to it."),
    "split": ("Split: click a point in one part. Esc cancels.", "Split: click a point in the other part."),
    "rename": ("Type the new name, then Enter. Esc cancels.",),
}
UNDO_BYTES = 2**31
UNDO_STEPS = (5, 200)
"""Each step back holds a label array: as many as fit are kept, within this range."""


class Session:
    """A label map, with the user's selection, corrections and choice of what to show.

    Attributes
    ----------
    labelmap
        The result as it is now.
    look
        What is shown of it. `hide` and `translucent` hold labels, which follow their structures through changes.
    selected
        Labels, in the order in which they were clicked.
    tool
        What the next clicks or keys are for, if not for selecting.
    message
        A line for the user.
    """

    def __init__(
        self, labelmap: LabelMap, display: DisplayOptions | None = None, save_to: AnyPath | None = None
    ) -> None:
        display = display or DisplayOptions()
        self.labelmap, self.saver = labelmap, Saver(labelmap, save_to)
        self.display = replace(
            display,
            show=None,
            hide=self._all_but(display.shown(labelmap)),
            translucent=None if display.translucent is None else frozenset(labelmap.select(display.translucent)),
            context=display.context if display.show is None else display.has_context(),
        )
        self.selected: tuple[int, ...] = ()
        self.tool: Tool | None = None
        self.message = HELP
        self.past: list[Correctable] = []
        self.future: list[Correctable] = []
        self.wanted_level: float | None = None
        self._first_click: tuple[int, np.ndarray] | None = None
        self._sliding = False
        if self.editable:
            self.message = self.saver.resume(self.segmentation) or HELP

    @property
    def editable(self) -> bool:
        """Labels from a file have no tree to cut or correct."""
        return isinstance(self.labelmap, Correctable)

    @property
    def segmentation(self) -> Correctable:
        return cast(Correctable, self.labelmap)

    @property
    def hidden(self) -> frozenset[int]:
        return cast(frozenset[int], self.display.hide)

    def attempt(self, action: Callable[[], object]) -> None:
        """Do something for the user. If it is refused, nothing changes and the message says why."""
        try:
            action()
        except VolsegError as error:
            self.message = str(error)[:1].upper() + str(error)[1:]

    def click(self, label: int, point: np.ndarray | None, adding: bool = False) -> None:
        """A click on a structure (0 for none), at a point in it if it was in a view and not in the list."""
        if self.tool not in ("merge", "split"):
            self.use(None)
            kept = tuple(other for other in self.selected if other != label) if adding else ()
            self.selected = (*kept, label) if label and not (adding and label in self.selected) else kept
        elif not label or (point is None and self.tool == "split"):
            self.message = "Click on a structure in one of the views. Esc cancels."
        elif self._first_click is None:
            self._first_click, self.selected = (label, cast(np.ndarray, point)), (label,)
            self.message = PROMPTS[self.tool][1]
        elif (label == self._first_click[0]) == (self.tool == "merge"):
            self.message = f"Click in {'another' if self.tool == 'merge' else 'the same'} structure. Esc cancels."
        elif self.tool == "merge":
            self.selected = (*self.selected, label)
            self.merge()
        else:
            self._correct(
                self.segmentation.split(tuple(self._first_click[1]), tuple(cast(np.ndarray, point))), "Split."
            )

    def use(self, tool: Tool | None) -> None:
        self.tool, self._first_click, self.message = tool, None, PROMPTS[tool][0] if tool else HELP

    def merge(self) -> None:
        """Join the selected structures, or ask for clicks on those that are missing."""
        if len(self.selected) > 1:
            self._correct(self.segmentation.merge(*self.selected), f"Merged {len(self.selected)} structures.")
            return
        self.use("merge")
        for label in self.selected:
            self.click(label, None)

    def remove(self) -> None:
        self._correct(self.segmentation.remove(*self.selected), "Removed.")

    def rename(self, name: str) -> None:
        if self.tool == "rename" and name.strip():
            self._correct(self.segmentation.rename(self.selected[-1], name.strip()), "Renamed.")
        else:
            self.use(None)

    def set_level(self, level: float) -> None:
        """Ask for a level. Only the last one asked for before `settle` is cut, so a slider never lags behind."""
        self.wanted_level = level

    def settle(self) -> None:
        level, self.wanted_level = self.wanted_level, None
        if level is not None and level != self.segmentation.level:
            self._correct(self.segmentation.at(level=level), HELP, remember=not self._sliding)
            self._sliding = True  # one undo takes back the whole slide

    def undo(self) -> None:
        self.future.append(self.segmentation)
        self._go_to(self.past.pop(), "Undone.")

    def redo(self) -> None:
        self.past.append(self.segmentation)
        self._go_to(self.future.pop(), "Redone.")

    def save(self) -> None:
        self.settle()
        self.message = self.saver.save(self.segmentation)

    def restyle(self, **display: object) -> None:
        self.display = replace(self.display, **display)  # type: ignore[arg-type]

    def toggle_hidden(self, labels: Collection[int]) -> None:
        self.restyle(hide=_toggled(self.hidden, labels))

    def isolate(self) -> None:
        self.restyle(hide=self._all_but(self.selected))

    def fade(self) -> None:
        self.restyle(translucent=_toggled(frozenset(self.display.see_through(self.labelmap)), self.selected))

    def show_all(self) -> None:
        self.restyle(hide=frozenset(), translucent=None)

    def _all_but(self, labels: Collection[int]) -> frozenset[int]:
        return frozenset(structure.label for structure in self.labelmap.structures).difference(labels)

    def _correct(self, result: Correctable, message: str, remember: bool = True) -> None:
        if remember:
            steps = int(np.clip(UNDO_BYTES // self.labelmap.labels.nbytes, *UNDO_STEPS))
            self.past = [*self.past, self.segmentation][-steps:]
        self.future = []
        news = [note for note in result.notes if note not in self.segmentation.notes]
        self._go_to(result, " ".join(news) or message, recolour=True)

    def _go_to(self, result: Correctable, message: str, recolour: bool = False) -> None:
        change, faded = Succession(self.labelmap, result), cast(frozenset[int] | None, self.display.translucent)
        if recolour:
            result.colours = change.colours()  # before anything has seen it, and so also in what is saved
        self.labelmap, self.selected = result, tuple(sorted(change.heirs(self.selected)))
        self.restyle(hide=change.heirs(self.hidden), translucent=faded and change.heirs(faded))
        self.use(None)
        self.message, self._sliding = message, False
        self.saver.keep(result.seeds)


def _toggled(members: frozenset[int], labels: Collection[int]) -> frozenset[int]:
    return members.difference(labels) if members.issuperset(labels) else members.union(labels)
