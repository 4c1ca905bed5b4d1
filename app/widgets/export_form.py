"""Asking what is to be exported."""

from __future__ import annotations

from dataclasses import dataclass
from enum import Enum

from PyQt6.QtWidgets import QWidget

from ...core.formats.registry import BY_SUFFIX, suffixes_for
from . import dialogs
from .parts import Choice, form


class Content(Enum):
    LABEL_MAP = "a label map"
    SURFACE = "the surface"
    POINTS = "the points"
    VOLUMES = "a table of volumes"
    COLOURS = "a colour table for 3D Slicer"


class Extent(Enum):
    WHOLE = "everything, in one file"
    EACH = "each structure in a file of its own"
    GENERATED = "only what was generated"


def _kinds(*suffixes: str) -> dict[str, str]:
    return {suffix: f"{suffix[1:].upper()} {BY_SUFFIX[suffix].purpose}" for suffix in suffixes}


KINDS = {
    Content.LABEL_MAP: _kinds(*suffixes_for("voxels")),
    Content.SURFACE: _kinds(*dict.fromkeys((".stl", *suffixes_for("mesh")))),
    Content.POINTS: _kinds(*suffixes_for("points")),
    Content.VOLUMES: {".csv": "CSV table"},
    Content.COLOURS: {".ctbl": "Colour table for 3D Slicer", ".csv": "The same for Slicer 5.10"},
}
"""The formats of each, by their suffixes."""


@dataclass(frozen=True)
class ExportChoice:
    content: Content
    extent: Extent = Extent.WHOLE
    suffix: str = ""


def ask_export(parent: QWidget, last: ExportChoice, *, has_labels: bool, has_fill: bool) -> ExportChoice | None:
    def follow() -> None:
        offered = {
            Extent.WHOLE: True,
            Extent.EACH: has_labels and content.value in (Content.LABEL_MAP, Content.SURFACE, Content.POINTS),
            Extent.GENERATED: has_fill and content.value in (Content.SURFACE, Content.POINTS),
        }
        extent.offer(
            {each: each.value for each, is_offered in offered.items() if is_offered}, extent.value or last.extent
        )
        extent.setEnabled(extent.count() > 1)
        is_patch = (content.value, extent.value) == (Content.SURFACE, Extent.GENERATED)
        suffix.offer(_kinds(".stl") if is_patch else KINDS[content.value], suffix.value or last.suffix)

    content = Choice(follow, {each: each.value for each in Content if has_labels or each is not Content.COLOURS})
    extent, suffix = Choice(follow), Choice(lambda: None)
    extent.setMinimumContentsLength(32)
    content.select(last.content)
    follow()
    if not dialogs.ask_form(parent, "Export", form({"Export": content, "Of": extent, "Format": suffix})):
        return None
    return ExportChoice(content.value, extent.value, suffix.value)
