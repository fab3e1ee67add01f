"""The panel: detect, correct, review, teach, compare and export. Its choices also hold for the toolbar's buttons."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from qgis.core import (
    Qgis,
    QgsApplication,
    QgsGeometry,
    QgsMapLayer,
    QgsMapLayerProxyModel,
    QgsProcessingContext,
    QgsProcessingException,
    QgsProject,
    QgsRasterLayer,
    QgsSettings,
    QgsVectorLayer,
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
from ..engine import environment, requests
from ..layers import blocks, corrections, results
from ..layers.fetching import is_online
from ..layers.imagery import TERMS_SETTING, OffTheImagery, terms_reminder
from ..layers.styles import UNIT_PROPERTY
from ..privacy import title_of
from ..processing.base import band_numbers
from ..processing.detect import Detect
from ..processing.teach import STEPS_SETTING
from .area import AreaChoice, visible_extent
from .correcting import Correcting
from .finishing import Finishing
from .job_runner import JobRunner
from .options import DetectionOptions
from .outliner import Outliner
from .region_list import RegionList
from .review import Review

ASK_ABOVE_KM2, ASK_ABOVE_S = 1.0, 120


class Panel(QDockWidget):
    def __init__(self, runner: JobRunner, setup_menu: QMenu) -> None:
        super().__init__("Rooftrace", objectName="rooftracePanel")
        self._runner, self._iface = runner, runner.iface
        self._review = Review(runner, self._area_of)
        self._jobs: list[QWidget] = []
        detecting, outliner = self._detect_group(setup_menu), Outliner(self._click_setting, runner.tell)
        self._correcting = Correcting(runner, self._review, outliner, self._ready_for_clicks, self._layer_to_correct)
        self.correct = self._correcting.action
        self._finishing = Finishing(runner, self._review.layers.currentLayer, self._find_changes)
        self._jobs.append(self._finishing)
        self._area.changed.connect(self._review.restart)
        column = QVBoxLayout(content := QWidget())
        for group in (detecting, self._correcting, self._review, self._teach_group(), self._finishing):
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
        QgsProject.instance().layersAdded.connect(corrections.watch)
        corrections.watch(QgsProject.instance().mapLayers().values())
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
        hint = QLabel(tr("Correct every building in a few blocks, and mark each block as checked."), wordWrap=True)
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
        QgsProject.instance().layersAdded.disconnect(corrections.watch)
        self._correcting.remove()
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

    def _algorithm(self) -> tuple[Detect, QgsProcessingContext]:
        (context := QgsProcessingContext()).setProject(QgsProject.instance())
        return QgsApplication.processingRegistry().createAlgorithmById("rooftrace:detect"), context

    def _area_of(self, layer: QgsVectorLayer) -> QgsGeometry | None:
        algorithm, context = self._algorithm()
        return algorithm.area(self._area.parameters(), context, layer.crs())

    def _chosen_imagery(self) -> QgsRasterLayer:
        if (layer := self._imagery.currentLayer()) is None:
            raise QgsProcessingException(tr("Open an image and select it in the Layers panel first."))
        return layer

    def _may_fetch(self, layer: QgsRasterLayer, km2: float) -> bool:
        if is_online(layer) and ((reminder := terms_reminder()) or km2 > ASK_ABOVE_KM2):
            question = tr("Fetch {:.2f} km² of {}?").format(km2, title_of(layer))
            if not self._runner.agrees(question if km2 else tr("Fetch from {}?").format(title_of(layer)), reminder):
                return False
            QgsSettings().setValue(TERMS_SETTING, True)
        return True

    def _request(self, area: dict[str, Any] | None = None, online: bool = False) -> tuple[dict[str, Any], float] | None:
        """The imagery, the area and the options, once the user has agreed to any fetching. And the area's km2."""
        view = visible_extent(self._iface.mapCanvas())
        try:
            layer = self._chosen_imagery()
            area = area or self._area.parameters() or (view if online or is_online(layer) else {})
            parameters = {"INPUT": layer.id(), **area, **self._options.shared()}
            algorithm, context = self._algorithm()
            algorithm.take(parameters, context)
        except OffTheImagery as error:
            cure = tr("Move the map to the image.") if area == view else tr("Choose another area, or other imagery.")
            self._runner.tell(f"{error} {cure}")
            return None
        except QgsProcessingException as error:
            self._runner.tell(str(error))
            return None
        return (parameters, algorithm.imagery.km2) if self._may_fetch(layer, algorithm.imagery.km2) else None

    def _ready_for_clicks(self, then: Callable[[], None]) -> None:
        if (layer := self._imagery.currentLayer()) is None or self._may_fetch(layer, 0):
            self._runner.prepare_clicks(then)

    def _click_setting(self) -> tuple[QgsRasterLayer, list[int], float | None, requests.DetectionOptions]:
        """Always with the small detector, which is quick enough for a click."""
        layer, shared = self._chosen_imagery(), self._options.shared()
        if is_online(layer) and terms_reminder():
            raise QgsProcessingException(tr("The imagery is online now. Choose 'Correct buildings' again."))
        options = requests.DetectionOptions(requests.Reading(), self._region.currentData(), device="cpu")
        return layer, band_numbers(shared["BANDS"], layer.bandCount()), shared["PIXEL_SIZE"], options

    def _layer_to_correct(self) -> QgsVectorLayer:
        if (layer := self._review.layers.currentLayer()) is None:
            imagery = self._chosen_imagery()
            file = results.empty_file(name := title_of(imagery), imagery.crs(), results.BUILDING_FIELDS)
            pixel_m = self._options.shared()["PIXEL_SIZE"]
            layer = self._add_buildings(
                file, imagery.id(), name, pixel_m / imagery.rasterUnitsPerPixelX() if pixel_m else 1
            )
        return layer

    def _add_buildings(self, source: str, imagery: str, name: str, unit_m: float = 1) -> QgsVectorLayer:
        properties = {results.IMAGERY_PROPERTY: imagery, UNIT_PROPERTY: str(unit_m)}
        layer = results.add_layer(source, tr("Buildings in {}").format(name), "buildings", properties)
        self._review.layers.setLayer(layer)
        return layer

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
        if (request := self._request(visible_extent(self._iface.mapCanvas()) if visible_only else None)) is None:
            return
        (parameters, km2), name = request, title_of(self._imagery.currentLayer())

        algorithm, context = self._algorithm()
        area = algorithm.area(parameters, context, self._imagery.currentLayer().crs())

        def done(found: dict[str, Any]) -> None:
            if found.get("ROAD_LINES"):
                results.add_layer(found["ROAD_LINES"], tr("Roads in {}").format(name), "roads")
            old = corrections.corrected_layer(parameters["INPUT"], self._review.layers.currentLayer())
            layer = self._add_buildings(found["OUTPUT"], parameters["INPUT"], name)
            text = tr("Found {:,} buildings in {}.")
            if old is not None and old.crs() == layer.crs():
                corrections.refill(layer, old, area)
                QgsProject.instance().layerTreeRoot().findLayer(old).setItemVisibilityChecked(False)
                layer.triggerRepaint()
                text = tr("With your corrections, there are {:,} buildings in {}.")
            self._runner.tell(text.format(layer.featureCount(), name), Qgis.MessageLevel.Success)

        parameters.update(self._options.of_detection(), REGION=self._region.currentData())
        parameters.update(OUTPUT=str(results.new_file(name)))
        title = tr("Detecting buildings in {}").format(name)
        self._when_ready(lambda: self._runner.start(title, "detect", parameters, done), km2)

    def _find_changes(self, earlier: QgsMapLayer) -> None:
        online = isinstance(earlier, QgsRasterLayer) and is_online(earlier)
        if (request := self._request(online=online)) is None or (online and not self._may_fetch(earlier, request[1])):
            return
        (parameters, km2), name = request, title_of(self._imagery.currentLayer())
        if earlier.id() == parameters["INPUT"]:
            self._runner.tell(tr("'Earlier' is the imagery itself. Choose the later image under 'Imagery'."))
            return
        dates = {results.DATES_PROPERTY: f"{earlier.id()}\n{parameters['INPUT']}"}

        def done(found: dict[str, Any]) -> None:
            self._review.layers.setLayer(
                results.add_layer(found["OUTPUT"], tr("Changes in {}").format(name), "changes", dates)
            )
            self._finishing.show_summary(found)

        parameters.update(BEFORE=earlier.id(), AFTER=parameters["INPUT"], REGION=self._region.currentData())
        parameters.update(OUTPUT=str(results.new_file(f"{name} changes")))
        title, images = tr("Comparing {}").format(name), 1 + isinstance(earlier, QgsRasterLayer)
        self._when_ready(lambda: self._runner.start(title, "changes", parameters, done), images * km2)

    def _labels(self) -> QgsVectorLayer | None:
        """The chosen layer, unless it is a raw result and another has the corrections."""
        chosen, imagery = self._review.layers.currentLayer(), self._imagery.currentLayer()
        if chosen is None or imagery is None or not chosen.customProperty(results.IMAGERY_PROPERTY):
            return chosen
        corrected = corrections.corrected_layer(imagery.id(), chosen)
        return chosen if corrected is None else corrected

    def teach(self) -> None:
        self.show()
        self.raise_()
        if (labels := self._labels()) is None:
            self._runner.tell(tr("Detect and correct some buildings first, or open a layer of footprints."))
            return
        checked = labels.customProperty(blocks.CHECKED_PROPERTY) if blocks.checked_ground(labels) else None
        if (request := self._request({"AREA": checked} if checked else None)) is None:
            return
        parameters = request[0]
        unlimited = not parameters.keys() & {"EXTENT", "AREA"} and labels.customProperty(results.IMAGERY_PROPERTY)
        if unlimited and not self._runner.agrees(
            tr("Have you corrected all of {}?").format(title_of(labels)),
            tr("If not, mark the corrected blocks as checked first. Otherwise the model learns its own mistakes."),
        ):
            return
        question = tr("Name a new region, or choose one to improve.")
        name, confirmed = QInputDialog.getItem(self, tr("Teach region"), question, ["", *self._taught()])
        if not confirmed or not name.strip():
            return

        def done(outcome: dict[str, Any]) -> None:
            self._outcome.setText(outcome["MESSAGE"])
            self._outcome.show()
            for when, title in (("before", tr("{}: held out, before")), ("after", tr("{}: held out, after"))):
                layer = results.add_layer(f"{outcome['VERDICT']}|layername={when}", title.format(name), "comparison")
                QgsProject.instance().layerTreeRoot().findLayer(layer).setItemVisibilityChecked(when == "after")
            level = Qgis.MessageLevel.Success if outcome["KEPT"] else Qgis.MessageLevel.Warning
            self._runner.tell(outcome["MESSAGE"].splitlines()[0], level)
            self._runner.inquire()

        parameters.update(NAME=name, LABELS=labels.id(), STEPS=QgsSettings().value(STEPS_SETTING))
        parameters.update(VERDICT=str(results.new_file(f"{name} held out")))
        title = tr("Teaching {}").format(name)
        self._when_ready(lambda: self._runner.start(title, "teach", parameters, done, environment.TEACHING))
