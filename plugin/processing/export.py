"""rooftrace:export"""

from __future__ import annotations

from pathlib import Path

from qgis.core import (
    QgsProcessingContext,
    QgsProcessingFeedback,
    QgsProcessingOutputNumber,
    QgsProcessingOutputString,
    QgsProcessingParameterFileDestination,
    QgsProcessingParameterVectorLayer,
)

from ..branding import tr
from ..engine import requests
from ..engine.client import ask
from ..layers.features import write_geometries
from .base import POLYGONS, Algorithm, Parameters


def export_files() -> str:
    return ";;".join([
        "OpenStreetMap (*.osm)", "Excel (*.xlsx)", "CSV (*.csv)", "GeoPackage (*.gpkg)", "GeoJSON (*.geojson)",
        "Shapefile (*.shp)", "FlatGeobuf (*.fgb)", "GeoParquet (*.parquet)",
    ])  # fmt: skip


class Export(Algorithm):
    def name(self) -> str:
        return "export"

    def displayName(self) -> str:
        return tr("Export buildings")

    def shortHelpString(self) -> str:
        return tr(
            "Writes buildings for JOSM, as a table with a position for each row, or in another format. Those that "
            "overlap a known building are left out, after allowing for the offset between the two layers. Before you "
            "upload, check each building, and follow OpenStreetMap's import guidelines."
        )

    def initAlgorithm(self, config: Parameters | None = None) -> None:
        self.addParameter(QgsProcessingParameterVectorLayer("INPUT", tr("Buildings"), [POLYGONS]))
        self.addParameter(QgsProcessingParameterVectorLayer("KNOWN", tr("Known buildings"), [POLYGONS], optional=True))
        self.addParameter(QgsProcessingParameterFileDestination("OUTPUT", tr("File"), export_files()))
        self.addOutput(QgsProcessingOutputNumber("COUNT", tr("Number of buildings")))
        self.addOutput(QgsProcessingOutputNumber("LEFT_OUT", tr("Number left out as known")))
        self.addOutput(QgsProcessingOutputString("MESSAGE", tr("Summary")))

    def take(self, parameters: Parameters, context: QgsProcessingContext) -> None:
        self._buildings = self.snapshot(parameters, "INPUT", context)
        self._known = self.snapshot(parameters, "KNOWN", context) if parameters.get("KNOWN") else None

    def work(
        self, parameters: Parameters, context: QgsProcessingContext, feedback: QgsProcessingFeedback, scratch: Path
    ) -> Parameters:
        output, known = self.parameterAsFileOutput(parameters, "OUTPUT", context), None
        names = {(buildings := self._buildings.save(scratch / "buildings.gpkg", feedback)): self._buildings.title}
        if layer := self._known:
            names[known := write_geometries(scratch / "known.gpkg", layer.shown(), layer.crs, feedback)] = layer.title
        summary = ask(requests.Export(buildings, output, known, self.originals), feedback, names)
        feedback.pushInfo(summary["message"])
        return {
            "OUTPUT": output,
            "COUNT": summary["buildings"],
            "LEFT_OUT": summary["known"],
            "MESSAGE": summary["message"],
        }
