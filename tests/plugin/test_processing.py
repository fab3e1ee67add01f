"""The algorithms give what the button gives."""

import pytest
import rasterio

import rooftrace
from plugin_results import buildings
from raster_files import pixels, write
from rooftrace.imagery.synthetic import CRS
from rooftrace.model.locations import bundled_path

TEMPORARY = "TEMPORARY_OUTPUT"


def test_detect_gives_the_buttons_layer(qgis, image):
    qgis.open_image(image)
    found = qgis.process("detect", load=True, INPUT=image, OUTPUT=TEMPORARY)
    [by_processing] = qgis.layers()
    by_button = buildings(qgis.click())
    assert (by_processing["shapes"], by_processing["renderer"]) == (by_button["shapes"], by_button["renderer"])
    assert found["COUNT"] == len(by_button["shapes"])


def test_detect_takes_the_advanced_options(qgis, image, expected, tmp_path):
    misplaced = write(tmp_path / "a.tif", pixels(image)[::-1], crs="EPSG:32633")
    outputs = {"OUTPUT": tmp_path / "a.fgb", "PROBABILITY": tmp_path / "p.tif", "PREVIEW": tmp_path / "p.png"}
    options = {"BANDS": "3,2,1", "CRS": CRS, "DEVICE": 1, "MODEL": bundled_path(), "ROADS": True}
    found = qgis.process("detect", INPUT=misplaced, **options, **outputs)
    assert found["ROAD_LINES"] == str(tmp_path / "a_roads.fgb")
    assert rooftrace.evaluate(found["OUTPUT"], expected)["matched_iou"] == 1
    with rasterio.open(found["PROBABILITY"]) as probability:
        assert probability.read().max() > 90
    assert outputs["PREVIEW"].exists()


def test_a_missing_download_names_the_algorithm_that_gets_it(qgis, image):
    assert "'Download a model'" in qgis.process("detect", INPUT=image, QUALITY=1, OUTPUT=TEMPORARY)["error"]


def test_evaluate_gives_scores_and_a_styled_layer(qgis, expected, village, tmp_path):
    expected.to_file(found := tmp_path / "found.gpkg")
    scores = qgis.process("evaluate", load=True, DETECTED=found, REFERENCE=village / "truth.gpkg", OUTPUT=TEMPORARY)
    [layer] = qgis.layers()
    assert scores["F1"] == rooftrace.evaluate(expected, village / "truth.gpkg")["f1"]
    assert len(layer["shapes"]) == scores["MATCHED"] + scores["NEW"] + scores["MISSING"]
    assert layer["renderer"] == "categorizedSymbol"


def test_the_modeller_chains_them(qgis, image, expected, village):
    scores = qgis.detect_and_evaluate_in_a_model(image, village / "truth.gpkg")
    assert scores["F1"] == pytest.approx(rooftrace.evaluate(expected, village / "truth.gpkg")["f1"])


def test_qgis_process_detects(qgis, image, expected, tmp_path):
    qgis.qgis_process("run", "rooftrace:detect", f"--INPUT={image}", f"--OUTPUT={tmp_path / 'a.gpkg'}")
    assert rooftrace.evaluate(tmp_path / "a.gpkg", expected)["matched_iou"] == 1


def test_every_algorithm_has_its_help_and_its_dialogs(qgis):
    helps = qgis.open_every_dialog()
    assert helps.keys() == {
        "detect",
        "outline",
        "changes",
        "export",
        "teach",
        "evaluate",
        "regions",
        "download",
        "setup",
        "uninstall",
    }
    assert all(helps.values())
