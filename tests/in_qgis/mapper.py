"""A new user's day, from setting up to teaching. See acting.py."""

import os
import shutil
import subprocess
import sys
from pathlib import Path
from unittest import mock
from urllib.parse import quote

import processing
import qgis.utils
from acting import (
    FOLDER,
    NO,
    YES,
    act,
    choose,
    click,
    describe,
    engines,
    iface,
    open_raster,
    results,
    seen,
    wait,
    widget,
)
from osgeo import gdal
from qgis.core import (
    QgsApplication,
    QgsCoordinateReferenceSystem,
    QgsFeature,
    QgsGeometry,
    QgsNetworkAccessManager,
    QgsProcessingException,
    QgsProcessingModelAlgorithm,
    QgsProcessingModelChildAlgorithm,
    QgsProcessingModelChildParameterSource,
    QgsProject,
    QgsRectangle,
    QgsSettings,
    QgsVectorLayer,
)
from qgis.PyQt.QtCore import QPoint, Qt
from qgis.PyQt.QtTest import QTest
from qgis.PyQt.QtWidgets import QApplication, QProgressBar, QPushButton

PROFILE = Path(QgsApplication.qgisSettingsDirPath(), "rooftrace")
PRIVATE = "ROOFTRACE_PYTHON" not in os.environ
SERVER = os.environ["MAPPER_SERVER"]
WHOLE, VISIBLE, DRAWN, SELECTED = range(4)
canvas, project = iface.mapCanvas(), QgsProject.instance()


def refusal(algorithm, parameters):
    try:
        processing.run(algorithm, parameters)
    except QgsProcessingException as error:
        return str(error)


def village():
    project.clear()
    return open_raster(FOLDER / "село 1.tif", "село <b>1</b>")


def cancel_midway():
    wait(lambda: any(bar.value() > 0 for bar in iface.messageBar().findChildren(QProgressBar)))
    iface.messageBar().findChildren(QPushButton, "rooftraceCancel")[-1].click()


def set_proxy(enabled):
    host, port = SERVER.split(":")
    values = {"Enabled": enabled, "Type": "HttpProxy", "Host": host, "Port": port, "User": "me", "Password": "SECRET@1"}
    for key, value in values.items():
        QgsSettings().setValue(f"proxy/proxy{key}", value)
    QgsNetworkAccessManager.instance().setupDefaultProxyAndCache()


def setting_up():
    seen["no_image"] = click()
    image = village()
    if not PRIVATE:
        return
    seen["before_setup"] = refusal("rooftrace:detect", {"INPUT": image, "OUTPUT": "TEMPORARY_OUTPUT"})
    seen["declined"] = click("Detect", NO)
    set_proxy(True)
    with mock.patch.dict(os.environ, PIP_RETRIES="0", PIP_INDEX_URL="https://packages.invalid/simple"):
        seen["bad_proxy"] = click("Detect", YES)
    set_proxy(False)
    seen["interrupted"] = click("Detect", YES, meanwhile=cancel_midway)
    seen["set_up"] = click("Detect", YES)

    # As if an earlier release had asked for other packages. All are there, so an empty folder of wheels will do.
    receipt, witness = PROFILE / "environment/installed.txt", PROFILE / "environment/witness"
    receipt.write_text(receipt.read_text() + "older==1\n")
    witness.touch()
    seen["outdated"] = click("Detect", NO)
    (FOLDER / "wheels").mkdir()
    seen["updated"] = {**click("Wheels", file=FOLDER / "wheels"), "in_place": witness.exists()}

    driver = FOLDER / "driver/nvidia-smi"
    driver.parent.mkdir()
    driver.write_text("#!/bin/sh\necho '470.256.02, 3.5'\n")
    driver.chmod(0o755)
    with mock.patch.dict(os.environ, PATH=f"{driver.parent}:{os.environ['PATH']}"):
        seen["old_gpu"] = click("Gpu", YES)


