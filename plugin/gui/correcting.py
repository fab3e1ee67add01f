"""The panel's part for correcting: what the map tool's gestures and keys do, and the checked blocks."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from functools import partial

from qgis.core import (
    Qgis,
    QgsCsException,
    QgsFeature,
    QgsGeometry,
    QgsProcessingException,
    QgsRectangle,
    QgsVectorLayer,
)
from qgis.PyQt.QtCore import Qt, QTimer
from qgis.PyQt.QtWidgets import QAction, QGridLayout, QGroupBox, QLabel, QPushButton

from ..branding import icon, tr
from ..layers import blocks, edits
from .correct_tool import CorrectTool
from .job_runner import JobRunner
from .marker import Marker, in_layer
from .outliner import Outliner
from .review import Review

SETTLING_MS = 300


class Correcting(QGroupBox):
    """`ready` calls back once clicks can work, and `layer_to_correct` makes a layer if there is none."""

    def __init__(
        self, runner: JobRunner, review: Review, outliner: Outliner, ready: Callable[[Callable[[], None]], None],
        layer_to_correct: Callable[[], QgsVectorLayer],
    ) -> None:  # fmt: skip
        super().__init__(tr("Correct"))
        self._runner, self._review, self._outliner, self._ready = runner, review, outliner, ready
        self._layer_to_correct, self._canvas = layer_to_correct, runner.iface.mapCanvas()
        self._block: tuple[str, QgsGeometry] | None = None
        self._passed: list[QgsGeometry] = []
        self._marker = Marker(self._canvas, "orange")
        keys = {
            Qt.Key.Key_Tab: outliner.next_alternative, Qt.Key.Key_D: self._delete, Qt.Key.Key_Delete: self._delete,
            Qt.Key.Key_Q: self._square, Qt.Key.Key_M: self._merge, Qt.Key.Key_K: self._keep, Qt.Key.Key_C: self._check,
        }  # fmt: skip
        plain = {Qt.Key.Key_N: review.forward, Qt.Key.Key_B: review.back, Qt.Key.Key_F: review.flip}
        self._tool = CorrectTool(self._canvas, {**plain, **{key: partial(self._do, act) for key, act in keys.items()}})
        for signal, gesture in (
            (self._tool.clicked, self._click), (self._tool.boxed, outliner.box), (self._tool.stroked, self._stroke),
            (self._tool.shift_clicked, lambda layer, point: outliner.refine(layer, point.asPoint())),
            (self._tool.right_clicked, self._delete_at),
        ):  # fmt: skip
            signal.connect(partial(self._do, gesture))
        self.action = QAction(
            icon("correct"), tr("Correct buildings"), self, checkable=True, objectName="rooftraceCorrect"
        )
        self.action.triggered.connect(self._chosen)
        self._tool.setAction(self.action)
        self._settled = QTimer(self, singleShot=True, interval=SETTLING_MS, timeout=self._prepare)
        self._canvas.extentsChanged.connect(self._settled.start)
        self._tool.deactivated.connect(lambda: outliner.line.prepare(None))
        outliner.line.idle.connect(self._show_cursor)
        self._lay_out()

    def _lay_out(self) -> None:
        button = QPushButton(icon("correct"), self.action.text(), checkable=True, clicked=self.action.trigger)
        self.action.toggled.connect(button.setChecked)
        button.clicked.connect(lambda: button.setChecked(self.action.isChecked()))
        hints = (
            tr("<b>Click</b> a roof or <b>drag</b> a box."),
            tr("<b>Tab</b>: another outline."),
            tr("<b>Shift-click</b>: add or take away."),
            tr("<b>Right-click</b>: delete. <b>Right-drag</b>: split, or merge from one into another."),
            tr("<b>Q</b> square, <b>K</b> keep, <b>D</b> delete, <b>C</b> checked."),
        )
        hint = QLabel("<br>".join(hints), wordWrap=True, visible=False)
        self.action.toggled.connect(hint.setVisible)
        suggest = QPushButton(tr("Next block"), objectName="rooftraceSuggest", clicked=lambda: self._do(self._suggest))
        suggest.setToolTip(tr("Goes to the block that would teach most"))
        check = QPushButton(tr("Mark as checked"), objectName="rooftraceCheck", clicked=lambda: self._do(self._check))
        check.setToolTip(tr("Every building is right in the suggested block, or else in the visible extent"))
        grid = QGridLayout(self)
        grid.addWidget(button, 0, 0, 1, 2)
        grid.addWidget(hint, 1, 0, 1, 2)
        grid.addWidget(suggest, 2, 0)
        grid.addWidget(check, 2, 1)

    def remove(self) -> None:
        self._canvas.extentsChanged.disconnect(self._settled.start)
        self._tool.remove()
        self._marker.remove()
        self._outliner.line.close()

    def _chosen(self, wanted: bool) -> None:
        def take_up() -> None:
            self._canvas.setMapTool(self._tool)
            self._prepare()

        self.action.setChecked(False)
        if wanted:
            self._ready(take_up)
        else:
            self._canvas.unsetMapTool(self._tool)

    def _prepare(self) -> None:
        if self._canvas.mapTool() is self._tool:
            with suppress(QgsProcessingException):  # The map may show anything.
                self._outliner.prepare(self._canvas.extent(), self._canvas.mapSettings().destinationCrs())

    def _show_cursor(self) -> None:
        self._tool.setCursor(Qt.CursorShape.BusyCursor if self._outliner.line.is_busy else Qt.CursorShape.CrossCursor)

    def _do(self, act: Callable[..., None], *shapes: QgsGeometry) -> None:
        try:
            layer = self._layer_to_correct()
            self._runner.iface.setActiveLayer(layer)  # Ctrl+Z goes to the active layer.
            act(layer, *(in_layer(self._canvas, layer, shape) for shape in shapes))
        except QgsProcessingException as refusal:
            self._runner.tell(str(refusal), Qgis.MessageLevel.Info)
        except QgsCsException:
            self._runner.tell(tr("That place has no coordinates in the layer's CRS."))
        self._show_cursor()

    def _meant(self, layer: QgsVectorLayer) -> list[QgsFeature]:
        """What is under the pointer, unless that is selected. Else as for the panel's buttons."""
        pointer = self._tool.pointer
        under = (
            []
            if pointer is None
            else edits.touching(layer, in_layer(self._canvas, layer, QgsGeometry.fromPointXY(pointer)))
        )
        return under[:1] if under and under[0].id() not in layer.selectedFeatureIds() else self._review.meant(layer)

    def _click(self, layer: QgsVectorLayer, point: QgsGeometry) -> None:
        if under := edits.touching(layer, point):
            layer.selectByIds(list({*layer.selectedFeatureIds()} ^ {under[0].id()}))
        else:
            layer.removeSelection()
            self._outliner.click(layer, point.asPoint())

    def _stroke(self, layer: QgsVectorLayer, stroke: QgsGeometry) -> None:
        """A stroke along a roof often ends in its neighbours, so it merges only if it crosses no roof whole."""
        line, touched = stroke.asPolyline(), edits.touching(layer, stroke)
        ends = {each.id() for each in touched for point in (line[0], line[-1]) if each.geometry().contains(point)}
        if len(ends) == len(touched) == 2:
            edits.merge(layer, touched)
        else:
            edits.split(layer, stroke)

    def _delete_at(self, layer: QgsVectorLayer, point: QgsGeometry) -> None:
        if under := edits.touching(layer, point):
            self._review.reject(layer, [min(under, key=lambda each: each.geometry().area())], going_on=False)

    def _delete(self, layer: QgsVectorLayer) -> None:
        self._review.reject(layer, self._meant(layer))

    def _keep(self, layer: QgsVectorLayer) -> None:
        self._review.accept(layer, self._meant(layer))

    def _square(self, layer: QgsVectorLayer) -> None:
        self._outliner.square(layer, self._meant(layer))

    def _merge(self, layer: QgsVectorLayer) -> None:
        edits.merge(layer, layer.selectedFeatures())
        layer.removeSelection()

    def _suggest(self, layer: QgsVectorLayer) -> None:
        if not self._block or self._block[0] != layer.id():
            self._passed = []
        has_confidence = layer.fields().lookupField("confidence") >= 0
        if not has_confidence or (block := blocks.next_block(layer, self._review.area_of(layer), self._passed)) is None:
            self._block = None
            self._marker.hide()
            raise edits.Refused(tr("No block with unchecked detections is left."))
        self._block = layer.id(), block
        self._passed.append(block)
        self._marker.show(block, layer, 1.15)
        self._canvas.setFocus()

    def _check(self, layer: QgsVectorLayer) -> None:
        view = in_layer(self._canvas, layer, QgsGeometry.fromRect(QgsRectangle(self._canvas.extent())))
        suggested = self._block and self._block[0] == layer.id() and self._block[1].intersects(view)
        checked = blocks.toggle_checked(layer, self._block[1] if self._block and suggested else view)
        self._marker.hide()
        self._runner.iface.setActiveLayer(layer)
        text = (
            tr("The block is checked. Blocks to teach with: {}.")
            if checked
            else tr("The block is no longer checked. Blocks to teach with: {}.")
        )
        self._runner.tell(text.format(len(blocks.checked_ground(layer))), Qgis.MessageLevel.Success)
