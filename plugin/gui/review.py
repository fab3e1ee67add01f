"""Reviewing a layer of buildings: a filter by confidence, and a walk through the least certain."""

from __future__ import annotations

import re
from collections import defaultdict

from qgis.core import Qgis, QgsFeatureRequest, QgsMapLayerProxyModel, QgsVectorLayer, QgsWkbTypes
from qgis.gui import QgsMapLayerComboBox, QgsRubberBand
from qgis.PyQt.QtCore import Qt
from qgis.PyQt.QtGui import QColor
from qgis.PyQt.QtWidgets import QFormLayout, QGroupBox, QHBoxLayout, QLabel, QPushButton, QSlider

from ..branding import tr
from .job_runner import JobRunner

FIELD = "confidence"
# Buildings that the user has drawn have no confidence, and always show.
_FILTER = 'coalesce("confidence", 1) >= {:.2f}'
_OUR_FILTER = re.compile(r'(?:\((.*)\) AND )?coalesce\("confidence", 1\) >= ([\d.]+)', re.DOTALL)
VIEW_IN_BUILDINGS = 5


class Review(QGroupBox):
    def __init__(self, runner: JobRunner) -> None:
        super().__init__(tr("Review"))
        self._runner = runner
        self._seen: dict[str, set[int]] = defaultdict(set)
        self._current: int | None = None
        # A selection would paint over the very roof that is to be judged.
        self._marker = QgsRubberBand(runner.iface.mapCanvas(), QgsWkbTypes.GeometryType.PolygonGeometry)
        self._marker.setStrokeColor(QColor("red"))
        self._marker.setSecondaryStrokeColor(QColor("white"))
        self._marker.setWidth(2)
        self.layers = QgsMapLayerComboBox()
        self.layers.setObjectName("rooftraceBuildings")
        self.layers.setFilters(QgsMapLayerProxyModel.Filter.PolygonLayer)
        self._slider = QSlider(Qt.Orientation.Horizontal, objectName="rooftraceConfidence", maximum=100)
        self._threshold, self._doubt = QLabel(), QLabel()
        self._next = QPushButton(tr("Next doubtful building"), objectName="rooftraceNext", clicked=self._show_next)
        self._verdicts = [
            QPushButton(tr("Keep"), objectName="rooftraceKeep", clicked=self._keep),
            QPushButton(tr("Delete"), objectName="rooftraceDelete", clicked=self._delete),
            QPushButton(tr("Edit"), objectName="rooftraceEdit", clicked=self._edit),
        ]
        self._verdicts[0].setToolTip(tr("Sets the confidence to 1"))
        sliding, verdicts = QHBoxLayout(), QHBoxLayout()
        sliding.addWidget(self._slider)
        sliding.addWidget(self._threshold)
        for button in self._verdicts:
            verdicts.addWidget(button)
        form = QFormLayout(self)
        form.addRow(tr("Buildings"), self.layers)
        form.addRow(tr("Confidence"), sliding)
        form.addRow(self._next)
        form.addRow(verdicts)
        form.addRow(self._doubt)
        self.layers.layerChanged.connect(self._layer_chosen)
        self._slider.valueChanged.connect(self._filter)
        self._layer_chosen()

    def remove(self) -> None:
        self._runner.iface.mapCanvas().scene().removeItem(self._marker)

    def _unmark(self) -> None:
        self._current = None
        self._marker.reset(QgsWkbTypes.GeometryType.PolygonGeometry)
        self._doubt.clear()

    def _layer(self) -> QgsVectorLayer | None:
        layer = self.layers.currentLayer()
        return layer if layer is not None and layer.fields().lookupField(FIELD) >= 0 else None

    def _layer_chosen(self) -> None:
        layer = self._layer()
        ours = _OUR_FILTER.fullmatch(layer.subsetString()) if layer is not None else None
        self._slider.blockSignals(True)
        self._slider.setValue(round(100 * float(ours[2])) if ours else 0)
        self._slider.blockSignals(False)
        self._threshold.setText(f"≥ {self._slider.value() / 100:.2f}")
        self._unmark()
        for widget in (self._slider, self._next, *self._verdicts):
            widget.setEnabled(layer is not None)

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
        self._unmark()
        self._threshold.setText(f"≥ {percent / 100:.2f}")

    def _show_next(self) -> None:
        if (layer := self._layer()) is None:
            return
        seen = self._seen[layer.id()]
        request = QgsFeatureRequest().setFilterExpression(f'"{FIELD}" < 1').addOrderBy(FIELD)
        request.setFlags(QgsFeatureRequest.Flag.NoGeometry).setSubsetOfAttributes([FIELD], layer.fields())
        feature = next((feature for feature in layer.getFeatures(request) if feature.id() not in seen), None)
        if feature is None:
            seen.clear()
            self._unmark()
            self._doubt.setText(tr("That was the last one."))
            return
        seen.add(feature.id())
        self._current, outline = feature.id(), layer.getFeature(feature.id()).geometry()
        self._marker.setToGeometry(outline, layer)
        self._runner.iface.setActiveLayer(layer)
        canvas = self._runner.iface.mapCanvas()
        view = canvas.mapSettings().layerExtentToOutputExtent(layer, outline.boundingBox())
        view.scale(VIEW_IN_BUILDINGS)
        canvas.setExtent(view)
        canvas.refresh()
        self._doubt.setText(tr("Number {}, with a confidence of {:.2f}").format(len(seen), feature[FIELD]))

    def _editing(self) -> QgsVectorLayer | None:
        """The verdicts are ordinary edits, to undo or save."""
        if (layer := self._layer()) is None or self._current is None:
            self._runner.tell(tr("Click 'Next doubtful building' first."), Qgis.MessageLevel.Info)
        elif layer.isEditable() or layer.startEditing():
            return layer
        else:
            self._runner.tell(tr("The layer is read-only. Save a copy of it, and review that."))
        return None

    def _keep(self) -> None:
        if (layer := self._editing()) is not None:
            layer.beginEditCommand(tr("Keep building"))
            layer.changeAttributeValue(self._current, layer.fields().lookupField(FIELD), 1.0)
            layer.endEditCommand()
            self._show_next()

    def _delete(self) -> None:
        if (layer := self._editing()) is not None:
            layer.beginEditCommand(tr("Delete building"))
            layer.deleteFeature(self._current)
            layer.endEditCommand()
            self._show_next()

    def _edit(self) -> None:
        if (layer := self._editing()) is not None:
            self._marker.reset(QgsWkbTypes.GeometryType.PolygonGeometry)
            self._runner.iface.setActiveLayer(layer)
            self._runner.iface.actionVertexToolActiveLayer().trigger()
