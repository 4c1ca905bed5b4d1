"""What the actors of discs and of triangles share: their place in the view, and the ambient occlusion."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from vtkmodules.util.numpy_support import numpy_to_vtk
from vtkmodules.vtkCommonCore import vtkPoints
from vtkmodules.vtkCommonDataModel import vtkDataObject, vtkPolyData
from vtkmodules.vtkRenderingCore import vtkActor
from vtkmodules.vtkRenderingOpenGL2 import vtkOpenGLPolyDataMapper

from ..document.placement import WorldPoints
from .camera import Camera, Clip
from .relief import Relief

TURNED = "vec3 turned = vec3(dot(viewRight, surfaceMC), dot(viewUp, surfaceMC), dot(viewNear, surfaceMC));"
OCCLUSION = """
    vec2 sunk = (depth - textureLod(relief, gl_FragCoord.xy / paneSize, 0.0).rg) / cellDepth;
    float open = (1.0 - 0.37 * smoothstep(-0.3, 1.8, sunk.x)) * (1.0 - 0.37 * smoothstep(-1.2, 4.0, sunk.y));
    float near = 1.0 - 0.35 * smoothstep(0.3, 0.75, gl_FragCoord.z);
"""


@dataclass(frozen=True)
class Lens:
    """A pane in the display's own pixels, and the world distance between its near and far planes."""

    size: list[float]
    pixel_ratio: float
    pixels_per_unit: float
    depth: float


class Shaded:
    """An actor for a placement, with code added to VTK's shaders after the given tags."""

    def __init__(
        self, placement: WorldPoints, relief: Relief, vertex: dict[str, str], fragment: dict[str, str]
    ) -> None:
        self.placement, self.relief = placement, relief
        self.mapper = mapper = vtkOpenGLPolyDataMapper()
        mapper.SetColorModeToDirectScalars()
        mapper.SetVBOShiftScaleMethod(0)  # the shader clips the offsets, so they must reach it unchanged
        mapper.MapDataArrayToVertexAttribute("surfaceMC", "surface", vtkDataObject.FIELD_ASSOCIATION_POINTS, -1)
        self.actor = vtkActor()
        self.actor.SetMapper(mapper)
        self.actor.GetProperty().LightingOff()
        self.actor.GetProperty().SetTexture("relief", relief.texture)
        shaders = self.actor.GetShaderProperty()
        for tag, code in vertex.items():
            shaders.AddVertexShaderReplacement(tag, True, f"{tag}\n{code}", False)
        for tag, code in fragment.items():
            shaders.AddFragmentShaderReplacement(tag, True, f"{tag}\n{code}", False)
        self.vertex, self.fragment = shaders.GetVertexCustomUniforms(), shaders.GetFragmentCustomUniforms()

    def pose(self, camera: Camera, clip: Clip | None) -> None:
        # VTK's camera stands at the origin and counts in reaches, so that its own limits on scale never apply.
        self.actor.SetPosition(*(self.placement.origin - camera.focus) / camera.reach)
        self.actor.SetScale(1 / camera.reach)
        own_axes = camera.axes @ self.placement.matrix / self.placement.scale
        for name, axis in zip(("viewRight", "viewUp", "viewNear"), own_axes, strict=True):
            self.vertex.SetUniform3f(name, axis.tolist())
        plane = [*clip.normal, clip.offset - self.placement.origin @ clip.normal] if clip else [0, 0, 0, 1]
        self.vertex.SetUniform4f("clipPlane", plane)

    def light(self, lens: Lens, *, lit: bool, shaded: bool) -> None:
        self.fragment.SetUniformf("cellDepth", self.relief.cell / lens.depth)
        self.fragment.SetUniform2f("paneSize", lens.size)
        self.fragment.SetUniform2f("shading", [float(lit), float(shaded)])


def poly_data(offsets: np.ndarray, normals: np.ndarray) -> vtkPolyData:
    """With no cells or colours yet."""
    points, data, surface = vtkPoints(), vtkPolyData(), numpy_to_vtk(normals)
    points.SetData(numpy_to_vtk(offsets))
    surface.SetName("surface")
    data.SetPoints(points)
    data.GetPointData().AddArray(surface)
    return data
