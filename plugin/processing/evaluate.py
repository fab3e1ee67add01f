"""rooftrace:evaluate"""

from __future__ import annotations

from pathlib import Path

from qgis.core import (
    QgsProcessingContext,
    QgsProcessingFeedback,
    QgsProcessingOutputNumber,
    QgsProcessingParameterVectorDestination,
    QgsProcessingParameterVectorLayer,
)

from ..branding import tr
from ..engine import requests
from ..engine.client import ask
from ..layers.features import write_geometries
from .base import POLYGONS, Algorithm, Parameters


def _scores() -> dict[str, str]:
    return {
        "F1": tr("F1"), "PRECISION": tr("Precision"), "RECALL": tr("Recall"), "IOU": tr("IoU of the built-up area"),
        "MATCHED": tr("Matched"), "NEW": tr("New"), "MISSING": tr("Missing"),
    }  # fmt: skip


class Evaluate(Algorithm):
    def name(self) -> str:
        return "evaluate"

    def displayName(self) -> str:
        return tr("Compare with a reference")

    def shortHelpString(self) -> str:
        return tr(
            "Compares detected buildings with a reference, such as a cadastre or OpenStreetMap. Two buildings match "
            "if their IoU is above one half. Gives the scores, and a layer whose status is matched, new (only "
            "detected) or missing (only in the reference). If the reference reaches beyond the imagery, give an area."
        )

    def initAlgorithm(self, config: Parameters | None = None) -> None:
        self.addParameter(QgsProcessingParameterVectorLayer("DETECTED", tr("Detected buildings"), [POLYGONS]))
        self.addParameter(QgsProcessingParameterVectorLayer("REFERENCE", tr("Reference"), [POLYGONS]))
        self.add_area(tr("Area"))
        self.addParameter(QgsProcessingParameterVectorDestination("OUTPUT", tr("Comparison"), POLYGONS))
        for name, title in _scores().items():
            self.addOutput(QgsProcessingOutputNumber(name, title))

    def take(self, parameters: Parameters, context: QgsProcessingContext) -> None:
        self._crs = self.snapshot(parameters, "DETECTED", context).crs
        self._within = self.area(parameters, context, self._crs)
        near = None if self._within is None else self._within.boundingBox()
        self._layers = [self.snapshot(parameters, name, context, near, self._crs) for name in ("DETECTED", "REFERENCE")]

    def work(
        self, parameters: Parameters, context: QgsProcessingContext, feedback: QgsProcessingFeedback, scratch: Path
    ) -> Parameters:
        output, source = self.destination(parameters, context, "comparison")
        names = {
            write_geometries(scratch / f"{index}.gpkg", layer.shown(), layer.crs, feedback): layer.title
            for index, layer in enumerate(self._layers)
        }
        (detected, reference), area = names, None
        if self._within is not None:
            names[area := write_geometries(scratch / "area.gpkg", [self._within], self._crs, feedback)] = tr("the area")
        scores = ask(requests.Evaluate(detected, reference, output, area, self.originals), feedback, names)
        scores.update(new=scores["detected"] - scores["matched"], missing=scores["truth"] - scores["matched"])
        for name, title in _scores().items():
            feedback.pushInfo(f"{title}: {scores[name.lower()]}")
        return {"OUTPUT": source, **{name: scores[name.lower()] for name in _scores()}}
