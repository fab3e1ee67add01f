"""Rooftrace in the Processing Toolbox."""

from __future__ import annotations

from qgis.core import QgsProcessingProvider
from qgis.PyQt.QtGui import QIcon

from .algorithms import DetectAlgorithm, SetupAlgorithm
from .branding import icon


class Provider(QgsProcessingProvider):
    def id(self) -> str:
        return "rooftrace"

    def name(self) -> str:
        return "Rooftrace"

    def icon(self) -> QIcon:
        return icon()

    def loadAlgorithms(self) -> None:
        self.addAlgorithm(DetectAlgorithm())
        self.addAlgorithm(SetupAlgorithm())

    def supportedOutputVectorLayerExtensions(self) -> list[str]:
        return ["gpkg", "geojson", "fgb", "shp"]

    def supportsNonFileBasedOutput(self) -> bool:
        return False
