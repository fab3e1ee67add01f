"""The choice of an area: the whole layer, the visible extent, a drawn rectangle, or polygons."""

from __future__ import annotations

from typing import Any

from qgis.core import (
    QgsGeometry,
    QgsMapLayerProxyModel,
    QgsProcessingException,
    QgsProcessingFeatureSourceDefinition,
    QgsRectangle,
    QgsReferencedRectangle,
    QgsWkbTypes,
)
from qgis.gui import QgsMapCanvas, QgsMapLayerComboBox, QgsMapToolExtent, QgsRubberBand
from qgis.PyQt.QtCore import pyqtSignal
from qgis.PyQt.QtGui import QColor
from qgis.PyQt.QtWidgets import QComboBox, QVBoxLayout, QWidget

from ..branding import tr

WHOLE, VISIBLE, DRAWN, SELECTED, POLYGONS = range(5)


def visible_extent(canvas: QgsMapCanvas) -> dict[str, Any]:
    return {"EXTENT": QgsReferencedRectangle(canvas.extent(), canvas.mapSettings().destinationCrs())}


class AreaChoice(QWidget):
    changed = pyqtSignal()

    def __init__(self, canvas: QgsMapCanvas) -> None:
        super().__init__()
        self._canvas = canvas
        self._drawn: QgsReferencedRectangle | None = None
        self._earlier_tool = None
        self._tool = QgsMapToolExtent(canvas)
        self._tool.extentChanged.connect(self._rectangle_drawn)
        self._outline = QgsRubberBand(canvas, QgsWkbTypes.GeometryType.PolygonGeometry)
        self._outline.setStrokeColor(QColor("#e8743b"))
        self._outline.setWidth(2)

        self.kind = QComboBox(objectName="rooftraceArea")
        self.kind.addItems(
            [
                tr("Whole layer"),
                tr("Visible extent"),
                tr("Draw a rectangle"),
                tr("Selected polygons"),
                tr("All polygons of a layer"),
            ]
        )
        self.kind.activated.connect(self._chosen)
        self._polygons = QgsMapLayerComboBox()
        self._polygons.setObjectName("rooftraceAreaLayer")
        self._polygons.setFilters(QgsMapLayerProxyModel.Filter.PolygonLayer)
        self._polygons.layerChanged.connect(lambda *_: self.kind.currentIndex() >= SELECTED and self.changed.emit())
        layout = QVBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.addWidget(self.kind)
        layout.addWidget(self._polygons)
        self._polygons.hide()

    def remove(self) -> None:
        self._canvas.unsetMapTool(self._tool)
        self._canvas.scene().removeItem(self._outline)

    def _chosen(self, kind: int) -> None:
        self._drawn = None
        self.changed.emit()
        self._outline.reset(QgsWkbTypes.GeometryType.PolygonGeometry)
        self._polygons.setVisible(kind in (SELECTED, POLYGONS))
        if kind != DRAWN:
            self._leave_tool()
        elif self._canvas.mapTool() is not self._tool:
            self._earlier_tool = self._canvas.mapTool()
            self._canvas.setMapTool(self._tool)

    def _leave_tool(self) -> None:
        if self._canvas.mapTool() is self._tool:
            self._canvas.unsetMapTool(self._tool)
            if self._earlier_tool is not None:
                self._canvas.setMapTool(self._earlier_tool)

    def _rectangle_drawn(self, rectangle: QgsRectangle) -> None:
        if not rectangle.isEmpty():
            self._drawn = QgsReferencedRectangle(rectangle, self._canvas.mapSettings().destinationCrs())
            self._outline.setToGeometry(QgsGeometry.fromRect(rectangle), None)
            self._leave_tool()

    def parameters(self) -> dict[str, Any]:
        """For an algorithm."""
        kind, layer = self.kind.currentIndex(), self._polygons.currentLayer()
        if kind == WHOLE:
            return {}
        if kind == VISIBLE:
            return visible_extent(self._canvas)
        if kind == DRAWN:
            if self._drawn is None:
                self._chosen(DRAWN)
                raise QgsProcessingException(tr("Drag a rectangle on the map first."))
            return {"EXTENT": self._drawn}
        if layer is None or (kind == SELECTED and not layer.selectedFeatureCount()):
            raise QgsProcessingException(tr("Choose a polygon layer as the area, and select its polygons on the map."))
        return {"AREA": QgsProcessingFeatureSourceDefinition(layer.id(), kind == SELECTED)}
