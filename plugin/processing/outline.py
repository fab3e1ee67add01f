"""rooftrace:outline"""

from __future__ import annotations

from pathlib import Path

from qgis.core import (
    QgsProcessing,
    QgsProcessingContext,
    QgsProcessingFeedback,
    QgsProcessingOutputNumber,
    QgsProcessingParameterVectorDestination,
    QgsProcessingParameterVectorLayer,
)

from ..branding import tr
from ..engine import requests
from .base import POLYGONS, ImageryAlgorithm, Parameters


class Outline(ImageryAlgorithm):
    def name(self) -> str:
        return "outline"

    def displayName(self) -> str:
        return tr("Outline marked roofs")

    def shortHelpString(self) -> str:
        return tr(
            "Draws a footprint for each point on a roof, such as an address, or each box around one, and gives it that "
            "feature's fields. With an area, only the marks in it count. An online layer needs an area."
        )

    def initAlgorithm(self, config: Parameters | None = None) -> None:
        self.add_imagery()
        kinds = [QgsProcessing.SourceType.TypeVectorPoint, POLYGONS]
        self.addParameter(QgsProcessingParameterVectorLayer("AT", tr("Points or boxes"), kinds))
        self.add_area(tr("Area"))
        self.add_shared_options()
        self.addParameter(QgsProcessingParameterVectorDestination("OUTPUT", tr("Buildings"), POLYGONS))
        self.addOutput(QgsProcessingOutputNumber("COUNT", tr("Number of buildings")))

    def take(self, parameters: Parameters, context: QgsProcessingContext) -> None:
        super().take(parameters, context)
        self._marks = self.snapshot(parameters, "AT", context)
        self._chosen = self.area(parameters, context, self._marks.crs)

    def work(
        self, parameters: Parameters, context: QgsProcessingContext, feedback: QgsProcessingFeedback, scratch: Path
    ) -> Parameters:
        output, source = self.destination(parameters, context, "buildings")
        marks = self._marks.save(scratch / "marks.gpkg", feedback, self._chosen)

        def request(images: list[str], reading: requests.Reading) -> requests.Outline:
            options = requests.DetectionOptions(reading, quality=self.quality, device=self.device)
            return requests.Outline(images, marks, output, options, self.originals)

        found = self.imagery.run(request, scratch / "imagery", feedback, {marks: self._marks.title})
        return {"OUTPUT": source, "COUNT": found["buildings"]}
