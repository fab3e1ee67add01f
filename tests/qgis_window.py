"""Starts a real QGIS under Xvfb, in a fresh profile with the built zip installed, to run a script from in_qgis/."""

import json
import os
import shutil
import socket
import subprocess
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import pytest

from commands import ROOT, succeed

QUIET = (
    "[core]\nNewsFeed\\httpsfeedqgisorg\\disabled=true\n[qgis]\ncheckVersion=false\n"
    "[app]\nnews-feed\\items\\httpsfeedqgisorg\\disabled=true\nnews-feed\\disabled=true\n"
    "[plugin-manager]\nautomatically-check-for-updates=false\n"
)
TIMEOUT_S = 900
in_one_qgis = pytest.mark.parametrize("_window", ["conda"], indirect=True, scope="session")
"""For a test whose time goes into the engine."""


@contextmanager
def _started(script, folder, conda, variables):
    """`conda` is the folder of a conda environment with QGIS; without it, the system's is used."""
    succeed("bash", ROOT / "build.sh", folder)
    (folder / "settings.ini").write_text(QUIET)
    # QGIS must meet its own Python, and its variables must not reach the engine.
    own = {"PATH": "/usr/bin:/bin", "PYTHONPATH": str(ROOT / "tests/in_qgis"), "PROJ_LIB": "/usr/share/proj"}
    if conda:
        own.pop("PROJ_LIB")
    variables = os.environ | own | {"MAPPER_FOLDER": str(folder), "ROOFTRACE_HOME": str(folder / "home")} | variables
    program = [shutil.which("micromamba"), "run", "--prefix", conda, "qgis"] if conda else ["qgis"]
    command = [
        "xvfb-run", "--auto-servernum", "--server-args=-screen 0 1400x900x24", *program, "--nologo", "--noversioncheck",
        "--profiles-path", folder / "Профиль QGIS", "--globalsettingsfile", folder / "settings.ini",
        "--code", Path(script).resolve(),
    ]  # fmt: skip
    with (folder / "qgis.log").open("w") as log:
        process = subprocess.Popen(command, env=variables, stdout=log, stderr=log)
        try:
            yield
        finally:
            process.wait(TIMEOUT_S)


def play(script, folder, conda=None, **variables):
    """What the script saw."""
    with _started(script, folder, conda, variables):
        pass
    seen = json.loads((folder / "seen.json").read_text("utf-8"))
    assert "crash" not in seen, seen["crash"]
    return seen


class Qgis:
    """Its methods are the functions of in_qgis/actions.py."""

    def __init__(self, lines, folder):
        self._lines, self.folder = lines, folder

    def __getattr__(self, name):
        return partial(self._call, name)

    def _call(self, action, /, *arguments, **keywords):
        print(json.dumps([action, arguments, keywords], default=os.fspath), file=self._lines, flush=True)
        answer = json.loads(self._lines.readline())
        assert not answer["crash"], answer["crash"]
        return answer["result"]


@contextmanager
def window(folder, conda=None, **variables):
    """At the end, QGIS goes as if it had crashed."""
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.settimeout(TIMEOUT_S)
        variables["MAPPER_PORT"] = str(server.getsockname()[1])
        with (
            _started(ROOT / "tests/in_qgis/remote.py", folder, conda, variables),
            server.accept()[0] as link,
            link.makefile("rw") as lines,
        ):
            link.settimeout(TIMEOUT_S)
            yield Qgis(lines, folder)