def finding_python():
    from rooftrace.installer import host_python

    seen["pythons"] = []
    name = "python{}.{}".format(*sys.version_info)
    for python, qgis_itself, prefix in (
        ("OSGeo4W/apps/Python/python.exe", "OSGeo4W/bin/qgis-bin.exe", "OSGeo4W/apps/Python"),
        (f"QGIS.app/Contents/MacOS/bin/{name}", "QGIS.app/Contents/MacOS/QGIS", "where it was built"),
    ):
        (FOLDER / python).parent.mkdir(parents=True)
        (FOLDER / python).touch()
        with mock.patch.multiple(sys, executable=str(FOLDER / qgis_itself), base_prefix=str(FOLDER / prefix)):
            seen["pythons"].append(host_python() == FOLDER / python)


def detecting():
    image = village()
    widget("Roads").setChecked(True)
    seen["first"] = click()
    widget("Roads").setChecked(False)
    seen["device"] = widget("Device").text()

    whole = image.extent()
    canvas.setExtent(QgsRectangle(whole.center(), whole.center()).buffered(whole.height() / 8))
    seen["visible"] = {**click("DetectVisible"), "area": canvas.extent().asWktPolygon()}
    canvas.setExtent(whole)
    choose("Area", DRAWN)
    corners = QPoint(50, 60), QPoint(400, 300)
    QTest.mousePress(canvas.viewport(), Qt.MouseButton.LeftButton, pos=corners[0])
    QTest.mouseRelease(canvas.viewport(), Qt.MouseButton.LeftButton, pos=corners[1])
    drawn = QgsRectangle(*(canvas.getCoordinateTransform().toMapCoordinates(corner) for corner in corners))
    seen["drawn"] = {**click(), "area": drawn.asWktPolygon()}
    plots = QgsVectorLayer(f"Polygon?crs={image.crs().authid()}", "plots", "memory")
    for box in (drawn, whole):
        (plot := QgsFeature()).setGeometry(QgsGeometry.fromRect(box))
        plots.dataProvider().addFeature(plot)
    widget("AreaLayer").setLayer(project.addMapLayer(plots))
    choose("Area", SELECTED)
    seen["none_selected"] = click()
    plots.selectByIds([1])
    seen["selected"] = {**click(), "area": drawn.asWktPolygon()}
    choose("Area", WHOLE)
    project.removeMapLayer(plots)
    canvas.setExtent(QgsRectangle(0, 0, 100, 100))
    seen["elsewhere"] = click("DetectVisible")

    project.write(str(FOLDER / "town.qgz"))
    seen["saved"] = sorted(map(describe, results()), key=str)
    project.read(str(FOLDER / "town.qgz"))
    seen["reopened"] = sorted(map(describe, results()), key=str)
    project.clear()
    open_raster(FOLDER / "coarse.tif", "coarse")
    seen["refused"] = click()


def any_layer():
    project.clear()
    layer = open_raster(FOLDER / "bgr.tif", "bgr")
    layer.setCrs(QgsCoordinateReferenceSystem("EPSG:32631"))
    project.setCrs(layer.crs())
    layer.renderer().setRedBand(4)
    layer.renderer().setGreenBand(3)
    layer.renderer().setBlueBand(2)
    seen["overridden"] = click()
    gdal.Translate("/vsimem/only-in-qgis.tif", str(FOLDER / "село 1.tif"))
    open_raster("/vsimem/only-in-qgis.tif", "in memory")
    seen["through_qgis"] = click()

    extent = village().extent()
    for kind in ("xyz", "wms", "wmts", "holes", "down", "slow"):
        url = quote(f"http://{SERVER}/{kind}/{{z}}/{{x}}/{{y}}?key=SECRET", safe=":/?")
        source = f"type=xyz&zmax=21&url={url}"
        if kind == "wms":
            source = (
                f"crs=EPSG:3857&format=image/png&layers=a&styles&username=me&password=SECRET&url=http://{SERVER}/wms"
            )
        if kind == "wmts":
            url = f"http://{SERVER}/WMTSCapabilities.xml"
            source = f"crs=EPSG:3857&format=image/png&layers=a&styles=b&tileMatrixSet=c&url={url}"
        canvas.setRenderFlag(False)
        layer = open_raster(source, f"http://{SERVER}/?key=SECRET", "wms")
        canvas.setExtent(extent)
        seen[kind] = click("Detect", YES, meanwhile=cancel_midway_through_tiles if kind == "slow" else lambda: None)
    canvas.setExtent(extent.buffered(20_000))
    seen["absurd"] = click()
    seen["no_area"] = refusal("rooftrace:detect", {"INPUT": layer, "OUTPUT": "TEMPORARY_OUTPUT"})
    click("Diagnostics")
    seen["diagnostics"] = QApplication.clipboard().text()
    project.clear()
    canvas.setRenderFlag(True)


