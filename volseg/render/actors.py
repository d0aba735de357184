"""Layers as things that VTK draws."""

from dataclasses import replace

import numpy as np
import pyvista as pv
from vtkmodules.vtkCommonDataModel import vtkPiecewiseFunction
from vtkmodules.vtkFiltersCore import vtkFlyingEdges3D
from vtkmodules.vtkRenderingCore import (
    vtkActor,
    vtkPolyDataMapper,
    vtkProp3D,
    vtkProperty,
    vtkVolume,
    vtkVolumeProperty,
)
from vtkmodules.vtkRenderingVolumeOpenGL2 import vtkOpenGLGPUVolumeRayCastMapper

from volseg.core.volume import Grid
from volseg.render.boxes import boxes_of
from volseg.render.layers import SURFACE, Layer, Layers
from volseg.render.lighting import FACE_ON, LIGHTING, RIM, SHELL_OPACITY
from volseg.render.rgba import compose

RAY_STEP = 0.7
"""In voxels. Longer steps leave rings on the surfaces."""
_BRIGHT_RIM = f"""//VTK::Light::Impl
  float rim = pow(1.0 - abs(normalVCVSOutput.z), 2.0);
  gl_FragData[0] = vec4(mix(gl_FragData[0].rgb, vertexColorVSOutput.rgb, rim), opacity * ({FACE_ON} + {RIM} * rim));
"""


def actors_for(drawn: Layers, surfaces: bool) -> list[vtkProp3D]:
    """The solid structures as a volume or a surface, and a shell for each faint layer.

    Shells are crisper than faint voxels, leave the colours inside them true, and spare the rays a long way.
    """
    actors = []
    for kind, layer in drawn.layers.items():
        for box in boxes_of((layer.coverage > 0).view(np.uint8)):
            box = tuple(
                slice(max(s.start - 1, 0), min(s.stop + 1, n)) for s, n in zip(box, drawn.grid.shape, strict=True)
            )
            cropped = Layer(layer.coverage[box], layer.owner[box], None if layer.shade is None else layer.shade[box])
            part = replace(drawn, grid=drawn.grid.crop(box), layers={kind: cropped})
            actors.append(_surface(part, kind) if surfaces or kind != "solid" else ray_cast(*compose(part)))
    return actors


def ray_cast(array: np.ndarray, grid: Grid, opacity: list[tuple[float, float]]) -> vtkVolume:
    """A shaded volume of grey values, or of colours with a fourth byte."""
    mapper = vtkOpenGLGPUVolumeRayCastMapper()
    mapper.SetInputData(_image(array))
    mapper.AutoAdjustSampleDistancesOff()
    mapper.SetSampleDistance(RAY_STEP)
    volume = vtkVolume()
    volume.SetMapper(mapper)
    style = volume.GetProperty()
    style.SetIndependentComponents(array.ndim == 3)
    style.SetInterpolationTypeToLinear()
    style.ShadeOn()
    _light(style)
    _place(volume, grid)
    set_opacity(volume, opacity)
    return volume


def set_opacity(volume: vtkVolume, points: list[tuple[float, float]]) -> None:
    function = vtkPiecewiseFunction()
    for point in points:
        function.AddPoint(*point)
    volume.GetProperty().SetScalarOpacity(function)


def _surface(drawn: Layers, kind: str) -> vtkActor:
    layer = drawn.layers[kind]
    contour = vtkFlyingEdges3D()
    contour.SetInputData(_image(layer.coverage))
    contour.SetValue(0, SURFACE - 0.5)
    contour.ComputeScalarsOff()
    contour.Update()
    mesh = pv.wrap(contour.GetOutput())
    nearest = np.rint(mesh.points[:, ::-1]).astype(np.intp)
    colours = drawn.palette.colours[layer.owner[tuple(nearest.T)]]
    mesh.point_data["colour"] = drawn.palette.mapped(colours, layer.shade, tuple(nearest.T))
    mapper, actor = vtkPolyDataMapper(), vtkActor()
    mapper.SetInputData(mesh)
    actor.SetMapper(mapper)
    _light(actor.GetProperty())
    _place(actor, drawn.grid)
    if kind == "solid":
        actor.GetProperty().BackfaceCullingOn()
        actor.GetProperty().SetAmbient(0)  # as VTK gives a volume none under several lights
    else:
        actor.GetProperty().SetOpacity(SHELL_OPACITY[kind])
        actor.GetShaderProperty().AddFragmentShaderReplacement("//VTK::Light::Impl", True, _BRIGHT_RIM, False)
    return actor


def _image(array: np.ndarray) -> pv.ImageData:
    return Grid(array.shape[:3]).to_pyvista(values=array)


def _place(actor: vtkProp3D, grid: Grid) -> None:
    # The data stay in voxels, so that the ray step and the opacity do not depend on their size.
    actor.SetUserMatrix(pv.vtkmatrix_from_array(grid.affine))


def _light(style: vtkVolumeProperty | vtkProperty) -> None:
    style.SetAmbient(LIGHTING["ambient"])
    style.SetDiffuse(LIGHTING["diffuse"])
    style.SetSpecular(LIGHTING["specular"])
    style.SetSpecularPower(LIGHTING["specular_power"])
