"""Everything under Export. Each covers all of a cloud's points, whatever is hidden or thinned on screen."""

from __future__ import annotations

from collections.abc import Callable
from itertools import count
from pathlib import Path

from PyQt6.QtGui import QImage

from ...core import formats
from ...core.analysis.measurements import COLUMNS, measure
from ...core.data.cloud import Cloud
from ...core.errors import MedPointsError
from ...core.formats.registry import BY_SUFFIX, suffixes_for
from ...core.progress import Progress
from ..document.layer import Layer
from ..widgets import dialogs
from ..widgets.context import Context
from ..widgets.figure import (
    FigureOptions,
    ask_figure_options,
    drawing_like,
    figure_on,
    painted,
    save_frames,
    save_image,
    scan_frames,
)
from ..widgets.stage import Stage
from ..widgets.tools.fill import FillTool
from ..widgets.tools.scans import ScansTool
from ..workers.worker import Job


def _kinds(*suffixes: str) -> dict[str, str]:
    return {suffix: f"{suffix[1:].upper()} {BY_SUFFIX[suffix].purpose}" for suffix in suffixes}


_POINT_KINDS = _kinds(*suffixes_for("points"))


class Exports:
    def __init__(self, context: Context, stage: Stage, fill_tool: FillTool) -> None:
        self._context, self._document, self._stage, self._fill_tool = context, context.document, stage, fill_tool
        self._figure_options = FigureOptions()

    def cloud(self) -> None:
        if (layer := self._settled()) is None:
            return
        cloud = layer.cloud
        ending = "completed" if cloud.is_generated.any() else "labelled" if cloud.labelling else "points"
        if path := self._ask("Export the points", f"{cloud.name}_{ending}", _POINT_KINDS):
            self.save_cloud(cloud, path)

    def save_cloud(self, cloud: Cloud, path: Path) -> None:
        self._write(path, lambda _: formats.save(cloud, path), whole=cloud)

    def mesh(self) -> None:
        layer, kinds = self._settled(), _kinds(*suffixes_for("mesh"))
        if layer and (path := self._ask("Export the surface", f"{layer.cloud.name}_mesh", kinds)):
            self._write(path, lambda _: formats.save(layer.cloud, path, mesh=True))

    def label_map(self) -> None:
        if (layer := self._settled()) is None:
            return
        cloud, grid = layer.as_listed, None
        masks = cloud.source.outline.masks.values() if cloud.source else ()
        if not any(mask.grid.header is not None for mask in masks):
            title, images = "Choose the image whose grid the label map should have", {"Images": formats.READ_SUFFIXES}
            if not (
                grid := next(iter(dialogs.files_to_open(self._stage, self._context.settings, title, images)), None)
            ):
                return
        if path := self._ask("Export a label map", f"{cloud.name}_labels", _kinds(*suffixes_for("voxels"))):
            self._write(path, lambda _: formats.save(cloud, path, grid=grid), whole=cloud)

    def measurements(self) -> None:
        layer = self._settled()
        if layer and (path := self._ask("Export the volumes", f"{layer.cloud.name}_volumes", {".csv": "CSV table"})):

            def write(progress: Progress) -> tuple[str, ...]:
                rows = measure(layer.as_listed, progress=progress)
                formats.save_table(COLUMNS, (list(row.cells().values()) for row in rows), path)
                return rows.notices

            self._write(path, write)

    def structures(self, suffix: str) -> None:
        """Into a new folder, so that no file of the user's can be replaced."""
        layer, title = self._settled(), "Choose where to make the folder of structures"
        if layer and (parent := dialogs.folder_to_use(self._stage, self._context.settings, title)):
            cloud, stem = layer.as_listed, dialogs.safe_name(f"{layer.cloud.name}_structures")
            folders = (parent / (stem if number == 1 else f"{stem}_{number}") for number in count(1))
            folder = next(each for each in folders if not each.exists())
            self._write(folder, lambda bar: formats.save_structures(cloud, folder, suffix, progress=bar).notices, cloud)

    def colour_table(self) -> None:
        layer, kinds = self._settled(), {".ctbl": "Colour table for 3D Slicer", ".csv": "The same for Slicer 5.10"}
        if layer and (path := self._ask("Export the colour table", f"{layer.cloud.name}_colours", kinds)):
            self._write(path, lambda _: formats.save_colour_table(layer.as_listed, path))

    def patch(self) -> None:
        cloud = self._patched_cloud()
        if path := self._ask("Export the patch's points", f"{cloud.name}_generated_patch", _POINT_KINDS):
            self._write(path, lambda _: formats.save(cloud.subset(cloud.is_generated), path))

    def patch_surface(self) -> None:
        cloud = self._patched_cloud()
        if path := self._ask("Export the patch's surface", f"{cloud.name}_generated_patch", {".stl": "STL surface"}):
            self.save_surface(cloud, path)

    def save_surface(self, cloud: Cloud, path: Path) -> None:
        def write(_: Progress) -> tuple[str, ...]:
            from ...core.convert.patches import patch_surface

            # A guessed frame in the header would make Slicer turn the patch away from the untagged bone.
            return formats.save_surface(*patch_surface(cloud), path, cloud.declared_frame)

        self._write(path, write)

    def screenshot(self) -> None:
        self._save_image("Save a screenshot", self._stage.screenshot())

    def figure(self) -> None:
        if options := ask_figure_options(self._stage, self._figure_options):
            self._figure_options = options
            with drawing_like(self._stage) as draw:
                image = painted(figure_on(self._stage), options, draw)
            self._save_image("Save a picture", image)

    def animation(self) -> None:
        """Of the order that the scan tool shows first."""
        tool, layer = self._stage.tool, self._document.active
        assert layer and isinstance(tool, ScansTool)
        if path := self._ask("Save the scan as an animation", layer.cloud.name, {".gif": "GIF animation"}):
            with drawing_like(self._stage) as draw:
                frames = scan_frames(figure_on(self._stage), tool.scans[0], FigureOptions(720, 720), draw)
            self._write(path, lambda _: save_frames(frames, path))

    def _save_image(self, title: str, image: QImage) -> None:
        layer = self._document.active

        if path := self._ask(title, layer.cloud.name if layer else "view", {".png": "PNG picture"}):
            self._write(path, lambda _: save_image(image, path))

    def _settled(self) -> Layer | None:
        """The chosen cloud, once the user has said whether a fill that is only previewed belongs to it."""
        tool = self._fill_tool
        if tool.has_preview:
            detail = "The fill on screen is only a preview."
            answer = dialogs.ask(self._stage, "Export with the fill?", detail, "Accept the fill", "Leave it out")
            if answer is None:
                return None
            if answer == "Accept the fill":
                tool.accept_shown()
        return self._document.active

    def _patched_cloud(self) -> Cloud:
        """A cloud whose generated points are the previewed fill, or failing that every accepted one."""
        tool, layer = self._fill_tool, self._document.active
        if tool.fill and tool.has_preview:
            return tool.fill.with_only_this_flagged()
        if layer is None or not layer.cloud.is_generated.any():
            raise MedPointsError("There is no patch yet. Press M, and click the part to fill.")
        return layer.cloud

    def _ask(self, title: str, stem: str, kinds: dict[str, str]) -> Path | None:
        return dialogs.file_to_save(self._stage, self._context.settings, title, stem, kinds)

    def _write(
        self, path: Path, write: Callable[[Progress], tuple[str, ...] | None], whole: Cloud | None = None
    ) -> None:
        def written(notices: tuple[str, ...] | None) -> None:
            if whole is not None:
                self._document.mark_saved([whole])
            self._context.tell(f"Saved {path}", *(notices or ()))

        self._context.writing.submit(Job(f"Saving {path.name}", write, written, cancellable=False))
