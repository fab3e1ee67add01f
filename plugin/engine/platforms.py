"""What set-up must know about Windows, macOS and NVIDIA's cards. It needs nothing of QGIS."""

from __future__ import annotations

import os
import re
import sys
import zlib
from pathlib import Path

MIN_DARWIN = 23
"""macOS 14. Some of the packages have no wheels for earlier ones."""
CUDA_BUILDS = (("cu132", 580, 7.5, 99.0), ("cu126", 528, 5.0, 10.0))
"""torch's builds, newest first: the name, the oldest driver, and the compute capabilities from and under."""
GPU_QUERY = ("--query-gpu=driver_version,compute_cap,memory.total", "--format=csv,noheader,nounits")
"""For nvidia-smi."""
APPLE_SILICON_QUERY = ("/usr/sbin/sysctl", "-in", "hw.optional.arm64")
"""It tells the truth also to an Intel QGIS under Rosetta, which `platform.machine` does not."""


def private_folder(profile: Path) -> Path:
    """For the environment, its Python and its tools.

    On Windows it lies outside the profile: there, torch's paths can pass 260 characters, and a gigabyte would roam.
    """
    if sys.platform == "win32" and (local := os.environ.get("LOCALAPPDATA")):
        return Path(local, "rooftrace", f"{zlib.crc32(os.fsencode(profile)):08x}")
    return profile


def host_python() -> Path | None:
    """The interpreter that QGIS embeds. On Windows and macOS, `sys.executable` is QGIS itself."""
    name = f"python{sys.version_info[0]}.{sys.version_info[1]}"
    prefix, beside = Path(sys.base_prefix), Path(sys.executable).parent
    candidates = prefix / "python.exe", prefix / "bin" / name, beside / "bin" / name, beside / name
    return next((candidate for candidate in candidates if candidate.is_file()), None)


def host_variables() -> dict[str, str]:
    """What that interpreter needs to start. On macOS, QGIS tells it its home without setting the variable."""
    kept = {name: os.environ[name] for name in ("PATH", "LD_LIBRARY_PATH") if name in os.environ}
    return {**kept, "PYTHONHOME": sys.base_prefix}


def cuda_build(answer: str) -> str | None:
    """From the answer to `GPU_QUERY`. It suits the usable card with the most memory, on which the engine runs."""
    cards = re.findall(r"(?m)^(\d+)[\d.]*, *(\d+\.\d+), *(\d*)", answer)
    for driver, capability, _ in sorted(cards, key=lambda card: -int(card[2] or 0)):
        for build, min_driver, lowest, under in CUDA_BUILDS:
            if int(driver) >= min_driver and lowest <= float(capability) < under:
                return build
    return None
