"""rooftrace:regions"""

from __future__ import annotations

import json
from pathlib import Path

from qgis.core import (
    QgsProcessingContext,
    QgsProcessingException,
    QgsProcessingFeedback,
    QgsProcessingOutputString,
    QgsProcessingParameterEnum,
    QgsProcessingParameterFile,
    QgsProcessingParameterFileDestination,
    QgsProcessingParameterString,
)

from ..branding import tr
from ..engine import run_engine
from .base import Algorithm, Parameters

ACTIONS = {
    "list": (), "rename": ("NAME", "NEW_NAME"), "remove": ("NAME",), "undo": (),
    "export": ("EXPORT",), "import": ("IMPORT",), "reteach": (),
}  # fmt: skip
"""The engine's commands, and the parameters that each takes."""


def model_files() -> str:
    return tr("Rooftrace models") + " (*.rooftrace)"


class Regions(Algorithm):
    def name(self) -> str:
        return "regions"

    def displayName(self) -> str:
        return tr("Manage regions")

    def shortHelpString(self) -> str:
        return tr(
            "Lists, renames or removes the taught regions, undoes the last change, exports the model as one file, or "
            "teaches every region again on this release's model. An import replaces your regions, until you undo it."
        )

    def initAlgorithm(self, config: Parameters | None = None) -> None:
        titles = [tr("List"), tr("Rename"), tr("Remove"), tr("Undo"), tr("Export"), tr("Import"), tr("Teach all again")]
        self.addParameter(QgsProcessingParameterEnum("ACTION", tr("Action"), titles, defaultValue=0))
        self.addParameter(QgsProcessingParameterString("NAME", tr("Region"), optional=True))
        self.addParameter(QgsProcessingParameterString("NEW_NAME", tr("New name"), optional=True))
        self.addParameter(
            QgsProcessingParameterFile("IMPORT", tr("File to import"), optional=True, fileFilter=model_files())
        )
        self.addParameter(
            QgsProcessingParameterFileDestination("EXPORT", tr("File to export to"), model_files(), None, True, False)
        )
        self.addOutput(QgsProcessingOutputString("MESSAGE", tr("Outcome")))
        self.addOutput(QgsProcessingOutputString("STATUS", tr("Regions and device, as JSON")))

    def work(
        self, parameters: Parameters, context: QgsProcessingContext, feedback: QgsProcessingFeedback, scratch: Path
    ) -> Parameters:
        action = list(ACTIONS)[self.parameterAsEnum(parameters, "ACTION", context)]
        values = []
        for name in ACTIONS[action]:
            read = self.parameterAsFileOutput if name == "EXPORT" else self.parameterAsString
            values.append(read(parameters, name, context))
            if not values[-1]:
                raise QgsProcessingException(tr("Fill in '{}'.").format(self.parameterDefinition(name).description()))
        flags = {"export": ["--overwrite"], "import": ["--replace"]}.get(action, [])
        done = run_engine(["regions", "--json", action, *flags, "--", *values], feedback)
        status = run_engine(["status", "--json"], feedback)
        feedback.pushInfo("\n".join(region["name"] for region in status["regions"]))
        return {"MESSAGE": done.get("message", ""), "STATUS": json.dumps(status)}
