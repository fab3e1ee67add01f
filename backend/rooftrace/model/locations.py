"""Where the bundled models are, and the user's own."""

import os
from importlib.resources import files
from pathlib import Path

import platformdirs

from rooftrace.options import Quality


def home() -> Path:
    """Shared by QGIS and the command line, and left alone by upgrades."""
    return Path(os.environ.get("ROOFTRACE_HOME") or platformdirs.user_data_dir("rooftrace", False)).expanduser()


def bundled_path(quality: Quality = "fast") -> Path:
    return Path(str(files("rooftrace.model") / "bundled" / f"{quality}.rooftrace"))
