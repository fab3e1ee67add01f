"""Child processes that QGIS's own settings cannot confuse, and that Cancel ends at once."""

from __future__ import annotations

import os
import queue
import subprocess  # Argument lists only, and never a shell.  # nosec B404
import sys
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import IO, Protocol

QGIS_VARIABLES = (
    "PYTHONHOME", "PYTHONPATH", "PYTHONSTARTUP", "PYTHONEXECUTABLE", "__PYVENV_LAUNCHER__", "VIRTUAL_ENV",
    "QGIS_PREFIX_PATH", "PROJ_LIB", "PROJ_DATA", "PROJ_NETWORK", "GDAL_DATA", "GDAL_DRIVER_PATH", "GDAL_SKIP",
    "LD_LIBRARY_PATH", "DYLD_LIBRARY_PATH", "DYLD_FRAMEWORK_PATH",
)  # fmt: skip
"""These would make the child load QGIS's libraries and data in place of its own."""
CANCEL_POLL_S = 0.1


class Cancelled(Exception):
    """The user pressed Cancel."""


class Cancellable(Protocol):
    def isCanceled(self) -> bool: ...


def clean_variables() -> dict[str, str]:
    variables = {name: value for name, value in os.environ.items() if name not in QGIS_VARIABLES}
    if sys.platform == "win32":
        # OSGeo4W's PATH would lend the child its DLLs, among them an old msvcp140.dll on which torch fails to load.
        windows, programs = variables.get("SYSTEMROOT", r"C:\Windows"), variables.get("PROGRAMFILES", "")
        folders = rf"{windows}\System32", windows, rf"{windows}\System32\Wbem", rf"{programs}\NVIDIA Corporation\NVSMI"
        variables["PATH"] = os.pathsep.join(folders)
    return variables


def start_engine(python: str, variables: Mapping[str, str]) -> Child:
    return Child([python, "-P", "-m", "rooftrace", "serve"], variables)


class Child:
    def __init__(self, command: Sequence[str], variables: Mapping[str, str]) -> None:
        environment = clean_variables()
        environment.update(variables, PYTHONUTF8="1", PYTHONIOENCODING="utf-8", PYTHONUNBUFFERED="1")
        self.process = subprocess.Popen(  # nosec B603
            command, env={**environment, "PYTHONNOUSERSITE": "1"},
            stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.STDOUT,
            encoding="utf-8", errors="replace", creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
        )  # fmt: skip
        self._lines: queue.Queue[str | None] = queue.Queue()
        # Reading in another thread keeps Cancel working while the child is silent.
        threading.Thread(target=self._listen, args=(self.process.stdout,), daemon=True).start()

    def _listen(self, output: IO[str]) -> None:
        with output:
            for line in output:
                self._lines.put(line.rstrip())
        self._lines.put(None)

    def send(self, line: str) -> None:
        with suppress(OSError):  # A child that has died already says why on its output.
            print(line, file=self.process.stdin, flush=True)

    def lines(self, feedback: Cancellable) -> Iterator[str]:
        """What it prints, until it ends."""
        while not feedback.isCanceled():
            try:
                line = self._lines.get(timeout=CANCEL_POLL_S)
            except queue.Empty:
                continue
            if line is None:
                self.process.wait()
                return
            yield line
        raise Cancelled

    def close(self) -> None:
        self.process.kill()
        with suppress(OSError):
            # On Windows an environment's python.exe only launches the real one, which ends when its input does.
            self.process.stdin.close()  # type: ignore[union-attr]
        self.process.wait()
