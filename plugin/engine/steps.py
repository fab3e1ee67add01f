"""One command of set-up."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import closing

from qgis.core import QgsProcessingException, QgsProcessingFeedback

from ..branding import tr
from ..privacy import without_secrets
from . import environment
from .child import Child


def run_step(
    command: Sequence[object], feedback: QgsProcessingFeedback, variables: Mapping[str, str] | None = None,
    cure: str = "",
) -> str:  # fmt: skip
    """What it printed. `cure` is what to tell the user if it fails."""
    said = [""]
    with closing(Child(list(map(str, command)), {**environment.engine_variables(), **(variables or {})})) as child:
        for line in filter(None, child.lines(feedback)):
            said.append(without_secrets(line))
            feedback.pushConsoleInfo(said[-1])
            if line.startswith("Collecting"):
                feedback.setProgress(min(80, feedback.progress() + 2))
        if child.process.returncode:
            cure = cure or tr("Check the connection, QGIS's proxy and the free disk space, then try again.")
            raise QgsProcessingException(tr("Rooftrace could not be set up ({}). {}").format(said[-1].strip(), cure))
    return "\n".join(said).strip()


def pip_options(wheels: str) -> list[str]:
    options = ["--only-binary", ":all:", "--no-input", "--disable-pip-version-check"]
    return [*options, "--no-index", "--find-links", wheels] if wheels else options


def missing_wheel_cure(wheels: str) -> str:
    if not wheels:
        return ""
    return tr("The folder needs wheels for Python {}, of all that the requirements files in {} name.").format(
        environment.python_version(), environment.requirements(environment.DETECTION).parent
    )
