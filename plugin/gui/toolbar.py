"""The toolbar and the menu."""

from __future__ import annotations

from collections.abc import Callable

from qgis.PyQt.QtCore import Qt
from qgis.PyQt.QtWidgets import QAction, QMenu, QToolButton

from ..branding import icon, tr
from .job_runner import JobRunner
from .panel import Panel

MENU = "&Rooftrace"


class Toolbar:
    def __init__(self, runner: JobRunner, panel: Panel, setup_menu: QMenu) -> None:
        self._iface = runner.iface
        self._toolbar = self._iface.addToolBar("Rooftrace")
        self._toolbar.setObjectName("rooftraceToolbar")
        detect = self._action("rooftraceDetect", "icon", tr("Detect buildings"), panel.detect)
        visible = self._action(
            "rooftraceDetectVisible", "icon", tr("Detect buildings in the visible extent"), lambda: panel.detect(True)
        )
        teach = self._action("rooftraceTeach", "teach", tr("Teach region…"), panel.teach)
        for action in (detect, visible, teach):
            runner.busy_changed.connect(action.setDisabled)
        toggle = panel.toggleViewAction()
        toggle.setIcon(icon("panel"))

        button = QToolButton()
        menu = QMenu(button)
        menu.addActions([detect, visible])
        button.setMenu(menu)
        button.setPopupMode(QToolButton.ToolButtonPopupMode.MenuButtonPopup)
        button.setToolButtonStyle(Qt.ToolButtonStyle.ToolButtonTextBesideIcon)
        button.setDefaultAction(detect)
        menu.triggered.connect(button.setDefaultAction)
        self._toolbar.addWidget(button)
        self._toolbar.addActions([panel.correct, teach, toggle])
        self._in_menu = [detect, visible, panel.correct, teach, toggle, setup_menu.menuAction()]
        for action in self._in_menu:
            self._iface.addPluginToRasterMenu(MENU, action)

    def _action(self, name: str, picture: str, text: str, act: Callable[[], None]) -> QAction:
        action = QAction(icon(picture), text, self._toolbar)
        action.setObjectName(name)
        action.triggered.connect(lambda: act())
        return action

    def remove(self) -> None:
        for action in self._in_menu:
            self._iface.removePluginRasterMenu(MENU, action)
        self._iface.mainWindow().removeToolBar(self._toolbar)
        self._toolbar.deleteLater()
