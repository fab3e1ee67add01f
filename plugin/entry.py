"""What QGIS loads and unloads."""

from __future__ import annotations

from contextlib import ExitStack

from qgis.core import QgsApplication
from qgis.gui import QgisInterface
from qgis.PyQt.QtCore import Qt

from .desk import Desk
from .engine import stop_idle_engines
from .panel import Panel
from .provider import Provider
from .toolbar import Toolbar
from .upkeep import UpkeepMenu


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
        desk = Desk(self._iface)
        upkeep = UpkeepMenu(desk)
        panel = Panel(desk, upkeep)
        desk.iface.addDockWidget(Qt.DockWidgetArea.RightDockWidgetArea, panel)
        self._loaded.callback(panel.deleteLater)
        self._loaded.callback(desk.iface.removeDockWidget, panel)
        self._loaded.callback(panel.remove)
        self._loaded.callback(Toolbar(desk, panel, upkeep).remove)
        self._loaded.callback(desk.close)
        self._upkeep = upkeep  # Qt does not own a menu.

    def unload(self) -> None:
        self._loaded.close()
        self._provider = None
