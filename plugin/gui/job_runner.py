"""Where the toolbar and the panel start their work: one job at a time, after any set-up that it needs."""

from __future__ import annotations

import html
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

from qgis.core import Qgis, QgsProject, QgsSettings
from qgis.gui import QgisInterface
from qgis.PyQt.QtCore import QObject, QTimer, pyqtSignal
from qgis.PyQt.QtWidgets import QMessageBox

from ..branding import tr
from ..engine import environment
from ..engine.environment import DETECTION, GPU, PARTS, TEACHING
from ..processing.setup import download_notice
from .early_results import EarlyResults
from .tasks import Results, Task, show

PACE_SETTING = "rooftrace/bestSecondsPerKm2"
LOOK_EVERY_MS = 1500


class JobRunner(QObject):
    busy_changed = pyqtSignal(bool)
    progressed = pyqtSignal(str)
    status_changed = pyqtSignal()

    def __init__(self, iface: QgisInterface) -> None:
        super().__init__()
        self.iface = iface
        self.status: dict[str, Any] = {}
        """What the engine last said of its regions, device and packages."""
        self.last_error = ""
        self._task: Task | None = None
        self._inquiry: Task | None = None
        self._stored: list[str] = []
        self._early = EarlyResults(iface.mapCanvas())
        self._watch = QTimer(self, interval=LOOK_EVERY_MS, timeout=self._look_at_store)
        self._watch.start()
        QgsProject.instance().cleared.connect(self._project_closed)

    def close(self) -> None:
        self._watch.stop()
        QgsProject.instance().cleared.disconnect(self._project_closed)
        for task in filter(None, (self._task, self._inquiry)):
            task.abandon()
        self._task = None
        self._early.clear()

    def _project_closed(self) -> None:
        """A detection's layer would land in the next project."""
        if self._task and self._algorithm in ("detect", "changes"):
            self._task.cancel()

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
            self.last_error = next(iter(task.errors), self.last_error)
            self._task = None
            self._early.clear()
            self.busy_changed.emit(False)
            if results is not None:
                then(results)

        self._algorithm = algorithm
        self._task = task = Task(self.iface.messageBar(), title, f"rooftrace:{algorithm}", parameters, ended)
        task.progressed.connect(self.progressed)
        task.found.connect(self._show_early)
        self.busy_changed.emit(True)

    def _show_early(self, wkb_hex: str, crs: str) -> None:
        if self._task:
            self._early.add(wkb_hex, crs)

    def set_up(self, part: str, then: Callable[[], None] | None = None, wheels: str = "", asked: bool = False) -> None:
        rebuilt = part == DETECTION or not environment.has()
        parts = [DETECTION, max(part, environment.torch_part() or part, key=PARTS.index)] if rebuilt else [part]
        question = tr("Download and set up now?")
        if environment.is_outdated():
            question = tr("This release of Rooftrace needs new packages. Your regions stay. Download them now?")
        if not (asked or self.agrees(question, *map(download_notice, dict.fromkeys(parts)))):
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

    def prepare_best(self, then: Callable[[float], None]) -> None:
        """Make sure of the large model, after asking. `then` gets the seconds that it takes for a km2 here."""

        def downloaded(results: Results) -> None:
            QgsSettings().setValue(PACE_SETTING, results["SECONDS_PER_KM2"])
            then(results["SECONDS_PER_KM2"])

        def asked(results: Results) -> None:
            self.note_status(results)
            size_mb, pace = self.status["best_download_mb"], QgsSettings().value(PACE_SETTING, 0.0, type=float)
            notice = tr("The best quality needs a pretrained encoder of {} MB, once, from huggingface.co.")
            if pace and not size_mb:
                then(pace)
            elif not size_mb or self.agrees(tr("Download the large model now?"), notice.format(size_mb)):
                self.start(tr("Preparing the large model"), "download", {}, downloaded)

        self.start("", "regions", {}, asked)

    def prepare_clicks(self, then: Callable[[], None]) -> None:
        """Make sure of SAM, after asking. The other corrections need none, so `then` is called either way."""

        def asked(results: Results) -> None:
            self.note_status(results)
            notice = tr("Outlining a roof with one click needs SAM 2.1, {} MB, once, from huggingface.co.")
            size_mb = self.status["clicks_download_mb"]
            if size_mb and self.agrees(tr("Download it now?"), notice.format(size_mb)):
                self.start(tr("Downloading SAM"), "download", {"WHAT": 1}, lambda _: then())
            else:
                then()

        then() if self._task else self.start("", "regions", {}, asked)

    def _listed(self) -> list[str]:
        return sorted(path.name for path in Path(self.status["models"]).glob("*.rooftrace")) if self.status else []

    def _look_at_store(self) -> None:
        """The toolbox, the command line and other windows of QGIS change the regions too."""
        if self._task is None and self._listed() != self._stored:
            self.inquire()

    def inquire(self) -> None:
        """Refresh `status` quietly, beside any job."""

        def ended(results: Results | None) -> None:
            self._inquiry = None
            self.note_status(results)

        if not environment.has():
            self.note_status(None)
        elif self._inquiry is None:
            self._inquiry = Task(self.iface.messageBar(), "", "rooftrace:regions", {}, ended)

    def note_status(self, results: Results | None) -> None:
        self.status = json.loads(results["STATUS"]) if results else {}
        self._stored = self.status.get("stored", [])
        self.status_changed.emit()
