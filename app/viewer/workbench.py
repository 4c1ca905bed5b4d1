"""The parts of the main window, put together. Commands act on this, and know nothing of the menus that run them."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

from PyQt6.QtCore import QSettings, Qt, pyqtSignal
from PyQt6.QtGui import QDragEnterEvent, QDropEvent
from PyQt6.QtWidgets import (
    QAbstractSpinBox,
    QComboBox,
    QDockWidget,
    QFrame,
    QLineEdit,
    QMainWindow,
    QScrollArea,
    QSizePolicy,
    QSplitter,
    QWidget,
)

from ..document.workspace import Workspace
from ..scene.camera import Camera
from ..scene.picking import Hit
from ..widgets.clip_bar import ClipBar
from ..widgets.clouds_panel import CloudsPanel
from ..widgets.context import Context
from ..widgets.identify_panel import IdentifyPanel
from ..widgets.messages import Messages
from ..widgets.parts import column
from ..widgets.slices import Slices
from ..widgets.stage import Stage
from ..widgets.status_bar import StatusBar
from ..widgets.structures_panel import StructuresPanel
from ..widgets.theme import THEMES, Theme, apply_theme, style_sheet
from ..widgets.tools.compare import CompareTool
from ..widgets.tools.fill import FillTool
from ..widgets.tools.hierarchy import HierarchyTool
from ..widgets.tools.implant import ImplantTool
from ..widgets.tools.inspect import InspectTool
from ..widgets.tools.paint import PaintTool
from ..widgets.tools.register import RegisterTool
from ..widgets.tools.relabel import BrushTool, LassoTool, PieceTool
from ..widgets.tools.repair import RepairTool
from ..widgets.tools.ruler import RulerTool
from ..widgets.tools.scans import ScansTool
from ..widgets.tools.teach import TeachTool
from ..widgets.tools.tool import Tool
from .cohort import Cohort
from .exports import Exports
from .files import Files
from .finishing import Finishing
from .folders import Folders
from .models import Models
from .recovery import Recovery

_Area = Qt.DockWidgetArea
_RESUMED_TOOLS = ("ruler", "implant")
"""Those whose work a workspace keeps, which shows only while they are in hand."""


class Workbench(QMainWindow):
    conditions_changed = pyqtSignal()
    """Something that a command's being enabled or checked depends on."""
    theme_changed = pyqtSignal(Theme)
    command_asked = pyqtSignal(str)

    def __init__(self, folders: Folders) -> None:
        super().__init__()
        self.folders = folders
        context = self.context = Context(QSettings(str(folders.settings), QSettings.Format.IniFormat, self), self)
        stage = self.stage = Stage(context)
        self.inspect_tool, self.fill_tool = InspectTool(context, stage), FillTool(context, stage)
        self.repair_tool = RepairTool(context, stage)
        self.tools: dict[str, Tool] = {
            "inspect": self.inspect_tool,
            "fill": self.fill_tool,
            "implant": ImplantTool(context, stage),
            "repair": self.repair_tool,
            "piece": PieceTool(context, stage),
            "brush": BrushTool(context, stage),
            "paint": PaintTool(context, stage),
            "lasso": LassoTool(context, stage),
            "ruler": RulerTool(context, stage),
            "register": RegisterTool(context, stage),
            "teach": TeachTool(context, stage),
            "scans": (scans := ScansTool(context, stage)),
            "hierarchy": HierarchyTool(context, stage),
            "compare": CompareTool(context, stage),
        }
        scans.asked.connect(self.command_asked)
        stage.use(self.inspect_tool)
        self.clouds, self.structures = CloudsPanel(context, stage), StructuresPanel(context, stage)
        self.identified, self.clip_bar, self.status = (
            IdentifyPanel(context),
            ClipBar(context, stage),
            StatusBar(context),
        )
        self.models, self.exports = Models(context, stage, self.status), Exports(context, stage, self.fill_tool)
        self.files = Files(context, stage, self, self.models)
        self._finishing = Finishing(context, stage)
        self.recovery = Recovery(context, self.files, self, folders.recovery)
        self.slices, self.cohort = Slices(context, stage), Cohort(context, stage, self.files, self.repair_tool)
        self.messages = Messages(self._lay_out())
        self._connect()

    def use_tool(self, name: str) -> None:
        tool = self.tools[name]
        if tool is not self.stage.tool:
            self.stage.tool.leave()
            self.stage.use(tool)
            self._tool_dock.show()
        for each in self.tools.values():
            each.setVisible(each is tool)
        self._tool_dock.setWindowTitle(tool.title)
        if self.cases_dock.isVisible():
            self._fit_tool_dock()
        self.stage.setFocus()
        self.conditions_changed.emit()

    def kept_in(self, workspace: Workspace) -> Workspace:
        keys, stage = [layer.key for layer in workspace.layers], self.stage
        view = {
            "camera": stage.view.camera.to_json(),
            "clip": self.clip_bar.to_json(),
            "slices": self.slices.to_json(),
            "tool": next(name for name, tool in self.tools.items() if tool is stage.tool),
            "tools": {name: tool.to_json(keys) for name, tool in self.tools.items()},
        }
        return replace(workspace, view=view, cases=self.cohort.case_list(keys))

    def restore(self, workspace: Workspace) -> None:
        view = workspace.view
        self.clip_bar.restore(view.get("clip"))
        if view:  # a case of the list has none, and leaves the list as it is
            self.cohort.restore(workspace.cases)
        if view.get("tool") in _RESUMED_TOOLS:
            self.use_tool(view["tool"])
        for name, tool in self.tools.items():
            tool.restore(view.get("tools", {}).get(name))
        if slices := view.get("slices"):
            self.slices.restore(slices)
        self.follow_document()
        if camera := view.get("camera"):
            self.stage.set_view(camera=Camera.from_json(camera))

    def identify(self) -> None:
        self._tool_dock.show()
        self.identified.identify()

    def find_holes(self) -> None:
        self.use_tool("fill")
        self.fill_tool.find_holes()

    def search_structures(self) -> None:
        self.docks[1].show()
        self.structures.search.setFocus()
        self.structures.search.selectAll()

    def accept(self) -> None:
        if not self._finish_typing():
            self.stage.tool.accept()

    def escape(self) -> None:
        if self._finish_typing():
            return
        if self.stage.tool is self.inspect_tool:
            self.status.cancel_jobs()
            self.stage.point_at(None)
            self.messages.dismiss(*self.messages.cards)
        self.use_tool("inspect")

    def set_theme(self, name: str) -> None:
        self.theme = name
        theme = self.stage.theme = THEMES[name]
        apply_theme(theme)
        self.setStyleSheet(style_sheet(theme))
        self.theme_changed.emit(theme)
        self.stage.set_view()

    def reset_layout(self) -> None:
        for dock, area in zip(self.docks, (_Area.LeftDockWidgetArea,) * 2 + (_Area.RightDockWidgetArea,), strict=True):
            dock.setFloating(False)
            self.addDockWidget(area, dock)
            dock.show()
        self.addDockWidget(_Area.RightDockWidgetArea, self.cases_dock)
        self.cases_dock.setVisible(bool(self.cohort.panel.cases))
        letter = self.fontMetrics().averageCharWidth()
        self.resizeDocks(self.docks, [58 * letter, 58 * letter, 50 * letter], Qt.Orientation.Horizontal)

    def dragEnterEvent(self, a0: QDragEnterEvent | None) -> None:
        if a0 and _dropped_paths(a0):
            a0.acceptProposedAction()

    def dropEvent(self, a0: QDropEvent | None) -> None:
        if a0:
            # As a copy, whatever keys are held: after a move, the file manager would delete the files.
            a0.setDropAction(Qt.DropAction.CopyAction)
            a0.accept()
            self.files.open(_dropped_paths(a0))

    def _lay_out(self) -> QWidget:
        middle, tools = QWidget(), QWidget()
        views = QSplitter(Qt.Orientation.Vertical)
        views.setChildrenCollapsible(False)
        views.addWidget(self.stage)
        views.addWidget(self.slices)
        views.setSizes([6200, 3800])
        layout = column(middle, views, self.clip_bar, margin=0)
        layout.setSpacing(0)
        layout.setStretchFactor(views, 1)
        self.setCentralWidget(middle)
        self.setStatusBar(self.status)
        column(tools, *self.tools.values(), self.identified, margin=0).addStretch()
        scroller = QScrollArea()
        scroller.setWidget(tools)
        scroller.setWidgetResizable(True)
        scroller.setFrameShape(QFrame.Shape.NoFrame)
        self.clouds.setSizePolicy(QSizePolicy.Policy.Preferred, QSizePolicy.Policy.Fixed)
        panels = {"Clouds": self.clouds, "Structures": self.structures, "Tool": scroller}
        self.docks = [self._dock(title, panel) for title, panel in panels.items()]
        self.cases_dock = self._dock("Cases", self.cohort.panel)
        self._tool_dock = self.docks[2]
        self.setAcceptDrops(True)
        return middle

    def _dock(self, title: str, panel: QWidget) -> QDockWidget:
        dock = QDockWidget(title, self)
        dock.setObjectName(title)
        dock.setWidget(panel)
        dock.setFeatures(dock.features() & ~QDockWidget.DockWidgetFeature.DockWidgetFloatable)
        return dock

    def _show_cases(self) -> None:
        self.cases_dock.setVisible(bool(self.cohort.panel.cases))
        self._fit_tool_dock()

    def _fit_tool_dock(self) -> None:
        """Beside a list of cases, the findings need the room that the Inspect panel would leave empty."""
        self._tool_dock.setVisible(self.stage.tool is not self.inspect_tool or not self.cohort.panel.cases)
        share = 400 if self.stage.tool is self.repair_tool else 1000
        self.resizeDocks([self._tool_dock, self.cases_dock], [share, 1400], Qt.Orientation.Vertical)

    def _connect(self) -> None:
        self.context.models_changed.connect(self.conditions_changed)
        self.cases_dock.visibilityChanged.connect(self.conditions_changed)
        self.cohort.listed.connect(self._show_cases)
        self.cohort.review_asked.connect(lambda: self.use_tool("repair"))
        self.repair_tool.progressed.connect(self.conditions_changed)
        self.context.changed.connect(self.follow_document)
        self.context.reading.changed.connect(self.follow_document)
        self.context.told.connect(self.messages.add)
        self.stage.hovered.connect(self.status.show_point)
        self.inspect_tool.asked.connect(self.command_asked)
        self.inspect_tool.fill_asked.connect(self._fill_at)
        self.structures.asked.connect(self.command_asked)
        self.fill_tool.asked.connect(self.command_asked)
        self.fill_tool.previewed.connect(self.conditions_changed)

    def _fill_at(self, hit: Hit) -> None:
        self.use_tool("fill")
        self.fill_tool.place(hit)

    def _finish_typing(self) -> bool:
        """Enter and Esc in a field end the typing, and must not also accept a fill or leave the tool."""
        widget = self.focusWidget()
        typing = isinstance(widget, QLineEdit | QAbstractSpinBox) or (
            isinstance(widget, QComboBox) and widget.isEditable()
        )
        if typing:
            self.stage.setFocus()
        return typing

    def follow_document(self) -> None:
        document, path = self.context.document, self.files.workspace_path
        name = path.stem if path else document.active.cloud.name if document.active else ""
        self.setWindowTitle(f"{name}[*] — MedPoints" if name else "MedPoints[*]")
        self.setWindowModified(bool(document.unsaved))
        invitation = "Drop a CT, a label map, a mesh, a point cloud or a folder here"
        self.stage.invitation = "Opening…" if any(job.title for job in self.context.reading.jobs) else invitation
        self.stage.refresh_cursor()
        self.conditions_changed.emit()


def _dropped_paths(event: QDropEvent) -> list[Path]:
    data = event.mimeData()
    return [Path(url.toLocalFile()) for url in data.urls() if url.isLocalFile()] if data else []
