"""A shell drawn as a smooth, lit surface."""

from __future__ import annotations

import numpy as np
from vtkmodules.util.numpy_support import numpy_to_vtk, numpy_to_vtkIdTypeArray
from vtkmodules.vtkCommonDataModel import vtkCellArray

from ..document.picture import Dots
from ..document.skin import Shell
from .camera import Camera, Clip
from .painting import painted
from .relief import Relief
from .shaded import OCCLUSION, TURNED, Lens, Shaded, poly_data

_VERTEX = {
    "//VTK::Color::Dec": "in vec3 surfaceMC; out vec3 surfaceVC; out float beyond;",
    "//VTK::PositionVC::Impl": f"""
        {TURNED}
        surfaceVC = turned;
        beyond = dot(vertexMC.xyz, clipPlane.xyz) - clipPlane.w;
        gl_Position.z += 2.0 * setBack;
    """,
}
_FRAGMENT = {
    "//VTK::Color::Dec": "in vec3 surfaceVC; in float beyond;",
    "//VTK::Light::Impl": f"""
        if (beyond > 0.0) discard;
        // A file's triangles may face either way, and an open surface is seen from both sides.
        vec3 facing = normalize((surfaceVC.z < -0.2 ? -surfaceVC : surfaceVC) + vec3(0.0, 0.0, 1e-4));
        float depth = gl_FragCoord.z;
        {OCCLUSION}
        open = mix(1.0, open, 0.88 * shading.y);
        float key = max(dot(facing, vec3(-0.38, 0.52, 0.765)), 0.0);
        float side = max(dot(facing, vec3(0.8, -0.3, 0.52)), 0.0);
        vec3 light = vec3(0.35) + key * vec3(0.65, 0.63, 0.6) + side * vec3(0.13, 0.15, 0.2) + 0.12 * facing.z;
        float gloss = 0.2 * pow(max(dot(facing, vec3(-0.2, 0.277, 0.94)), 0.0), 48.0);
        vec3 lit = (gl_FragData[0].rgb * light + gloss * open) * near * open;
        gl_FragData[0].rgb = mix(gl_FragData[0].rgb, lit, shading.x);
        // As glass does, a see-through structure shows most at its outline.
        gl_FragData[0].a = 1.0 - pow(max(0.999 - gl_FragData[0].a, 1e-9), 0.5 / max(abs(facing.z), 0.2));
    """,
}


class Facets:
    """The two actors of one shell. VTK draws an actor either as opaque or as see-through."""

    def __init__(self, shell: Shell, relief: Relief) -> None:
        self._shell = shell
        self._colours: np.ndarray | None = None
        self.opaque, self.glassy = self.parts = [Shaded(shell.vertices, relief, _VERTEX, _FRAGMENT) for _ in range(2)]
        self.opaque.actor.ForceOpaqueOn()
        self.glassy.actor.ForceTranslucentOn()
        self.counts = [0, 0]
        """The triangles of each of the `parts`."""

    def show(self, camera: Camera, clip: Clip | None, lens: Lens, *, lit: bool) -> None:
        for part, count in zip(self.parts, self.counts, strict=True):
            part.actor.SetVisibility(count > 0)
            part.pose(camera, clip)
            part.light(lens, lit=lit, shaded=part is self.opaque)
            # Structures that touch weave through each other, and a see-through one would mottle its neighbour.
            part.vertex.SetUniformf("setBack", (part is self.glassy) * 0.6 * part.placement.spacing / lens.depth)

    def paint(self, dots: Dots) -> None:
        if dots.colours is self._colours:
            return
        self._colours, coat = dots.colours, painted(self._shell, dots)
        solid = coat.colours[coat.triangles[:, 0], 3] == 255
        self.counts = [int(solid.sum()), int((~solid).sum())]
        for part, chosen in zip(self.parts, (solid, ~solid), strict=True):
            data, cells = poly_data(coat.offsets, coat.normals), vtkCellArray()
            cells.SetData(3, numpy_to_vtkIdTypeArray(coat.triangles[chosen].astype(np.int64).ravel(), deep=True))
            data.SetPolys(cells)
            data.GetPointData().SetScalars(numpy_to_vtk(coat.colours))
            part.mapper.SetInputData(data)
