"""What a test can do in the window, and ask about it. Arguments and results are JSON."""

import os
import shutil
import subprocess
from pathlib import Path

import acting
import processing
import qgis.utils
from acting import FOLDER, choose, describe, engines, iface, open_raster, results, screenshot, seen, wait, widget
from osgeo import gdal
from qgis.core import (
    QgsApplication,
    QgsCoordinateReferenceSystem,
    QgsFeature,
    QgsGeometry,
    QgsNetworkAccessManager,
    QgsPointXY,
    QgsProcessingException,
    QgsProcessingModelAlgorithm,
    QgsProcessingModelChildAlgorithm,
    QgsProcessingModelChildParameterSource,
    QgsProject,
    QgsRectangle,
    QgsSettings,
    QgsVectorLayer,
)
from qgis.gui import QgsRubberBand
from qgis.PyQt.QtCore import QEvent, QObject, QPoint, QPointF, Qt
from qgis.PyQt.QtGui import QMouseEvent
from qgis.PyQt.QtTest import QTest
from qgis.PyQt.QtWidgets import QApplication, QProgressBar, QPushButton

__all__ = ["choose", "engines", "screenshot"]

canvas, project = iface.mapCanvas(), QgsProject.instance()
DEFERRED_DELETIONS = 52
_VARIABLES = dict(os.environ)


def reset():
    wait(acting.idle)
    QApplication.sendPostedEvents(None, DEFERRED_DELETIONS)
    for layer in results():
        layer.rollBack()
    iface.actionPan().trigger()
    project.clear()
    canvas.setRenderFlag(True)
    for name in ("Area", "Quality", "Outlines", "Region"):
        choose(name, 0)
    widget("Roads").setChecked(False)
    set_variables(**{name: _VARIABLES.get(name) for name in {*os.environ, *_VARIABLES}})
    set_proxy(None)
    seen["log"].clear()


def profile():
    return str(Path(QgsApplication.qgisSettingsDirPath(), "rooftrace"))


def log():
    return seen["log"]


def clipboard():
    return QApplication.clipboard().text()


def set_variables(**variables):
    for name, value in variables.items():
        os.environ.pop(name, None) if value is None else os.environ.update({name: value})


def set_setting(key, value):
    QgsSettings().setValue(key, value)


def set_proxy(address, user="", password=""):
    host, port = (address or ":").split(":")
    values = {
        "Enabled": bool(host),
        "Type": "HttpProxy",
        "Host": host,
        "Port": port,
        "User": user,
        "Password": password,
    }
    for key, value in values.items():
        set_setting(f"proxy/proxy{key}", value)
    QgsNetworkAccessManager.instance().setupDefaultProxyAndCache()


# The panel.


def get(name, what="text"):
    return widget(name).property(what)


def put(name, what, value):
    assert widget(name).setProperty(what, value)


def regions(until=None):
    wait(lambda: until in (None, widget("Regions").count()), seconds=30)
    return [widget("Regions").item(row).text() for row in range(widget("Regions").count())]


def _wait_for_progress():
    wait(lambda: any(bar.value() > 0 for bar in iface.messageBar().findChildren(QProgressBar, "rooftraceBar")))


def click(name="Detect", *replies, file="", cancel=None, removing_layers=False):
    """`cancel` is True for as soon as there is progress, or a file to wait for."""

    def meanwhile():
        if removing_layers:
            project.removeAllMapLayers()
        if cancel:
            _wait_for_progress() if cancel is True else wait(Path(cancel).exists)
            iface.messageBar().findChildren(QPushButton, "rooftraceCancel")[-1].click()

    return acting.click(name, *replies, meanwhile=meanwhile, file=file)


def start_detection():
    widget("Detect").trigger()
    _wait_for_progress()
    return engines()


def drawn_over_the_map():
    """The middles of the outlines that are in no layer."""
    bands = (item for item in canvas.scene().items() if isinstance(item, QgsRubberBand))
    return [list(part.centroid().asPoint()) for band in bands for part in band.asGeometry().asGeometryCollection()]


def detect_watching():
    """What was first drawn over the map, and what the click left."""
    early = []
    step = acting.click(meanwhile=lambda: (wait(drawn_over_the_map), early.extend(drawn_over_the_map())))
    return early, step


