"""Loads the plugin in a folder on real PyQt6, with stand-ins for QGIS, and resolves every Qt name that it uses."""

import ast
import importlib
import os
import pkgutil
import sys
from functools import reduce
from pathlib import Path
from unittest.mock import MagicMock

from PyQt6 import QtCore, QtGui, QtNetwork, QtWidgets, sip


class LayerComboBox(QtWidgets.QComboBox):
    layerChanged = QtCore.pyqtSignal()
    setFilters = setLayer = setAllowEmptyLayer = currentLayer = staticmethod(lambda *_: None)


class Feedback(QtCore.QObject):
    cancel = MagicMock()

    def __init__(self, logged):
        super().__init__()


class MapTool(QtCore.QObject):
    deactivated = QtCore.pyqtSignal()
    setCursor = setAction = canvas = MagicMock()

    def __init__(self, canvas):
        super().__init__()


os.environ["QT_QPA_PLATFORM"] = "offscreen"
application, window = QtWidgets.QApplication([]), QtWidgets.QMainWindow()
QtWidgets.QAction = QtGui.QAction  # As qgis.PyQt does.
core, gui = MagicMock(), MagicMock(QgsMapLayerComboBox=LayerComboBox, QgsMapTool=MapTool)
for name in (
    "QgsProcessingAlgorithm",
    "QgsProcessingProvider",
    "QgsRasterLayer",
    "QgsGeometry",
):
    setattr(core, name, type(name, (), {"__init__": lambda *_: None, "cancel": lambda _: None}))
core.QgsProcessingFeedback = Feedback
core.QgsProcessingException = Exception
core.QgsProcessingLayerPostProcessorInterface = object
core.QgsApplication.locale.return_value = "en"
core.QgsApplication.qgisSettingsDirPath.return_value = sys.argv[1]
core.QgsApplication.processingRegistry().algorithmById().checkParameterValues.return_value = True, ""
core.QgsSettings().value = lambda key, default="", **_: default
sys.modules.update({"qgis": MagicMock(), "qgis.core": core, "qgis.gui": gui, "qgis.PyQt": MagicMock(sip=sip)})
sys.modules.update({f"qgis.PyQt.{m.__name__.split('.')[1]}": m for m in (QtCore, QtGui, QtNetwork, QtWidgets)})
sys.path.insert(0, sys.argv[1])
package = importlib.import_module("rooftrace")

for found in pkgutil.walk_packages(package.__path__, "rooftrace."):
    module = importlib.import_module(found.name)
    for node in ast.walk(ast.parse(Path(module.__file__).read_text("utf-8"))):
        if isinstance(node, ast.Attribute):
            first, *rest = ast.unparse(node).split(".")
            if getattr(vars(module).get(first), "__module__", "").startswith("PyQt6") and all(
                map(str.isidentifier, rest)
            ):
                reduce(getattr, rest, vars(module)[first])

iface = MagicMock(mainWindow=lambda: window, addToolBar=window.addToolBar, activeLayer=lambda: None)
iface.addDockWidget, iface.removeDockWidget = window.addDockWidget, window.removeDockWidget
plugin = package.classFactory(iface)
plugin.initGui()
window.show()
for button in window.findChildren(QtWidgets.QPushButton):
    if button.text().startswith(("Detect", "Teach region")):
        button.click()
assert iface.messageBar().pushMessage.call_count == 2
run = package.gui.tasks.Task(iface.messageBar(), "Title", "rooftrace:detect", {}, print)
run._show_progress(50.0)
application.processEvents()
plugin.unload()
print(len(window.findChildren(QtWidgets.QWidget)), "widgets built")
