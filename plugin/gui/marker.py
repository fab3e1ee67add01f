"""An outline on the map. Unlike a selection, it does not paint over the very roof that is to be judged."""

from __future__ import annotations

from qgis.core import QgsCoordinateTransform, QgsGeometry, QgsProject, QgsVectorLayer, QgsWkbTypes
from qgis.gui import QgsMapCanvas, QgsRubberBand
from qgis.PyQt.QtGui import QColor


class Marker:
    def __init__(self, canvas: QgsMapCanvas, colour: str) -> None:
        self._canvas = canvas
        self._band = QgsRubberBand(canvas, QgsWkbTypes.GeometryType.PolygonGeometry)
        self._band.setStrokeColor(QColor(colour))
        self._band.setSecondaryStrokeColor(QColor("white"))
        self._band.setFillColor(QColor(0, 0, 0, 0))
        self._band.setWidth(2)

    def show(self, shape: QgsGeometry, layer: QgsVectorLayer, room: float) -> None:
        """And move the map to it, with a view that is `room` times as large."""
        self._band.setToGeometry(shape, layer)
        view = self._canvas.mapSettings().layerExtentToOutputExtent(layer, shape.boundingBox())
        view.scale(room)
        self._canvas.setExtent(view)
        self._canvas.refresh()

    def hide(self) -> None:
        self._band.reset(QgsWkbTypes.GeometryType.PolygonGeometry)

    def remove(self) -> None:
        self._canvas.scene().removeItem(self._band)


def in_layer(canvas: QgsMapCanvas, layer: QgsVectorLayer, shape: QgsGeometry) -> QgsGeometry:
    """From the map's CRS."""
    (moved := QgsGeometry(shape)).transform(
        QgsCoordinateTransform(canvas.mapSettings().destinationCrs(), layer.crs(), QgsProject.instance())
    )
    return moved
