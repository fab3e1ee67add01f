"""Child processes that QGIS's own settings cannot confuse, and that Cancel ends at once."""

from __future__ import annotations

import os
import queue
import subprocess
import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import IO

from qgis.core import QgsProcessingFeedback

QGIS_VARIABLES = (
    "PYTHONHOME", "PYTHONPATH", "PYTHONSTARTUP", "PYTHONEXECUTABLE", "__PYVENV_LAUNCHER__", "VIRTUAL_ENV",
    "QGIS_PREFIX_PATH", "PROJ_LIB", "PROJ_DATA", "PROJ_NETWORK", "GDAL_DATA", "GDAL_DRIVER_PATH", "GDAL_SKIP",
    "LD_LIBRARY_PATH", "DYLD_LIBRARY_PATH", "DYLD_FRAMEWORK_PATH",
)  # fmt: skip
"""These would make the child load QGIS's libraries and data in place of its own."""
CANCEL_POLL_S = 0.1


class Cancelled(Exception):
    """The user pressed Cancel."""


def run(
    command: Sequence[str],
    feedback: QgsProcessingFeedback,
    on_line: Callable[[str], None],
    variables: Mapping[str, str],
    text_input: str = "",
) -> int:
    """Hand each line that the command prints to `on_line`, and return its exit code."""
    environment = {name: value for name, value in os.environ.items() if name not in QGIS_VARIABLES}
    environment.update(variables, PYTHONUTF8="1", PYTHONIOENCODING="utf-8", PYTHONUNBUFFERED="1", PYTHONNOUSERSITE="1")
    lines: queue.Queue[str | None] = queue.Queue()
    process = subprocess.Popen(
        command, env=environment, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.STDOUT,
        encoding="utf-8", errors="replace", creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
    )  # fmt: skip
    # Reading in another thread keeps Cancel working while the child is silent.
    threading.Thread(target=_converse, args=(process.stdin, text_input, process.stdout, lines), daemon=True).start()
    try:
        while not feedback.isCanceled():
            try:
                line = lines.get(timeout=CANCEL_POLL_S)
            except queue.Empty:
                continue
            if line is None:
                return process.wait()
            on_line(line)
        raise Cancelled
    finally:
        process.kill()
        process.wait()


def _converse(stdin: IO[str], text: str, stdout: IO[str], lines: queue.Queue[str | None]) -> None:
    with suppress(OSError), stdin:  # A child that has died already says why on its output.
        stdin.write(text)
    with stdout:
        for line in stdout:
            lines.put(line.rstrip())
    lines.put(None)
