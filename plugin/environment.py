"""Where the engine's Python environment is, and what it holds. Nothing goes into QGIS's own Python."""

from __future__ import annotations

import os
import shutil
import sys
from pathlib import Path
from urllib.parse import quote, urlsplit

from qgis.core import QgsNetworkAccessManager, QgsSettings
from qgis.PyQt.QtNetwork import QNetworkProxy

from .branding import PLUGIN_FOLDER, profile_folder

OWN_PYTHON_VARIABLE, OWN_PYTHON_SETTING = "ROOFTRACE_PYTHON", "rooftrace/python"
"""Either names the interpreter of an existing environment, which is then used as it is."""
DETECTION, TEACHING, GPU = PARTS = ("detection", "teaching", "gpu")
_network = QgsNetworkAccessManager.instance()
"""The main thread's. Another thread's would go on with the proxy that was set when it was made."""


def folder() -> Path:
    return profile_folder() / "environment"


def own_python() -> str:
    return os.environ.get(OWN_PYTHON_VARIABLE) or QgsSettings().value(OWN_PYTHON_SETTING, "")


def python() -> Path:
    return Path(own_python() or folder() / ("Scripts/python.exe" if os.name == "nt" else "bin/python"))


def requirements(part: str) -> Path:
    return PLUGIN_FOLDER / ("requirements.txt" if part == DETECTION else "requirements-teaching.txt")


def receipt(part: str) -> Path:
    """Written last, so an install that was interrupted, or made for other requirements, does not count."""
    return folder() / ("installed.txt" if part == DETECTION else f"installed-{part}.txt")


def python_stamp() -> str:
    """A system upgrade can swap the interpreter from under the environment."""
    return f"# Python {sys.version_info[0]}.{sys.version_info[1]}\n"


def expected_receipt(part: str) -> str:
    return python_stamp() + requirements(part).read_text("utf-8")


def has(part: str = DETECTION) -> bool:
    if own_python():
        return True
    current = (receipt(p).exists() and receipt(p).read_text("utf-8") == expected_receipt(p) for p in (DETECTION, part))
    return python().exists() and all(current)


def has_nvidia_driver() -> bool:
    return shutil.which("nvidia-smi") is not None


def engine_variables() -> dict[str, str]:
    """For any child. The engine's source stays in the plugin, so an upgrade seldom needs a new environment."""
    variables = {"PYTHONPATH": str(PLUGIN_FOLDER / "backend")}
    proxy = _network.fallbackProxy()
    if proxy.hostName() and proxy.type() in (
        QNetworkProxy.ProxyType.HttpProxy,
        QNetworkProxy.ProxyType.HttpCachingProxy,
    ):
        login = f"{quote(proxy.user(), safe='')}:{quote(proxy.password(), safe='')}@" if proxy.user() else ""
        variables["http_proxy"] = variables["https_proxy"] = f"http://{login}{proxy.hostName()}:{proxy.port()}"
        variables["no_proxy"] = ",".join(urlsplit(url).hostname or url for url in _network.noProxyList() if url)
    return variables
