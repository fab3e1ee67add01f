"""Builds, extends and removes the private environment."""

from __future__ import annotations

import os
import re
import shutil
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from qgis.core import QgsProcessingException, QgsProcessingFeedback
from qgis.PyQt.QtCore import QLockFile

from . import environment
from .branding import PLUGIN_FOLDER, profile_folder, tr
from .child import Child
from .engine import stop_idle_engines
from .environment import DETECTION, GPU, TEACHING, python, receipt
from .privacy import without_secrets

SIZES_MB = {DETECTION: (280, 1000), TEACHING: (200, 800), GPU: (3000, 6000)}
"""To download, and on disk."""
SUITABLE_PYTHONS = ((3, 11), (3, 12), (3, 13))
STANDALONE_PYTHON = "3.12"
TORCH = "2.13.0"
TORCH_BUILDS = "https://download.pytorch.org/whl/{}/torch/"


def install(part: str, feedback: QgsProcessingFeedback, wheels: str = "") -> None:
    """Add the part, and what it needs. Asked for what is there already, build all afresh: that repairs."""
    with _alone():
        pip = [str(next((PLUGIN_FOLDER / "installer").glob("pip-*.whl")) / "pip"), "install", "--only-binary", ":all:"]
        pip += ["--no-input", "--disable-pip-version-check", "--no-user"]
        if wheels:
            pip += ["--no-index", "--find-links", wheels]
        build = _cuda_build(feedback) if part == GPU else "cpu"
        if part == DETECTION or not environment.has():
            # After an upgrade of the plugin the environment only needs updating, which keeps its torch.
            sound = receipt(DETECTION).exists() and receipt(DETECTION).read_text("utf-8").startswith(
                environment.python_stamp()
            )
            if environment.has() or not (sound and python().exists()):
                _create(pip, feedback)
            _add(DETECTION, pip, [], "rooftrace.api, rooftrace.job, rooftrace.openvino_runtime", feedback)
        if part != DETECTION:
            _add_torch(pip, build, feedback)


def uninstall() -> None:
    """Taught models and results are elsewhere, and stay."""
    with _alone():
        receipt(DETECTION).unlink(missing_ok=True)
        for folder in (environment.folder(), profile_folder() / "uv", profile_folder() / "python"):
            if folder.exists():
                shutil.rmtree(folder)


@contextmanager
def _alone() -> Iterator[None]:
    if own := environment.own_python():
        raise QgsProcessingException(
            tr("Rooftrace uses your own environment, {}, and leaves it as it is. Unset that first.").format(own)
        )
    profile_folder().mkdir(parents=True, exist_ok=True)
    lock = QLockFile(str(profile_folder() / "setup.lock"))
    lock.setStaleLockTime(0)
    if not lock.tryLock(0):
        raise QgsProcessingException(tr("Rooftrace is already being set up. Wait for that to finish."))
    try:
        stop_idle_engines()
        yield
    finally:
        lock.unlock()


def _add(part: str, pip: list[str], more: list[str], modules: str, feedback: QgsProcessingFeedback) -> None:
    receipt(part).unlink(missing_ok=True)
    _step([str(python()), *pip, "--requirement", str(environment.requirements(part)), *more], feedback)
    _step([str(python()), "-P", "-c", f"import {modules}"], feedback)
    receipt(part).write_text(environment.expected_receipt(part), "utf-8")


def _add_torch(pip: list[str], build: str, feedback: QgsProcessingFeedback) -> None:
    receipt(GPU).unlink(missing_ok=True)
    # On Linux, PyPI's torch is the CUDA build of several GB, so the build is named.
    wanted = [f"torch=={TORCH}" if build == "cpu" and sys.platform != "linux" else f"torch=={TORCH}+{build}"]
    try:  # A company's mirror, or a folder of wheels, may have it.
        _add(TEACHING, pip, wanted, "rooftrace_training.school", feedback)
    except QgsProcessingException:
        if "--no-index" in pip:
            raise
        _add(
            TEACHING, pip, [*wanted, "--find-links", TORCH_BUILDS.format(build)], "rooftrace_training.school", feedback
        )
    if build != "cpu":
        shutil.copy(receipt(TEACHING), receipt(GPU))


def _cuda_build(feedback: QgsProcessingFeedback) -> str:
    """The newest that the driver and the card allow. `nvidia-smi` tells before anything is downloaded."""
    said = ""
    with suppress(OSError, QgsProcessingException):
        said = _step(["nvidia-smi", "--query-gpu=driver_version,compute_cap", "--format=csv,noheader"], feedback)
    found = re.fullmatch(r"(\d+)[\d.]*, *([\d.]+)", said)
    driver, capability = (int(found[1]), float(found[2])) if found else (0, 0.0)
    if driver >= 580 and capability >= 7.5:
        return "cu130"
    if driver >= 528 and 5 <= capability < 10:
        return "cu126"
    raise QgsProcessingException(
        tr("No usable NVIDIA GPU was found, so Rooftrace uses the CPU. If there is one, update its driver.")
    )


def _create(pip: list[str], feedback: QgsProcessingFeedback) -> None:
    receipt(DETECTION).unlink(missing_ok=True)
    shutil.rmtree(environment.folder(), ignore_errors=True)
    host, folder = str(host_python()), str(environment.folder())
    # QGIS's own interpreter, unlike the private one, may need QGIS's settings to start.
    settings = {name: os.environ[name] for name in ("PYTHONHOME", "LD_LIBRARY_PATH") if name in os.environ}
    # On macOS, QGIS's signed interpreter may refuse compiled wheels.
    if sys.version_info[:2] in SUITABLE_PYTHONS and sys.platform != "darwin":
        _step([host, "-m", "venv", "--without-pip", folder], feedback, settings)
        return
    tools = profile_folder() / "uv"
    _step([host, *pip, "--upgrade", "--target", str(tools), "uv>=0.9,<1"], feedback, settings)
    uv = next(path for path in tools.glob("*/uv*") if path.name in ("uv", "uv.exe"))
    variables = {"UV_PYTHON_INSTALL_DIR": str(profile_folder() / "python"), "UV_NO_CACHE": "1"}
    _step([str(uv), "venv", "--no-project", "--python", STANDALONE_PYTHON, folder], feedback, variables)


def host_python() -> Path:
    """The interpreter that QGIS embeds. On Windows and macOS, `sys.executable` is QGIS itself."""
    name = f"python{sys.version_info[0]}.{sys.version_info[1]}"
    prefix, beside = Path(sys.base_prefix), Path(sys.executable).parent
    for candidate in (prefix / "python.exe", prefix / "bin" / name, beside / "bin" / name, beside / name):
        if candidate.is_file():
            return candidate
    raise QgsProcessingException(
        tr("QGIS's Python was not found. Install Rooftrace in another, and choose 'Use an existing Python'.")
    )


def _step(command: Sequence[str], feedback: QgsProcessingFeedback, variables: Mapping[str, str] | None = None) -> str:
    """Its last line of output."""
    last = ""
    with closing(Child(command, {**environment.engine_variables(), **(variables or {})})) as child:
        for line in filter(None, child.lines(feedback)):
            feedback.pushConsoleInfo(last := without_secrets(line))
            if line.startswith("Collecting"):
                feedback.setProgress(min(80, feedback.progress() + 2))
        if child.process.returncode:
            raise QgsProcessingException(
                tr(
                    "Rooftrace could not be set up ({}). Check the connection, QGIS's proxy and the free disk space, "
                    "then try again."
                ).format(last)
            )
    return last
