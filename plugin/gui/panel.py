"""The panel: detect, review, teach. Its choices also hold for the toolbar's buttons."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from qgis.core import (
    Qgis,
    QgsApplication,
    QgsMapLayer,
    QgsMapLayerProxyModel,
    QgsProcessingContext,
    QgsProcessingException,
    QgsProject,
    QgsRasterLayer,
    QgsSettings,
)
from qgis.gui import QgsMapLayerComboBox
from qgis.PyQt.QtCore import Qt
from qgis.PyQt.QtWidgets import (
    QComboBox,
    QDockWidget,
    QFormLayout,
    QGroupBox,
    QHBoxLayout,
    QInputDialog,
    QLabel,
    QMenu,
    QPushButton,
    QScrollArea,
    QToolButton,
    QVBoxLayout,
    QWidget,
)

from ..branding import icon, tr
from ..engine import environment
from ..layers import results
from ..layers.fetching import is_online
from ..layers.imagery import TERMS_SETTING, terms_reminder
from ..privacy import title_of
from ..processing.teach import STEPS_SETTING
from .area import AreaChoice, visible_extent
from .job_runner import JobRunner
from .options import DetectionOptions
from .region_list import RegionList
from .review import Review

ASK_ABOVE_KM2, ASK_ABOVE_S = 1.0, 120


class Panel(QDockWidget):
    def __init__(self, runner: JobRunner, setup_menu: QMenu) -> None:
        super().__init__("Rooftrace", objectName="rooftracePanel")
        self._runner, self._iface = runner, runner.iface
        self._review = Review(runner)
        self._jobs: list[QWidget] = []
        column = QVBoxLayout(content := QWidget())
        for group in (self._detect_group(setup_menu), self._review, self._teach_group()):
            column.addWidget(group)
        column.addStretch()
        for choice in content.findChildren(QComboBox):  # A long name must not widen the panel.
            choice.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
        scroll = QScrollArea(widgetResizable=True, frameShape=QScrollArea.Shape.NoFrame)
        scroll.setWidget(content)
        scroll.setMinimumWidth(content.minimumSizeHint().width() + 20)
        self.setWidget(scroll)

        runner.busy_changed.connect(self._show_busy)
        runner.progressed.connect(self._progress.setText)
        runner.status_changed.connect(self._show_status)
        self.visibilityChanged.connect(self._shown)
        self._iface.currentLayerChanged.connect(self._follow)
        self._follow(self._iface.activeLayer())
        self._show_status()

    def _detect_group(self, setup_menu: QMenu) -> QGroupBox:
        self._imagery = QgsMapLayerComboBox()
        self._imagery.setObjectName("rooftraceImagery")
        self._imagery.setFilters(QgsMapLayerProxyModel.Filter.RasterLayer)
        self._area = AreaChoice(self._iface.mapCanvas())
        self._region = QComboBox(objectName="rooftraceRegion")
        self._options = DetectionOptions()
        self._imagery.layerChanged.connect(self._options.forget_image)
        self._device, self._progress = QLabel(objectName="rooftraceDeviceInUse"), QLabel(objectName="rooftraceProgress")
        self._jobs.append(button := QPushButton(icon(), tr("Detect buildings"), clicked=lambda: self.detect()))
        menu = QToolButton(text=setup_menu.title(), popupMode=QToolButton.ToolButtonPopupMode.InstantPopup)
        menu.setMenu(setup_menu)
        status = QHBoxLayout()
        status.addWidget(self._device)
        status.addWidget(self._progress, 1)
        status.addWidget(menu)
        form = QFormLayout(group := QGroupBox(tr("Detect")))
        form.addRow(tr("Imagery"), self._imagery)
        form.addRow(tr("Area"), self._area)
        form.addRow(tr("Region"), self._region)
        self._options.add_rows(form)
        form.addRow(button)
        form.addRow(status)
        return group

    def _teach_group(self) -> QGroupBox:
        hint = QLabel(tr("Correct every building in a few blocks, and choose those blocks as the area."), wordWrap=True)
        self._outcome = QLabel(objectName="rooftraceOutcome", wordWrap=True, textFormat=Qt.TextFormat.PlainText)
        button = QPushButton(icon("teach"), tr("Teach region…"), clicked=lambda: self.teach())
        self._jobs += [button, regions := RegionList(self._runner)]
        column = QVBoxLayout(group := QGroupBox(tr("Teach")))
        for widget in (hint, button, self._outcome, regions):
            column.addWidget(widget)
        self._outcome.hide()
        return group

    def remove(self) -> None:
        self._iface.currentLayerChanged.disconnect(self._follow)
        self._area.remove()
        self._review.remove()

    def _follow(self, layer: QgsMapLayer | None) -> None:
        if isinstance(layer, QgsRasterLayer):
            self._imagery.setLayer(layer)
        elif layer is not None and (source := layer.customProperty(results.IMAGERY_PROPERTY)):
            self._review.layers.setLayer(layer)
            if (imagery := QgsProject.instance().mapLayer(source)) is not None:
                self._imagery.setLayer(imagery)

    def _shown(self, visible: bool) -> None:
        if visible:
            self._runner.inquire()

    def _show_busy(self, busy: bool) -> None:
        self._progress.clear()
        for widget in self._jobs:
            widget.setEnabled(not busy)

    def _taught(self) -> list[str]:
        return [region["name"] for region in self._runner.status.get("regions", [])][1:]

    def _show_status(self) -> None:
        chosen = self._region.currentData()
        self._region.clear()
        self._region.addItem(tr("Automatic"), "auto")
        for region in self._runner.status.get("regions", []):
            self._region.addItem(region["name"], region["name"])
        self._region.setCurrentIndex(max(0, self._region.findData(chosen)))
        devices = {"cpu": tr("On the CPU"), "cuda": tr("On the GPU")}
        self._device.setText(
            devices.get(self._runner.status.get("device", ""), "" if environment.has() else tr("Not set up"))
        )

    def _request(self, visible_only: bool = False) -> tuple[dict[str, Any], float] | None:
        """The imagery, the area and the options, once the user has agreed to any fetching. And the area's km2."""
        if (layer := self._imagery.currentLayer()) is None:
            self._runner.tell(tr("Open an image and select it in the Layers panel first."))
            return None
        canvas, online = self._iface.mapCanvas(), is_online(layer)
        try:
            area = visible_extent(canvas) if visible_only else self._area.parameters()
            area = area or (visible_extent(canvas) if online else {})
            parameters = {"INPUT": layer.id(), **area, **self._options.shared()}
            context = QgsProcessingContext()
            context.setProject(QgsProject.instance())
            algorithm = QgsApplication.processingRegistry().createAlgorithmById("rooftrace:detect")
            algorithm.take(parameters, context)
        except QgsProcessingException as error:
            self._runner.tell(str(error))
            return None
        km2, reminder = algorithm.imagery.km2, terms_reminder()
        if online and (reminder or km2 > ASK_ABOVE_KM2):
            if not self._runner.agrees(tr("Fetch {:.2f} km² of {}?").format(km2, title_of(layer)), reminder):
                return None
            QgsSettings().setValue(TERMS_SETTING, True)
        return parameters, km2

    def _when_ready(self, start: Callable[[], None], km2: float = 0.0) -> None:
        """The large model may need its download, and the user's patience."""

        def estimated(seconds_per_km2: float) -> None:
            seconds = km2 * seconds_per_km2
            question = tr("At the best quality, {:,.1f} km² take up to about {:,.0f} minutes here. Go on?")
            if seconds < ASK_ABOVE_S or self._runner.agrees(question.format(km2, seconds / 60)):
                start()

        if self._options.is_best():
            self._runner.prepare_best(estimated)
        else:
            start()

    def detect(self, visible_only: bool = False) -> None:
        if (request := self._request(visible_only)) is None:
            return
        (parameters, km2), name = request, title_of(self._imagery.currentLayer())

        def done(found: dict[str, Any]) -> None:
            if found.get("ROAD_LINES"):
                results.add_layer(found["ROAD_LINES"], tr("Roads in {}").format(name), "roads")
            layer = results.add_layer(found["OUTPUT"], tr("Buildings in {}").format(name), "buildings")
            layer.setCustomProperty(results.IMAGERY_PROPERTY, parameters["INPUT"])
            self._review.layers.setLayer(layer)
            self._runner.tell(tr("Found {:,} buildings in {}.").format(found["COUNT"], name), Qgis.MessageLevel.Success)

        parameters.update(self._options.of_detection(), REGION=self._region.currentData())
        parameters.update(OUTPUT=str(results.new_file(name)))
        title = tr("Detecting buildings in {}").format(name)
        self._when_ready(lambda: self._runner.start(title, "detect", parameters, done), km2)

    def teach(self) -> None:
        self.show()
        self.raise_()
        if (labels := self._review.layers.currentLayer()) is None:
            self._runner.tell(tr("Detect and correct some buildings first, or open a layer of footprints."))
            return
        if (request := self._request()) is None:
            return
        parameters = request[0]
        unlimited = not parameters.keys() & {"EXTENT", "AREA"} and labels.customProperty(results.IMAGERY_PROPERTY)
        if unlimited and not self._runner.agrees(
            tr("Have you corrected all of {}?").format(title_of(labels)),
            tr("If not, choose the corrected blocks as the area first. Otherwise the model learns its own mistakes."),
        ):
            return
        question = tr("Name a new region, or choose one to improve.")
        name, confirmed = QInputDialog.getItem(self, tr("Teach region"), question, ["", *self._taught()])
        if not confirmed or not name.strip():
            return

        def done(outcome: dict[str, Any]) -> None:
            self._outcome.setText(outcome["MESSAGE"])
            self._outcome.show()
            level = Qgis.MessageLevel.Success if outcome["KEPT"] else Qgis.MessageLevel.Warning
            self._runner.tell(outcome["MESSAGE"].splitlines()[0], level)
            self._runner.inquire()

        parameters.update(NAME=name, LABELS=labels.id(), STEPS=QgsSettings().value(STEPS_SETTING))
        title = tr("Teaching {}").format(name)
        self._when_ready(lambda: self._runner.start(title, "teach", parameters, done, environment.TEACHING))
