"""rooftrace:regions"""

from __future__ import annotations

import json
from collections.abc import Callable
from pathlib import Path

from qgis.core import (
    QgsProcessingContext,
    QgsProcessingException,
    QgsProcessingFeedback,
    QgsProcessingOutputString,
    QgsProcessingParameterBoolean,
    QgsProcessingParameterEnum,
    QgsProcessingParameterFile,
    QgsProcessingParameterFileDestination,
    QgsProcessingParameterString,
)

from ..branding import tr
from ..engine import requests
from ..engine.client import ask
from ..engine.wording import option_titles
from .base import Algorithm, Parameters

ACTIONS = ("list", "rename", "remove", "undo", "export", "import", "reteach", "redo", "to fast", "to best")


def clash_titles() -> list[str]:
    """In the order of `requests.OnClash`."""
    return [tr("Refuse"), tr("Keep both"), tr("Keep mine"), tr("Take theirs")]


def model_files() -> str:
    return tr("Rooftrace models") + " (*.rooftrace)"


class Regions(Algorithm):
    def name(self) -> str:
        return "regions"

    def displayName(self) -> str:
        return tr("Manage regions")

    def shortHelpString(self) -> str:
        return tr(
            "Lists, renames or removes the taught regions, undoes or redoes a change, exports all regions or the named "
            "one as a file, adds a file's regions to yours, or teaches every region again on this release's model. "
            "Lessons hold labels and the imagery's paths: keep them only to move your own model."
        )

    def initAlgorithm(self, config: Parameters | None = None) -> None:
        titles = [
            tr("List"),
            tr("Rename"),
            tr("Remove"),
            tr("Undo"),
            tr("Export"),
            tr("Import"),
            tr("Teach all again"),
            tr("Redo"),
            tr("Give its lessons to Fast"),
            tr("Give its lessons to Best"),
        ]
        self.addParameter(QgsProcessingParameterEnum("ACTION", tr("Action"), titles, defaultValue=0))
        self.addParameter(QgsProcessingParameterString("NAME", tr("Region"), optional=True))
        self.addParameter(QgsProcessingParameterString("NEW_NAME", tr("New name"), optional=True))
        self.addParameter(
            QgsProcessingParameterFile("IMPORT", tr("File to import"), optional=True, fileFilter=model_files())
        )
        self.addParameter(
            QgsProcessingParameterFileDestination("EXPORT", tr("File to export to"), model_files(), None, True, False)
        )
        named = option_titles()
        self.addParameter(QgsProcessingParameterEnum("ON_CLASH", named["on_clash"], clash_titles(), defaultValue=0))
        self.addParameter(QgsProcessingParameterBoolean("REPLACE", tr("Import in place of all my regions"), False))
        self.addParameter(QgsProcessingParameterBoolean("WITH_LESSONS", named["with_lessons"], False))
        self.addOutput(QgsProcessingOutputString("CLASHES", tr("Names that clashed, one on each line")))
        self.addOutput(QgsProcessingOutputString("MESSAGE", tr("Outcome")))
        self.addOutput(QgsProcessingOutputString("STATUS", tr("Regions and device, as JSON")))

    def work(
        self, parameters: Parameters, context: QgsProcessingContext, feedback: QgsProcessingFeedback, scratch: Path
    ) -> Parameters:
        request = self._request(parameters, context)
        done = ask(request, feedback) if request else {}
        status = ask(requests.Status(), feedback)
        feedback.pushInfo("\n".join(region["name"] for region in status["regions"]))
        message = (
            tr("Wrote {}").format(request.path)
            if isinstance(request, requests.ExportRegions)
            else done.get("message", "")
        )
        return {"MESSAGE": message, "CLASHES": "\n".join(done.get("clashes", [])), "STATUS": json.dumps(status)}

    def _request(self, parameters: Parameters, context: QgsProcessingContext) -> requests.Request | None:
        def filled(name: str) -> str:
            read = self.parameterAsFileOutput if name == "EXPORT" else self.parameterAsString
            if not (value := read(parameters, name, context)):
                raise QgsProcessingException(tr("Fill in '{}'.").format(self.parameterDefinition(name).description()))
            return value

        with_lessons, replacing = (self.parameterAsBoolean(parameters, x, context) for x in ("WITH_LESSONS", "REPLACE"))
        on_clash = self.choice(parameters, "ON_CLASH", context, requests.OnClash)
        only = self.parameterAsString(parameters, "NAME", context) or None
        makers: dict[str, Callable[[], requests.Request | None]] = {
            "list": lambda: None,
            "rename": lambda: requests.Rename(filled("NAME"), filled("NEW_NAME")),
            "remove": lambda: requests.Remove(filled("NAME")),
            "undo": requests.Undo,
            "redo": requests.Redo,
            "export": lambda: requests.ExportRegions(filled("EXPORT"), only, with_lessons),
            "import": lambda: requests.ImportRegions(filled("IMPORT"), replacing, on_clash, with_lessons),
            "reteach": lambda: requests.Reteach(requests.TeachingOptions()),
            "to fast": lambda: requests.TeachOtherQuality(filled("NAME"), requests.TeachingOptions(quality="fast")),
            "to best": lambda: requests.TeachOtherQuality(filled("NAME"), requests.TeachingOptions(quality="best")),
        }
        return makers[ACTIONS[self.parameterAsEnum(parameters, "ACTION", context)]]()
