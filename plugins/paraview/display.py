"""Show the filter's outputs in the structures' colours. Hints cannot say this much, so new displays are watched."""

from __future__ import annotations

import json
from collections.abc import Iterator
from functools import cache
from typing import Any

from paraview.modules.vtkRemotingServerManager import vtkSMPropertyHelper, vtkSMProxyManager

from volseg_plugins.images import LABELS

COLOURS, PICTURE = "colours", "picture"
"""The RGBA arrays: that beside the labels, and that of the coloured volume."""
LABELS_PORT, PICTURE_PORT = 0, 2
STYLED = "volseg"
"""The annotation on a display that has been styled. State files keep it, and so keep the user's own changes."""

_watched: set[int] = set()


@cache
def watch() -> None:
    vtkSMProxyManager.GetProxyManager().AddObserver("RegisterEvent", _refresh)


def _refresh(*_: Any) -> None:
    manager = vtkSMProxyManager.GetProxyManager().GetActiveSessionProxyManager()
    if manager is None or manager.GetInLoadXMLState():
        return
    for display in _registered(manager, "representations"):
        source, port = _input_of(display)
        if source is None:
            continue
        if source.GetXMLName() == "Volseg" and port == PICTURE_PORT:
            if source.GetGlobalID() not in _watched:
                _watched.add(source.GetGlobalID())
                source.AddObserver("UpdateDataEvent", _refresh)
            _style_picture(display, source)


def _style_picture(display: Any, source: Any) -> None:
    from paraview import servermanager, simple

    source.UpdatePropertyInformation()
    text = vtkSMPropertyHelper(source, "PictureStyle").GetAsString()
    if not text or text == display.GetAnnotation(STYLED):
        return
    new = not display.HasAnnotation(STYLED)
    display.SetAnnotation(STYLED, text)
    shown, style = servermanager._getPyProxy(display), json.loads(text)
    if new:
        shown.SetRepresentationType("Volume")
        simple.ColorBy(shown, ("POINTS", PICTURE), separate=True)
        shown.MapScalars, shown.Shade = 0, 1
        shown.LookupTable.AutomaticRescaleRangeMode = "Never"
    shown.ScalarOpacityFunction.Points = [x for point in style["opacity"] for x in (*point, 0.5, 0)]
    shown.ScalarOpacityUnitDistance = style["step"]


def _registered(manager: Any, group: str) -> list[Any]:
    return [manager.GetProxy(group, manager.GetProxyName(group, k)) for k in range(manager.GetNumberOfProxies(group))]


def _input_of(proxy: Any) -> tuple[Any, int]:
    source = proxy.GetProperty("Input")
    if source is None or not source.GetNumberOfProxies():
        return None, 0
    return source.GetProxy(0), source.GetOutputPortForConnection(0)
