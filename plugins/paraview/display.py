"""Show the filter's outputs in the structures' colours. Hints cannot say this much, so the views are watched."""

from __future__ import annotations

import json
from collections.abc import Callable
from typing import Any

from paraview.modules.vtkRemotingServerManager import vtkSMPropertyHelper, vtkSMProxyManager
from paraview.modules.vtkRemotingViews import vtkSMParaViewPipelineControllerWithRendering as Controller

COLOURS, PICTURE = "colours", "picture"
"""The RGBA arrays: that beside the labels, and that of the coloured volume."""
LABELS_PORT, PICTURE_PORT = 0, 2
STYLED, SEEN = "volseg", "seen"
"""The annotation on what has been styled, and its first value. State files keep it, and so the user's changes."""
SHOWN_IN_COLOUR = ("Threshold", "Cut")
"""Filters of the labels that take the picture's place in the view. A Slice is a Cut."""


def watch() -> None:
    _observe(vtkSMProxyManager.GetProxyManager(), "RegisterEvent", _watch_proxies)
    _watch_proxies()


def _watch_proxies(*_: Any) -> None:
    for view in _registered("views"):
        _observe(view.GetProperty("Representations"), "ModifiedEvent", _refresh)
    for source in filter(_is_volseg, _registered("sources")):
        _observe(source, "UpdateDataEvent", _refresh)


def _refresh(*_: Any) -> None:
    for view in _registered("views"):
        if view.IsA("vtkSMRenderViewProxy"):
            displays = view.GetProperty("Representations")
            for display in [displays.GetProxy(k) for k in range(displays.GetNumberOfProxies())]:
                _style(display, view)


def _style(display: Any, view: Any) -> None:
    source, port = _input_of(display)
    if display.IsA("vtkSMScalarBarWidgetRepresentationProxy"):
        _observe(display.GetProperty("Visibility"), "ModifiedEvent", _hide_legend)
        _hide_legend(display.GetProperty("Visibility"))
    elif _is_volseg(source) and port == PICTURE_PORT:
        _style_picture(display, source)
    elif _is_volseg(source) and port == LABELS_PORT and _is_new(display):
        # In place of the labels' outline, which ParaView misplaces if the image has a direction.
        _scripted(display).Visibility = 0
        Controller().Show(source, PICTURE_PORT, view)
    elif source is not None and source.GetXMLName() in SHOWN_IN_COLOUR:
        volseg, port = _input_of(source)
        if _is_volseg(volseg) and port == LABELS_PORT:
            if _is_new(display):
                Controller().Hide(volseg, PICTURE_PORT, view)
                _colour_by(display, COLOURS)
            _observe(display.GetProperty("ColorArrayName"), "ModifiedEvent", _map_others)


def _style_picture(display: Any, source: Any) -> None:
    """The opacities follow the picture: they depend on its voxel size, and on which faint layers it has."""
    shown = _scripted(display)
    if _is_new(display):
        shown.UseSeparateColorMap, shown.Shade = 1, 1
        _colour_by(display, PICTURE)
    source.UpdatePropertyInformation()
    if not (text := vtkSMPropertyHelper(source, "PictureStyle").GetAsString()):
        return
    style, before = json.loads(text), display.GetAnnotation(STYLED)
    drawing = display.GetClientSideObject().GetActiveRepresentation()
    if drawing is not None and drawing.IsA("vtkImageVolumeRepresentation"):
        # VTK takes this from the fourth component, and ParaView's property sets only the first.
        drawing.GetActor().GetProperty().SetScalarOpacityUnitDistance(3, style["step"])
    if text == before:
        return
    display.SetAnnotation(STYLED, text)
    if before == SEEN:
        for name, value in style["lighting"].items():
            setattr(shown, name.title().replace("_", ""), value)
    shown.ScalarOpacityFunction.Points = [x for point in style["opacity"] for x in (*point, 0.5, 0)]


def _colour_by(display: Any, array: str) -> None:
    """Show an RGBA array as it is."""
    shown, (source, port) = _scripted(display), _input_of(display)
    for association in (0, 1):  # points, cells
        if source.GetDataInformation(port).GetArrayInformation(array, association):
            shown.SetScalarColoring(array, association)
            shown.MapScalars, shown.LookupTable.AutomaticRescaleRangeMode = 0, "Never"
            shown.LookupTable.SMProxy.SetAnnotation(STYLED, SEEN)


def _map_others(colouring: Any, *_: Any) -> None:
    """Bytes that are not mapped are grey levels, so the labels would be black if the user chose them."""
    shown = _scripted(colouring.GetParent().GetTrueParentProxy())
    shown.MapScalars = int(shown.ColorArrayName[1] != COLOURS)


def _hide_legend(visibility: Any, *_: Any) -> None:
    """ParaView adds a colour bar even where no colour map is used."""
    shown = _scripted(visibility.GetParent().GetTrueParentProxy())
    if shown.Visibility and shown.LookupTable and shown.LookupTable.SMProxy.HasAnnotation(STYLED):
        shown.Visibility = 0


def _is_new(display: Any) -> bool:
    """True only the first time that it is asked."""
    new = not display.HasAnnotation(STYLED)
    if new:
        display.SetAnnotation(STYLED, SEEN)
    return new


def _is_volseg(source: Any) -> bool:
    return source is not None and source.GetXMLName() == "Volseg"


def _observe(subject: Any, event: str, observer: Callable[..., None]) -> None:
    if subject is not None and not hasattr(subject, "watched_by_volseg"):
        subject.watched_by_volseg = subject.AddObserver(event, observer)


def _scripted(proxy: Any) -> Any:
    """A proxy as ParaView's scripts see it."""
    from paraview import servermanager  # late: while ParaView starts, importing this would open a second session

    return servermanager._getPyProxy(proxy)


def _registered(group: str) -> list[Any]:
    manager = vtkSMProxyManager.GetProxyManager().GetActiveSessionProxyManager()
    count = manager.GetNumberOfProxies(group) if manager else 0
    return [manager.GetProxy(group, manager.GetProxyName(group, k)) for k in range(count)]


def _input_of(proxy: Any) -> tuple[Any, int]:
    source = proxy.GetProperty("Input")
    if source is None or not source.GetNumberOfProxies():
        return None, 0
    return source.GetProxy(0), source.GetOutputPortForConnection(0)
