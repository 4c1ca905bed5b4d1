"""Points drawn as small lit discs that lie in their surface, so that a cloud reads as a solid shape."""

from __future__ import annotations

import numpy as np
from vtkmodules.util.numpy_support import numpy_to_vtk, numpy_to_vtkIdTypeArray
from vtkmodules.vtkCommonDataModel import vtkCellArray

from ..document.placement import WorldPoints
from .relief import Relief
from .shaded import OCCLUSION, TURNED, Lens, Shaded, poly_data

_VERTEX = {
    "//VTK::Color::Dec": "in vec3 surfaceMC; out vec3 surfaceVC; out float discWidth; uniform sampler2D relief;",
    "//VTK::PositionVC::Impl": f"""
        {TURNED}
        // Normals have no sign, and a short one is a doubtful one, which leans towards the viewer.
        surfaceVC = normalize((turned.z < 0.0 ? -turned : turned) + vec3(0.0, 0.0, 1.001 - length(turned)));
        // Wide discs close a smooth surface, but would swell a thin or tangled one.
        discWidth = max(discPixels.x, discPixels.y * (0.55 + 0.45 * smoothstep(0.6, 1.0, length(turned))));
        gl_PointSize = discWidth;
        vec3 place = 0.5 + 0.5 * gl_Position.xyz;
        bool buried = place.z > textureLod(relief, place.xy, 0.0).b + buriedDepth;
        if (buried || scalarColor.a == 0.0 || dot(vertexMC.xyz, clipPlane.xyz) > clipPlane.w)
            gl_Position = vec4(2.0, 2.0, 2.0, 1.0);
    """,
}
_FRAGMENT = {
    "//VTK::Color::Dec": "in vec3 surfaceVC; in float discWidth;",
    "//VTK::Light::Impl": f"""
        vec2 across = vec2(2.0, -2.0) * (gl_PointCoord - 0.5);
        float rise = -dot(surfaceVC.xy, across) / max(surfaceVC.z, 0.4);
        // A disc of two or three pixels has no shape to speak of, and cutting it could leave nothing.
        if (discWidth > 3.0 && dot(across, across) + rise * rise > 1.0) discard;
        // A slight dome makes overlapping discs meet halfway, whichever is drawn first.
        float depth = gl_FragCoord.z - (rise - 0.3 * dot(across, across)) * 0.5 * discWidth * pixelDepth;
        // The rim lies deeper, so that it closes the gaps in its own surface and covers no other.
        gl_FragDepth = depth + step(0.5, dot(across, across) + rise * rise) * 0.5 * discWidth * pixelDepth;
        {OCCLUSION}
        float lit = 0.52 + 0.58 * max(dot(surfaceVC, vec3(-0.3, 0.45, 0.84)), 0.0);
        gl_FragData[0].a = 1.0;
        gl_FragData[0].rgb *= mix(1.0, lit * near, shading.x) * mix(1.0, open, shading.y);
    """,
}
_LEAST_PIXELS, _MOST_PIXELS = 1.5, 63.0


class Discs(Shaded):
    """The actor of one placement."""

    def __init__(self, placement: WorldPoints, relief: Relief) -> None:
        super().__init__(placement, relief, _VERTEX, _FRAGMENT)
        self.colours: np.ndarray | None = None
        self.data, cells = poly_data(placement.offsets, placement.normals), vtkCellArray()
        ends, members = np.array([0, len(placement)], np.int64), np.arange(len(placement), dtype=np.int64)
        cells.SetData(numpy_to_vtkIdTypeArray(ends, deep=True), numpy_to_vtkIdTypeArray(members, deep=True))
        self.data.SetVerts(cells)
        self.mapper.SetInputData(self.data)
        self.mapper.UseProgramPointSizeOn()
        self.actor.ForceOpaqueOn()  # alpha only hides points
        self.actor.GetShaderProperty().AddFragmentShaderReplacement("//VTK::Depth::Impl", True, "", False)

    def paint(self, colours: np.ndarray, rows: np.ndarray | None = None) -> None:
        if colours is not self.colours:
            self.colours = colours
            self.data.GetPointData().SetScalars(numpy_to_vtk(colours if rows is None else colours[rows]))

    def shape(self, width: float, lens: Lens, *, skip_buried: bool) -> None:
        """`width` is a disc's diameter in the world. Points far below the nearest surface show only through gaps."""
        pixels = min(width * lens.pixels_per_unit, _MOST_PIXELS * max(min(lens.size) / 1000, 1))
        self.vertex.SetUniform2f("discPixels", [_LEAST_PIXELS * lens.pixel_ratio, pixels])
        self.vertex.SetUniformf("buriedDepth", 1.5 * self.relief.cell / lens.depth if skip_buried else 1.0)
        self.fragment.SetUniformf("pixelDepth", 1 / lens.pixels_per_unit / lens.depth)
