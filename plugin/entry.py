"""What QGIS loads and unloads."""

from __future__ import annotations

from qgis.core import QgsApplication
from qgis.gui import QgisInterface

from .provider import Provider
from .toolbar import DetectButton


class RooftracePlugin:
    def __init__(self, iface: QgisInterface | None) -> None:
        self._iface = iface
        self._provider: Provider | None = None
        self._button: DetectButton | None = None

    def initProcessing(self) -> None:
        if self._provider is None:
            self._provider = Provider()
            QgsApplication.processingRegistry().addProvider(self._provider)

    def initGui(self) -> None:
        self.initProcessing()
        self._button = DetectButton(self._iface)

    def unload(self) -> None:
        if self._button is not None:
            self._button.remove()
        if self._provider is not None:
            QgsApplication.processingRegistry().removeProvider(self._provider)
        self._button = self._provider = None
