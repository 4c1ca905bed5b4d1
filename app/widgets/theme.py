"""The light and dark themes."""

from __future__ import annotations

from dataclasses import dataclass

from PyQt6.QtGui import QColor, QPalette
from PyQt6.QtWidgets import QApplication

ACCENT = "#2478d4"


@dataclass(frozen=True)
class Theme:
    window: str
    base: str
    button: str
    line: str
    text: str
    faint: str
    view_top: str
    view_bottom: str


THEMES = {
    "dark": Theme("#262a32", "#1c1f26", "#363c47", "#414855", "#e6e9ee", "#9ba3b0", "#262c38", "#101318"),
    "light": Theme("#f1f3f6", "#ffffff", "#fbfcfd", "#c9ced6", "#1d222a", "#5e6775", "#e9eef5", "#b9c3d2"),
}


def apply_theme(theme: Theme) -> None:
    application = QApplication.instance()
    assert isinstance(application, QApplication)
    role = QPalette.ColorRole
    palette = QPalette(QColor(theme.button), QColor(theme.window))
    for colour, roles in (
        (theme.base, (role.Base, role.ToolTipBase)),
        (theme.window, (role.AlternateBase,)),
        (theme.text, (role.Text, role.WindowText, role.ButtonText, role.ToolTipText)),
        (theme.faint, (role.PlaceholderText,)),
        (theme.line, (role.Mid,)),
        (ACCENT, (role.Highlight, role.Link, role.Accent)),
        ("white", (role.HighlightedText,)),
    ):
        for each in roles:
            palette.setColor(each, QColor(colour))
    for each in (role.Text, role.WindowText, role.ButtonText):
        palette.setColor(QPalette.ColorGroup.Disabled, each, QColor(theme.faint).darker(125))
    # Fusion is the one style that obeys a palette on every platform.
    application.setStyle("Fusion")
    application.setPalette(palette)


def style_sheet(theme: Theme) -> str:
    return f"""
        QToolBar {{ border: 0; border-bottom: 1px solid {theme.line}; padding: 3px; spacing: 1px; }}
        QToolBar QToolButton {{ border: 0; border-radius: 5px; padding: 4px 5px; }}
        QToolBar QToolButton:hover {{ background: {theme.line}; }}
        QToolBar QToolButton:checked {{ background: rgba(36, 120, 212, 110); }}
        QToolBar::separator {{ background: {theme.line}; width: 1px; margin: 6px; }}
        QDockWidget {{ font-weight: 600; }}
        QDockWidget::title {{ padding: 7px 9px 3px; }}
        QStatusBar {{ border-top: 1px solid {theme.line}; }}
        QStatusBar::item {{ border: 0; }}
        QCheckBox::indicator:unchecked, QAbstractItemView::indicator:unchecked {{
            width: 11px; height: 11px; border: 1px solid {theme.faint}; border-radius: 2px; background: {theme.base};
        }}
        QLabel[kind="hint"] {{ color: {theme.faint}; }}
        QLabel[kind="heading"] {{ font-weight: 600; padding-top: 8px; qproperty-indent: 0; }}
        QPushButton[kind="main"] {{ background: {ACCENT}; color: white; border: 0; border-radius: 4px; padding: 6px; }}
        QPushButton[kind="main"]:disabled {{ background: {theme.line}; color: {theme.faint}; }}
        QFrame[kind="notice"], QFrame[kind="error"] {{
            background: {theme.window}; border: 1px solid {theme.line}; border-left: 4px solid {ACCENT};
        }}
        QFrame[kind="error"] {{ border-left-color: #e5484d; }}
    """
