"""Takes the walk-through's screenshots. See acting.py."""

from acting import FOLDER, act, choose, click, iface, open_raster, screenshot, widget
from qgis.core import QgsApplication, QgsProject, QgsSettings, QgsVectorLayer
from qgis.PyQt.QtWidgets import QDockWidget, QToolBar

VISIBLE = 1


def tidy():
    window = iface.mainWindow()
    window.findChild(QDockWidget, "Browser").hide()
    for bar in window.findChildren(QToolBar):
        if bar.parent() is window:
            bar.setVisible(bar.objectName() in ("mMapNavToolBar", "mDigitizeToolBar", "rooftraceToolbar"))
    window.resize(1280, 800)


def detect_and_review():
    open_raster(FOLDER / "village.tif", "village")
    widget("Roads").setChecked(True)
    click()
    widget("Roads").setChecked(False)
    screenshot("detect")
    click("Next")
    screenshot("review")


def teach():
    QgsProject.instance().clear()
    open_raster(FOLDER / "moss-3.tif", "overgrown roofs")
    click()
    screenshot("weak")
    QgsProject.instance().clear()
    open_raster(FOLDER / "moss-3.tif", "overgrown roofs")
    corrected = QgsProject.instance().addMapLayer(QgsVectorLayer(str(FOLDER / "moss-3.gpkg"), "corrected"))
    QgsSettings().setValue("rooftrace/teachingSteps", 200)
    choose("Area", VISIBLE)
    click("Teach", "Overgrown")
    QgsProject.instance().removeMapLayer(corrected)
    QgsApplication.setUITheme("Night Mapping")
    click()
    screenshot("taught")


act(tidy, detect_and_review, teach)
