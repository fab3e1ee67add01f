"""Runs commands of the engine, and passes their lines of JSON on to Processing.

An engine stays up after a command, with its libraries and the network loaded, so that the next one starts at once.
"""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from qgis.core import QgsProcessingException, QgsProcessingFeedback

from . import environment
from .branding import tr
from .child import Child
from .privacy import without_secrets

_idle: list[tuple[object, Child]] = []


class UnopenedImage(QgsProcessingException):
    """The engine cannot open an image at all. QGIS may still be able to."""


def stop_idle_engines() -> None:
    while _idle:
        _idle.pop()[1].close()


def run_engine(
    arguments: Sequence[str], feedback: QgsProcessingFeedback, names: Mapping[str, str] | None = None, start: float = 0
) -> dict[str, Any]:
    """The command's result. `arguments` must ask for --json.

    `names` has what the user calls our temporary files. Progress runs from `start` to 100.
    """

    def worded(text: str) -> str:
        for path, name in (names or {}).items():
            text = text.replace(path, name)
        return without_secrets(text)

    result: dict[str, Any] = {}
    last_words = tr("no message")
    setting = str(environment.python()), environment.engine_variables()
    try:
        engine = _warm(setting) or Child([setting[0], "-P", "-m", "rooftrace", "serve"], setting[1])
    except OSError as error:
        raise _stopped(str(error)) from None
    try:
        # Through standard input: a layer's URL can hold a key, and every user can see a command line.
        engine.send(json.dumps(arguments))
        for line in engine.lines(feedback):
            if not line.startswith('{"'):
                last_words = worded(line) or last_words
                feedback.pushConsoleInfo(worded(line))
            elif "total" in (event := json.loads(line)):
                feedback.setProgress(start + (100 - start) * event["done"] / event["total"])
            elif "warning" in event:
                feedback.pushWarning(worded(event["warning"]))
            else:
                result.update(event)
                if "exit" in event:
                    break
    finally:
        # Teaching leaves torch, and much memory, behind.
        if "exit" in result and not {"teach", "reteach"} & set(arguments[:3]) and not _idle:
            _idle.append((setting, engine))
        else:
            engine.close()
    if "error" in result:
        raise (UnopenedImage if result.get("unopened") else QgsProcessingException)(worded(result["error"]))
    if result.pop("exit", 1):
        raise _stopped(last_words)
    return result


def _warm(setting: object) -> Child | None:
    with suppress(IndexError):
        started_with, engine = _idle.pop()
        if started_with == setting and engine.process.poll() is None:
            return engine
        engine.close()
    return None


def _stopped(last_words: str) -> QgsProcessingException:
    return QgsProcessingException(
        tr("Rooftrace stopped unexpectedly ({}). 'Set up or repair' in its menu repairs it.").format(last_words)
    )
