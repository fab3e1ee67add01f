"""Builds, extends and removes the private environment."""

from __future__ import annotations

import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from qgis.core import QgsProcessingException, QgsProcessingFeedback, QgsSettings
from qgis.PyQt.QtCore import QLockFile

from ..branding import profile_folder, tr
from . import environment, interpreter, platforms
from .client import stop_idle_engines
from .environment import DETECTION, GPU, PARTS, TEACHING, TORCH_SETTING, python, receipt
from .steps import missing_wheel_cure, pip_options, run_step

SIZES_MB = {DETECTION: (330, 1100), TEACHING: (200, 800), GPU: (3000, 6000)}
"""To download, and on disk."""
TORCH_BUILDS = "https://download.pytorch.org/whl/{}/torch/"
FOLDERS = ("environment", "python", "tools", "uv")


def install(part: str, feedback: QgsProcessingFeedback, wheels: str = "") -> None:
    """Add the part, and what it needs. Asked for detection that is there already, build all afresh: that repairs."""
    with _alone():
        interpreter.check_platform(feedback)
        build = _cuda_build(feedback) if part == GPU else "cpu"
        if part == DETECTION or not environment.has():
            QgsSettings().setValue(TORCH_SETTING, kept := environment.torch_part())
            if environment.has() or not _is_updatable():
                interpreter.create_environment(feedback, wheels)
                if environment.private_folder() != profile_folder():  # Release 0.2 kept all in the profile.
                    with suppress(OSError):
                        _remove(profile_folder())
            _add(DETECTION, [], feedback, wheels)
            if kept and PARTS.index(kept) > PARTS.index(part) and not environment.has(kept):
                _bring_back(kept, feedback, wheels)
        if not environment.has(part):
            _add_torch(build, feedback, wheels)


def uninstall() -> None:
    """Taught models and results are elsewhere, and stay."""
    with _alone():
        receipt(DETECTION).unlink(missing_ok=True)
        QgsSettings().remove(TORCH_SETTING)
        for root in (environment.private_folder(), profile_folder()):
            _remove(root)


def _remove(root: Path) -> None:
    for name in FOLDERS:
        if (root / name).exists():
            shutil.rmtree(root / name)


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


def _is_updatable() -> bool:
    """After an upgrade of the plugin that keeps the version of Python, new packages are enough."""
    stamped = receipt(DETECTION).exists() and receipt(DETECTION).read_text("utf-8").startswith(
        environment.python_stamp()
    )
    return stamped and python().exists() and interpreter.pip() is not None


def _add(part: str, more: list[str], feedback: QgsProcessingFeedback, wheels: str) -> None:
    receipt(part).unlink(missing_ok=True)
    command = [python(), interpreter.pip(), "install", "--no-user", "--no-warn-script-location", *pip_options(wheels)]
    run_step(
        [*command, "--requirement", environment.requirements(part), *more], feedback, cure=missing_wheel_cure(wheels)
    )
    cure = (
        tr("Install Microsoft's current Visual C++ Redistributable, then try again.") if sys.platform == "win32" else ""
    )
    check = [python(), "-P", "-m", "rooftrace", "self-check", *(["--teaching"] if part == TEACHING else [])]
    run_step(check, feedback, cure=cure)
    receipt(part).write_text(environment.expected_receipt(part), "utf-8")


def _bring_back(part: str, feedback: QgsProcessingFeedback, wheels: str) -> None:
    """Detection works without it, so a failure is only a warning."""
    try:
        _add_torch(_cuda_build(feedback) if part == GPU else "cpu", feedback, wheels)
    except QgsProcessingException as error:
        feedback.pushWarning(
            tr("torch could not be installed again, and is offered when it is needed. {}").format(error)
        )


def _add_torch(build: str, feedback: QgsProcessingFeedback, wheels: str) -> None:
    receipt(GPU).unlink(missing_ok=True)
    [release] = [line for line in environment.requirements(TEACHING).read_text("utf-8").split() if "torch==" in line]
    # The plain release is the build for CPUs, except on Linux. There it is for CUDA: far larger, but a last resort.
    plain, named = [release], [f"{release}+{build}"]
    tries = [plain] if build == "cpu" and sys.platform != "linux" else [named]  # A mirror or a folder may have it.
    if tries == [named] and not wheels:
        tries.append([*named, "--find-links", TORCH_BUILDS.format(build), "--retries", "1"])
    if sys.platform == "linux" and build in ("cpu", platforms.CUDA_BUILDS[0][0]):
        tries.append(plain)
    for wanted in tries:
        try:
            _add(TEACHING, wanted, feedback, wheels)
            break
        except QgsProcessingException:
            if wanted is tries[-1]:
                raise
    if build != "cpu":
        shutil.copy(receipt(TEACHING), receipt(GPU))


def _cuda_build(feedback: QgsProcessingFeedback) -> str:
    """`nvidia-smi` tells before anything is downloaded."""
    with suppress(OSError, QgsProcessingException):
        if (program := environment.nvidia_smi()) and (
            build := platforms.cuda_build(run_step([program, *platforms.GPU_QUERY], feedback))
        ):
            return build
    raise QgsProcessingException(
        tr("No usable NVIDIA GPU was found, so Rooftrace uses the CPU. If there is one, update its driver.")
    )
