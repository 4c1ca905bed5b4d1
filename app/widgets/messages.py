"""Notices and errors, laid over the top of the view so that they block nothing and move nothing."""

from __future__ import annotations

from PyQt6.QtCore import QEvent, QObject, Qt, QTimer
from PyQt6.QtWidgets import QFrame, QToolButton, QVBoxLayout, QWidget

from .parts import label, row

_MOST = 3
_MOST_LETTERS = 700


class _Card(QFrame):
    def __init__(self, text: str, is_error: bool, messages: Messages) -> None:
        super().__init__()
        self.text, self.is_error = text, is_error
        self.setProperty("kind", "error" if is_error else "notice")
        words = label(text if len(text) <= _MOST_LETTERS else text[:_MOST_LETTERS] + "…")
        words.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
        words.setMinimumWidth(1)
        close = QToolButton()
        close.setText("×")
        close.setAutoRaise(True)
        close.setAccessibleName("Dismiss")
        close.clicked.connect(lambda: messages.dismiss(self))
        layout = row(words, close)
        layout.setContentsMargins(12, 6, 4, 6)
        self.setLayout(layout)
        if not is_error:
            timer = QTimer(self)
            timer.timeout.connect(close.click)
            timer.start(5000 + 60 * len(text))


class Messages(QWidget):
    """A notice goes after the time it takes to read; an error stays until it is dismissed."""

    def __init__(self, host: QWidget) -> None:
        super().__init__(host)
        self._host = host
        self.cards: list[_Card] = []
        self._column = QVBoxLayout(self)
        self._column.setContentsMargins(0, 0, 0, 0)
        self._column.setSpacing(4)
        host.installEventFilter(self)
        self.hide()

    def add(self, text: str, is_error: bool) -> None:
        repeats = [card for card in self.cards if card.text == text]
        if repeats and is_error:
            return  # an error in painting would otherwise cause a repaint, and itself, for ever
        self.dismiss(*repeats)
        if len(self.cards) == _MOST:
            self.dismiss(min(self.cards, key=lambda card: card.is_error))
        self.cards.append(_Card(text, is_error, self))
        self._column.addWidget(self.cards[-1])
        self.cards[-1].show()
        self._place()

    def dismiss(self, *cards: _Card) -> None:
        for card in cards:
            if card in self.cards:
                self.cards.remove(card)
                self._column.removeWidget(card)
                card.hide()
                card.deleteLater()
        self._place()

    def eventFilter(self, a0: QObject | None, a1: QEvent | None) -> bool:
        if a1 and a1.type() == QEvent.Type.Resize:
            self._place()
        return False

    def _place(self) -> None:
        width = min(560, self._host.width() - 24)
        self.setVisible(bool(self.cards))
        self.setGeometry(self._host.width() - width - 12, 12, width, max(self._column.heightForWidth(width), 0))
        self.raise_()
