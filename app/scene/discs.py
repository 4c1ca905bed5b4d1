"""Points drawn as small lit discs that lie in their surface, so that a cloud reads as a solid shape."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from vtkmodules.util.numpy_support import numpy_to_vtk, numpy_to_vtkIdTypeArray
from vtkmodules.vtkCommonCore import vtkPoints
from vtkmodules.vtkCommonDataModel import vtkCellArray, vtkDataObject, vtkPolyData
from vtkmodules.vtkRenderingCore import vtkActor
from vtkmodules.vtkRenderingOpenGL2 import vtkOpenGLPolyDataMapper

from ..document.placement import WorldPoints
from .camera import Camera, Clip
from .relief import Relief

_VERTEX = {
    "//VTK::Color::Dec": "in vec3 surfaceMC; out vec3 surfaceVC; out float discWidth; uniform sampler2D relief;",
    "//VTK::PositionVC::Impl": """
        vec3 turned = vec3(dot(viewRight, surfaceMC), dot(viewUp, surfaceMC), dot(viewNear, surfaceMC));
        // Normals have no sign, and a short one is a doubtful one, which leans towards the viewer.
        surfaceVC = normalize((turned.z < 0.0 ? -turned : turned) + vec3(0.0, 0.0, 1.001 - length(turned)));
        // Wide discs close a smooth surface, but would swell a thin or tangled one.
        discWidth = max(discPixels.x, discPixels.y * (0.6 + 0.4 * smoothstep(0.6, 1.0, length(turned))));
        gl_PointSize = discWidth;
        vec3 place = 0.5 + 0.5 * gl_Position.xyz;
        bool buried = place.z > textureLod(relief, place.xy, 0.0).b + buriedDepth;
        if (buried || scalarColor.a == 0.0 || dot(vertexMC.xyz, clipPlane.xyz) > clipPlane.w)
            gl_Position = vec4(2.0, 2.0, 2.0, 1.0);
    """,
}
_FRAGMENT = {
    "//VTK::Color::Dec": "in vec3 surfaceVC; in float discWidth;",
    "//VTK::Light::Impl": """
        vec2 across = vec2(2.0, -2.0) * (gl_PointCoord - 0.5);
        float rise = -dot(surfaceVC.xy, across) / max(surfaceVC.z, 0.4);
        // A disc of two or three pixels has no shape to speak of, and cutting it could leave nothing.
        if (discWidth > 3.0 && dot(across, across) + rise * rise > 1.0) discard;
        // A slight dome makes overlapping discs meet halfway, whichever is drawn first.
        gl_FragDepth = gl_FragCoord.z - (rise - 0.3 * dot(across, across)) * 0.5 * discWidth * pixelDepth;
        vec2 sunk = (gl_FragDepth - textureLod(relief, gl_FragCoord.xy / paneSize, 0.0).rg) / cellDepth;
        float open = (1.0 - 0.37 * smoothstep(-0.3, 1.8, sunk.x)) * (1.0 - 0.37 * smoothstep(-1.2, 4.0, sunk.y));
        float lit = 0.52 + 0.58 * max(dot(surfaceVC, vec3(-0.3, 0.45, 0.84)), 0.0);
        float near = 1.0 - 0.35 * smoothstep(0.3, 0.75, gl_FragCoord.z);
        gl_FragData[0].rgb *= mix(1.0, lit * near, shading.x) * mix(1.0, open, shading.y);
    """,
}
_LEAST_PIXELS, _MOST_PIXELS = 1.5, 63.0


@dataclass(frozen=True)
class Lens:
    """A pane in the display's own pixels, and the world distance between its near and far planes."""

    size: list[float]
    pixel_ratio: float
    pixels_per_unit: float
    depth: float


