"""The Processing algorithms. The toolbar button runs these too."""

from __future__ import annotations

import os
import tempfile
from contextlib import suppress
from typing import Any, ClassVar

from qgis.core import (
    QgsCoordinateReferenceSystem,
    QgsCoordinateTransformContext,
    QgsFeature,
    QgsFields,
    QgsGeometry,
    QgsMapLayer,
    QgsMultiBandColorRenderer,
    QgsProcessing,
    QgsProcessingAlgorithm,
    QgsProcessingContext,
    QgsProcessingException,
    QgsProcessingFeedback,
    QgsProcessingLayerPostProcessorInterface,
    QgsProcessingOutputNumber,
    QgsProcessingParameterEnum,
    QgsProcessingParameterExtent,
    QgsProcessingParameterFile,
    QgsProcessingParameterNumber,
    QgsProcessingParameterRasterLayer,
    QgsProcessingParameterVectorDestination,
    QgsRasterLayer,
    QgsVectorFileWriter,
)
from qgis.PyQt.QtGui import QIcon

from . import environment
from .branding import icon, style_buildings, tr
from .child import Cancelled
from .engine import run_engine

Parameters = dict[str, Any]
OUTLINES = ("squared", "traced")
QUALITIES = ("fast", "best")


class _Algorithm(QgsProcessingAlgorithm):
    def createInstance(self) -> _Algorithm:
        return type(self)()

    def icon(self) -> QIcon:
        return icon()


class SetupAlgorithm(_Algorithm):
    def name(self) -> str:
        return "setup"

    def displayName(self) -> str:
        return tr("Set up Rooftrace")

    def shortHelpString(self) -> str:
        return tr(
            "Downloads the Python packages that Rooftrace needs (about {} MB; {} MB on disk) into a private folder of "
            "your QGIS profile. QGIS's own Python is not changed, and detection then works offline."
        ).format(environment.DOWNLOAD_MB, environment.DISK_MB)

    def initAlgorithm(self, config: Parameters | None = None) -> None:
        folder = QgsProcessingParameterFile.Behavior.Folder
        self.addParameter(
            QgsProcessingParameterFile("WHEELS", tr("Folder of wheels, to set up offline"), folder, optional=True)
        )

    def processAlgorithm(
        self, parameters: Parameters, context: QgsProcessingContext, feedback: QgsProcessingFeedback
    ) -> Parameters:
        with suppress(Cancelled):
            environment.install(feedback, self.parameterAsFile(parameters, "WHEELS", context))
        return {}


class _Styler(QgsProcessingLayerPostProcessorInterface):
    def postProcessLayer(
        self, layer: QgsMapLayer, context: QgsProcessingContext, feedback: QgsProcessingFeedback
    ) -> None:
        style_buildings(layer)


