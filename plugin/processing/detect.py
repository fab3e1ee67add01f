"""rooftrace:detect"""

from __future__ import annotations

from pathlib import Path

from qgis.core import (
    QgsProcessingContext,
    QgsProcessingException,
    QgsProcessingFeedback,
    QgsProcessingOutputNumber,
    QgsProcessingOutputVectorLayer,
    QgsProcessingParameterBoolean,
    QgsProcessingParameterEnum,
    QgsProcessingParameterFile,
    QgsProcessingParameterFileDestination,
    QgsProcessingParameterRasterDestination,
    QgsProcessingParameterRasterLayer,
    QgsProcessingParameterString,
    QgsProcessingParameterVectorDestination,
)

from ..branding import tr
from ..engine import requests
from ..engine.wording import option_titles
from .base import POLYGONS, ImageryAlgorithm, Parameters, outline_titles
from .regions import model_files


class Detect(ImageryAlgorithm):
    def name(self) -> str:
        return "detect"

    def displayName(self) -> str:
        return tr("Detect buildings")

    def shortHelpString(self) -> str:
        return tr(
            "Finds the buildings in aerial, drone or satellite imagery with pixels of 1 m or finer. Each footprint "
            "gets its confidence, area, size class and region, and with a surface model its height. "
            "With an area, the buildings that touch it are found, "
            "whole. An online layer (XYZ, WMS, WMTS) needs an area. The imagery stays on this computer."
        )

    def initAlgorithm(self, config: Parameters | None = None) -> None:
        self.add_imagery()
        self.add_area(tr("Area"))
        self.addParameter(QgsProcessingParameterString("REGION", tr("Region"), "auto", optional=True))
        self.addParameter(QgsProcessingParameterEnum("OUTLINES", tr("Outlines"), outline_titles(), defaultValue=0))
        self.addParameter(QgsProcessingParameterBoolean("ROADS", option_titles()["roads"], False))
        for name, title in (("SURFACE", option_titles()["surface"]), ("TERRAIN", tr("Terrain model"))):
            self.addParameter(QgsProcessingParameterRasterLayer(name, title, optional=True))
        self.add_shared_options()
        self.add_advanced(
            QgsProcessingParameterFile("MODEL", tr("Model file"), optional=True, fileFilter=model_files()),
            tr("In place of the current model."),
        )
        self.add_advanced(
            QgsProcessingParameterString("SCHEDULER", tr("Dask scheduler"), optional=True),
            tr("Its address. This needs an existing Python with Rooftrace's extra 'cluster'."),
        )
        self.addParameter(QgsProcessingParameterVectorDestination("OUTPUT", tr("Buildings"), POLYGONS))
        self.addParameter(
            QgsProcessingParameterRasterDestination("PROBABILITY", tr("Building probability"), None, True, False)
        )
        pictures = "PNG (*.png);;JPEG (*.jpg)"
        self.addParameter(QgsProcessingParameterFileDestination("PREVIEW", tr("Preview"), pictures, None, True, False))
        self.addOutput(QgsProcessingOutputNumber("COUNT", tr("Number of buildings")))
        self.addOutput(QgsProcessingOutputVectorLayer("ROAD_LINES", tr("Roads")))

    def take(self, parameters: Parameters, context: QgsProcessingContext) -> None:
        super().take(parameters, context)
        self._elevations = {}
        for name in filter(parameters.get, ("SURFACE", "TERRAIN")):
            layer = self.parameterAsRasterLayer(parameters, name, context)
            if layer is None or layer.providerType() != "gdal":
                raise QgsProcessingException(tr("An elevation model must be a file. Export it as a GeoTIFF."))
            self._elevations[name.lower()] = layer.source().partition("|")[0]

    def work(
        self, parameters: Parameters, context: QgsProcessingContext, feedback: QgsProcessingFeedback, scratch: Path
    ) -> Parameters:
        roads = self.parameterAsBoolean(parameters, "ROADS", context)
        output, source = self.destination(parameters, context, "buildings", shared=roads)
        area = self.area_file(scratch, feedback)
        probability = self.parameterAsOutputLayer(parameters, "PROBABILITY", context) or None
        preview = self.parameterAsFileOutput(parameters, "PREVIEW", context) or None

        def request(images: list[str], reading: requests.Reading) -> requests.Detect:
            options = requests.DetectionOptions(
                reading,
                region=self.parameterAsString(parameters, "REGION", context) or "auto",
                outlines=self.choice(parameters, "OUTLINES", context, requests.Outlines),
                quality=self.quality,
                device=self.device,
                roads=roads,
                model=self.parameterAsFile(parameters, "MODEL", context) or None,
                scheduler=self.parameterAsString(parameters, "SCHEDULER", context) or None,
                **self._elevations,
            )
            return requests.Detect(
                images, output, options, next(iter(area), None), probability, preview, self.originals
            )

        found = self.imagery.run(request, scratch / "imagery", feedback, area)
        results = {"OUTPUT": source, "COUNT": found["counts"]["buildings"]}
        results.update({key: path for key, path in (("PROBABILITY", probability), ("PREVIEW", preview)) if path})
        if roads:
            lines = found["paths"]["roads"] + ("|layername=roads" if source != output else "")
            results["ROAD_LINES"] = lines
            if context.willLoadLayerOnCompletion(source):
                context.addLayerToLoadOnCompletion(
                    lines, context.LayerDetails(tr("Roads"), context.project(), "ROAD_LINES")
                )
                self.style_on_loading(context, lines, "roads")
        return results
