"""What the algorithms share: readiness, Cancel, a scratch folder, the area, and styled results."""

from __future__ import annotations

import os
import re
import tempfile
from pathlib import Path
from typing import Any, ClassVar, get_args

from qgis.core import (
    QgsCoordinateReferenceSystem,
    QgsCoordinateTransform,
    QgsCsException,
    QgsFeatureRequest,
    QgsGeometry,
    QgsMapLayer,
    QgsProcessing,
    QgsProcessingAlgorithm,
    QgsProcessingContext,
    QgsProcessingException,
    QgsProcessingFeedback,
    QgsProcessingLayerPostProcessorInterface,
    QgsProcessingParameterCrs,
    QgsProcessingParameterDefinition,
    QgsProcessingParameterEnum,
    QgsProcessingParameterExtent,
    QgsProcessingParameterFeatureSource,
    QgsProcessingParameterNumber,
    QgsProcessingParameterRasterLayer,
    QgsProcessingParameterString,
    QgsRectangle,
)
from qgis.PyQt.QtGui import QIcon

from ..branding import icon, tr
from ..engine import environment
from ..engine.child import Cancelled
from ..engine.requests import Device, Quality
from ..engine.wording import option_titles
from ..layers.features import Snapshot, write_geometries
from ..layers.imagery import Imagery
from ..layers.styles import apply_style

Parameters = dict[str, Any]
POLYGONS = QgsProcessing.SourceType.TypeVectorPolygon


def device_titles() -> list[str]:
    return [tr("Automatic"), tr("CPU"), tr("NVIDIA GPU"), tr("Apple GPU")]


def quality_titles() -> list[str]:
    return [tr("Fast"), tr("Best")]


def outline_titles() -> list[str]:
    return [tr("Squared"), tr("Traced")]


class _Styler(QgsProcessingLayerPostProcessorInterface):
    alive: ClassVar[list[_Styler]] = []
    """QGIS calls a styler after the algorithm is gone, and does not keep its Python half alive."""

    def __init__(self, style: str) -> None:
        super().__init__()
        self._style = style
        self.alive.append(self)

    def postProcessLayer(
        self, layer: QgsMapLayer, context: QgsProcessingContext, feedback: QgsProcessingFeedback
    ) -> None:
        apply_style(layer, self._style)


class Algorithm(QgsProcessingAlgorithm):
    """`take` runs on the main thread, and gets from the layers all that `work` needs in another."""

    needs: ClassVar[str | None] = environment.DETECTION

    def take(self, parameters: Parameters, context: QgsProcessingContext) -> None:
        pass

    def work(
        self, parameters: Parameters, context: QgsProcessingContext, feedback: QgsProcessingFeedback, scratch: Path
    ) -> Parameters:
        raise NotImplementedError

    def createInstance(self) -> Algorithm:
        return type(self)()

    def icon(self) -> QIcon:
        return icon()

    def canExecute(self) -> tuple[bool, str]:
        if self.needs is None or environment.has(self.needs):
            return True, ""
        if self.needs == environment.DETECTION:
            return False, tr("Rooftrace is not set up yet. Run 'Set up Rooftrace' (rooftrace:setup) once.")
        return False, tr(
            "Teaching needs torch. Run 'Set up Rooftrace' (rooftrace:setup) once, with the part 'Teaching'."
        )

    def checkParameterValues(self, parameters: Parameters, context: QgsProcessingContext) -> tuple[bool, str]:
        """`processing.run` shows only this reason: not `canExecute`'s, nor `prepareAlgorithm`'s."""
        for check in (self.canExecute, lambda: super(Algorithm, self).checkParameterValues(parameters, context)):
            if not (answer := check())[0]:
                return answer
        try:
            self.create().take(parameters, context)
        except QgsProcessingException as error:
            return False, str(error)
        return True, ""

    def prepareAlgorithm(
        self, parameters: Parameters, context: QgsProcessingContext, feedback: QgsProcessingFeedback
    ) -> bool:
        self.take(parameters, context)
        inputs = (
            each.name()
            for each in self.parameterDefinitions()
            if each.type() in ("source", "vector", "raster", "layer")
        )
        layers = (
            self.parameterAsLayer(parameters, name, context) or self.parameterAsVectorLayer(parameters, name, context)
            for name in inputs
        )
        # The engine may only see copies of these, and must know not to write over them.
        self.originals = [
            layer.source() for layer in layers if layer is not None and layer.providerType() in ("ogr", "gdal")
        ]
        return True

    def processAlgorithm(
        self, parameters: Parameters, context: QgsProcessingContext, feedback: QgsProcessingFeedback
    ) -> Parameters:
        if not (ready := self.canExecute())[0]:  # A model asks nothing beforehand.
            raise QgsProcessingException(ready[1])
        try:
            with tempfile.TemporaryDirectory(prefix="rooftrace-") as scratch:
                return self.work(parameters, context, feedback, Path(scratch))
        except Cancelled:
            context.setLayersToLoadOnCompletion({})
            return {}
        except OSError as error:
            raise QgsProcessingException(str(error)) from None

    def add_advanced(self, parameter: QgsProcessingParameterDefinition, about: str = "") -> None:
        parameter.setFlags(parameter.flags() | QgsProcessingParameterDefinition.Flag.FlagAdvanced)
        parameter.setHelp(about)
        self.addParameter(parameter)

    def choice(self, parameters: Parameters, name: str, context: QgsProcessingContext, choices: object) -> Any:
        """An enum parameter, as the one of a `Literal` that has its place."""
        return get_args(choices)[self.parameterAsEnum(parameters, name, context)]

    def add_area(self, meaning: str) -> None:
        self.addParameter(QgsProcessingParameterExtent("EXTENT", tr("{} (an extent)").format(meaning), optional=True))
        self.addParameter(
            QgsProcessingParameterFeatureSource("AREA", tr("{} (polygons)").format(meaning), [POLYGONS], optional=True)
        )

    def area(
        self, parameters: Parameters, context: QgsProcessingContext, crs: QgsCoordinateReferenceSystem
    ) -> QgsGeometry | None:
        """What lies in both the extent and the polygons, of those that are given."""
        areas = []
        if parameters.get("EXTENT"):
            areas.append(self.parameterAsExtentGeometry(parameters, "EXTENT", context, crs))
        if (source := self.parameterAsSource(parameters, "AREA", context)) is not None:
            request = QgsFeatureRequest().setNoAttributes().setDestinationCrs(crs, context.transformContext())
            features = source.getFeatures(request, source.Flag.FlagSkipGeometryValidityChecks)
            areas.append(QgsGeometry.unaryUnion([f.geometry().makeValid() for f in features if f.hasGeometry()]))
        if not areas:
            return None
        if not (area := areas[0].intersection(areas[1]) if len(areas) == 2 else areas[0]).area() > 0:
            raise QgsProcessingException(tr("The area is empty. Draw or select it again."))
        return area

    def snapshot(
        self, parameters: Parameters, name: str, context: QgsProcessingContext, near: QgsRectangle | None = None,
        crs: QgsCoordinateReferenceSystem | None = None,
    ) -> Snapshot:  # fmt: skip
        """Of the features near a rectangle in `crs`, so that a country's cadastre costs no more than a town's."""
        if (layer := self.parameterAsVectorLayer(parameters, name, context)) is None:
            raise QgsProcessingException(self.invalidSourceError(parameters, name))
        try:
            onto = QgsCoordinateTransform(crs or layer.crs(), layer.crs(), context.transformContext())
            return Snapshot(layer, None if near is None else onto.transformBoundingBox(near))
        except QgsCsException:
            return Snapshot(layer)

    def destination(
        self, parameters: Parameters, context: QgsProcessingContext, layer: str, shared: bool = False
    ) -> tuple[str, str]:
        """The file to write, and the source of our layer in it. If that layer is loaded, it gets its style."""
        output = self.parameterAsOutputLayer(parameters, "OUTPUT", context)
        # A GeoPackage keeps its other layers, so ours must be named.
        named = output.lower().endswith(".gpkg") and (os.path.exists(output) or shared)
        source = f"{output}|layername={layer}" if named else output
        if context.willLoadLayerOnCompletion(output):
            loading = context.layersToLoadOnCompletion()
            context.setLayersToLoadOnCompletion({source if key == output else key: loading[key] for key in loading})
            self.style_on_loading(context, source, layer)
        return output, source

    @staticmethod
    def style_on_loading(context: QgsProcessingContext, source: str, style: str) -> None:
        context.layerToLoadOnCompletionDetails(source).setPostProcessor(_Styler(style))


