"""Everything under Export. Each covers all of a cloud's points, whatever is hidden or thinned on screen."""

from __future__ import annotations

from collections.abc import Callable
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from ...core import formats
from ...core.atomic import atomic_path
from ...core.data.cloud import Cloud
from ...core.errors import MedPointsError
from ..widgets import dialogs
from ..workers.worker import Job

if TYPE_CHECKING:
    from .window import Window

_KINDS = {".ply": "PLY for CloudCompare and MeshLab", ".vtp": "VTP for 3D Slicer", ".csv": "CSV table", ".npz": "NumPy"}


class Exports:
    def __init__(self, window: Window) -> None:
        self._window, self._context, self._document = window, window.context, window.context.document

    def cloud(self) -> None:
        if (cloud := self._settled_cloud()) is None:
            return
        filled = cloud.generated is not None and cloud.generated.any()
        ending = "completed" if filled else "labelled" if cloud.labels is not None else "points"
        if path := self._ask("Export the points", f"{cloud.name}_{ending}", _KINDS):
            self.save_cloud(cloud, path)

    def save_cloud(self, cloud: Cloud, path: Path) -> None:
        self._write(path, lambda: formats.save(cloud, path), whole=cloud)

    def mesh(self) -> None:
        kinds = {suffix: _KINDS[suffix] for suffix in (".ply", ".vtp")}
        cloud = self._settled_cloud()
        if cloud is not None and (path := self._ask("Export the mesh", f"{cloud.name}_mesh", kinds)):
            self._write(path, lambda: formats.save(cloud, path, mesh=True))

    def structures(self, suffix: str) -> None:
        """Into a new folder, so that no file of the user's can be replaced."""
        cloud = self._settled_cloud()
        title = "Choose where to make the folder of structures"
        if cloud is not None and (parent := dialogs.folder_to_use(self._window, self._context.settings, title)):
            stem = dialogs.safe_name(f"{cloud.name}_structures")
            folders = (parent / (stem if number == 1 else f"{stem}_{number}") for number in count(1))
            folder = next(each for each in folders if not each.exists())
            self._write(folder, lambda: formats.save_structures(cloud, folder, suffix), whole=cloud)

    def colour_table(self) -> None:
        cloud, kinds = self._settled_cloud(), {".csv": "Colour table for 3D Slicer"}
        if cloud is not None and (path := self._ask("Export the colour table", f"{cloud.name}_colours", kinds)):
            self._write(path, lambda: formats.save_colour_table(cloud, path))

    def patch(self) -> None:
        cloud = self._patched_cloud()
        if path := self._ask("Export the patch's points", f"{cloud.name}_generated_patch", _KINDS):
            self._write(path, lambda: formats.save(cloud.subset(np.asarray(cloud.generated)), path))

    def patch_surface(self) -> None:
        cloud = self._patched_cloud()
        if path := self._ask("Export the patch's surface", f"{cloud.name}_generated_patch", {".stl": "STL surface"}):
            self.save_surface(cloud, path)

    def save_surface(self, cloud: Cloud, path: Path) -> None:
        def write() -> None:
            from ...core.geometry.patches import patch_surface

            # A guessed frame in the header would make Slicer turn the patch away from the untagged bone.
            formats.save_surface(*patch_surface(cloud), path, cloud.declared_frame)

        self._write(path, write)

    def screenshot(self) -> None:
        image, layer = self._window.stage.screenshot(), self._document.active

        def write(path: Path) -> None:
            with atomic_path(path) as temporary:
                if not image.save(str(temporary)):
                    raise MedPointsError(f"{path}: It could not be saved. Choose a .png file in a writable folder.")

        if path := self._ask("Save a screenshot", layer.cloud.name if layer else "view", {".png": "PNG picture"}):
            self._write(path, lambda: write(path))

    def _settled_cloud(self) -> Cloud | None:
        """The chosen cloud, once the user has said whether a fill that is only previewed belongs to it."""
        tool = self._window.fill_tool
        if tool.has_preview:
            detail = "The fill on screen is only a preview."
            answer = dialogs.ask(self._window, "Export with the fill?", detail, "Accept the fill", "Leave it out")
            if answer is None:
                return None
            if answer == "Accept the fill":
                tool.accept_shown()
        return self._document.active.cloud if self._document.active else None

    def _patched_cloud(self) -> Cloud:
        """A cloud whose generated points are the previewed fill, or failing that every accepted one."""
        tool, layer = self._window.fill_tool, self._document.active
        if tool.fill and tool.has_preview:
            return tool.fill.with_only_this_flagged()
        if layer is None or layer.cloud.generated is None or not layer.cloud.generated.any():
            raise MedPointsError("There is no patch yet. Press M, and click the part to fill.")
        return layer.cloud

    def _ask(self, title: str, stem: str, kinds: dict[str, str]) -> Path | None:
        return dialogs.file_to_save(self._window, self._context.settings, title, stem, kinds)

    def _write(self, path: Path, write: Callable[[], object], whole: Cloud | None = None) -> None:
        def written(_: object) -> None:
            if whole is not None:
                self._document.mark_saved([whole])
            self._context.tell(f"Saved {path}")

        self._context.writing.submit(Job(f"Saving {path.name}", lambda _: write(), written, cancellable=False))
