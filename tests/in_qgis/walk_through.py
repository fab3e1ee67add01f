"""Takes the walk-through's screenshots. See acting.py."""

import actions
from acting import FOLDER, act, click, iface, open_raster, screenshot, widget
from qgis.core import QgsApplication, QgsGeometry, QgsProject, QgsSettings, QgsVectorLayer
from qgis.PyQt.QtWidgets import QDockWidget, QScrollArea, QToolBar


def tidy():
    window = iface.mainWindow()
    window.findChild(QDockWidget, "Browser").hide()
    for bar in window.findChildren(QToolBar):
        if bar.parent() is window:
            bar.setVisible(bar.objectName() in ("mMapNavToolBar", "mDigitizeToolBar", "rooftraceToolbar"))
    window.resize(1280, 800)


def detect():
    open_raster(FOLDER / "village.tif", "village")
    widget("Roads").setChecked(True)
    click()
    widget("Roads").setChecked(False)
    screenshot("detect")


def correct():
    QgsProject.instance().clear()
    open_raster(FOLDER / "moss-3.tif", "overgrown roofs")
    click()
    click("Correct")
    layer, truth = widget("Buildings").currentLayer(), QgsVectorLayer(str(FOLDER / "moss-3.gpkg"))
    for number in range(2):
        click("Suggest")
        actions.wait_for_prepared_view()
        view = QgsGeometry.fromRect(iface.mapCanvas().extent())
        for roof in (each.geometry() for each in truth.getFeatures() if view.intersects(each.geometry())):
            if not any(each.geometry().intersection(roof).area() > 0.8 * roof.area() for each in layer.getFeatures()):
                box = roof.boundingBox()
                actions.gesture("left", (box.xMinimum(), box.yMinimum()), (box.xMaximum(), box.yMaximum()))
        if not number:
            screenshot("correct")
        click("Check")


def teach():
    QgsSettings().setValue("rooftrace/teachingSteps", 200)
    click("Teach", "Overgrown")
    iface.mapCanvas().zoomToFullExtent()
    (panel := widget("Panel").findChild(QScrollArea)).ensureWidgetVisible(widget("Regions"))
    screenshot("verdict")
    panel.verticalScrollBar().setValue(0)
    for layer in actions.results():
        if "held out" in layer.name():
            QgsProject.instance().removeMapLayer(layer)
    QgsApplication.setUITheme("Night Mapping")
    click()
    screenshot("taught")


act(tidy, detect, correct, teach)
