"""Gives the private environment its own Python: from the machine, from a folder, or fetched by uv."""

from __future__ import annotations

import os
import platform
import shutil
import sys
import zipfile
from pathlib import Path

from qgis.core import QgsProcessingException, QgsProcessingFeedback

from ..branding import PLUGIN_FOLDER, tr
from . import environment, platforms
from .steps import missing_wheel_cure, pip_options, run_step


def tools_folder() -> Path:
    return environment.private_folder() / "tools"


def pythons_folder() -> Path:
    return environment.private_folder() / "python"


def pip() -> Path | None:
    """For the environment's Python to run."""
    return next((wheel / "pip" for wheel in tools_folder().glob("pip-*.whl")), None)


def check_platform(feedback: QgsProcessingFeedback) -> None:
    if sys.platform != "darwin":
        return
    if run_step(platforms.APPLE_SILICON_QUERY, feedback) != "1":
        raise QgsProcessingException(
            tr("Rooftrace cannot run on a Mac with an Intel processor: its packages are made for Apple silicon only.")
        )
    if int(platform.release().partition(".")[0]) < platforms.MIN_DARWIN:
        raise QgsProcessingException(tr("Rooftrace's packages need macOS 14 or later. Update macOS first."))


def create_environment(feedback: QgsProcessingFeedback, wheels: str) -> None:
    """Empty, in place of any earlier one."""
    uv, version = _fetch_tools(feedback, wheels), environment.python_version()
    wanted, options, cure = version, [], ""
    if sys.platform == "darwin":
        wanted = f"cpython-{version}-macos-aarch64-none"
        if platform.machine() != "arm64":  # Under an Intel QGIS, a universal Python would run as Intel too.
            options.append("--managed-python")
    if wheels:
        options = ["--offline", "--no-python-downloads"]
        wanted = _unpacked(Path(wheels), version) or wanted
        cure = tr("Install Python {0}, or put a standalone cpython-{0}.*-install_only.tar.gz in the folder.").format(
            version
        )
    variables = {"UV_PYTHON_INSTALL_DIR": str(pythons_folder()), "UV_NO_CACHE": "1", "PATH": os.environ.get("PATH", "")}
    environment.receipt(environment.DETECTION).unlink(missing_ok=True)
    shutil.rmtree(environment.folder(), ignore_errors=True)
    command = [uv, "venv", "--no-project", "--system-certs", "--python", wanted, *options, environment.folder()]
    run_step(command, feedback, variables, cure)


def _fetch_tools(feedback: QgsProcessingFeedback, wheels: str) -> Path:
    """uv. QGIS's Python may have no pip, so the plugin brings one, which can download but lacks Windows' launchers."""
    if (host := platforms.host_python()) is None:
        raise QgsProcessingException(
            tr("QGIS's Python was not found. Install Rooftrace in another, and choose 'Use an existing Python'.")
        )
    shutil.rmtree(tools_folder(), ignore_errors=True)
    command = [host, next((PLUGIN_FOLDER / "installer").glob("pip-*.whl")) / "pip", "download", *pip_options(wheels)]
    command += ["--python-version", environment.python_version(), "--dest", tools_folder()]
    command += ["--platform", "macosx_14_0_arm64"] if sys.platform == "darwin" else []
    command += ["--requirement", PLUGIN_FOLDER / "requirements-setup.txt"]
    run_step(command, feedback, platforms.host_variables(), missing_wheel_cure(wheels))
    with zipfile.ZipFile(next(tools_folder().glob("uv-*.whl"))) as wheel:
        uv = Path(wheel.extract(next(n for n in wheel.namelist() if n.endswith(("/uv", "/uv.exe"))), tools_folder()))
    uv.chmod(0o700)
    return uv


def _unpacked(wheels: Path, version: str) -> str | None:
    """The folder of the standalone Python that lies among the wheels, if one does."""
    if not (archives := sorted(wheels.glob(f"cpython-{version}.*install_only*.tar.gz"))):
        return None
    shutil.rmtree(target := pythons_folder() / "unpacked", ignore_errors=True)
    shutil.unpack_archive(archives[-1], target)
    return str(target / "python")
