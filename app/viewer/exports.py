"""Everything under Export. Each covers all of a cloud's points, whatever is hidden or thinned on screen."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from itertools import count
from pathlib import Path

from PyQt6.QtGui import QImage

from ...core import formats
from ...core.analysis.measurements import COLUMNS, measure
from ...core.data.cloud import Cloud
from ...core.errors import MedPointsError
from ...core.progress import Progress
from ..document.layer import Layer
from ..widgets import dialogs
from ..widgets.context import Context
from ..widgets.export_form import KINDS, Content, ExportChoice, Extent, ask_export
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

_ENDINGS = {
    Content.LABEL_MAP: "labels",
    Content.SURFACE: "mesh",
    Content.VOLUMES: "volumes",
    Content.COLOURS: "colours",
}


class Exports:
    def __init__(self, context: Context, stage: Stage, fill_tool: FillTool) -> None:
        self._context, self._document, self._stage, self._fill_tool = context, context.document, stage, fill_tool
        self._figure_options = FigureOptions()
        self._last: ExportChoice | None = None

    @property
    def has_patch(self) -> bool:
        layer = self._document.active
        return self._fill_tool.has_preview or bool(layer and layer.cloud.is_generated.any())

    def choose(self) -> None:
        if (layer := self._document.active) is None:
            return
        usual = (
            Content.LABEL_MAP if layer.cloud.label_map else Content.SURFACE if layer.cloud.source else Content.POINTS
        )
        last, has_labels = self._last or ExportChoice(usual), bool(layer.as_listed.labelling)
        if choice := ask_export(self._stage, last, has_labels=has_labels, has_fill=self.has_patch):
            self._last = choice
            self.export(choice)

    def export(self, choice: ExportChoice) -> None:
        content, grid = choice.content, None
        kinds = dict(sorted(KINDS[content].items(), key=lambda kind: kind[0] != choice.suffix))
        if choice.extent is Extent.GENERATED:
            self._patch(content, kinds)
            return
        if (layer := self._settled()) is None:
            return
        cloud, listed = layer.cloud, layer.as_listed
        if content is Content.LABEL_MAP and not (listed.label_map and listed.label_map.grid):
            title, images = "Choose the image whose grid the label map should have", {"Images": formats.READ_SUFFIXES}
            if not (
                grid := next(iter(dialogs.files_to_open(self._stage, self._context.settings, title, images)), None)
            ):
                return
        if choice.extent is Extent.EACH:
            self._structures(listed, choice, grid)
            return
        state = "completed" if cloud.is_generated.any() else "labelled" if cloud.labelling else "points"
        if (
            path := self._ask(f"Export {content.value}", f"{cloud.name}_{_ENDINGS.get(content, state)}", kinds)
        ) is None:
            return
        match content:
            case Content.POINTS:
                self.save_cloud(cloud, path)
            case Content.SURFACE:
                self._write(path, lambda _: formats.save(listed, path, mesh=True))
            case Content.LABEL_MAP:
                self._write(path, lambda _: formats.save(listed, path, grid=grid), whole=listed)
            case Content.VOLUMES:
                self._write(path, partial(_save_volumes, listed, path))
            case Content.COLOURS:
                self._write(path, lambda _: formats.save_colour_table(listed, path))

    def save_cloud(self, cloud: Cloud, path: Path) -> None:
        self._write(path, lambda _: formats.save(cloud, path), whole=cloud)

    def _structures(self, cloud: Cloud, choice: ExportChoice, grid: Path | None) -> None:
        """Into a new folder, so that no file of the user's can be replaced."""
        title, mesh = "Choose where to make the folder of structures", choice.content is Content.SURFACE
        if parent := dialogs.folder_to_use(self._stage, self._context.settings, title):
            stem = dialogs.safe_name(f"{cloud.name}_structures")
            folders = (parent / (stem if number == 1 else f"{stem}_{number}") for number in count(1))
            folder = next(each for each in folders if not each.exists())
            write = partial(formats.save_structures, cloud, folder, choice.suffix, mesh=mesh, grid=grid)
            self._write(folder, lambda progress: write(progress=progress).notices, cloud)

    def _patch(self, content: Content, kinds: dict[str, str]) -> None:
        cloud, is_surface = self._patched_cloud(), content is Content.SURFACE
        kinds = {".stl": kinds[".stl"]} if is_surface else kinds
        if path := self._ask(f"Export {content.value} of the patch", f"{cloud.name}_generated_patch", kinds):
            if is_surface:
                self.save_surface(cloud, path)
            else:
                self._write(path, lambda _: formats.save(cloud.without_source().subset(cloud.is_generated), path))

    def save_surface(self, cloud: Cloud, path: Path) -> None:
        def write(_: Progress) -> tuple[str, ...]:
            from ...core.convert.patches import patch_surface

            # A guessed frame in the header would make Slicer turn the patch away from the untagged bone.
            return formats.save_surface(*patch_surface(cloud), path, cloud.space.declared_frame)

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


def _save_volumes(cloud: Cloud, path: Path, progress: Progress) -> tuple[str, ...]:
    rows = measure(cloud, progress=progress)
    formats.save_table(COLUMNS, (list(row.cells().values()) for row in rows), path)
    return rows.notices
