"""Rooftrace for QGIS. It imports only qgis and the standard library, and runs the engine as a child process."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from qgis.gui import QgisInterface


def classFactory(iface: QgisInterface | None) -> object:
    from .entry import RooftracePlugin

    return RooftracePlugin(iface)
