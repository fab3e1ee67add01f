"""Sends requests to the engine, and passes its progress and warnings on to Processing.

An engine stays up after a request, with its libraries and the network loaded, so that the next one starts at once.
"""

from __future__ import annotations

import json
from collections.abc import Mapping
from contextlib import closing, suppress
from typing import Any

from qgis.core import QgsProcessingException, QgsProcessingFeedback

from ..branding import tr
from ..privacy import without_secrets
from . import environment
from .child import Child, start_engine
from .requests import Request
from .wording import Message, worded

Pool = list[tuple[object, Child]]
JOBS: Pool = []
CLICKS: Pool = []
"""The idle engines. That of the map tool holds its views, and must not wait for a job."""


class UnopenedImage(QgsProcessingException):
    """The engine cannot open an image at all. QGIS may still be able to."""


def stop_idle_engines(*pools: Pool) -> None:
    for pool in pools or (JOBS, CLICKS):
        with suppress(IndexError):
            while True:
                pool.pop()[1].close()


def ask(
    request: Request, feedback: QgsProcessingFeedback, names: Mapping[str, str] | None = None, start: float = 0,
    pool: Pool = JOBS,
) -> dict[str, Any]:  # fmt: skip
    """The request's result. `names` has what the user calls our temporary files. Progress runs from `start` to 100."""

    def shown(message: Message) -> str:
        text = worded(message)
        for path, name in (names or {}).items():
            text = text.replace(path, name)
        return without_secrets(text)

    answer: dict[str, Any] = {}
    last_words = tr("no message")
    setting = str(environment.python()), environment.engine_variables()
    try:
        engine = _warm(setting, pool) or _started(*setting, feedback)
    except OSError as error:
        raise _stopped(str(error)) from None
    try:
        # Through standard input: a layer's URL can hold a key, and every user can see a command line.
        engine.send(request.line())
        for line in filter(None, engine.lines(feedback)):
            if not line.startswith('{"'):
                last_words = shown(line) or last_words
                feedback.pushConsoleInfo(shown(line))
            elif "total" in (event := json.loads(line)):
                feedback.setProgress(start + (100 - start) * event["done"] / event["total"])
            elif "found" in event:
                if hasattr(feedback, "found"):  # Only our own buttons have a map to show them on.
                    feedback.found.emit(event["found"], event["crs"] or "")
            elif "warning" in event:
                feedback.pushWarning(shown(event["warning"]))
            else:
                answer = event
                break
    finally:
        if answer and not request.trains:
            stop_idle_engines(pool)  # Of two that ran side by side, the later did more, and has more loaded.
            pool.append((setting, engine))
        else:
            engine.close()
    if "error" in answer:
        raise (UnopenedImage if answer["unopened"] else QgsProcessingException)(shown(answer["error"]))
    if not answer:
        raise _stopped(last_words)
    return {key: shown(value) if key == "message" else value for key, value in answer["result"].items()}


def _warm(setting: object, pool: Pool) -> Child | None:
    with suppress(IndexError):
        started_with, engine = pool.pop()
        if started_with == setting and engine.process.poll() is None:
            return engine
        engine.close()
    return None


def _started(python: str, variables: Mapping[str, str], feedback: QgsProcessingFeedback) -> Child:
    if environment.own_python():
        wanted = environment.python_version()
        check = f"import sys; sys.exit(sys.version_info < ({wanted.replace('.', ', ')}) and sys.version.split()[0])"
        with closing(Child([python, "-c", check], {})) as child:
            said = " ".join(child.lines(feedback))
            if child.process.returncode:
                raise QgsProcessingException(
                    tr(
                        "Rooftrace needs Python {} or later, and {} is older ({}). Install Rooftrace in a newer one "
                        "and choose that, or choose 'Use the private Python again' in the Set-up menu."
                    ).format(wanted, python, said)
                )
    return start_engine(python, variables)


def _stopped(last_words: str) -> QgsProcessingException:
    cure = (
        tr("In {}, install this release with pip install '.[teach]'.").format(environment.own_python())
        if environment.own_python()
        else tr("'Set up or repair' in its menu repairs it.")
    )
    return QgsProcessingException(tr("Rooftrace stopped unexpectedly ({}). {}").format(last_words, cure))
