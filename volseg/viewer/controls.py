"""All that the page can ask for, and all that it is told. None of it takes a file name."""

from __future__ import annotations

import time
from collections.abc import Callable
from concurrent.futures import Future
from functools import partial
from importlib import import_module
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from volseg.core.correctable import Correctable
from volseg.core.errors import VolsegError
from volseg.core.labelmap import LabelMap
from volseg.measure.maps import MAPS
from volseg.render.display_options import DisplayOptions
from volseg.render.framing import Framing
from volseg.render.overlays import background_colour
from volseg.render.slices import Slices
from volseg.viewer import exporting
from volseg.viewer.legend import legend
from volseg.viewer.listing import Listing
from volseg.viewer.session import Session
from volseg.viewer.views import PROMPTS, VIEWS, View, Views
from volseg.workspace.blocks import Progress
from volseg.workspace.parallel import in_background

if TYPE_CHECKING:
    from volseg.viewer.viewport import Viewport

Opening = Callable[[Progress], tuple[LabelMap, DisplayOptions]]
"""Makes the first result, while the page shows the grey scan."""

IDLE_SECONDS = 0.8
"""After this long with no request, the costly work starts: the fine picture, and measures."""
LEVEL_DIGITS = 1
"""The slider's levels are round, so that one can be typed after --level, and 0 can be found again."""


