"""Reviewing a layer: a filter by confidence, and a walk through the doubtful buildings or the likely changes."""

from __future__ import annotations

import re
from collections.abc import Callable

from qgis.core import (
    Qgis,
    QgsFeature,
    QgsFeatureRequest,
    QgsGeometry,
    QgsMapLayerProxyModel,
    QgsProcessingException,
    QgsProject,
    QgsVectorLayer,
)
from qgis.gui import QgsMapLayerComboBox
from qgis.PyQt import sip
from qgis.PyQt.QtCore import Qt, QTimer
from qgis.PyQt.QtWidgets import QFormLayout, QGroupBox, QHBoxLayout, QLabel, QPushButton, QSlider, QWidget

from ..branding import tr
from ..layers import edits
from ..layers.results import DATES_PROPERTY
from .job_runner import JobRunner
from .marker import Marker, in_layer

FIELD = "confidence"
# Buildings that were drawn with QGIS's own tools have no confidence, and always show.
_FILTER = 'coalesce("confidence", 1) >= {:.2f}'
_OUR_FILTER = re.compile(r'(?:\((.*)\) AND )?coalesce\("confidence", 1\) >= ([\d.]+)', re.DOTALL)
_COUNT_SIGNALS = ("featureAdded", "featureDeleted", "subsetStringChanged", "editingStopped", "repaintRequested")
VIEW_IN_BUILDINGS = 5


def is_changes(layer: QgsVectorLayer) -> bool:
    return {"status", "change_m2"} <= set(layer.fields().names())


def _row(*widgets: QWidget) -> QHBoxLayout:
    row = QHBoxLayout()
    for widget in widgets:
        row.addWidget(widget)
    return row


