"""What the scripts that run inside QGIS (`qgis --code`) share: acting as a user, and writing down what happened.

MAPPER_FOLDER holds the input, and gets `seen.json` and screenshots.
"""

import json
import os
import sys
import time
import traceback
from pathlib import Path

import pyplugin_installer
import qgis.utils
from qgis.core import QgsApplication, QgsProject, QgsVectorLayer
from qgis.PyQt.QtCore import QEventLoop, QObject, QTimer
from qgis.PyQt.QtWidgets import QAction, QApplication, QFileDialog, QInputDialog, QMessageBox

FOLDER = Path(os.environ["MAPPER_FOLDER"])
YES, NO = QMessageBox.StandardButton.Yes, QMessageBox.StandardButton.No
iface = qgis.utils.iface
seen = {"log": []}
questions, answers = [], []
pauses = [time.monotonic(), 0]
"""When the window last drew breath, and the longest that it has not."""


def wait(until, seconds=240):
    deadline = time.monotonic() + seconds
    while True:
        pause = QEventLoop()
        QTimer.singleShot(10, pause.quit)
        pause.exec()
        if until():
            return
        if time.monotonic() > deadline:
            raise TimeoutError


def widget(name):
    found = (window.findChild(QObject, f"rooftrace{name}") for window in QApplication.topLevelWidgets())
    return next(each for each in found if each is not None)


def choose(name, index):
    widget(name).setCurrentIndex(index)
    widget(name).activated.emit(index)


def _answer_questions():
    pauses[:] = time.monotonic(), max(pauses[1], time.monotonic() - pauses[0])
    box = QApplication.activeModalWidget()
    if isinstance(box, QMessageBox):
        questions.append(box.text())
        box.button(YES if answers and answers.pop(0) else NO).click()
    elif isinstance(box, QInputDialog):
        box.setTextValue(answers.pop(0))
        box.accept()


def wait_for_the_map():
    wait(lambda: not iface.mapCanvas().isDrawing())
    wait(lambda: not iface.mapCanvas().isDrawing())


def screenshot(name):
    wait_for_the_map()
    iface.mainWindow().grab().save(str(FOLDER / f"{name}.png"))


def results():
    return [layer for layer in QgsProject.instance().mapLayers().values() if isinstance(layer, QgsVectorLayer)]


def engines():
    """The processes that QGIS has started and that still run, with their command lines."""
    children = " ".join(path.read_text() for path in Path("/proc/self/task").glob("*/children")).split()
    lines = {pid: Path("/proc", pid, "cmdline").read_text(errors="replace") for pid in children}
    return {pid: line for pid, line in lines.items() if "rooftrace" in line}


def idle():
    return not QgsApplication.taskManager().countActiveTasks() and widget("Detect").isEnabled()


def click(name="Detect", *replies, meanwhile=lambda: None, file=""):
    """Trigger an action or a button, reply to its questions, wait for it to end, and say what it left."""
    before = results()
    iface.messageBar().clearWidgets()
    questions.clear()
    answers[:] = replies
    QFileDialog.getOpenFileName = QFileDialog.getSaveFileName = lambda *_, **__: (str(file), "")
    QFileDialog.getExistingDirectory = lambda *_: str(file)
    target = widget(name)
    pauses[:] = (started := time.monotonic()), 0
    target.trigger() if isinstance(target, QAction) else target.click()
    meanwhile()
    wait(idle)
    seconds = time.monotonic() - started
    wait(idle)
    wait(idle)
    return {
        "seconds": seconds,
        "longest_pause": pauses[1],
        "layers": [describe(layer) for layer in results() if layer not in before],
        "messages": [item.text() for item in iface.messageBar().items() if item.title() == "Rooftrace"],
        "questions": list(questions),
        "engines": engines(),
    }


def describe(layer):
    node = QgsProject.instance().layerTreeRoot().findLayer(layer)
    return {
        "name": layer.name(),
        "group": node and node.parent().name(),
        "source": layer.source(),
        "crs": layer.crs().authid(),
        "renderer": layer.renderer().type(),
        "colour": layer.customProperty("rooftrace/colour"),
        "fields": layer.fields().names(),
        "regions": sorted(layer.uniqueValues(layer.fields().lookupField("region"))),
        "filter": layer.subsetString(),
        "confidences": [
            feature["confidence"] for feature in layer.getFeatures() if "confidence" in layer.fields().names()
        ],
        "shapes": [feature.geometry().asWkt() for feature in layer.getFeatures()],
    }


def open_raster(source, title, provider="gdal"):
    layer = iface.addRasterLayer(str(source), title, provider)
    iface.setActiveLayer(layer)
    if provider == "gdal":
        QgsProject.instance().setCrs(layer.crs())
        iface.zoomToActiveLayer()
    return layer


def act(*scenes):
    """Install the zip, play the scenes, and end QGIS as a crash would."""

    def note_crash(*error, **_):
        seen["crash"] = seen.get("crash", "") + "".join(traceback.format_exception(*error[:3]))

    def play():
        watcher = QTimer(timeout=_answer_questions)
        watcher.start(20)
        qgis.utils.showException = note_crash
        QgsApplication.messageLog().messageReceived.connect(
            lambda text, tag, *_: tag == "Rooftrace" and seen["log"].append(text)
        )
        iface.mainWindow().setGeometry(0, 0, 1400, 900)
        pyplugin_installer.instance().installFromZipFile(str(next(FOLDER.glob("rooftrace-*.zip"))))
        for scene in scenes:
            print("Scene:", scene.__name__, file=sys.__stderr__, flush=True)
            try:
                scene()
            except Exception:
                note_crash(*sys.exc_info())
        (FOLDER / "seen.json").write_text(json.dumps(seen), "utf-8")
        os._exit(0)

    QTimer.singleShot(0, play)
