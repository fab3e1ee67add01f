"""Where the toolbar and the panel start their work: one job at a time, after any set-up that it needs."""

from __future__ import annotations

import html
import json
from collections.abc import Callable
from typing import Any

from qgis.core import Qgis, QgsProject
from qgis.gui import QgisInterface
from qgis.PyQt.QtCore import QObject, pyqtSignal
from qgis.PyQt.QtWidgets import QMessageBox

from . import environment
from .algorithms.setup import download_notice
from .branding import tr
from .environment import DETECTION, GPU, PARTS, TEACHING
from .runs import Results, Run, show


class Desk(QObject):
    busy_changed = pyqtSignal(bool)
    progressed = pyqtSignal(str)
    status_changed = pyqtSignal()

    def __init__(self, iface: QgisInterface) -> None:
        super().__init__()
        self.iface = iface
        self.status: dict[str, Any] = {}
        """What `rooftrace status` last said."""
        self.last_error = ""
        self._run: Run | None = None
        self._inquiry: Run | None = None
        QgsProject.instance().cleared.connect(self._project_closed)

    def close(self) -> None:
        QgsProject.instance().cleared.disconnect(self._project_closed)
        for run in filter(None, (self._run, self._inquiry)):
            run.abandon()

    def _project_closed(self) -> None:
        """A detection's layer would land in the next project."""
        if self._run and self._algorithm == "detect":
            self._run.cancel()

    def tell(self, text: str, level: Qgis.MessageLevel = Qgis.MessageLevel.Warning) -> None:
        show(self.iface.messageBar(), text, level)

    def agrees(self, question: str, *details: str) -> bool:
        text = "".join(f"<p>{html.escape(part)}</p>" for part in (question, *details) if part)
        return QMessageBox.question(self.iface.mainWindow(), "Rooftrace", text) == QMessageBox.StandardButton.Yes

    def start(
        self,
        title: str,
        algorithm: str,
        parameters: Results,
        then: Callable[[Results], None],
        needs: str | None = DETECTION,
    ) -> None:
        if needs and not environment.has(needs):
            # The user hears the size of the GPU's build, and may prefer the small one.
            gpu = (
                needs == TEACHING
                and environment.has_nvidia_driver()
                and self.agrees(tr("Teach on the GPU?"), download_notice(GPU))
            )
            self.set_up(GPU if gpu else needs, lambda: self.start(title, algorithm, parameters, then, None), asked=gpu)
            return

        def ended(results: Results | None) -> None:
            self.last_error = next(iter(run.errors), self.last_error)
            self._run = None
            self.busy_changed.emit(False)
            if results is not None:
                then(results)

        self._algorithm = algorithm
        self._run = run = Run(self.iface.messageBar(), title, f"rooftrace:{algorithm}", parameters, ended)
        run.progressed.connect(self.progressed)
        self.busy_changed.emit(True)

    def set_up(self, part: str, then: Callable[[], None] | None = None, wheels: str = "", asked: bool = False) -> None:
        parts = dict.fromkeys([part] if environment.has() else [DETECTION, part])
        if not (asked or self.agrees(tr("Download and set up now?"), *map(download_notice, parts))):
            return

        def done(_: Results) -> None:
            if then:
                then()
            else:
                self.tell(tr("Rooftrace is set up."), Qgis.MessageLevel.Success)
            self.inquire()

        self.start(
            tr("Setting up. This happens only once."),
            "setup",
            {"PART": PARTS.index(part), "WHEELS": wheels},
            done,
            None,
        )

    def inquire(self) -> None:
        """Refresh `status` quietly, beside any job."""

        def ended(results: Results | None) -> None:
            self._inquiry = None
            self.note_status(results)

        if not environment.has():
            self.note_status(None)
        elif self._inquiry is None:
            self._inquiry = Run(self.iface.messageBar(), "", "rooftrace:regions", {}, ended)

    def note_status(self, results: Results | None) -> None:
        self.status = json.loads(results["STATUS"]) if results else {}
        self.status_changed.emit()
