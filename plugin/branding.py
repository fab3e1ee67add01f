"""The plugin's files, icon, layer style and translations."""

from __future__ import annotations

from pathlib import Path

from qgis.core import QgsApplication, QgsVectorLayer
from qgis.PyQt.QtCore import QCoreApplication
from qgis.PyQt.QtGui import QIcon

PLUGIN_FOLDER = Path(__file__).resolve().parent


def profile_folder() -> Path:
    """Ours in the QGIS profile. Unlike the plugin's folder, it survives an upgrade."""
    return Path(QgsApplication.qgisSettingsDirPath(), "rooftrace")


def tr(text: str) -> str:
    return str(QCoreApplication.translate("Rooftrace", text))


def icon() -> QIcon:
    return QIcon(str(PLUGIN_FOLDER / "resources" / "icon.svg"))


def style_buildings(layer: QgsVectorLayer) -> None:
    layer.loadNamedStyle(str(PLUGIN_FOLDER / "resources" / "buildings.qml"))
    layer.triggerRepaint()
