"""An algorithm running in the background, with progress, time remaining and Cancel in the message bar."""

from __future__ import annotations

import html
import time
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
from qgis.PyQt.QtCore import QObject, QTimer, pyqtSignal
from qgis.PyQt.QtWidgets import QProgressBar, QPushButton

from ..branding import tr

Results = dict[str, Any]


def show(bar: QgsMessageBar, text: str, level: Qgis.MessageLevel) -> None:
    """The bar renders HTML, and the text may hold a file's or a layer's name. Errors stay until they are closed."""
    bar.pushMessage(
        "Rooftrace", html.escape(text, quote=False), level, 0 if level == Qgis.MessageLevel.Critical else 10
    )


class _Feedback(QgsProcessingFeedback):
    """Keeps the worker's messages for the main thread."""

    found = pyqtSignal(str, str)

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


class Task(QObject):
    """Starts at once, and shows nothing without a title. `on_end` gets the results, or None if there are none."""

    progressed = pyqtSignal(str)

    def __init__(
        self,
        bar: QgsMessageBar,
        title: str,
        algorithm: str,
        parameters: Results,
        on_end: Callable[[Results | None], None],
    ) -> None:
        super().__init__()
        self._bar = bar
        self._on_end: Callable[[Results | None], None] | None = on_end
        self._feedback = _Feedback()
        self._context = QgsProcessingContext()
        self._context.setProject(QgsProject.instance())
        self._task = self._message = None
        self._first: tuple[float, float] | None = None
        self.errors, self.found = self._feedback.errors, self._feedback.found
        found = QgsApplication.processingRegistry().algorithmById(algorithm)
        accepted, reason = found.checkParameterValues(parameters, self._context)
        if not accepted:
            self.errors.append(reason)
            QTimer.singleShot(0, lambda: self._end(False, {}))
            return
        self._task = QgsProcessingAlgRunnerTask(found, parameters, self._context, self._feedback)
        self._task.executed.connect(self._end)
        if title:
            self._message = bar.createMessage("Rooftrace", html.escape(title, quote=False))
            self._progress = QProgressBar(objectName="rooftraceBar")
            cancel = QPushButton(tr("Cancel"))
            cancel.setObjectName("rooftraceCancel")
            cancel.clicked.connect(self._feedback.cancel)
            self._message.layout().addWidget(self._progress)
            self._message.layout().addWidget(cancel)
            bar.pushWidget(self._message, Qgis.MessageLevel.Info, 0)
            self._task.progressChanged.connect(self._show_progress)
        QgsApplication.taskManager().addTask(self._task)

    def cancel(self) -> None:
        self._feedback.cancel()

    def abandon(self) -> None:
        """Stop, wait until the child process is gone, and report nothing."""
        if self._on_end and self._task is not None:
            self._on_end = None
            self._task.cancel()
            if self._task.status() == self._task.TaskStatus.Running:
                self._task.waitForFinished(5000)
        self._on_end = None
        self._remove_message()

    def _show_progress(self, percent: float) -> None:
        # The clock starts at the first sign of progress, since starting up says nothing about the pace.
        since, start = self._first = self._first or (time.monotonic(), percent)
        text = f"{percent:.0f} %"
        if percent > start + 2 and (seconds := (time.monotonic() - since) * (100 - percent) / (percent - start)) > 1:
            left = tr("{:.0f} s left").format(seconds) if seconds < 100 else tr("{:.0f} min left").format(seconds / 60)
            text += f", {left}"
        self.progressed.emit(text)
        if not sip.isdeleted(self._progress):  # The user may have closed the message.
            self._progress.setValue(round(percent))
            self._progress.setFormat(text)

    def _remove_message(self) -> None:
        if self._message is not None and not sip.isdeleted(self._message):
            self._bar.popWidget(self._message)

    def _end(self, succeeded: bool, results: Results) -> None:
        on_end, self._on_end = self._on_end, None
        if on_end is None:
            return
        self._remove_message()
        on_end(results if succeeded and not self._feedback.isCanceled() else None)
        for warning in self._feedback.warnings:
            show(self._bar, warning, Qgis.MessageLevel.Warning)
        if self.errors:
            show(self._bar, self.errors[0], Qgis.MessageLevel.Critical)
