"""The plugin's files, icons and translations."""

from __future__ import annotations

import gettext
from functools import cache
from pathlib import Path

from qgis.core import QgsApplication
from qgis.PyQt.QtGui import QIcon

PLUGIN_FOLDER = next(folder for folder in Path(__file__).resolve().parents if (folder / "metadata.txt").exists())
RESOURCES = PLUGIN_FOLDER / "resources"
BACKEND = PLUGIN_FOLDER / "backend"


def profile_folder() -> Path:
    """Ours in the QGIS profile. Unlike the plugin's folder, it survives an upgrade."""
    return Path(QgsApplication.qgisSettingsDirPath(), "rooftrace")


@cache
def _translation() -> gettext.NullTranslations:
    return gettext.translation("rooftrace", RESOURCES / "locale", [QgsApplication.locale()], fallback=True)


def tr(text: str) -> str:
    return _translation().gettext(text)


def icon(name: str = "icon") -> QIcon:
    return QIcon(str(RESOURCES / f"{name}.svg"))
