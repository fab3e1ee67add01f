"""rooftrace:setup and rooftrace:uninstall"""

from __future__ import annotations

from pathlib import Path

from qgis.core import (
    QgsProcessingContext,
    QgsProcessingFeedback,
    QgsProcessingParameterEnum,
    QgsProcessingParameterFile,
)

from .. import installer
from ..branding import tr
from ..environment import DETECTION, GPU, PARTS, TEACHING
from .base import Algorithm, Parameters


def download_notice(part: str) -> str:
    return {
        DETECTION: tr(
            "Detection needs some Python packages (about {} MB; {} MB on disk). They go into a private folder of your "
            "QGIS profile. QGIS's own Python is not changed, and detection then works offline."
        ),
        TEACHING: tr("Teaching needs torch, in its build for CPUs (about {} MB; {} MB on disk)."),
        GPU: tr("An NVIDIA GPU needs torch's CUDA build (about {} MB; {} MB on disk), for detection and teaching."),
    }[part].format(*installer.SIZES_MB[part])


class Setup(Algorithm):
    needs = None

    def name(self) -> str:
        return "setup"

    def displayName(self) -> str:
        return tr("Set up Rooftrace")

    def shortHelpString(self) -> str:
        return "\n".join([*map(download_notice, PARTS), tr("Setting up detection again repairs the installation.")])

    def initAlgorithm(self, config: Parameters | None = None) -> None:
        parts = [tr("Detection"), tr("Teaching"), tr("GPU")]
        self.addParameter(QgsProcessingParameterEnum("PART", tr("Part"), parts, defaultValue=0))
        folder = QgsProcessingParameterFile.Behavior.Folder
        self.addParameter(
            QgsProcessingParameterFile("WHEELS", tr("Folder of wheels, to set up offline"), folder, optional=True)
        )

    def work(
        self, parameters: Parameters, context: QgsProcessingContext, feedback: QgsProcessingFeedback, scratch: Path
    ) -> Parameters:
        part = PARTS[self.parameterAsEnum(parameters, "PART", context)]
        installer.install(part, feedback, self.parameterAsFile(parameters, "WHEELS", context))
        return {"PART": part}


class Uninstall(Algorithm):
    needs = None

    def name(self) -> str:
        return "uninstall"

    def displayName(self) -> str:
        return tr("Remove Rooftrace's packages")

    def shortHelpString(self) -> str:
        return tr(
            "Frees the disk space of the Python packages that Rooftrace installed. Taught regions and results stay."
        )

    def initAlgorithm(self, config: Parameters | None = None) -> None:
        pass

    def work(
        self, parameters: Parameters, context: QgsProcessingContext, feedback: QgsProcessingFeedback, scratch: Path
    ) -> Parameters:
        installer.uninstall()
        return {}