class Discs:
    """The actor of one placement."""

    def __init__(self, placement: WorldPoints, relief: Relief) -> None:
        self._relief = relief
        self.placement = placement
        self.colours: np.ndarray | None = None
        self.data = _poly_data(placement)
        mapper = vtkOpenGLPolyDataMapper()
        mapper.SetInputData(self.data)
        mapper.SetColorModeToDirectScalars()
        mapper.UseProgramPointSizeOn()
        mapper.SetVBOShiftScaleMethod(0)  # the shader clips the offsets, so they must reach it unchanged
        mapper.MapDataArrayToVertexAttribute("surfaceMC", "surface", vtkDataObject.FIELD_ASSOCIATION_POINTS, -1)
        self.actor = vtkActor()
        self.actor.SetMapper(mapper)
        self.actor.ForceOpaqueOn()  # alpha only hides points
        self.actor.GetProperty().LightingOff()
        self.actor.GetProperty().SetTexture("relief", relief.texture)
        shaders = self.actor.GetShaderProperty()
        for tag, code in _VERTEX.items():
            shaders.AddVertexShaderReplacement(tag, True, f"{tag}\n{code}", False)
        for tag, code in _FRAGMENT.items():
            shaders.AddFragmentShaderReplacement(tag, True, f"{tag}\n{code}", False)
        shaders.AddFragmentShaderReplacement("//VTK::Depth::Impl", True, "", False)

    def paint(self, colours: np.ndarray, rows: np.ndarray | None = None) -> None:
        if colours is not self.colours:
            self.colours = colours
            self.data.GetPointData().SetScalars(numpy_to_vtk(colours if rows is None else colours[rows]))

    def pose(self, camera: Camera, clip: Clip | None) -> None:
        # VTK's camera stands at the origin and counts in reaches, so that its own limits on scale never apply.
        self.actor.SetPosition(*(self.placement.origin - camera.focus) / camera.reach)
        self.actor.SetScale(1 / camera.reach)
        vertex = self.actor.GetShaderProperty().GetVertexCustomUniforms()
        own_axes = camera.axes @ self.placement.matrix / self.placement.scale
        for name, axis in zip(("viewRight", "viewUp", "viewNear"), own_axes, strict=True):
            vertex.SetUniform3f(name, axis.tolist())
        plane = [*clip.normal, clip.offset - self.placement.origin @ clip.normal] if clip else [0, 0, 0, 1]
        vertex.SetUniform4f("clipPlane", plane)

    def shape(self, width: float, lens: Lens, *, lit: bool, shaded: bool, skip_buried: bool) -> None:
        """`width` is a disc's diameter in the world. Points far below the nearest surface show only through gaps."""
        shaders, cell = self.actor.GetShaderProperty(), self._relief.cell / lens.depth
        vertex, fragment = shaders.GetVertexCustomUniforms(), shaders.GetFragmentCustomUniforms()
        pixels = min(width * lens.pixels_per_unit, _MOST_PIXELS)
        vertex.SetUniform2f("discPixels", [_LEAST_PIXELS * lens.pixel_ratio, pixels])
        vertex.SetUniformf("buriedDepth", 1.5 * cell if skip_buried else 1.0)
        fragment.SetUniformf("pixelDepth", 1 / lens.pixels_per_unit / lens.depth)
        fragment.SetUniformf("cellDepth", cell)
        fragment.SetUniform2f("paneSize", lens.size)
        fragment.SetUniform2f("shading", [float(lit), float(shaded)])


def _poly_data(placement: WorldPoints) -> vtkPolyData:
    points, cells, data = vtkPoints(), vtkCellArray(), vtkPolyData()
    points.SetData(numpy_to_vtk(placement.offsets))
    ends, members = np.array([0, len(placement)], np.int64), np.arange(len(placement), dtype=np.int64)
    cells.SetData(numpy_to_vtkIdTypeArray(ends, deep=True), numpy_to_vtkIdTypeArray(members, deep=True))
    normals = numpy_to_vtk(placement.normals)
    normals.SetName("surface")
    data.SetPoints(points)
    data.SetVerts(cells)
    data.GetPointData().AddArray(normals)
    return data
