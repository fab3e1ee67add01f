"""Where the engine's Python environment is, and what it holds. Nothing goes into QGIS's own Python."""

from __future__ import annotations

import os
import shutil
from pathlib import Path
from urllib.parse import quote, urlsplit

from qgis.core import QgsNetworkAccessManager, QgsSettings
from qgis.PyQt.QtNetwork import QNetworkProxy

from ..branding import BACKEND, PLUGIN_FOLDER, profile_folder
from . import platforms
from .child import clean_variables

OWN_PYTHON_VARIABLE, OWN_PYTHON_SETTING = "ROOFTRACE_PYTHON", "rooftrace/python"
"""Either names the interpreter of an existing environment, which is then used as it is."""
TORCH_SETTING = "rooftrace/torch"
"""The part with torch that the user has had, so that it outlasts a rebuilding, even one that fails."""
DETECTION, TEACHING, GPU = PARTS = ("detection", "teaching", "gpu")
_network = QgsNetworkAccessManager.instance()
"""The main thread's. Another thread's would go on with the proxy that was set when it was made."""


def private_folder() -> Path:
    return platforms.private_folder(profile_folder())


def folder() -> Path:
    return private_folder() / "environment"


def python_version() -> str:
    return (PLUGIN_FOLDER / "python-version.txt").read_text("utf-8").strip()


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
    return f"# Python {python_version()}\n"


def expected_receipt(part: str) -> str:
    return python_stamp() + requirements(part).read_text("utf-8")


def has(part: str = DETECTION) -> bool:
    if own_python():
        return True
    current = (receipt(p).exists() and receipt(p).read_text("utf-8") == expected_receipt(p) for p in (DETECTION, part))
    return python().exists() and all(current)


def _receipts() -> set[str]:
    """The names of those that this release or an earlier one has left."""
    return {path.name for root in (private_folder(), profile_folder()) for path in root.glob("environment/installed*")}


def is_outdated() -> bool:
    return receipt(DETECTION).name in _receipts() and not has()


def torch_part() -> str:
    """Empty if the user has never had torch."""
    had = (part for part in (GPU, TEACHING) if receipt(part).name in _receipts())
    return next(had, QgsSettings().value(TORCH_SETTING, ""))


def nvidia_smi() -> str | None:
    return shutil.which("nvidia-smi", path=clean_variables().get("PATH"))


def has_nvidia_driver() -> bool:
    return nvidia_smi() is not None


def engine_variables() -> dict[str, str]:
    """For any child. The engine's source stays in the plugin, so an upgrade seldom needs a new environment."""
    variables = {"PYTHONPATH": str(BACKEND)}
    proxy = _network.fallbackProxy()
    if proxy.hostName() and proxy.type() in (
        QNetworkProxy.ProxyType.HttpProxy,
        QNetworkProxy.ProxyType.HttpCachingProxy,
    ):
        login = f"{quote(proxy.user(), safe='')}:{quote(proxy.password(), safe='')}@" if proxy.user() else ""
        variables["http_proxy"] = variables["https_proxy"] = f"http://{login}{proxy.hostName()}:{proxy.port()}"
        variables["no_proxy"] = ",".join(urlsplit(url).hostname or url for url in _network.noProxyList() if url)
    return variables