class ImageryAlgorithm(Algorithm):
    def add_imagery(self) -> None:
        self.addParameter(QgsProcessingParameterRasterLayer("INPUT", tr("Imagery")))

    def add_shared_options(self) -> None:
        titles = option_titles()
        self.addParameter(QgsProcessingParameterEnum("QUALITY", titles["quality"], quality_titles(), defaultValue=0))
        self.add_advanced(
            QgsProcessingParameterString("BANDS", titles["bands"], optional=True),
            tr("Red, green and blue, as in 3,2,1; or one grey band."),
        )
        self.add_advanced(
            QgsProcessingParameterCrs("CRS", tr("CRS"), optional=True), tr("If the image names none, or a wrong one.")
        )
        decimal = QgsProcessingParameterNumber.Type.Double
        self.add_advanced(
            QgsProcessingParameterNumber("PIXEL_SIZE", titles["pixel_size"], decimal, optional=True, minValue=0.001),
            tr("In metres, for an image without a CRS."),
        )
        self.add_advanced(QgsProcessingParameterEnum("DEVICE", titles["device"], device_titles(), defaultValue=0))

    def take(self, parameters: Parameters, context: QgsProcessingContext) -> None:
        if (layer := self.parameterAsRasterLayer(parameters, "INPUT", context)) is None:
            raise QgsProcessingException(tr("The imagery could not be opened. Choose a raster layer."))
        if parameters.get("CRS") and (crs := self.parameterAsCrs(parameters, "CRS", context)).isValid():
            (layer := layer.clone()).setCrs(crs)
        self.crs, self.extent = layer.crs(), layer.extent()
        self.within = self.area(parameters, context, self.crs)
        self.quality: Quality = self.choice(parameters, "QUALITY", context, Quality)
        self.device: Device = self.choice(parameters, "DEVICE", context, Device)
        pixel_size_m = self.parameterAsDouble(parameters, "PIXEL_SIZE", context) or None
        bands = band_numbers(self.parameterAsString(parameters, "BANDS", context), layer.bandCount())
        self.imagery = Imagery(layer, self.within, bands, pixel_size_m)

    def area_file(self, scratch: Path, feedback: QgsProcessingFeedback) -> dict[str, str]:
        """The area's file and what to call it, if there is an area."""
        if self.within is None:
            return {}
        return {write_geometries(scratch / "area.gpkg", [self.within], self.crs, feedback): tr("the map")}


def band_numbers(text: str, count: int) -> list[int]:
    words = re.findall(r"[^\s,;]+", text)
    if len(words) not in (0, 1, 3) or not all(word.isdecimal() and 0 < int(word) <= count for word in words):
        raise QgsProcessingException(
            tr("'{}' is {!r}. Give red, green and blue, as in 3,2,1, or one grey band, from 1 to {}.").format(
                option_titles()["bands"], text, count
            )
        )
    return list(map(int, words))
