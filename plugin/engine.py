"""Runs a command of the engine, and passes its lines of JSON on to Processing."""

from __future__ import annotations

import json
from collections.abc import Sequence
from typing import Any

from qgis.core import QgsProcessingException, QgsProcessingFeedback

from . import child, environment
from .branding import tr

# The arguments go through standard input: a layer's URL can hold a key, and every user can see a command line.
LAUNCH = "import json, sys; sys.argv[1:] = json.load(sys.stdin); from rooftrace.cli import main; main()"


def run_engine(arguments: Sequence[str], feedback: QgsProcessingFeedback) -> dict[str, Any]:
    """The command's result. `arguments` must ask for --json."""
    result: dict[str, Any] = {}
    last_words = tr("no message")

    def read(line: str) -> None:
        nonlocal last_words
        if not line.startswith('{"'):
            last_words = line or last_words
            feedback.pushConsoleInfo(line)
        elif "total" in (event := json.loads(line)):
            feedback.setProgress(100 * event["done"] / event["total"])
        elif "warning" in event:
            feedback.pushWarning(event["warning"])
        else:
            result.update(event)

    command = [str(environment.python()), "-P", "-c", LAUNCH]
    try:
        code = child.run(command, feedback, read, environment.engine_variables(), json.dumps(arguments))
    except OSError as error:
        code, last_words = 1, str(error)
    if "error" in result:
        raise QgsProcessingException(result["error"])
    if code:
        raise QgsProcessingException(
            tr(
                "Rooftrace stopped unexpectedly ({}). "
                "'Set up Rooftrace' in the Processing Toolbox repairs its installation."
            ).format(last_words)
        )
    return result
