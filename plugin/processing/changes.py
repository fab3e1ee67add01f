"""rooftrace:changes"""

from __future__ import annotations

from pathlib import Path

from qgis.core import (
    QgsProcessing,
    QgsProcessingContext,
    QgsProcessingException,
    QgsProcessingFeedback,
    QgsProcessingOutputNumber,
    QgsProcessingOutputString,
    QgsProcessingParameterEnum,
    QgsProcessingParameterMapLayer,
    QgsProcessingParameterString,
    QgsProcessingParameterVectorDestination,
    QgsRasterLayer,
    QgsVectorLayer,
)

from ..branding import tr
from ..engine import requests
from ..engine.client import UnopenedImage, ask
from ..engine.wording import option_titles
from ..layers.features import Snapshot, write_geometries
from ..layers.imagery import Imagery
from .base import POLYGONS, Algorithm, Parameters, device_titles, quality_titles

SIDES = ("BEFORE", "AFTER")
STATUSES = ("unchanged", "new", "gone", "extended", "reduced", "unsure")


class Changes(Algorithm):
    def name(self) -> str:
        return "changes"

    def displayName(self) -> str:
        return tr("Find changes")

    def shortHelpString(self) -> str:
        return tr(
            "Says if each building is unchanged, new, gone, extended, reduced or unsure. Each side is imagery "
            "or a layer of buildings, such as a register, whose rows are kept whole. The offset between the two is "
            "measured and allowed for. An online layer needs an area."
        )

    def initAlgorithm(self, config: Parameters | None = None) -> None:
        kinds, titles = [QgsProcessing.SourceType.TypeRaster, POLYGONS], option_titles()
        for name, title in zip(SIDES, (tr("Earlier imagery or buildings"), tr("Later imagery or buildings"))):
            self.addParameter(QgsProcessingParameterMapLayer(name, title, types=kinds))
        self.add_area(tr("Area"))
        self.addParameter(QgsProcessingParameterEnum("QUALITY", titles["quality"], quality_titles(), defaultValue=0))
        self.add_advanced(QgsProcessingParameterString("REGION", tr("Region"), "auto", optional=True))
        self.add_advanced(QgsProcessingParameterEnum("DEVICE", titles["device"], device_titles(), defaultValue=0))
        self.addParameter(QgsProcessingParameterVectorDestination("OUTPUT", tr("Changes"), POLYGONS))
        self.addOutput(QgsProcessingOutputString("MESSAGE", tr("Summary")))
        for status in STATUSES:
            self.addOutput(QgsProcessingOutputNumber(status.upper(), tr("Number that are {}").format(status)))

    def take(self, parameters: Parameters, context: QgsProcessingContext) -> None:
        self._sides: list[Imagery | Snapshot] = []
        for name in SIDES:
            layer = self.parameterAsLayer(parameters, name, context)
            if not isinstance(layer, (QgsRasterLayer, QgsVectorLayer)):
                raise QgsProcessingException(self.invalidSourceError(parameters, name))
            self._crs, self._within = layer.crs(), self.area(parameters, context, layer.crs())
            self._sides.append(
                Imagery(layer, self._within, [], None) if isinstance(layer, QgsRasterLayer) else Snapshot(layer)
            )

    def work(
        self, parameters: Parameters, context: QgsProcessingContext, feedback: QgsProcessingFeedback, scratch: Path
    ) -> Parameters:
        output, source = self.destination(parameters, context, "changes")
        options = requests.DetectionOptions(
            requests.Reading(), self.parameterAsString(parameters, "REGION", context) or "auto",
            quality=self.choice(parameters, "QUALITY", context, requests.Quality),
            device=self.choice(parameters, "DEVICE", context, requests.Device),
        )  # fmt: skip
        area = (
            None
            if self._within is None
            else write_geometries(scratch / "area.gpkg", [self._within], self._crs, feedback)
        )

        def summary_of(folder: Path, copying: bool) -> Parameters:
            folder.mkdir()
            names, given = {area: tr("the map")} if area else {}, []
            for name, side in zip(SIDES, self._sides):
                if isinstance(side, Snapshot):
                    given.append((side.save(folder / f"{name}.gpkg", feedback), requests.Reading()))
                    names[given[-1][0]] = side.title
                elif not copying and (original := side.original()):
                    given.append(original)
                else:
                    given.append(side.copy(folder / name, feedback, 0))
                    names.update(side.names(folder / name))
            (before, after), readings = zip(*given)
            return ask(
                requests.Changes(before, after, output, options, area, self.originals, list(readings)), feedback, names
            )

        try:
            summary = summary_of(scratch / "first", copying=False)
        except UnopenedImage:
            summary = summary_of(scratch / "second", copying=True)
        feedback.pushInfo(summary["message"])
        return {
            "OUTPUT": source,
            "MESSAGE": summary["message"],
            **{key.upper(): n for key, n in summary["counts"].items()},
        }
