"""A line at the top of the panel for what the library logs as a warning, such as that a model folder was upgraded."""

from __future__ import annotations

import logging

import qt

from .section import DOUBTFUL, show_text

_LOGGERS = ("KneeLandmarksLib", "KneeLandmarksSlicer")


class Notices(logging.Handler):
    """Slicer's own log is out of sight, and these warnings tell of results that change. Each stays until it is read."""

    def __init__(self) -> None:
        super().__init__(logging.WARNING)
        self._texts: list[str] = []
        self.widget, self.label, self.button = qt.QWidget(), qt.QLabel(), qt.QPushButton("OK")
        self.label.setTextFormat(qt.Qt.PlainText)
        self.label.setWordWrap(True)
        self.label.setSizePolicy(qt.QSizePolicy.Ignored, qt.QSizePolicy.Preferred)
        self.button.clicked.connect(self._on_read)
        self._layout = qt.QHBoxLayout(self.widget)
        self._layout.addWidget(self.label, 1)
        self._layout.addWidget(self.button)
        self._on_read()
        for name in _LOGGERS:
            logging.getLogger(name).addHandler(self)

    def emit(self, record: logging.LogRecord) -> None:
        """Show a warning below those that are still unread."""
        self._show([*self._texts, record.getMessage()])

    def stop(self) -> None:
        """Take no more warnings."""
        for name in _LOGGERS:
            logging.getLogger(name).removeHandler(self)

    def _on_read(self, *_: object) -> None:
        self._show([])

    def _show(self, texts: list[str]) -> None:
        self._texts = list(dict.fromkeys(texts))
        show_text(self.label, "\n".join(self._texts), DOUBTFUL)
        self.widget.setVisible(bool(texts))
