"""rooftrace:setup and rooftrace:uninstall"""

from __future__ import annotations

import sys
from pathlib import Path

from qgis.core import (
    QgsProcessingContext,
    QgsProcessingFeedback,
    QgsProcessingParameterEnum,
    QgsProcessingParameterFile,
)

from ..branding import tr
from ..engine import installer
from ..engine.environment import DETECTION, GPU, PARTS, TEACHING
from .base import Algorithm, Parameters


def download_notice(part: str) -> str:
    notice = {
        DETECTION: tr(
            "Detection needs a Python of its own and some packages (about {} MB; {} MB on disk). They go into a "
            "private folder. QGIS's own Python is not changed, and detection then works offline."
        ),
        TEACHING: tr("Teaching needs torch, in its build for CPUs (about {} MB; {} MB on disk)."),
        GPU: tr("An NVIDIA GPU needs torch's CUDA build (about {} MB; {} MB on disk), for detection and teaching."),
    }[part].format(*installer.SIZES_MB[part])
    if part == TEACHING and sys.platform == "linux":
        return f"{notice} " + tr("If PyTorch's site cannot be reached, it is about {} MB.").format(
            installer.SIZES_MB[GPU][0]
        )
    return notice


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
            QgsProcessingParameterFile(
                "WHEELS", tr("Folder of wheels and Python, to set up offline"), folder, optional=True
            )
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