class Controls:
    """One session with its views and its table. Call `update` often."""

    def __init__(self, session: Session, framing: Framing, opening: Opening | None = None) -> None:
        self.session, self.framing = session, framing
        self.views, self.listing = Views(session), Listing(session)
        self.layout, self.grey = "large", "off"
        self._progress: tuple[str, float] = ("Reading the scan", 0)
        self._opening = opening and in_background(partial(self._open, opening))
        self._rerun: Future[Correctable] | None = None
        self._asked = 0.0
        self._stamps: dict[object, tuple[object, int]] = {}
        self._described: tuple[object, dict[str, Any]] = None, {}
        self._legend: tuple[Slices | None, dict[str, Any] | None] = None, None

    def _report(self, stage: str, done: int, total: int) -> None:
        self._progress = stage, done / max(total, 1)

    def _open(self, opening: Opening) -> tuple[LabelMap, DisplayOptions]:
        opened = opening(self._report)
        self._report("Drawing", 0, 1)
        import_module("volseg.viewer.viewport")  # here, since VTK takes seconds that the page would wait
        return opened

    def update(self) -> None:
        """Take in what has been made meanwhile, and start what is due.

        Raises
        ------
        VolsegError
            If the first result cannot be made.
        """
        session, views = self.session, self.views
        if self._opening:
            if not self._opening.done():
                return
            session.open(*self._opening.result())
            views.slices.centre, self._opening = views.slices.slices.spread(1)[0], None
        if not views.viewport:
            from volseg.viewer.viewport import Viewport

            views.viewport = Viewport(session, self.framing)
            session.say(session.message or PROMPTS[views.tool])
        if self._rerun and self._rerun.done():
            job, self._rerun = self._rerun, None
            session.attempt(lambda: session.correct(job.result(), "Separated again, with your corrections."))
            views.viewport.keep_in_view()
        idle = time.monotonic() - self._asked > IDLE_SECONDS
        for step in (session.settle, views.slices.update, partial(views.viewport.update, idle)):
            session.attempt(step)
        session.attempt(partial(self.listing.measure, idle and views.viewport.current))

    def act(self, name: str, *arguments: Any) -> None:
        self._asked, self.session.refused = time.monotonic(), False
        if self._rerun and name in self._corrections():
            self.session.say("wait until the scan is separated", refused=True)
        else:
            self.session.attempt(partial((self._corrections() | self._others())[name], *arguments))

    def _corrections(self) -> dict[str, Callable[..., object]]:
        session = self.session
        return {
            "draw": self.views.draw,
            "level": lambda level: session.set_level(round(level, LEVEL_DIGITS) + 0.0),
            "separate": self._separate,
            "accept": self._accept,
            "use": self._use,
            **{name: getattr(session, name) for name in ("merge", "remove", "rename", "undo", "redo", "save")},
        }

    def _others(self) -> dict[str, Callable[..., object]]:
        session, views, listing = self.session, self.views, self.listing
        return {
            "click": views.click,
            "drag": views.drag,
            "scroll": views.scroll,
            "page": views.slices.page,
            "window": views.slices.set_window,
            "brush": lambda size: setattr(views, "brush", float(np.clip(size, *self._brush_range()))),
            "hint": lambda on: setattr(views, "hint", bool(on)),
            "escape": self._escape,
            "query": lambda changes: listing.ask(**changes),
            "choose": self._following(listing.choose),
            "step": self._following(listing.step),
            "choose_all": lambda: setattr(session, "selected", tuple(listing.labels)),
            "details": lambda shown: setattr(listing, "detailed", bool(shown)),
            "doubtful": lambda: views.go_to(session.next_doubtful()),
            "toggle": lambda label: session.toggle_hidden(session.labelmap.select(label)),
            "hide": lambda: session.toggle_hidden(session.selected),
            "fade": session.fade,
            "isolate": self._fitted(session.isolate),
            "show_all": self._fitted(session.show_all),
            "explode": self._fitted(lambda share: session.restyle(explode=round(share, 2))),
            "clip": self._clip,
            "flesh": lambda shown: session.restyle(context=bool(shown)),
            "colour_by": lambda column: session.restyle(colour_by=column),
            "colour_map": lambda name: session.restyle(colour_map=name),
            "ray_cast": lambda on: setattr(self._viewport, "ray_cast", bool(on)),
            "look": lambda side: self._viewport.fit(side),
            "reset": self._reset,
            "layout": lambda layout: setattr(self, "layout", layout),
            "grey": lambda grey: setattr(self, "grey", grey if session.labelmap.volume else "off"),
        }

    @property
    def _viewport(self) -> Viewport:
        if not self.views.viewport:
            raise VolsegError("wait until the scan is separated")
        return self.views.viewport

    def _reset(self) -> None:
        self.views.slices.reset()
        self._viewport.fit(self.framing.view)

    def _use(self, tool: str) -> None:
        if tool in ("select", "ruler") or (tool in PROMPTS and self.session.segmentation is not None):
            self.views.use(tool)
            if tool in ("paint", "erase") and self.layout in ("large", "colour"):
                self.layout = "four"

    def _accept(self) -> None:
        if self.session.proposal:
            self.views.use("select")
            self.session.accept()

    def _escape(self) -> None:
        if self.session.proposal:
            self.session.cancel()
            return
        if self.views.tool == "select":
            self.session.selected = ()
        self.views.use("select")

    def _following(self, choose: Callable[..., None]) -> Callable[..., None]:
        def choose_and_go(*arguments: Any) -> None:
            choose(*arguments)
            if self.session.selected:
                self.views.slices.go_to(self.session.selected[-1])

        return choose_and_go

    def _fitted(self, change: Callable[..., object]) -> Callable[..., None]:
        def change_and_fit(*values: float) -> None:
            change(*values)
            if self.views.viewport:
                self.views.viewport.keep_in_view()

        return change_and_fit

    def _clip(self, depth: float) -> None:
        """A new plane enters from the side that faces the camera most."""
        side = self.session.display.clip
        if side is None:
            towards = self._viewport.pose.frame[2]
            side = tuple(np.sign(towards) * np.eye(3)[np.abs(towards).argmax()])
        self.session.restyle(clip=side if round(depth, 2) else None, clip_depth=round(depth, 2))

    def _separate(self, kind: str | None, material: list[str], box: list[float | None]) -> None:
        """An empty side of the box is the scan's own."""
        if not all(end is None or np.isfinite(end) for end in box):
            raise VolsegError("the box takes numbers")
        filled = tuple(own if end is None else end for end, own in zip(box, self._extent(), strict=True))
        options = {"kind": kind, "material": tuple(material) or None, "box": filled if set(box) != {None} else None}
        self.views.use("select")
        self._report("Separating", 0, 1)
        self._rerun = in_background(partial(self.session.segmentation.with_options, self._report, **options))

    def _extent(self) -> list[float]:
        grid = self.session.labelmap.grid
        corners = grid.to_points(np.argwhere(np.ones((2, 2, 2))) * grid.shape - 0.5)
        return np.column_stack([corners.min(axis=0), corners.max(axis=0)]).ravel().tolist()

    def _brush_range(self) -> tuple[float, float]:
        finest = min(self.session.labelmap.grid.spacing)
        return finest, 80 * finest

    def colour_of(self, label: int) -> str:
        return f"#{self.views.slices.slices.palette.colours[label].tobytes().hex()}"

    def _stamp(self, what: object, content: object) -> int:
        """A number that changes whenever the content does."""
        before, number = self._stamps.get(what, (None, 0))
        self._stamps[what] = content, number + (before != content)
        return self._stamps[what][1]

    def stamps(self) -> dict[str, int]:
        """Each tab asks again for the pictures and rows, at its own size, when their number changes."""
        session, views = self.session, self.views
        contents = {str(view): (views.content(view), views.marked) for view in VIEWS}
        contents["rows"] = self.listing.content, (session.selected, views.slices.slices)
        return {what: self._stamp(what, content) for what, content in contents.items()}

    def frame(self, view: View, size: tuple[int, int], held: int | None) -> dict[str, Any]:
        """A view's marks, and its picture unless the caller holds that edition already."""
        edition = self._stamp(("picture", view), self.views.content(view))
        picture = None if edition == held else self.views.picture(view, size)
        return {"edition": edition, "picture": picture, "marks": self.views.marks(view, size)}

    def description(self) -> dict[str, Any]:
        """What changes only with the labels."""
        labelmap = self.session.labelmap
        if self._described[0] is labelmap:
            return self._described[1]
        choices = self.listing.choices()
        described = {
            "editable": self.session.editable,
            "count": len(labelmap),
            "has_scan": labelmap.volume is not None,
            "has_flesh": self._described[1].get("has_flesh") or labelmap.context is not None,
            "patient": self.views.slices.slices.patient,
            "unit": "mm" if labelmap.grid.spacing_known else "voxels",
            "size": labelmap.grid.shape[::-1],
            "spacing": labelmap.grid.spacing,
            "extent": self._extent(),
            "background": "#{:02x}{:02x}{:02x}".format(*background_colour(self.framing.background)),
            "first_window": self.views.slices.first_window,
            "brush_range": self._brush_range(),
            "measures": choices,
            "colourings": {name: f"{name} map" for name in MAPS} | {k: v for k, v in choices.items() if k != "doubt"},
            "exports": exporting.offered(labelmap),
        }
        if isinstance(labelmap, Correctable):
            options, names = labelmap.options, labelmap.material_names
            asked = [] if options["material"] is None else np.atleast_1d(options["material"]).tolist()
            box = [None] * 6 if options["box"] is None else np.ravel(options["box"]).tolist()
            described |= {"level_range": labelmap.level_range, "kind": labelmap.kind, "materials": names}
            described["options"] = {
                "kind": options["kind"],
                "material": [names[int(each)] if str(each).isdecimal() else each for each in asked],
                "box": [end if end is not None and np.isfinite(end) else None for end in box],
            }
        self._described = labelmap, described
        return described

    def state(self) -> dict[str, Any]:
        session, views, listing, display = self.session, self.views, self.listing, self.session.display
        if self._legend[0] is not (slices := views.slices.slices):
            self._legend = slices, legend(session.labelmap, display, slices.palette)
        level = cast(Correctable, session.labelmap).level if session.editable else 0
        return {
            "progress": self._progress if self._rerun or not views.viewport else None,
            "measuring": views.slices.colouring or (listing.query.is_bounded and bool(listing.missing)),
            "message": session.message,
            "refused": session.refused,
            "proposal": session.proposal,
            "unsaved": session.saver.unsaved is not None,
            "can_undo": bool(session.past or session.proposal),
            "can_redo": bool(session.future),
            "level": level if session.wanted_level is None else session.wanted_level,
            "tool": views.tool,
            "brush": views.brush,
            "hint": views.hint,
            "window": views.slices.window,
            "layout": self.layout,
            "grey": self.grey,
            "ray_cast": bool(views.viewport and views.viewport.ray_cast),
            "flesh": display.has_context(),
            "explode": display.explode,
            "clip": 0 if display.clip is None else display.clip_depth,
            "colour_by": display.colour_by,
            "colour_map": display.colour_map,
            "legend": self._legend[1],
            "query": listing.query._asdict(),
            "listed": len(listing.order),
            "hidden": len(session.hidden),
            "selected": len(session.selected),
            "row": listing.current_row,
            "colour": self.colour_of(session.selected[-1]) if session.selected else None,
            "detailed": listing.detailed,
            "details": listing.details(),
        }

    def close(self) -> None:
        if self.views.viewport:
            self.views.viewport.close()
