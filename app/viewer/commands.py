"""Every command, declared once with its title, keys and condition. Menus, toolbar and help are made from these."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from PyQt6.QtGui import QKeySequence

from ..widgets.export_form import Content, ExportChoice, Extent
from . import help as help_pages
from .workbench import Workbench

_Key = QKeySequence.StandardKey
_RESIZE_STEP = 1.15
_SIDES = {"A": "Anterior", "P": "Posterior", "L": "Left", "R": "Right", "S": "Superior", "I": "Inferior"}
_TOOLS = {
    "inspect": ("Inspect", "V", "cursor-default-outline"),
    "fill": ("Fill", "M", "circle-opacity"),
    "implant": ("Implant", "P", "puzzle-outline"),
    "repair": ("Repair", "G", "auto-fix"),
    "piece": ("Piece", "W", "format-color-fill"),
    "brush": ("Brush", "B", "brush"),
    "paint": ("Paint", "E", "pencil-circle-outline"),
    "lasso": ("Lasso", "L", "lasso"),
    "ruler": ("Ruler", "R", "ruler"),
    "register": ("Register", "J", "set-center"),
    "teach": ("Teach", "Y", "school-outline"),
    "scans": ("Orders", "O", "vector-polyline"),
    "hierarchy": ("Hierarchy", "H", "graph-outline"),
    "compare": ("Compare", "K", "compare"),
}


@dataclass(frozen=True)
class Command:
    """`short` is its title on the toolbar. One with `checked` is a switch, which is on when that says so."""

    title: str
    run: Callable[[], object]
    keys: tuple[str | QKeySequence.StandardKey, ...] = ()
    enabled: Callable[[], object] = lambda: True
    icon: str = ""
    short: str = ""
    checked: Callable[[], bool] | None = None


def commands_of(window: Workbench) -> dict[str, Command]:
    document, files, exports, stage = window.context.document, window.files, window.exports, window.stage
    corrections, repairs = window.structures.corrections, window.repair_tool

    def any_cloud() -> bool:
        return document.active is not None

    def having(field: str) -> Callable[[], bool]:
        return lambda: document.active is not None and getattr(document.active.cloud, field) is not None

    def export(content: Content, extent: Extent = Extent.WHOLE) -> Callable[[], None]:
        return partial(exports.export, ExportChoice(content, extent))

    def any_listed() -> bool:
        return document.active is not None and document.active.labelling is not None

    def tool(name: str, short: str, key: str, icon: str) -> Command:
        chosen = window.tools[name]
        enabled = (lambda: window.slices.layer) if chosen.slice_brush_mm else any_cloud
        return Command(
            chosen.title, partial(window.use_tool, name), (key,), enabled, icon, short, lambda: stage.tool is chosen
        )

    def side(number: int, letter: str) -> Command:
        return Command(_SIDES[letter], partial(stage.face, letter), (str(number),), any_cloud)

    def theme(name: str) -> Command:
        return Command(f"{name.title()} theme", partial(window.set_theme, name), checked=lambda: window.theme == name)

    def segment_by(way: str, title: str) -> Command:
        context = window.context
        return Command(
            title,
            partial(setattr, context, "segment_by", way),
            enabled=lambda: context.chosen_weights["segment"] is None,
            checked=lambda: context.segment_by == way,
        )

    return {
        "open": Command("Open…", files.choose_files, (_Key.Open,), icon="folder-open-outline", short="Open"),
        "open_folder": Command("Open a folder…", files.choose_folder, ("Ctrl+Shift+O",)),
        "open_threshold": Command("Open an image at a threshold…", files.choose_image),
        "open_cases": Command("Review a folder of cases…", files.choose_cases),
        "next_case": Command("Next case", partial(window.cohort.step, 1), ("PgDown",), window.cases_dock.isVisible),
        "previous_case": Command(
            "Previous case", partial(window.cohort.step, -1), ("PgUp",), window.cases_dock.isVisible
        ),
        "close_cases": Command("Close the list of cases", window.cohort.close, (), window.cases_dock.isVisible),
        "rename_cloud": Command("Rename the cloud…", corrections.rename_cloud, (), any_cloud),
        "open_sample": Command("Open the sample", files.open_sample),
        "close_cloud": Command("Close the cloud", files.close_cloud, ("Ctrl+W",), any_cloud),
        "save": Command("Save the workspace", files.save_workspace, (_Key.Save,), any_cloud),
        "save_as": Command(
            "Save the workspace as…", partial(files.save_workspace, rename=True), ("Ctrl+Shift+S",), any_cloud
        ),
        "quit": Command("Quit", window.close, (_Key.Quit, "Ctrl+Q")),
        "export": Command("Export…", exports.choose, ("Ctrl+Shift+E",), any_cloud, "export-variant", "Export"),
        "export_label_map": Command("Export a label map…", export(Content.LABEL_MAP), ("Ctrl+L",), any_cloud),
        "export_points": Command("Export the points…", export(Content.POINTS), ("Ctrl+E",), any_cloud),
        "export_patch": Command("Export the patch as points…", export(Content.POINTS, Extent.GENERATED)),
        "export_patch_surface": Command("Export the patch as a surface…", export(Content.SURFACE, Extent.GENERATED)),
        "screenshot": Command("Save a screenshot…", exports.screenshot, ("Ctrl+P",), any_cloud),
        "animation": Command("Save the scan as an animation…", exports.animation),
        "figure": Command("Save a picture…", exports.figure, ("Ctrl+Shift+P",), any_cloud),
        "undo": Command("Undo", document.undo, (_Key.Undo,), lambda: document.undo_title, "undo", "Undo"),
        "redo": Command(
            "Redo", document.redo, (_Key.Redo, "Ctrl+Shift+Z", "Ctrl+Y"), lambda: document.redo_title, "redo", "Redo"
        ),
        "isolate": Command("Isolate the chosen structures", window.structures.isolate, ("/",), any_listed),
        "hide": Command("Hide the chosen structures", window.structures.hide_chosen, ("X",), any_listed),
        "show_all": Command("Show all structures", window.structures.show_all, ("A",), any_listed),
        "rename": Command("Rename, merge or renumber…", window.structures.rename, ("F2",), any_listed),
        "swap_names": Command("Swap the two chosen names", window.structures.swap_names, (), any_listed),
        "swap_sides": Command("Swap every left and right", corrections.swap_sides, (), any_listed),
        "remove_islands": Command("Remove small islands", corrections.remove_islands, ("Shift+W",), any_listed),
        "next_doubtful": Command("Next doubtful region", corrections.next_doubtful, ("N",), having("confidence")),
        "search": Command("Search the structures", window.search_structures, (_Key.Find,), any_listed),
        "identify": Command("Identify", window.identify, ("I",), any_cloud, "tag-search-outline", "Identify"),
        "segment": Command("Segment", window.models.segment, ("S",), any_cloud, "palette-outline", "Segment"),
        "by_structure": segment_by("structure", "By structure: rib_left_7"),
        "by_class": segment_by("class", "By class: rib"),
        "find_holes": Command("Find and fill holes", window.find_holes, ("Shift+M",), any_cloud),
        "open_weights": Command("Open a weights file…", window.models.choose_weights_file),
        **{name: tool(name, *details) for name, details in _TOOLS.items()},
        "smaller": Command("Smaller mask or brush", lambda: stage.tool.scale_by(1 / _RESIZE_STEP), ("[",)),
        "larger": Command("Larger mask or brush", lambda: stage.tool.scale_by(_RESIZE_STEP), ("]",)),
        "accept": Command("Accept the fill or the remedy, or play the scan", window.accept, ("Return", "Enter")),
        "refuse": Command("Refuse the remedy", repairs.refuse, ("Del", "Backspace"), lambda: repairs.finding),
        "accept_all": Command(
            "Accept all remedies", repairs.accept_all, ("Shift+Return", "Shift+Enter"), repairs.all_button.isEnabled
        ),
        "escape": Command("Leave the tool, or cancel the job", window.escape, ("Esc",)),
        "fit": Command("Fit the view", stage.fit, ("F",), any_cloud, "fit-to-screen-outline", "Fit"),
        **{f"face_{letter}": side(number, letter) for number, letter in enumerate(_SIDES, 1)},
        "clip": Command(
            "Clipping plane",
            window.clip_bar.toggle,
            ("C",),
            any_cloud,
            "box-cutter",
            "Clip",
            lambda: window.clip_bar.on,
        ),
        "points": Command(
            "Points in place of surfaces",
            window.clouds.toggle_points,
            ("D",),
            lambda: any(layer.surface for layer in document.layers),
            "dots-hexagon",
            "Points",
            lambda: window.clouds.shows_points,
        ),
        "slices": Command(
            "Slices",
            window.slices.toggle,
            ("T",),
            lambda: window.slices.layer,
            checked=lambda: window.slices.wanted,
        ),
        "shading": Command(
            "Depth shading", lambda: stage.set_view(shading=not stage.view.shading), checked=lambda: stage.view.shading
        ),
        "every_point": Command(
            "Draw every point, however slow",
            lambda: stage.set_view(every_point=not stage.view.every_point),
            checked=lambda: stage.view.every_point,
        ),
        "dark": theme("dark"),
        "light": theme("light"),
        "reset_layout": Command("Reset the layout", window.reset_layout),
        "manual": Command("Manual", partial(help_pages.show_manual, window), enabled=help_pages.MANUAL.exists),
        "shortcuts": Command("Keys and mouse", partial(help_pages.show_shortcuts, window), ("F1", "?")),
        "log": Command("Show log", partial(help_pages.show_log, window, window.folders.log)),
        "about": Command("About MedPoints", partial(help_pages.show_about, window)),
    }


# "|" is a separator, and a name in capitals is a submenu that `menus.py` fills as it opens.
MENUS = {
    "&File": (
        "open open_folder open_threshold RECENT open_sample rename_cloud close_cloud "
        "| open_cases next_case previous_case close_cases | save save_as | quit"
    ),
    "&Edit": "undo redo | isolate hide show_all search | next_doubtful rename swap_names swap_sides remove_islands",
    "&View": (
        "fit face_A face_P face_L face_R face_S face_I "
        "| points slices clip shading every_point | dark light | PANELS reset_layout"
    ),
    "&Tools": f"{' '.join(_TOOLS)} | smaller larger accept refuse accept_all escape",
    "&Models": "identify segment find_holes | by_structure by_class | teach open_weights WEIGHTS | DEVICE",
    "E&xport": "export export_label_map export_points | figure screenshot",
    "&Help": "manual shortcuts log about",
}
TOOLBAR = (
    "open export | undo redo | identify segment repair | inspect piece brush lasso paint ruler | fill implant "
    "| scans hierarchy compare | points clip fit"
)