def cancel_midway_through_tiles():
    wait((FOLDER / "slow tile asked for").exists)
    iface.messageBar().findChildren(QPushButton, "rooftraceCancel")[-1].click()


def in_processing():
    image, truth = village(), str(FOLDER / "truth.gpkg")
    found = processing.runAndLoadResults("rooftrace:detect", {"INPUT": image, "OUTPUT": "TEMPORARY_OUTPUT"})
    seen["processing"] = {"count": found["COUNT"], "layers": list(map(describe, results()))}
    parameters = {"DETECTED": found["OUTPUT"], "REFERENCE": truth, "OUTPUT": "TEMPORARY_OUTPUT"}
    seen["scores"] = processing.runAndLoadResults("rooftrace:evaluate", parameters)
    seen["comparison"] = describe(project.mapLayersByName("Comparison")[0])

    model, source = QgsProcessingModelAlgorithm("both"), QgsProcessingModelChildParameterSource
    for name, inputs in (
        ("detect", {"INPUT": source.fromStaticValue(image.source())}),
        (
            "evaluate",
            {"DETECTED": source.fromChildOutput("detect", "OUTPUT"), "REFERENCE": source.fromStaticValue(truth)},
        ),
    ):
        child = QgsProcessingModelChildAlgorithm(f"rooftrace:{name}")
        child.setChildId(name)
        for key, value in inputs.items():
            child.addParameterSources(key, [value])
        model.addChildAlgorithm(child)
    seen["model"] = processing.run(model, {})["CHILD_RESULTS"]["evaluate"]["F1"]

    seen["helps"] = {}
    for algorithm in QgsApplication.processingRegistry().providerById("rooftrace").algorithms():
        seen["helps"][algorithm.name()] = algorithm.shortHelpString()
        dialog = processing.createAlgorithmDialog(algorithm.id())
        dialog.show()
        if algorithm.parameterDefinitions():
            processing.gui.BatchAlgorithmDialog.BatchAlgorithmDialog(algorithm.create(), iface.mainWindow()).close()
        dialog.close()

    # qgis_process knows only the default profile.
    config = FOLDER / "command line"
    shutil.copytree(PROFILE.with_name("python"), config / "profiles/default/python")
    from rooftrace.environment import python

    variables = {**os.environ, "QGIS_CUSTOM_CONFIG_PATH": str(config), "ROOFTRACE_PYTHON": str(python())}
    # Debian's wrapper adds an option that the program beside it, qgis_process.bin, does not know.
    program = max(Path(QgsApplication.applicationDirPath()).glob("qgis_process*"))
    subprocess.run([program, "plugins", "enable", "rooftrace"], env=variables, check=True)
    arguments = [f"--INPUT={image.source()}", f"--OUTPUT={FOLDER / 'by command.gpkg'}"]
    subprocess.run([program, "run", "rooftrace:detect", *arguments], env=variables, check=True)


