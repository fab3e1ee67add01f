"""rooftrace:detect"""

from __future__ import annotations

from pathlib import Path

from qgis.core import (
    QgsProcessingContext,
    QgsProcessingFeedback,
    QgsProcessingOutputNumber,
    QgsProcessingOutputVectorLayer,
    QgsProcessingParameterBoolean,
    QgsProcessingParameterEnum,
    QgsProcessingParameterString,
    QgsProcessingParameterVectorDestination,
)

from ..branding import tr
from ..features import write_geometries
from .base import POLYGONS, ImageryAlgorithm, Parameters

OUTLINES = ("squared", "traced")
QUALITIES = ("fast", "best")


class Detect(ImageryAlgorithm):
    def name(self) -> str:
        return "detect"

    def displayName(self) -> str:
        return tr("Detect buildings")

    def shortHelpString(self) -> str:
        return tr(
            "Finds the buildings in aerial, drone or satellite imagery with pixels of 1 m or finer. Each footprint "
            "gets its confidence, area, size class and region. With an area, the buildings that touch it are found, "
            "whole. An online layer (XYZ, WMS, WMTS) needs an area. The imagery stays on this computer."
        )

    def initAlgorithm(self, config: Parameters | None = None) -> None:
        self.add_imagery()
        self.add_area(tr("Area"))
        self.addParameter(QgsProcessingParameterString("REGION", tr("Region"), "auto", optional=True))
        self.addParameter(
            QgsProcessingParameterEnum("OUTLINES", tr("Outlines"), [tr("Squared"), tr("Traced")], defaultValue=0)
        )
        self.addParameter(
            QgsProcessingParameterEnum("QUALITY", tr("Quality"), [tr("Fast"), tr("Best")], defaultValue=0)
        )
        self.addParameter(QgsProcessingParameterBoolean("ROADS", tr("Also find roads"), False))
        self.add_pixel_size()
        self.addParameter(QgsProcessingParameterVectorDestination("OUTPUT", tr("Buildings"), POLYGONS))
        self.addOutput(QgsProcessingOutputNumber("COUNT", tr("Number of buildings")))
        self.addOutput(QgsProcessingOutputVectorLayer("ROAD_LINES", tr("Roads")))

    def work(
        self, parameters: Parameters, context: QgsProcessingContext, feedback: QgsProcessingFeedback, scratch: Path
    ) -> Parameters:
        roads = self.parameterAsBoolean(parameters, "ROADS", context)
        output, source = self.destination(parameters, context, "buildings", shared=roads)
        options = [
            *self.options, "--overwrite", f"--output={output}", *(["--roads"] if roads else []),
            f"--region={self.parameterAsString(parameters, 'REGION', context) or 'auto'}",
            f"--outlines={OUTLINES[self.parameterAsEnum(parameters, 'OUTLINES', context)]}",
            f"--quality={QUALITIES[self.parameterAsEnum(parameters, 'QUALITY', context)]}",
        ]  # fmt: skip
        if self.within is not None:
            options.append(f"--area={write_geometries(scratch / 'area.gpkg', [self.within], self.crs, feedback)}")
        names = {str(scratch / "area.gpkg"): tr("the map")}
        found = self.imagery.run(["detect", *options], [], lambda: scratch / "imagery", feedback, names)
        results = {"OUTPUT": source, "COUNT": found["buildings"]}
        if roads:
            path = Path(output)
            lines = f"{path}|layername=roads" if source != output else str(path.with_stem(f"{path.stem}_roads"))
            results["ROAD_LINES"] = lines
            if context.willLoadLayerOnCompletion(source):
                context.addLayerToLoadOnCompletion(
                    lines, context.LayerDetails(tr("Roads"), context.project(), "ROAD_LINES")
                )
                self.style_on_loading(context, lines, "roads")
        return results
