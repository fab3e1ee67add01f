"""The menu for setting up, repairing and removing the environment, and for bug reports."""

from __future__ import annotations

import configparser
import json
import platform
import sys
from pathlib import Path

from qgis.core import Qgis, QgsApplication, QgsSettings
from qgis.PyQt.QtCore import QT_VERSION_STR
from qgis.PyQt.QtWidgets import QApplication, QFileDialog, QMenu

from ..branding import PLUGIN_FOLDER, tr
from ..engine import environment
from ..engine.environment import DETECTION, GPU, OWN_PYTHON_SETTING, PARTS, TEACHING
from ..privacy import without_secrets, without_user
from .job_runner import JobRunner


class SetupMenu(QMenu):
    def __init__(self, runner: JobRunner) -> None:
        super().__init__(tr("Set-up"))
        self._runner = runner
        self._actions = {}
        for name, text, act in (
            ("Repair", tr("Set up or repair"), lambda: runner.set_up(DETECTION)),
            ("Gpu", tr("Enable GPU"), lambda: runner.set_up(GPU)),
            ("Wheels", tr("Set up from a folder of wheels…"), self._from_wheels),
            ("OwnPython", tr("Use an existing Python…"), self._choose_python),
            ("PrivatePython", tr("Use the private Python again"), lambda: self._use_python("")),
            ("Uninstall", tr("Remove the packages"), self._uninstall),
            ("Diagnostics", tr("Copy diagnostics"), self._copy_diagnostics),
        ):
            self._actions[name] = action = self.addAction(text)
            action.setObjectName(f"rooftrace{name}")
            action.triggered.connect(lambda _=False, act=act: act())
        self._busy = False
        runner.busy_changed.connect(self._offer)
        self.aboutToShow.connect(lambda: self._offer(self._busy))

    def _offer(self, busy: bool) -> None:
        self._busy, private = busy, not environment.own_python()
        for name, action in self._actions.items():
            action.setEnabled(name == "Diagnostics" or (not busy and (private or name.endswith("Python"))))
        self._actions["Gpu"].setVisible(environment.has_nvidia_driver() and not environment.has(GPU))
        self._actions["PrivatePython"].setVisible(bool(QgsSettings().value(OWN_PYTHON_SETTING)))

    def _from_wheels(self) -> None:
        if folder := QFileDialog.getExistingDirectory(self, tr("Folder of wheels")):
            part = TEACHING if any(Path(folder).glob("torch-*.whl")) else DETECTION
            self._runner.set_up(GPU if any(Path(folder).glob("torch-*+cu*.whl")) else part, wheels=folder, asked=True)

    def _choose_python(self) -> None:
        # An environment's interpreter is a link, and the file that it points to knows nothing of the environment.
        title, as_named = tr("The Python of an environment with Rooftrace"), QFileDialog.Option.DontResolveSymlinks
        if path := QFileDialog.getOpenFileName(self, title, options=as_named)[0]:
            self._use_python(path)

    def _use_python(self, path: str) -> None:
        QgsSettings().setValue(OWN_PYTHON_SETTING, path)
        self._runner.inquire()

    def _uninstall(self) -> None:
        about = QgsApplication.processingRegistry().algorithmById("rooftrace:uninstall").shortHelpString()
        if self._runner.agrees(tr("Remove the packages?"), about):
            self._runner.start(tr("Removing the packages"), "uninstall", {}, lambda _: self._runner.inquire(), None)

    def _copy_diagnostics(self) -> None:
        metadata = configparser.ConfigParser(interpolation=None)
        metadata.read(PLUGIN_FOLDER / "metadata.txt", "utf-8")
        facts = {
            "Rooftrace": metadata["general"]["version"],
            "QGIS": f"{Qgis.QGIS_VERSION}, Qt {QT_VERSION_STR}, Python {sys.version.split()[0]}",
            "system": platform.platform(),
            "environment": str(environment.python()),
            "installed": [part for part in PARTS if environment.has(part)],
            "NVIDIA driver": environment.has_nvidia_driver(),
            "proxy": "https_proxy" in environment.engine_variables(),
            **{key: self._runner.status.get(key) for key in ("device", "packages")},
            "last error": self._runner.last_error,
        }
        shown = {
            key: without_user(without_secrets(value)) if isinstance(value, str) else value
            for key, value in facts.items()
        }
        QApplication.clipboard().setText(json.dumps(shown, indent=1, ensure_ascii=False))
        self._runner.tell(tr("The diagnostics are on the clipboard."), Qgis.MessageLevel.Success)
