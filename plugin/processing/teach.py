"""rooftrace:teach"""

from __future__ import annotations

import shutil
import uuid
from pathlib import Path

from qgis.core import (
    QgsProcessing,
    QgsProcessingContext,
    QgsProcessingFeedback,
    QgsProcessingOutputBoolean,
    QgsProcessingOutputNumber,
    QgsProcessingOutputString,
    QgsProcessingParameterFileDestination,
    QgsProcessingParameterNumber,
    QgsProcessingParameterString,
    QgsProcessingParameterVectorLayer,
)
from qgis.PyQt.QtGui import QIcon

from ..branding import icon, profile_folder, tr
from ..engine import environment, requests
from ..layers.features import write_geometries
from .base import ImageryAlgorithm, Parameters

STEPS_SETTING = "rooftrace/teachingSteps"


class Teach(ImageryAlgorithm):
    needs = environment.TEACHING

    def name(self) -> str:
        return "teach"

    def displayName(self) -> str:
        return tr("Teach region")

    def icon(self) -> QIcon:
        return icon("teach")

    def shortHelpString(self) -> str:
        return tr(
            "Teaches the model a region from building footprints, in a few minutes, and keeps the regions that it "
            "knows. The area says where every building is labelled; without one, the ground around the labels is "
            "used. Unsaved edits count. Features that the layer's filter hides are learnt neither as roofs nor as "
            "ground. The model changes only if it gets better on labels that were held out."
        )

    def initAlgorithm(self, config: Parameters | None = None) -> None:
        self.addParameter(QgsProcessingParameterString("NAME", tr("Name of the region")))
        self.add_imagery()
        self.addParameter(
            QgsProcessingParameterVectorLayer(
                "LABELS", tr("Buildings"), [QgsProcessing.SourceType.TypeVectorAnyGeometry]
            )
        )
        self.add_area(tr("Where the labels are complete"))
        self.addParameter(
            QgsProcessingParameterNumber(
                "STEPS", tr("Steps; fewer are quicker, and teach less"), optional=True, minValue=20
            )
        )
        self.add_shared_options()
        held_out = tr("Held-out buildings, before and after")
        self.addParameter(
            QgsProcessingParameterFileDestination("VERDICT", held_out, "GeoPackage (*.gpkg)", None, True, False)
        )
        self.addOutput(QgsProcessingOutputBoolean("KEPT", tr("The model changed")))
        self.addOutput(QgsProcessingOutputNumber("F1_BEFORE", tr("Held-out F1 before")))
        self.addOutput(QgsProcessingOutputNumber("F1_AFTER", tr("Held-out F1 after")))
        self.addOutput(QgsProcessingOutputString("MESSAGE", tr("Outcome")))

    def take(self, parameters: Parameters, context: QgsProcessingContext) -> None:
        super().take(parameters, context)
        near = self.extent if self.within is None else self.within.boundingBox()
        self._labels = self.snapshot(parameters, "LABELS", context, near, self.crs)

    def work(
        self, parameters: Parameters, context: QgsProcessingContext, feedback: QgsProcessingFeedback, scratch: Path
    ) -> Parameters:
        labels, area = self._labels, self.area_file(scratch, feedback)
        shown = write_geometries(scratch / "labels.gpkg", labels.shown(), labels.crs, feedback)
        hidden = labels.hidden()
        ignore = write_geometries(scratch / "hidden.gpkg", hidden, labels.crs, feedback) if hidden else None
        name = self.parameterAsString(parameters, "NAME", context)
        verdict = self.parameterAsFileOutput(parameters, "VERDICT", context) or None
        options = requests.TeachingOptions(
            self.parameterAsInt(parameters, "STEPS", context) or None, self.device, self.quality
        )

        def request(images: list[str], reading: requests.Reading) -> requests.Teach:
            return requests.Teach(
                name,
                images,
                shown,
                options,
                reading,
                next(iter(area), None),
                ignore,
                labels.title,
                verdict,
                self.originals,
            )

        # A copy of the imagery must last, for the day when the region is taught again.
        copy, kept = profile_folder() / "lessons" / uuid.uuid4().hex, False
        try:
            outcome = self.imagery.run(request, copy, feedback, area)
            kept = outcome["kept"]
        finally:
            if not kept:
                shutil.rmtree(copy, ignore_errors=True)
        feedback.pushInfo(outcome["message"])
        return {
            "VERDICT": verdict,
            **{key.upper(): outcome[key] for key in ("kept", "f1_before", "f1_after", "message")},
        }