class Review(QGroupBox):
    """`area_of` gives the chosen area in a layer's CRS. A walk keeps to the area as it was when it began."""

    def __init__(self, runner: JobRunner, area_of: Callable[[QgsVectorLayer], QgsGeometry | None]) -> None:
        super().__init__(tr("Review"))
        self._runner, self.area_of, self._canvas = runner, area_of, runner.iface.mapCanvas()
        self._walk: list[int] = []
        self._place = -1
        self._watched: QgsVectorLayer | None = None
        self._marker = Marker(self._canvas, "red")
        self._recount = QTimer(self, singleShot=True, interval=0, timeout=self._show_count)
        self.layers = QgsMapLayerComboBox()
        self.layers.setObjectName("rooftraceBuildings")
        self.layers.setFilters(QgsMapLayerProxyModel.Filter.PolygonLayer)
        self._slider = QSlider(Qt.Orientation.Horizontal, objectName="rooftraceConfidence", maximum=100)
        self._threshold, self._count = QLabel(), QLabel(objectName="rooftraceCount")
        self._doubt = QLabel(objectName="rooftraceDoubt", wordWrap=True, textFormat=Qt.TextFormat.PlainText)
        self._buttons = {
            name: QPushButton(title, objectName=f"rooftrace{name}", clicked=act)
            for name, title, act in (
                ("Back", tr("Back"), lambda: self.back()), ("Next", "", lambda: self.forward()),
                ("Keep", tr("Keep"), lambda: self._verdict(self.accept)),
                ("Delete", "", lambda: self._verdict(self.reject)),
                ("Edit", tr("Edit"), lambda: self._edit()), ("Flip", tr("Other date"), lambda: self.flip()),
            )
        }  # fmt: skip
        buttons, form = list(self._buttons.values()), QFormLayout(self)
        form.addRow(tr("Buildings"), self.layers)
        form.addRow("", self._count)
        form.addRow(tr("Confidence"), _row(self._slider, self._threshold))
        form.addRow(_row(*buttons[:2]))
        form.addRow(_row(*buttons[2:]))
        form.addRow(self._doubt)
        self.layers.layerChanged.connect(self._layer_chosen)
        self._slider.valueChanged.connect(self._filter)
        self._layer_chosen()

    def remove(self) -> None:
        self._watch(None)
        self._marker.remove()

    def restart(self) -> None:
        self._walk, self._place = [], -1
        self._marker.hide()
        self._doubt.clear()

    def _layer(self) -> QgsVectorLayer | None:
        layer = self.layers.currentLayer()
        return layer if layer is not None and layer.fields().lookupField(FIELD) >= 0 else None

    def _watch(self, layer: QgsVectorLayer | None) -> None:
        for name in _COUNT_SIGNALS:
            if self._watched is not None and not sip.isdeleted(self._watched):
                getattr(self._watched, name).disconnect(self._count_soon)
            if layer is not None:
                getattr(layer, name).connect(self._count_soon)
        self._watched = layer

    def _count_soon(self, *_: object) -> None:
        self._recount.start()

    def _show_count(self) -> None:
        layer = self.layers.currentLayer()
        text = tr("{:,} shown") if layer is not None and layer.subsetString() else tr("{:,} in all")
        self._count.setText("" if layer is None else text.format(layer.featureCount()))

    def _layer_chosen(self) -> None:
        layer = self._layer()
        ours = _OUR_FILTER.fullmatch(layer.subsetString()) if layer is not None else None
        self._slider.blockSignals(True)
        self._slider.setValue(round(100 * float(ours[2])) if ours else 0)
        self._slider.blockSignals(False)
        self._threshold.setText(f"≥ {self._slider.value() / 100:.2f}")
        self.restart()
        self._watch(self.layers.currentLayer())
        self._show_count()
        for widget in (self._slider, *self._buttons.values()):
            widget.setEnabled(layer is not None)
        changes = layer is not None and is_changes(layer)
        self._buttons["Next"].setText(tr("Next change") if changes else tr("Next doubtful"))
        self._buttons["Delete"].setText(tr("No change") if changes else tr("Delete"))
        self._buttons["Edit"].setVisible(not changes)
        self._buttons["Flip"].setVisible(changes)

    def _filter(self, percent: int) -> None:
        if (layer := self._layer()) is None:
            return
        if layer.isModified():
            self._layer_chosen()
            self._doubt.setText(tr("Save the layer's edits to change its filter."))
            return
        ours = _OUR_FILTER.fullmatch(layer.subsetString())
        own = (ours[1] or "") if ours else layer.subsetString()
        editing = layer.isEditable() and layer.rollBack()  # QGIS filters no layer while it is being edited.
        layer.setSubsetString((f"({own}) AND " if own else "") + _FILTER.format(percent / 100) if percent else own)
        if editing:
            layer.startEditing()
        self.restart()
        self._threshold.setText(f"≥ {percent / 100:.2f}")

    @staticmethod
    def _open(layer: QgsVectorLayer) -> QgsFeatureRequest:
        """Those that await a verdict, in the order of the walk."""
        request = QgsFeatureRequest()
        if is_changes(layer):
            # A row that has no imagery has a confidence of 0, and there is nothing to see.
            request.setFilterExpression(f"status <> 'unchanged' AND {FIELD} > 0 AND {FIELD} < 1")
            return request.addOrderBy(FIELD, False)
        untouched = " AND origin = 'detected'" * (layer.fields().lookupField("origin") >= 0)
        return request.setFilterExpression(f"{FIELD} < 1{untouched}").addOrderBy(FIELD)

    def forward(self) -> None:
        if (layer := self._layer()) is None:
            return
        if not self._walk:
            try:
                area = self.area_of(layer)
            except QgsProcessingException as error:
                self._runner.tell(str(error))
                return
            found = layer.getFeatures(self._open(layer))
            self._walk = [each.id() for each in found if area is None or each.geometry().intersects(area)]
        if ahead := self._ahead(layer):
            self._go(layer, ahead[0])
        else:
            self.restart()
            self._doubt.setText(tr("That was the last one."))

    def back(self) -> None:
        if (layer := self._layer()) is not None:
            for place in reversed(range(self._place)):
                if layer.getFeature(self._walk[place]).isValid():
                    return self._go(layer, place)
        return None

    def _ahead(self, layer: QgsVectorLayer) -> list[int]:
        """The places of those still to come."""
        request = self._open(layer).setFlags(QgsFeatureRequest.Flag.NoGeometry)
        waiting = {each.id() for each in layer.getFeatures(request.setOrderBy(QgsFeatureRequest.OrderBy()))}
        return [place for place in range(self._place + 1, len(self._walk)) if self._walk[place] in waiting]

    def _go(self, layer: QgsVectorLayer, place: int) -> None:
        self._place, feature = place, layer.getFeature(self._walk[place])
        layer.removeSelection()
        self._runner.iface.setActiveLayer(layer)
        self._marker.show(feature.geometry(), layer, VIEW_IN_BUILDINGS)
        status = f"{feature['status']}: " if is_changes(layer) else ""
        self._doubt.setText(status + tr("confidence {:.2f}, {:,} left").format(feature[FIELD], len(self._ahead(layer))))

    def meant(self, layer: QgsVectorLayer) -> list[QgsFeature]:
        """The selected buildings, or else the walk's own. Never one that is not on the map."""
        view = in_layer(self._canvas, layer, QgsGeometry.fromRect(self._canvas.extent()))
        current = [layer.getFeature(self._walk[self._place])] if self._place >= 0 else []
        if shown := [each for each in layer.selectedFeatures() or current if each.geometry().intersects(view)]:
            return shown
        raise edits.Refused(tr("Select a building on the map first, or go to the next doubtful one."))

    def _verdict(self, give: Callable[[QgsVectorLayer, list[QgsFeature]], None]) -> None:
        try:
            if (layer := self._layer()) is not None:
                give(layer, self.meant(layer))
        except edits.Refused as refusal:
            self._runner.tell(str(refusal), Qgis.MessageLevel.Info)

    def accept(self, layer: QgsVectorLayer, features: list[QgsFeature]) -> None:
        edits.accept(layer, features)
        self._go_on_from(features)

    def reject(self, layer: QgsVectorLayer, features: list[QgsFeature], going_on: bool = True) -> None:
        """A change that is none stays as a row, since it may be a register's."""
        numbers = [each.id() for each in features]
        if is_changes(layer):
            edits.set_fields(layer, numbers, tr("No change"), status="unchanged", change_m2=0.0, confidence=1.0)
        else:
            edits.delete(layer, numbers)
        if going_on:
            self._go_on_from(features)

    def _go_on_from(self, features: list[QgsFeature]) -> None:
        if self._place >= 0 and [each.id() for each in features] == [self._walk[self._place]]:
            self.forward()

    def _edit(self) -> None:
        if (layer := self._layer()) is not None and (layer.isEditable() or layer.startEditing()):
            self._marker.hide()
            self._runner.iface.setActiveLayer(layer)
            self._runner.iface.actionVertexToolActiveLayer().trigger()

    def flip(self) -> None:
        """Show the other of the two layers that were compared."""
        layer, root = self._layer(), QgsProject.instance().layerTreeRoot()
        dates = [] if layer is None else (layer.customProperty(DATES_PROPERTY) or "").split("\n")
        if len(nodes := [node for node in map(root.findLayer, dates) if node is not None]) < 2:
            self._runner.tell(tr("The two layers that were compared are not both in the project."))
            return
        order = root.layerOrder()
        upper, lower = sorted(nodes, key=lambda node: order.index(node.layer()))
        shown = lower if upper.isVisible() else upper
        lower.setItemVisibilityCheckedParentRecursive(True)
        upper.setItemVisibilityCheckedParentRecursive(True) if shown is upper else upper.setItemVisibilityChecked(False)
        self._buttons["Flip"].setText(tr("Before") if shown is nodes[0] else tr("After"))
