"""Rooftrace in the Processing Toolbox."""

from __future__ import annotations

from qgis.core import QgsProcessingProvider
from qgis.PyQt.QtGui import QIcon

from .algorithms.detect import Detect
from .algorithms.evaluate import Evaluate
from .algorithms.regions import Regions
from .algorithms.setup import Setup, Uninstall
from .algorithms.teach import Teach
from .branding import icon


class Provider(QgsProcessingProvider):
    def id(self) -> str:
        return "rooftrace"

    def name(self) -> str:
        return "Rooftrace"

    def icon(self) -> QIcon:
        return icon()

    def loadAlgorithms(self) -> None:
        for algorithm in (Detect, Teach, Evaluate, Regions, Setup, Uninstall):
            self.addAlgorithm(algorithm())

    def supportedOutputVectorLayerExtensions(self) -> list[str]:
        return ["gpkg", "geojson", "fgb", "shp"]

    def supportsNonFileBasedOutput(self) -> bool:
        return False
