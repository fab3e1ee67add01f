"""The buildings of a running detection, drawn over the map as their blocks finish."""

from __future__ import annotations

from collections import deque

from qgis.core import QgsCoordinateReferenceSystem, QgsGeometry, QgsWkbTypes
from qgis.gui import QgsMapCanvas, QgsRubberBand
from qgis.PyQt.QtGui import QColor

MAX_BUILDINGS = 15_000
"""The window itself draws these, and more would make it stutter. The earliest give way."""


class EarlyResults:
    def __init__(self, canvas: QgsMapCanvas) -> None:
        self._canvas = canvas
        self._bands: deque[QgsRubberBand] = deque()

    def add(self, wkb_hex: str, crs: str) -> None:
        (shapes := QgsGeometry()).fromWkb(bytes.fromhex(wkb_hex))
        self._bands.append(band := QgsRubberBand(self._canvas, QgsWkbTypes.GeometryType.PolygonGeometry))
        band.setStrokeColor(QColor("#ffd400"))
        band.setFillColor(QColor(0, 0, 0, 0))
        band.addGeometry(shapes, QgsCoordinateReferenceSystem(crs))
        while len(self._bands) > 1 and sum(each.size() for each in self._bands) > MAX_BUILDINGS:
            self._canvas.scene().removeItem(self._bands.popleft())

    def clear(self) -> None:
        while self._bands:
            self._canvas.scene().removeItem(self._bands.pop())
