"""Starts a real QGIS under Xvfb, in a fresh profile, to play a script from in_qgis/."""

import json
import os
import shutil
from pathlib import Path

from commands import ROOT, succeed

QUIET = (
    "[core]\nNewsFeed\\httpsfeedqgisorg\\disabled=true\n[qgis]\ncheckVersion=false\n"
    "[app]\nnews-feed\\items\\httpsfeedqgisorg\\disabled=true\nnews-feed\\disabled=true\n"
    "[plugin-manager]\nautomatically-check-for-updates=false\n"
)


def play(script, folder, conda=None, **variables):
    """What the script saw. `conda` is the folder of a conda environment with QGIS; without it, the system's is used."""
    succeed("bash", ROOT / "build.sh", folder)
    (folder / "settings.ini").write_text(QUIET)
    # QGIS must meet its own Python, and its variables must not reach the engine.
    own = {"PATH": "/usr/bin:/bin", "PYTHONPATH": str(ROOT / "tests/in_qgis"), "PROJ_LIB": "/usr/share/proj"}
    if conda:
        own.pop("PROJ_LIB")
    variables = os.environ | own | {"MAPPER_FOLDER": str(folder), "ROOFTRACE_HOME": str(folder / "home")} | variables
    program = [shutil.which("micromamba"), "run", "--prefix", conda, "qgis"] if conda else ["qgis"]
    succeed(
        "xvfb-run", "--auto-servernum", "--server-args=-screen 0 1400x900x24", *program, "--nologo", "--noversioncheck",
        "--profiles-path", folder / "Профиль QGIS", "--globalsettingsfile", folder / "settings.ini",
        "--code", Path(script).resolve(), env=variables, timeout=800,
    )  # fmt: skip
    seen = json.loads((folder / "seen.json").read_text("utf-8"))
    assert "crash" not in seen, seen["crash"]
    return seen
