"""The private Python environment that holds the engine's dependencies. Nothing goes into QGIS's own Python."""

from __future__ import annotations

import os
import shutil
import sys
from collections import deque
from collections.abc import Sequence
from pathlib import Path
from urllib.parse import quote

from qgis.core import QgsNetworkAccessManager, QgsProcessingException, QgsProcessingFeedback
from qgis.PyQt.QtCore import QLockFile
from qgis.PyQt.QtNetwork import QNetworkProxy

from . import child
from .branding import PLUGIN_FOLDER, profile_folder, tr

DOWNLOAD_MB, DISK_MB = 280, 1000
SUITABLE_PYTHONS = ((3, 11), (3, 12), (3, 13))
STANDALONE_PYTHON = "3.12"
OWN_PYTHON_VARIABLE = "ROOFTRACE_PYTHON"
"""Names the interpreter of an existing environment, which is then used as it is."""


def _folder() -> Path:
    return profile_folder() / "environment"


def _requirements() -> Path:
    return PLUGIN_FOLDER / "requirements.txt"


def _receipt() -> Path:
    """Written last, so an install that was interrupted, or made for other requirements, does not count."""
    return _folder() / "installed.txt"


def python() -> Path:
    if own := os.environ.get(OWN_PYTHON_VARIABLE):
        return Path(own)
    return _folder() / ("Scripts/python.exe" if os.name == "nt" else "bin/python")


def is_ready() -> bool:
    if os.environ.get(OWN_PYTHON_VARIABLE):
        return True
    return python().exists() and _receipt().exists() and _receipt().read_text("utf-8") == _expected_receipt()


def _expected_receipt() -> str:
    # A system upgrade can swap the interpreter from under the environment.
    return f"# Python {sys.version_info[0]}.{sys.version_info[1]}\n{_requirements().read_text('utf-8')}"


def install(feedback: QgsProcessingFeedback, wheels: str = "") -> None:
    """Build the environment afresh; from a folder of wheels and offline, if one is given."""
    if os.environ.get(OWN_PYTHON_VARIABLE):
        raise QgsProcessingException(
            tr("{} names an environment of your own. Unset it to use a private one.").format(OWN_PYTHON_VARIABLE)
        )
    profile_folder().mkdir(parents=True, exist_ok=True)
    lock = QLockFile(str(profile_folder() / "setup.lock"))
    lock.setStaleLockTime(0)
    if not lock.tryLock(0):
        raise QgsProcessingException(tr("Rooftrace is already being set up. Wait for that to finish."))
    try:
        _receipt().unlink(missing_ok=True)
        pip = str(next((PLUGIN_FOLDER / "installer").glob("pip-*.whl")) / "pip")
        pip_install = [
            pip,
            "install",
            "--only-binary",
            ":all:",
            "--no-input",
            "--disable-pip-version-check",
            "--no-user",
        ]
        if wheels:
            pip_install += ["--no-index", "--find-links", wheels]
        _create(pip_install, feedback)
        feedback.setProgress(5)
        _step([str(python()), *pip_install, "--requirement", str(_requirements())], feedback)
        feedback.setProgress(95)
        _step([str(python()), "-P", "-c", "import rooftrace.api, rooftrace.job, rooftrace.openvino_runtime"], feedback)
        _receipt().write_text(_expected_receipt(), "utf-8")
    finally:
        lock.unlock()


def engine_variables() -> dict[str, str]:
    """For any child. The engine's source stays in the plugin, so an upgrade seldom needs a new environment."""
    variables = {"PYTHONPATH": str(PLUGIN_FOLDER / "backend")}
    proxy = QgsNetworkAccessManager.instance().fallbackProxy()
    if proxy.hostName() and proxy.type() in (
        QNetworkProxy.ProxyType.HttpProxy,
        QNetworkProxy.ProxyType.HttpCachingProxy,
    ):
        login = f"{quote(proxy.user(), safe='')}:{quote(proxy.password(), safe='')}@" if proxy.user() else ""
        variables["http_proxy"] = variables["https_proxy"] = f"http://{login}{proxy.hostName()}:{proxy.port()}"
    return variables


def _create(pip_install: list[str], feedback: QgsProcessingFeedback) -> None:
    shutil.rmtree(_folder(), ignore_errors=True)
    host = str(_host_python())
    # On macOS, QGIS's signed interpreter may refuse compiled wheels.
    if sys.version_info[:2] in SUITABLE_PYTHONS and sys.platform != "darwin":
        _step([host, "-m", "venv", "--without-pip", str(_folder())], feedback, _host_variables())
        return
    tools = profile_folder() / "uv"
    _step([host, *pip_install, "--upgrade", "--target", str(tools), "uv>=0.9,<1"], feedback, _host_variables())
    uv = next(path for path in tools.glob("*/uv*") if path.name in ("uv", "uv.exe"))
    variables = {"UV_PYTHON_INSTALL_DIR": str(profile_folder() / "python"), "UV_NO_CACHE": "1"}
    _step([str(uv), "venv", "--no-project", "--python", STANDALONE_PYTHON, str(_folder())], feedback, variables)


def _host_python() -> Path:
    """The interpreter that QGIS embeds. On Windows and macOS, `sys.executable` is QGIS itself."""
    name = f"python{sys.version_info[0]}.{sys.version_info[1]}"
    prefix, beside = Path(sys.base_prefix), Path(sys.executable).parent
    for candidate in (prefix / "python.exe", prefix / "bin" / name, beside / "bin" / name, beside / name):
        if candidate.is_file():
            return candidate
    raise QgsProcessingException(
        tr(
            "QGIS's Python interpreter was not found. Install Rooftrace in a Python of your own and name it in {}."
        ).format(OWN_PYTHON_VARIABLE)
    )


def _host_variables() -> dict[str, str]:
    """QGIS's own interpreter, unlike the private one, may need QGIS's settings to start."""
    return {name: os.environ[name] for name in ("PYTHONHOME", "LD_LIBRARY_PATH") if name in os.environ}


def _step(command: Sequence[str], feedback: QgsProcessingFeedback, variables: dict[str, str] | None = None) -> None:
    last_lines: deque[str] = deque(["no output"], maxlen=1)

    def note(line: str) -> None:
        if line:
            last_lines.append(line)
            feedback.pushConsoleInfo(line)
        if line.startswith("Collecting"):
            feedback.setProgress(min(80, feedback.progress() + 2))

    if child.run(command, feedback, note, {**engine_variables(), **(variables or {})}):
        raise QgsProcessingException(
            tr(
                "Rooftrace could not be set up ({}). Check the connection and the free disk space, then try again."
            ).format(last_lines[0])
        )
