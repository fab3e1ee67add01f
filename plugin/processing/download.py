"""rooftrace:download"""

from __future__ import annotations

from pathlib import Path

from qgis.core import (
    QgsProcessingContext,
    QgsProcessingFeedback,
    QgsProcessingOutputNumber,
    QgsProcessingOutputString,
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
        return tr("Download the large model")

    def shortHelpString(self) -> str:
        return tr(
            "Fetches the pretrained encoder that the best quality needs, once, from huggingface.co or from a folder. "
            "A download that was stopped goes on. Then it measures how long a square kilometre takes on this computer."
        )

    def initAlgorithm(self, config: Parameters | None = None) -> None:
        folder = QgsProcessingParameterFile.Behavior.Folder
        self.addParameter(QgsProcessingParameterFile("FOLDER", tr("Folder to take it from"), folder, optional=True))
        self.addOutput(QgsProcessingOutputString("PATH", tr("Where it is")))
        self.addOutput(QgsProcessingOutputNumber("SECONDS_PER_KM2", tr("Seconds for each km²")))

    def work(
        self, parameters: Parameters, context: QgsProcessingContext, feedback: QgsProcessingFeedback, scratch: Path
    ) -> Parameters:
        fetched = ask(requests.Download("best", self.parameterAsFile(parameters, "FOLDER", context) or None), feedback)
        return {"PATH": fetched["path"], "SECONDS_PER_KM2": ask(requests.Pace("best"), feedback)["seconds_per_km2"]}
