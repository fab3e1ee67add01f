"""An algorithm running in the background, with a progress bar and Cancel in the message bar."""

from __future__ import annotations

import html
from collections.abc import Callable
from typing import Any

from qgis.core import (
    Qgis,
    QgsApplication,
    QgsMessageLog,
    QgsProcessingAlgRunnerTask,
    QgsProcessingContext,
    QgsProcessingFeedback,
    QgsProject,
)
from qgis.gui import QgsMessageBar
from qgis.PyQt import sip
from qgis.PyQt.QtCore import QTimer
from qgis.PyQt.QtWidgets import QProgressBar, QPushButton

from .branding import tr


def show(bar: QgsMessageBar, text: str, level: Qgis.MessageLevel) -> None:
    """The bar renders HTML, and the text may hold a file's or a layer's name. Errors stay until they are closed."""
    bar.pushMessage(
        "Rooftrace", html.escape(text, quote=False), level, 0 if level == Qgis.MessageLevel.Critical else 10
    )


class _Feedback(QgsProcessingFeedback):
    """Keeps the worker's messages for the main thread."""

    def __init__(self) -> None:
        super().__init__(False)
        self.errors: list[str] = []
        self.warnings: list[str] = []

    def reportError(self, error: str, fatalError: bool = False) -> None:
        self.errors.append(error.strip().splitlines()[-1].removeprefix("_core.QgsProcessingException: "))
        QgsMessageLog.logMessage(error, "Rooftrace", Qgis.MessageLevel.Critical)

    def pushWarning(self, warning: str) -> None:
        self.warnings.append(warning)

    def pushConsoleInfo(self, info: str) -> None:
        QgsMessageLog.logMessage(info, "Rooftrace", Qgis.MessageLevel.Info)


class Run:
    """Starts at once. `on_end` gets the results, or None after a failure or Cancel."""

    def __init__(
        self, bar: QgsMessageBar, title: str, algorithm: str, parameters: dict[str, Any],
        on_end: Callable[[dict[str, Any] | None], None],
    ) -> None:  # fmt: skip
        self._bar = bar
        self._on_end = on_end
        self._feedback = _Feedback()
        self._context = QgsProcessingContext()
        self._context.setProject(QgsProject.instance())
        found = QgsApplication.processingRegistry().algorithmById(algorithm)
        self._task = QgsProcessingAlgRunnerTask(found, parameters, self._context, self._feedback)

        self._message = bar.createMessage("Rooftrace", html.escape(title, quote=False))
        self._progress = QProgressBar()
        cancel = QPushButton(tr("Cancel"))
        cancel.setObjectName("rooftraceCancel")
        cancel.clicked.connect(self._feedback.cancel)
        self._message.layout().addWidget(self._progress)
        self._message.layout().addWidget(cancel)
        bar.pushWidget(self._message, Qgis.MessageLevel.Info, 0)

        self._task.progressChanged.connect(self._show_progress)
        self._task.executed.connect(self._end)
        if self._task.isCanceled():  # The algorithm refused its input, and such a task never reports its end.
            QTimer.singleShot(0, lambda: self._task.executed.emit(False, {}))
        else:
            QgsApplication.taskManager().addTask(self._task)

    def abandon(self) -> None:
        """Stop, and wait until the child process is gone."""
        self._task.executed.disconnect(self._end)
        self._task.cancel()
        if self._task.status() == self._task.TaskStatus.Running:
            self._task.waitForFinished(5000)
        self._remove_message()

    def _show_progress(self, percent: float) -> None:
        if not sip.isdeleted(self._progress):  # The user may have closed the message.
            self._progress.setValue(round(percent))

    def _remove_message(self) -> None:
        if not sip.isdeleted(self._message):
            self._bar.popWidget(self._message)

    def _end(self, succeeded: bool, results: dict[str, Any]) -> None:
        self._remove_message()
        self._on_end(results if succeeded and not self._feedback.isCanceled() else None)
        for warning in self._feedback.warnings:
            show(self._bar, warning, Qgis.MessageLevel.Warning)
        if self._feedback.errors:
            show(self._bar, self._feedback.errors[0], Qgis.MessageLevel.Critical)
