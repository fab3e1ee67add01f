"""The map tool. It turns the mouse and the keys into gestures, and leaves what they do to others."""

from __future__ import annotations

from collections.abc import Callable, Mapping

from qgis.core import QgsGeometry, QgsPointXY, QgsWkbTypes
from qgis.gui import QgsMapCanvas, QgsMapMouseEvent, QgsMapTool, QgsRubberBand
from qgis.PyQt.QtCore import QEvent, QObject, QPoint, Qt, pyqtSignal
from qgis.PyQt.QtGui import QColor

DRAG_PX, STROKE_TOLERANCE_PX = 6, 3


class CorrectTool(QgsMapTool):
    """Shapes are in the map's CRS."""

    clicked = pyqtSignal(QgsGeometry)
    shift_clicked = pyqtSignal(QgsGeometry)
    right_clicked = pyqtSignal(QgsGeometry)
    boxed = pyqtSignal(QgsGeometry)
    stroked = pyqtSignal(QgsGeometry)

    def __init__(self, canvas: QgsMapCanvas, keys: Mapping[Qt.Key, Callable[[], None]]) -> None:
        super().__init__(canvas)
        self.setCursor(Qt.CursorShape.CrossCursor)
        self.pointer: QgsPointXY | None = None
        self._keys = {**keys, Qt.Key.Key_X: self._arm, Qt.Key.Key_Escape: self._reset}
        self._path: list[QPoint] = []
        self._armed = self._stroking = False
        self._band = QgsRubberBand(canvas, QgsWkbTypes.GeometryType.LineGeometry)
        self._band.setStrokeColor(QColor("red"))
        self._band.setWidth(2)

    def remove(self) -> None:
        self.canvas().unsetMapTool(self)
        self.canvas().scene().removeItem(self._band)

    def activate(self) -> None:
        super().activate()
        self.canvas().installEventFilter(self)
        self.canvas().setFocus()

    def deactivate(self) -> None:
        self.canvas().removeEventFilter(self)
        self._reset()
        super().deactivate()

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        """The keys come here before QGIS's own shortcuts, and before Tab moves the focus."""
        if event.type() == QEvent.Type.Leave:
            self.pointer = None
        if event.type() not in (QEvent.Type.ShortcutOverride, QEvent.Type.KeyPress):
            return False
        if event.key() not in self._keys or event.modifiers() & ~Qt.KeyboardModifier.KeypadModifier:
            return False
        event.accept()
        if event.type() == QEvent.Type.KeyPress and not event.isAutoRepeat():
            self._keys[event.key()]()
        return True

    def _arm(self) -> None:
        """The next drag with the left button is a stroke. A touchpad cannot drag with the right one."""
        self._armed = True

    def _reset(self) -> None:
        self._path, self._armed = [], False
        self._band.reset(QgsWkbTypes.GeometryType.LineGeometry)

    def canvasPressEvent(self, event: QgsMapMouseEvent) -> None:
        self._path = [event.pixelPoint()]
        self._stroking = self._armed or event.button() == Qt.MouseButton.RightButton

    def canvasMoveEvent(self, event: QgsMapMouseEvent) -> None:
        self.pointer = QgsPointXY(event.mapPoint())
        if self._path:
            self._path.append(event.pixelPoint())
            self._band.setToGeometry(QgsGeometry.fromPolylineXY(self._shown_path()), None)

    def _shown_path(self) -> list[QgsPointXY]:
        first, last = self._path[0], self._path[-1]
        corners = [first, QPoint(last.x(), first.y()), last, QPoint(first.x(), last.y()), first]
        return [self.toMapCoordinates(point) for point in (self._path if self._stroking else corners)]

    def canvasReleaseEvent(self, event: QgsMapMouseEvent) -> None:
        if not self._path:
            return
        self._path.append(event.pixelPoint())
        dragged = max((point - self._path[0]).manhattanLength() for point in self._path) > DRAG_PX
        path, self.pointer = self._shown_path(), QgsPointXY(event.mapPoint())
        self._reset()
        if dragged and self._stroking:
            tolerance = STROKE_TOLERANCE_PX * self.canvas().mapUnitsPerPixel()
            self.stroked.emit(QgsGeometry.fromPolylineXY(path).simplify(tolerance))
        elif dragged:
            self.boxed.emit(QgsGeometry.fromPolygonXY([path]))
        elif event.button() == Qt.MouseButton.RightButton:
            self.right_clicked.emit(QgsGeometry.fromPointXY(path[0]))
        else:
            shifted = event.modifiers() & Qt.KeyboardModifier.ShiftModifier
            (self.shift_clicked if shifted else self.clicked).emit(QgsGeometry.fromPointXY(path[0]))
