"""Runs inside QGIS (`qgis --code`): does what a new user would, and writes down what happened.

MAPPER_FOLDER holds the input, and gets `seen.json` and screenshots.
"""

import json
import os
import time
import traceback
from pathlib import Path

import processing
import pyplugin_installer
import qgis.utils
from qgis.core import QgsApplication, QgsProcessingException, QgsProject, QgsRectangle, QgsVectorLayer
from qgis.PyQt.QtCore import QEventLoop, QTimer
from qgis.PyQt.QtWidgets import QAction, QApplication, QMessageBox, QProgressBar, QPushButton

FOLDER = Path(os.environ["MAPPER_FOLDER"])
iface = qgis.utils.iface
seen = {"questions": []}
answers = []


def wait(until, seconds=600):
    deadline = time.monotonic() + seconds
    while True:
        pause = QEventLoop()
        QTimer.singleShot(20, pause.quit)
        pause.exec()
        if until():
            return
        if time.monotonic() > deadline:
            raise TimeoutError


def answer_questions():
    box = QApplication.activeModalWidget()
    if isinstance(box, QMessageBox):
        seen["questions"].append(box.text())
        box.button(answers.pop(0)).click()


def screenshot(name):
    iface.mapCanvas().waitWhileRendering()
    iface.mainWindow().grab().save(str(FOLDER / f"{name}.png"))


def results():
    return [layer for layer in QgsProject.instance().mapLayers().values() if isinstance(layer, QgsVectorLayer)]


def engines():
    """The processes that QGIS has started and that still run."""
    children = " ".join(path.read_text() for path in Path("/proc/self/task").glob("*/children")).split()
    return [pid for pid in children if b"rooftrace" in Path("/proc", pid, "cmdline").read_bytes()]


def click(name="rooftraceDetect", meanwhile=lambda: None):
    """Trigger an action, wait for it to end, and say what it left."""
    before = results()
    iface.messageBar().clearWidgets()
    action = iface.mainWindow().findChild(QAction, name)
    started = time.monotonic()
    action.trigger()
    meanwhile()
    wait(action.isEnabled)
    return {
        "seconds": time.monotonic() - started,
        "layers": [describe(layer) for layer in results() if layer not in before],
        "messages": [item.text() for item in iface.messageBar().items() if item.title() == "Rooftrace"],
        "engines": engines(),
    }


def describe(layer):
    return {
        "name": layer.name(),
        "source": layer.source(),
        "crs": layer.crs().authid(),
        "renderer": layer.renderer().type(),
        "fields": layer.fields().names(),
        "polygons": [feature.geometry().asWkt() for feature in layer.getFeatures()],
    }


def cancel_midway():
    wait(lambda: any(bar.value() > 0 for bar in iface.messageBar().findChildren(QProgressBar)))
    screenshot("running")
    pressed = time.monotonic()
    iface.messageBar().findChildren(QPushButton, "rooftraceCancel")[-1].click()
    wait(lambda: not engines())
    seen["cancel_seconds"] = time.monotonic() - pressed


def open_raster(name, title):
    layer = iface.addRasterLayer(str(FOLDER / name), title)
    iface.setActiveLayer(layer)
    iface.zoomToActiveLayer()
    return layer


def session():
    iface.mainWindow().resize(1400, 900)
    pyplugin_installer.instance().installFromZipFile(str(next(FOLDER.glob("rooftrace-*.zip"))))
    seen["no_image"] = click()

    image = open_raster("село 1.tif", "село <b>1</b>")
    try:
        processing.run("rooftrace:detect", {"INPUT": image, "OUTPUT": "TEMPORARY_OUTPUT"})
    except QgsProcessingException as error:
        seen["before_setup"] = str(error)
    answers.extend([QMessageBox.StandardButton.No, QMessageBox.StandardButton.Yes])
    seen["declined"] = click()
    seen["first"] = click()
    wait(lambda: not iface.mapCanvas().isDrawing())
    screenshot("detected")

    whole = image.extent()
    iface.mapCanvas().setExtent(QgsRectangle(whole.center(), whole.center()).buffered(whole.height() / 8))
    seen["visible_extent"] = iface.mapCanvas().extent().asWktPolygon()
    seen["visible"] = click("rooftraceDetectVisible")

    iface.mapCanvas().setExtent(QgsRectangle(0, 0, 100, 100))
    seen["elsewhere"] = click("rooftraceDetectVisible")

    before = results()
    seen["count"] = processing.runAndLoadResults("rooftrace:detect", {"INPUT": image, "OUTPUT": "TEMPORARY_OUTPUT"})[
        "COUNT"
    ]
    seen["processing"] = [describe(layer) for layer in results() if layer not in before]

    open_raster("coarse.tif", "coarse")
    seen["refused"] = click()

    open_raster("large.vrt", "large")
    seen["cancelled"] = click(meanwhile=cancel_midway)
    iface.mainWindow().findChild(QAction, "rooftraceDetect").trigger()
    wait(engines)
    qgis.utils.unloadPlugin("rooftrace")
    wait(lambda: not QgsApplication.taskManager().countActiveTasks())
    seen["unloaded"] = {
        "engines": engines(),
        "provider": bool(QgsApplication.processingRegistry().providerById("rooftrace")),
    }
    seen["files"] = sorted(
        path.name for path in Path(QgsApplication.qgisSettingsDirPath(), "rooftrace/results").iterdir()
    )


def main():
    watcher = QTimer()
    watcher.timeout.connect(answer_questions)
    watcher.start(50)
    qgis.utils.showException = lambda *error, **_: seen.setdefault(
        "crash", "".join(traceback.format_exception(*error[:3]))
    )
    try:
        session()
    except Exception:
        seen["crash"] = traceback.format_exc()
    (FOLDER / "seen.json").write_text(json.dumps(seen), "utf-8")
    os._exit(0)


QTimer.singleShot(0, main)
