"""What QGIS loads and unloads."""

from __future__ import annotations

from contextlib import ExitStack

from qgis.core import QgsApplication
from qgis.gui import QgisInterface
from qgis.PyQt.QtCore import Qt

from .engine.client import stop_idle_engines
from .gui.job_runner import JobRunner
from .gui.panel import Panel
from .gui.setup_menu import SetupMenu
from .gui.toolbar import Toolbar
from .processing.provider import Provider


class RooftracePlugin:
    def __init__(self, iface: QgisInterface | None) -> None:
        self._iface = iface
        self._provider: Provider | None = None
        self._loaded = ExitStack()

    def initProcessing(self) -> None:
        if self._provider is None:
            self._provider = Provider()
            QgsApplication.processingRegistry().addProvider(self._provider)
            self._loaded.callback(QgsApplication.processingRegistry().removeProvider, self._provider)
            self._loaded.callback(stop_idle_engines)

    def initGui(self) -> None:
        self.initProcessing()
        runner = JobRunner(self._iface)
        setup_menu = SetupMenu(runner)
        panel = Panel(runner, setup_menu)
        runner.iface.addDockWidget(Qt.DockWidgetArea.RightDockWidgetArea, panel)
        self._loaded.callback(panel.deleteLater)
        self._loaded.callback(runner.iface.removeDockWidget, panel)
        self._loaded.callback(panel.remove)
        self._loaded.callback(Toolbar(runner, panel, setup_menu).remove)
        self._loaded.callback(runner.close)
        self._setup_menu = setup_menu  # Qt does not own a menu.

    def unload(self) -> None:
        self._loaded.close()
        self._provider = None