def restart_plugin():
    """What is left while it is unloaded."""
    qgis.utils.unloadPlugin("rooftrace")
    wait(lambda: not QgsApplication.taskManager().countActiveTasks())
    left = {"engines": engines(), "provider": bool(QgsApplication.processingRegistry().providerById("rooftrace"))}
    QApplication.sendPostedEvents(None, DEFERRED_DELETIONS)
    qgis.utils.loadPlugin("rooftrace")
    qgis.utils.startPlugin("rooftrace")
    wait(acting.idle)
    return left


# Layers and the map.


def open_image(source, title="image", crs=None, shown_bands=None):
    """Its extent."""
    layer = open_raster(source, title)
    if crs:
        layer.setCrs(QgsCoordinateReferenceSystem(crs))
        project.setCrs(layer.crs())
    for colour, band in zip(("Red", "Green", "Blue"), shown_bands or ()):
        getattr(layer.renderer(), f"set{colour}Band")(band)
    return _bounds(layer.extent())


def copy_into_memory(path):
    gdal.Translate("/vsimem/only-in-qgis.tif", path)
    return "/vsimem/only-in-qgis.tif"


def open_service(source, title):
    canvas.setRenderFlag(False)
    return open_raster(source, title, "wms").id()


def _bounds(box):
    return box.xMinimum(), box.yMinimum(), box.xMaximum(), box.yMaximum()


def look_at(*bounds):
    canvas.setExtent(QgsRectangle(*bounds))
    return view()


def view():
    return _bounds(canvas.extent())


def drag(start, end):
    """Between pixels of the map. The bounds of the rectangle."""
    corners = QPoint(*start), QPoint(*end)
    QTest.mousePress(canvas.viewport(), Qt.MouseButton.LeftButton, pos=corners[0])
    QTest.mouseRelease(canvas.viewport(), Qt.MouseButton.LeftButton, pos=corners[1])
    return _bounds(QgsRectangle(*(canvas.getCoordinateTransform().toMapCoordinates(corner) for corner in corners)))


def _click_line():
    return widget("Correct").parent()._outliner.line


def _answered():
    """The messages, once the engine has answered all clicks."""
    wait(lambda: not _click_line().is_busy)
    wait(acting.idle)
    return [item.text() for item in iface.messageBar().items() if item.title() == "Rooftrace"]


def wait_for_prepared_view():
    QTest.qWait(400)
    wait(lambda: not _click_line().is_preparing)


def _mouse(kind, point, button=Qt.MouseButton.NoButton, modifier=Qt.KeyboardModifier.NoModifier):
    pixel = canvas.getCoordinateTransform().transform(QgsPointXY(*point))
    QApplication.sendEvent(
        canvas.viewport(), QMouseEvent(kind, QPointF(pixel.x(), pixel.y()), button, button, modifier)
    )


def gesture(how, *points):
    """A click or a drag between points of the map. `how` is left, right or shift."""
    iface.messageBar().clearWidgets()
    button = Qt.MouseButton.RightButton if how == "right" else Qt.MouseButton.LeftButton
    modifier = Qt.KeyboardModifier.ShiftModifier if how == "shift" else Qt.KeyboardModifier.NoModifier
    _mouse(QEvent.Type.MouseButtonPress, points[0], button, modifier)
    for point in points[1:]:
        _mouse(QEvent.Type.MouseMove, point)
    _mouse(QEvent.Type.MouseButtonRelease, points[-1], button, modifier)
    return _answered()


def press(key, pointer=None):
    iface.messageBar().clearWidgets()
    if pointer:
        _mouse(QEvent.Type.MouseMove, pointer)
    QTest.keyClick(canvas, getattr(Qt.Key, f"Key_{key}"))
    return _answered()


def undo():
    """As Ctrl+Z does. False if there was nothing to undo."""
    action = iface.mainWindow().findChild(QObject, "mActionUndo")
    possible = action.isEnabled()
    action.trigger()
    return possible


def features(name):
    def plain(value):
        return value if isinstance(value, (str, int, float)) else None

    return [
        {"id": each.id(), "wkt": each.geometry().asWkt(), **{key: plain(each[key]) for key in each.fields().names()}}
        for each in _layer(name).getFeatures()
    ]


def reshape(name, number, shape):
    """As QGIS's own tools do."""
    _layer(name).startEditing()
    _layer(name).changeGeometry(number, QgsGeometry.fromWkt(shape))


def choose_layer(choice, name):
    widget(choice).setLayer(_layer(name))


def visible_layers():
    return [layer.name() for layer in project.layerTreeRoot().checkedLayers()]


