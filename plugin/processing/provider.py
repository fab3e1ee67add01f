"""Rooftrace in the Processing Toolbox."""

from __future__ import annotations

from qgis.core import QgsProcessingProvider
from qgis.PyQt.QtGui import QIcon

from ..branding import icon
from .changes import Changes
from .detect import Detect
from .download import Download
from .evaluate import Evaluate
from .export import Export
from .outline import Outline
from .regions import Regions
from .setup import Setup, Uninstall
from .teach import Teach


class Provider(QgsProcessingProvider):
    def id(self) -> str:
        return "rooftrace"

    def name(self) -> str:
        return "Rooftrace"

    def icon(self) -> QIcon:
        return icon()

    def loadAlgorithms(self) -> None:
        for algorithm in (Detect, Outline, Teach, Changes, Export, Evaluate, Regions, Download, Setup, Uninstall):
            self.addAlgorithm(algorithm())

    def supportedOutputVectorLayerExtensions(self) -> list[str]:
        return ["gpkg", "geojson", "fgb", "shp"]

    def supportsNonFileBasedOutput(self) -> bool:
        return False
