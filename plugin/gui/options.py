"""The panel's options of detection. The seldom needed ones are folded away."""

from __future__ import annotations

from typing import Any

from qgis.core import QgsMapLayerProxyModel, QgsSettings
from qgis.PyQt.QtCore import Qt
from qgis.PyQt.QtWidgets import QCheckBox, QComboBox, QDoubleSpinBox, QFormLayout, QLineEdit, QToolButton, QWidget

from ..branding import tr
from ..engine.wording import option_titles
from ..processing.base import device_titles, outline_titles, quality_titles
from .finishing import optional_layer

QUALITY_SETTING = "rooftrace/quality"


def _choice(name: str, titles: list[str]) -> QComboBox:
    choice = QComboBox(objectName=f"rooftrace{name}")
    choice.addItems(titles)
    return choice


class DetectionOptions:
    def __init__(self) -> None:
        self._quality = _choice("Quality", quality_titles())
        self._quality.setToolTip(tr("Best finds more buildings. It is far slower, and needs a download."))
        self._quality.setCurrentIndex(QgsSettings().value(QUALITY_SETTING, 0, type=int))
        self._quality.currentIndexChanged.connect(lambda index: QgsSettings().setValue(QUALITY_SETTING, index))
        self._roads = QCheckBox(option_titles()["roads"], objectName="rooftraceRoads")
        self._outlines, self._device = _choice("Outlines", outline_titles()), _choice("Device", device_titles())
        self._bands = QLineEdit(objectName="rooftraceBands", placeholderText=tr("Automatic, or as in 3,2,1"))
        self._pixel_size = QDoubleSpinBox(
            objectName="rooftracePixelSize", decimals=3, singleStep=0.05, suffix=" m", specialValueText=tr("Automatic")
        )
        rasters = QgsMapLayerProxyModel.Filter.RasterLayer
        self._surface = optional_layer("Surface", rasters, tr("A DSM, to give each building its height"))
        self._terrain = optional_layer(
            "Terrain", rasters, tr("A DTM. Without one, the ground around a building is used.")
        )

    def add_rows(self, form: QFormLayout) -> None:
        titles, more = option_titles(), QWidget(visible=False)
        folded = QFormLayout(more)
        folded.setContentsMargins(0, 0, 0, 0)
        folded.addRow(tr("Outlines"), self._outlines)
        folded.addRow(titles["surface"], self._surface)
        folded.addRow(tr("Terrain model"), self._terrain)
        for term, widget in (("bands", self._bands), ("pixel_size", self._pixel_size), ("device", self._device)):
            folded.addRow(titles[term], widget)
        unfold = QToolButton(text=tr("More options"), objectName="rooftraceMore", checkable=True, autoRaise=True)
        unfold.setToolButtonStyle(Qt.ToolButtonStyle.ToolButtonTextBesideIcon)
        unfold.setArrowType(Qt.ArrowType.RightArrow)
        unfold.toggled.connect(more.setVisible)
        unfold.toggled.connect(
            lambda on: unfold.setArrowType(Qt.ArrowType.DownArrow if on else Qt.ArrowType.RightArrow)
        )
        form.addRow(titles["quality"], self._quality)
        form.addRow("", self._roads)
        form.addRow(unfold)
        form.addRow(more)

    def forget_image(self) -> None:
        """What was said of one image would be silently wrong for the next."""
        self._bands.clear()
        self._pixel_size.setValue(0)
        self._surface.setLayer(None)
        self._terrain.setLayer(None)

    def is_best(self) -> bool:
        return self._quality.currentIndex() > 0

    def shared(self) -> dict[str, Any]:
        """Parameters of both detection and teaching."""
        return {
            "QUALITY": self._quality.currentIndex(),
            "DEVICE": self._device.currentIndex(),
            "BANDS": self._bands.text(),
            "PIXEL_SIZE": self._pixel_size.value() or None,
        }

    def of_detection(self) -> dict[str, Any]:
        models = (("SURFACE", self._surface.currentLayer()), ("TERRAIN", self._terrain.currentLayer()))
        chosen = {name: layer.id() for name, layer in models if layer is not None}
        return {"ROADS": self._roads.isChecked(), "OUTLINES": self._outlines.currentIndex(), **chosen}
