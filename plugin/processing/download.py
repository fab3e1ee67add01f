"""rooftrace:download"""

from __future__ import annotations

from pathlib import Path

from qgis.core import (
    QgsProcessingContext,
    QgsProcessingFeedback,
    QgsProcessingOutputNumber,
    QgsProcessingOutputString,
    QgsProcessingParameterEnum,
    QgsProcessingParameterFile,
)

from ..branding import tr
from ..engine import requests
from ..engine.client import ask
from .base import Algorithm, Parameters


class Download(Algorithm):
    def name(self) -> str:
        return "download"

    def displayName(self) -> str:
        return tr("Download a model")

    def shortHelpString(self) -> str:
        return tr(
            "Fetches what the best quality or clicks need, once, from huggingface.co or from a folder. A download that "
            "was stopped goes on. For the best quality, it then measures how long a square kilometre takes here."
        )

    def initAlgorithm(self, config: Parameters | None = None) -> None:
        self.addParameter(
            QgsProcessingParameterEnum("WHAT", tr("For"), [tr("Best quality"), tr("Clicks")], defaultValue=0)
        )
        folder = QgsProcessingParameterFile.Behavior.Folder
        self.addParameter(QgsProcessingParameterFile("FOLDER", tr("Folder to take it from"), folder, optional=True))
        self.addOutput(QgsProcessingOutputString("PATH", tr("Where it is")))
        self.addOutput(QgsProcessingOutputNumber("SECONDS_PER_KM2", tr("Seconds for each km²")))

    def work(
        self, parameters: Parameters, context: QgsProcessingContext, feedback: QgsProcessingFeedback, scratch: Path
    ) -> Parameters:
        what = ("best", "clicks")[self.parameterAsEnum(parameters, "WHAT", context)]
        fetched = ask(requests.Download(what, self.parameterAsFile(parameters, "FOLDER", context) or None), feedback)
        pace = ask(requests.Pace("best"), feedback)["seconds_per_km2"] if what == "best" else None
        return {"PATH": fetched["path"], "SECONDS_PER_KM2": pace}