def reviewing():
    village()
    click()
    [layer] = results()
    confidences = sorted(feature["confidence"] for feature in layer.getFeatures())
    layer.setSubsetString("area_m2 > 0")
    widget("Confidence").setValue(90)
    filtered = layer.featureCount()
    widget("Confidence").setValue(0)
    visited = []
    for button in ("Next", "Keep", "Delete"):
        widget(button).click()
        middle = canvas.extent().center()
        centred = min(
            layer.getFeatures(), key=lambda feature: feature.geometry().boundingBox().center().distance(middle)
        )
        visited.append(centred["confidence"])
    in_view = canvas.extent().contains(centred.geometry().boundingBox())
    widget("Edit").click()
    layer.commitChanges()
    click()
    after = sorted(feature["confidence"] for feature in layer.getFeatures())
    seen["review"] = {
        "before": confidences, "filtered": filtered, "filter": layer.subsetString(), "visited": visited,
        "in_view": in_view, "after": after, "layers": len(results()),
    }  # fmt: skip


def regions():
    return [widget("Regions").item(row).text() for row in range(widget("Regions").count())]


def teaching():
    project.clear()
    QgsSettings().setValue("rooftrace/teachingSteps", 80)
    open_raster(FOLDER / "moss-3.tif", "moss")
    truth = list(QgsVectorLayer(str(FOLDER / "moss-3.gpkg")).getFeatures())
    labels = project.addMapLayer(
        QgsVectorLayer(str(shutil.copy(FOLDER / "moss-3.gpkg", FOLDER / "labels.gpkg")), "my labels")
    )
    labels.dataProvider().deleteFeatures([feature.id() for feature in truth[:10]])
    labels.setSubsetString("fid % 10 != 0")
    labels.startEditing()
    for feature in truth[:10]:
        (drawn := QgsFeature(labels.fields())).setGeometry(feature.geometry())
        labels.addFeature(drawn)
    choose("Area", VISIBLE)
    seen["taught"] = {**click("Teach", "<i>moss", YES), "outcome": widget("Outcome").text(), "regions": regions()}
    choose("Area", WHOLE)
    labels.rollBack()
    shutil.copytree(os.environ["ROOFTRACE_HOME"], FOLDER / "home after teaching")
    open_raster(FOLDER / "moss-4.tif", "more moss")
    seen["after_teaching"] = click()

    seen["managed"] = []
    for button, replies in (
        ("Rename", ["-moss"]),
        ("Export", []),
        ("Remove", [YES]),
        ("Import", [YES]),
        ("Undo", [YES]),
    ):
        widget("Regions").setCurrentRow(1)
        click(button, *replies, file=FOLDER / "ours.rooftrace")
        seen["managed"].append(regions())


def ending():
    project.clear()
    open_raster(FOLDER / "село 1.tif", "gone")
    seen["layer_removed"] = click(meanwhile=project.removeAllMapLayers)
    open_raster(FOLDER / "large.vrt", "large")
    seen["cancelled"] = click(meanwhile=cancel_midway)
    widget("Detect").trigger()
    wait(engines)
    qgis.utils.unloadPlugin("rooftrace")
    wait(lambda: not QgsApplication.taskManager().countActiveTasks())
    provider = QgsApplication.processingRegistry().providerById("rooftrace")
    seen["unloaded"] = {"engines": engines(), "provider": bool(provider)}
    seen["files"] = sorted(path.name for path in (PROFILE / "results").iterdir())

    QApplication.sendPostedEvents(None, 52)  # Deferred deletions.
    qgis.utils.loadPlugin("rooftrace")
    qgis.utils.startPlugin("rooftrace")
    wait(lambda: not QgsApplication.taskManager().countActiveTasks())
    if PRIVATE:
        seen["uninstalled"] = {**click("Uninstall", YES), "left": sorted(os.listdir(PROFILE))}
        click("OwnPython", file=os.environ["MAPPER_PYTHON"])
    widget("Detect").trigger()
    wait(lambda: any(bar.value() > 0 for bar in iface.messageBar().findChildren(QProgressBar)))
    seen["running_at_the_crash"] = engines()


act(setting_up, finding_python, detecting, any_layer, in_processing, reviewing, teaching, ending)