def extruded_by(name):
    properties = _layer(name).renderer3D().symbol().dataDefinedProperties()
    return next(properties.property(key).field() for key in properties.propertyKeys())


def _layer(name):
    return project.mapLayersByName(name)[0]


def _add_shapes(target, fields, shapes):
    for shape in shapes:
        (feature := QgsFeature(fields)).setGeometry(QgsGeometry.fromWkt(shape))
        target.addFeature(feature)


def choose_plots(shapes, selected):
    plots = QgsVectorLayer(f"Polygon?crs={project.crs().authid()}", "plots", "memory")
    _add_shapes(plots.dataProvider(), plots.fields(), shapes)
    widget("AreaLayer").setLayer(project.addMapLayer(plots))
    plots.selectByIds(selected)


def open_layer(path, name):
    project.addMapLayer(QgsVectorLayer(path, name))


def set_filter(name, text):
    _layer(name).setSubsetString(text)


def draw_unsaved(name, shapes):
    _layer(name).startEditing()
    _add_shapes(_layer(name), _layer(name).fields(), shapes)


def save_edits(name):
    _layer(name).commitChanges()


def layers():
    return sorted(map(describe, results()), key=str)


def reopen_project(path):
    project.write(path)
    project.read(path)


# Processing.


def process(algorithm, load=False, **parameters):
    try:
        return (processing.runAndLoadResults if load else processing.run)(f"rooftrace:{algorithm}", parameters)
    except QgsProcessingException as error:
        return {"error": str(error)}


def parameter_names(algorithm):
    found = QgsApplication.processingRegistry().algorithmById(f"rooftrace:{algorithm}")
    return [each.name() for each in found.parameterDefinitions()]


def detect_and_evaluate_in_a_model(image, truth):
    model, source = QgsProcessingModelAlgorithm("both"), QgsProcessingModelChildParameterSource
    compared = {"DETECTED": source.fromChildOutput("detect", "OUTPUT"), "REFERENCE": source.fromStaticValue(truth)}
    for name, inputs in (("detect", {"INPUT": source.fromStaticValue(image)}), ("evaluate", compared)):
        child = QgsProcessingModelChildAlgorithm(f"rooftrace:{name}")
        child.setChildId(name)
        for key, value in inputs.items():
            child.addParameterSources(key, [value])
        model.addChildAlgorithm(child)
    return processing.run(model, {})["CHILD_RESULTS"]["evaluate"]


def open_every_dialog():
    """The help of each algorithm."""
    algorithms = QgsApplication.processingRegistry().providerById("rooftrace").algorithms()
    for algorithm in algorithms:
        dialog = processing.createAlgorithmDialog(algorithm.id())
        dialog.show()
        if algorithm.parameterDefinitions():
            processing.gui.BatchAlgorithmDialog.BatchAlgorithmDialog(algorithm.create(), iface.mainWindow()).close()
        dialog.close()
    return {algorithm.name(): algorithm.shortHelpString() for algorithm in algorithms}


def qgis_process(*arguments):
    config = FOLDER / "command line"  # It knows only the default profile.
    shutil.copytree(Path(profile()).with_name("python"), config / "profiles/default/python", dirs_exist_ok=True)
    variables = {**os.environ, "QGIS_CUSTOM_CONFIG_PATH": str(config)}
    # Debian's wrapper adds an option that the program beside it, qgis_process.bin, does not know.
    program = max(Path(QgsApplication.applicationDirPath()).glob("qgis_process*"))
    for each in (["plugins", "enable", "rooftrace"], arguments):
        subprocess.run([program, *each], env=variables, check=True)


def set_up_as_a_mac(apple_silicon, darwin):
    """What set-up says. Were it to get as far as a download, the crash would tell."""
    from unittest import mock

    from rooftrace.engine import interpreter, platforms

    with (
        mock.patch.object(interpreter, "sys", platform="darwin"),
        mock.patch.object(platforms, "APPLE_SILICON_QUERY", ["echo", "1" if apple_silicon else ""]),
        mock.patch("platform.release", lambda: darwin),
        mock.patch.object(interpreter, "create_environment", None),
    ):
        return process("setup")


def is_online_with_provider(provider):
    from unittest import mock

    from rooftrace.layers.fetching import is_online

    return is_online(mock.Mock(providerType=lambda: provider, source=lambda: "url='https://example.invalid'"))


def without_user(home, text):
    from unittest import mock

    from rooftrace import privacy

    with mock.patch.object(privacy.Path, "home", lambda: Path(home)):
        return privacy.without_user(text)
