"""The "Detect buildings" button."""

from __future__ import annotations

import os
import re
from collections.abc import Callable
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any

from qgis.core import Qgis, QgsApplication, QgsProject, QgsRasterLayer, QgsReferencedRectangle, QgsVectorLayer
from qgis.gui import QgisInterface
from qgis.PyQt.QtCore import Qt
from qgis.PyQt.QtWidgets import QAction, QMenu, QMessageBox, QToolButton

from . import environment
from .branding import icon, profile_folder, style_buildings, tr
from .runs import Run, show

MENU = "&Rooftrace"


class DetectButton:
    def __init__(self, iface: QgisInterface) -> None:
        self._iface = iface
        self._run: Run | None = None
        self._toolbar = iface.addToolBar("Rooftrace")
        self._toolbar.setObjectName("rooftraceToolbar")
        self._actions = [
            self._action("rooftraceDetect", tr("Detect buildings"), visible_only=False),
            self._action("rooftraceDetectVisible", tr("Detect buildings in the visible extent"), visible_only=True),
        ]
        button = QToolButton()
        menu = QMenu(button)
        menu.addActions(self._actions)
        button.setMenu(menu)
        button.setPopupMode(QToolButton.ToolButtonPopupMode.MenuButtonPopup)
        button.setToolButtonStyle(Qt.ToolButtonStyle.ToolButtonTextBesideIcon)
        button.setDefaultAction(self._actions[0])
        menu.triggered.connect(button.setDefaultAction)
        self._toolbar.addWidget(button)

    def _action(self, name: str, text: str, visible_only: bool) -> QAction:
        action = QAction(icon(), text, self._toolbar)
        action.setObjectName(name)
        action.triggered.connect(lambda: self._clicked(visible_only))
        self._iface.addPluginToRasterMenu(MENU, action)
        return action

    def remove(self) -> None:
        if self._run is not None:
            self._run.abandon()
        for action in self._actions:
            self._iface.removePluginRasterMenu(MENU, action)
        self._iface.mainWindow().removeToolBar(self._toolbar)
        self._toolbar.deleteLater()

    def _clicked(self, visible_only: bool) -> None:
        layer = self._imagery()
        if layer is None:
            show(
                self._iface.messageBar(),
                tr("Open an image and select it in the Layers panel first."),
                Qgis.MessageLevel.Warning,
            )
            return
        parameters: dict[str, Any] = {"INPUT": layer.id()}
        if visible_only:
            canvas = self._iface.mapCanvas()
            parameters["EXTENT"] = QgsReferencedRectangle(canvas.extent(), canvas.mapSettings().destinationCrs())
        detect = partial(self._detect, layer.name(), parameters)
        if environment.is_ready():
            detect()
            return
        what = QgsApplication.processingRegistry().algorithmById("rooftrace:setup").shortHelpString()
        answer = QMessageBox.question(self._iface.mainWindow(), "Rooftrace", f"{tr('Set up Rooftrace now?')}\n\n{what}")
        if answer == QMessageBox.StandardButton.Yes:
            self._start(tr("Setting up. This happens only once."), "rooftrace:setup", {}, lambda _: detect())

    def _imagery(self) -> QgsRasterLayer | None:
        """The selected raster, or else the top one on the map: after a detection, the result is what is selected."""
        layers = [self._iface.activeLayer(), *self._iface.mapCanvas().layers()]
        return next((layer for layer in layers if isinstance(layer, QgsRasterLayer)), None)

    def _detect(self, name: str, parameters: dict[str, Any]) -> None:
        parameters = {**parameters, "OUTPUT": str(_new_result_file(name))}
        self._start(
            tr("Detecting buildings in {}").format(name), "rooftrace:detect", parameters, partial(self._add_layer, name)
        )

    def _start(
        self, title: str, algorithm: str, parameters: dict[str, Any], then: Callable[[dict[str, Any]], None]
    ) -> None:
        def ended(results: dict[str, Any] | None) -> None:
            self._run = None
            self._enable(True)
            if results is not None:
                then(results)

        self._enable(False)
        self._run = Run(self._iface.messageBar(), title, algorithm, parameters, ended)

    def _enable(self, enabled: bool) -> None:
        for action in self._actions:
            action.setEnabled(enabled)

    def _add_layer(self, name: str, results: dict[str, Any]) -> None:
        layer = QgsVectorLayer(results["OUTPUT"], tr("Buildings in {}").format(name), "ogr")
        style_buildings(layer)
        QgsProject.instance().addMapLayer(layer, False)
        QgsProject.instance().layerTreeRoot().insertLayer(0, layer)
        show(
            self._iface.messageBar(),
            tr("Found {} buildings in {}.").format(results["COUNT"], name),
            Qgis.MessageLevel.Success,
        )


def _new_result_file(name: str) -> Path:
    """Beside a saved project, else in the profile. People edit results, so never a temporary or an old file."""
    home = QgsProject.instance().homePath()
    folder = Path(home, "rooftrace-results") if home and os.access(home, os.W_OK) else profile_folder() / "results"
    folder.mkdir(parents=True, exist_ok=True)
    stem = re.sub(r"\W+", "-", name)[:50].strip("-") or "buildings"
    paths = (folder / f"{stem}-{number}.gpkg" for number in count(1))
    return next(path for path in paths if not path.exists())