class DetectAlgorithm(_Algorithm):
    _stylers: ClassVar[list[_Styler]] = []
    """QGIS calls a styler after the algorithm is gone, and does not keep its Python half alive."""

    def name(self) -> str:
        return "detect"

    def displayName(self) -> str:
        return tr("Detect buildings")

    def shortHelpString(self) -> str:
        return tr(
            "Finds the buildings in aerial, drone or satellite imagery with pixels of 1 m or finer. Each footprint "
            "gets its confidence, area and size class. With an extent, the buildings that touch it are found, whole. "
            "The imagery stays on this computer."
        )

    def canExecute(self) -> tuple[bool, str]:
        if environment.is_ready():
            return True, ""
        return False, tr("Rooftrace is not set up yet. Run 'Set up Rooftrace' (rooftrace:setup) once.")

    def checkParameterValues(self, parameters: Parameters, context: QgsProcessingContext) -> tuple[bool, str]:
        """`processing.run` asks this, and not `canExecute`."""
        return super().checkParameterValues(parameters, context) if environment.is_ready() else self.canExecute()

    def initAlgorithm(self, config: Parameters | None = None) -> None:
        self.addParameter(QgsProcessingParameterRasterLayer("INPUT", tr("Imagery")))
        self.addParameter(QgsProcessingParameterExtent("EXTENT", tr("Extent"), optional=True))
        self.addParameter(
            QgsProcessingParameterEnum("OUTLINES", tr("Outlines"), [tr("Squared"), tr("Traced")], defaultValue=0)
        )
        self.addParameter(
            QgsProcessingParameterEnum("QUALITY", tr("Quality"), [tr("Fast"), tr("Best")], defaultValue=0)
        )
        self.addParameter(
            QgsProcessingParameterNumber(
                "PIXEL_SIZE", tr("Pixel size in metres, for an image without a CRS"),
                QgsProcessingParameterNumber.Type.Double, optional=True, minValue=0.001,
            )
        )  # fmt: skip
        polygons = QgsProcessing.SourceType.TypeVectorPolygon
        self.addParameter(QgsProcessingParameterVectorDestination("OUTPUT", tr("Buildings"), polygons))
        self.addOutput(QgsProcessingOutputNumber("COUNT", tr("Number of buildings")))

    def prepareAlgorithm(
        self, parameters: Parameters, context: QgsProcessingContext, feedback: QgsProcessingFeedback
    ) -> bool:
        """On the main thread: take from the layer all that the work needs, so that it may be removed meanwhile."""
        ready, reason = self.canExecute()
        if not ready:
            raise QgsProcessingException(reason)
        layer = self.parameterAsRasterLayer(parameters, "INPUT", context)
        if layer is None:
            raise QgsProcessingException(self.invalidRasterError(parameters, "INPUT"))
        self._arguments = _layer_arguments(layer)
        self._crs = layer.crs()
        self._area = (
            self.parameterAsExtentGeometry(parameters, "EXTENT", context, self._crs)
            if parameters.get("EXTENT")
            else None
        )
        if self._area is not None and not self._area.intersects(layer.extent()):
            raise QgsProcessingException(
                tr("The extent does not overlap {}. Move the map to the image.").format(layer.name())
            )
        return True

    def processAlgorithm(
        self, parameters: Parameters, context: QgsProcessingContext, feedback: QgsProcessingFeedback
    ) -> Parameters:
        output = self.parameterAsOutputLayer(parameters, "OUTPUT", context)
        # A GeoPackage keeps its other layers, so ours must be named.
        shared = output.lower().endswith(".gpkg") and os.path.exists(output)
        outlines = OUTLINES[self.parameterAsEnum(parameters, "OUTLINES", context)]
        quality = QUALITIES[self.parameterAsEnum(parameters, "QUALITY", context)]
        options = ["--json", "--overwrite", f"--output={output}", f"--outlines={outlines}", f"--quality={quality}"]
        if pixel_size := self.parameterAsDouble(parameters, "PIXEL_SIZE", context):
            options.append(f"--pixel-size={pixel_size}")
        with tempfile.TemporaryDirectory() as scratch:
            if self._area is not None:
                area = os.path.join(scratch, "extent.gpkg")
                _write_area(area, self._area, self._crs)
                options.append(f"--area={area}")
            try:
                count = run_engine(["detect", *options, *self._arguments], feedback)["buildings"]
            except Cancelled:
                context.setLayersToLoadOnCompletion(
                    {k: v for k, v in context.layersToLoadOnCompletion().items() if k != output}
                )
                return {}
        source = f"{output}|layername=buildings" if shared else output
        if context.willLoadLayerOnCompletion(output):
            context.setLayersToLoadOnCompletion(
                {source if k == output else k: v for k, v in context.layersToLoadOnCompletion().items()}
            )
            self._stylers.append(_Styler())
            context.layerToLoadOnCompletionDetails(source).setPostProcessor(self._stylers[-1])
        return {"OUTPUT": source, "COUNT": count}


def _layer_arguments(layer: QgsRasterLayer) -> list[str]:
    """The layer's file, and the CRS and bands if the user changed them."""
    if layer.providerType() != "gdal":
        raise QgsProcessingException(
            tr(
                "{} is not a raster file. Save the area you need as a GeoTIFF (Export > Save As), and detect in that."
            ).format(layer.name())
        )
    arguments = []
    if layer.crs().isValid() and layer.crs() != layer.dataProvider().crs():
        arguments.append(f"--crs={layer.crs().toWkt(QgsCoordinateReferenceSystem.WktVariant.WKT_PREFERRED)}")
    renderer = layer.renderer()
    if isinstance(renderer, QgsMultiBandColorRenderer):
        bands = renderer.redBand(), renderer.greenBand(), renderer.blueBand()
        if bands != (1, 2, 3) and min(bands) > 0:
            arguments.append("--bands={},{},{}".format(*bands))
    return [*arguments, "--", layer.source().partition("|")[0]]


def _write_area(path: str, area: QgsGeometry, crs: QgsCoordinateReferenceSystem) -> None:
    writer = QgsVectorFileWriter.create(
        path, QgsFields(), area.wkbType(), crs, QgsCoordinateTransformContext(), QgsVectorFileWriter.SaveVectorOptions()
    )
    feature = QgsFeature()
    feature.setGeometry(area)
    writer.addFeature(feature)
