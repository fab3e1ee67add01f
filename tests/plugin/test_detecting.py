"""The button and the panel's choices."""

import sys
from dataclasses import fields
from pathlib import Path

import numpy as np
import pytest
import shapely
from rasterio import Affine

import rooftrace
from plugin_results import DRAWN, NO, SELECTED, YES, buildings, frame
from qgis_window import in_one_qgis, window
from raster_files import pixels, vrt, write
from rooftrace.imagery.synthetic import CRS, TRANSFORM
from rooftrace.options import Options


def same(step, expected):
    return rooftrace.evaluate(frame(step), expected)["f1"] == 1


@pytest.fixture
def large(image, tmp_path):
    (path := tmp_path / "large.vrt").write_text(vrt(image, 768, enlargement=20), "utf-8")
    return path


def test_the_button_adds_the_right_layers_named_styled_and_grouped(qgis, image, village):
    qgis.open_image(image, "село <b>1</b>")
    qgis.put("Roads", "checked", True)
    step = qgis.click()
    assert rooftrace.evaluate(frame(step), village / "truth.gpkg")["f1"] > 0.85
    layer = buildings(step)
    assert (layer["name"], layer["crs"], layer["renderer"]) == ("Buildings in село <b>1</b>", CRS, "categorizedSymbol")
    assert {"confidence", "area_m2", "size_class", "region"} <= set(layer["fields"])
    assert [each["group"] for each in step["layers"]] == ["Rooftrace"] * 2
    assert "<b>" not in step["messages"][0]
    assert step["questions"] == []


def test_results_outlast_saving_and_opening_the_project(qgis, image, tmp_path):
    qgis.open_image(image)
    qgis.click()
    before = qgis.layers()
    qgis.reopen_project(tmp_path / "town.qgz")
    assert qgis.layers() == before
    assert Path(buildings(qgis.click())["source"]).parent == tmp_path / "rooftrace-results"


@pytest.mark.parametrize("area", ["visible", "drawn", "selected"])
def test_an_area_gives_the_buildings_that_touch_it(qgis, image, expected, area):
    whole = shapely.box(*qgis.open_image(image))
    bounds = whole.centroid.buffer(30).bounds
    if area == "visible":
        bounds = qgis.look_at(*bounds)
    elif area == "drawn":
        qgis.choose("Area", DRAWN)
        bounds = qgis.drag((50, 60), (400, 300))
    else:
        qgis.choose_plots([shapely.box(*bounds).wkt, whole.wkt], selected=[1])
        qgis.choose("Area", SELECTED)
    step = qgis.click("DetectVisible" if area == "visible" else "Detect")
    assert 0 < len(frame(step)) < len(expected)
    assert same(step, expected[expected.intersects(shapely.box(*bounds))])


def test_later_runs_use_the_engine_that_is_already_up(qgis, image):
    qgis.restart_plugin()  # The map tool's engine may be up too.
    qgis.open_image(image)
    first = qgis.click()["engines"]
    assert len(first) == 1
    assert qgis.click()["engines"] == first


def test_the_layers_own_crs_and_bands_are_honoured(qgis, image, expected, tmp_path):
    noise = np.random.default_rng(0).integers(0, 255, (1, 768, 768), np.uint8)
    path = write(
        tmp_path / "a.tif", np.vstack([noise, pixels(image)[::-1]]), crs="EPSG:32633", photometric="minisblack"
    )
    qgis.open_image(path, crs=CRS, shown_bands=[4, 3, 2])
    assert same(qgis.click(), expected)


def test_bands_1_2_3_can_be_named_and_hold_for_that_image_alone(qgis, image, expected, tmp_path):
    qgis.open_image(write(tmp_path / "a.tif", np.tile(pixels(image), (3, 1, 1)), photometric="minisblack"))
    assert "Name them with the option 'Bands'" in qgis.click()["messages"][0]
    qgis.put("Bands", "text", "1, 2, 3")
    assert same(qgis.click(), expected)
    qgis.put("Bands", "text", "1,2,30")
    assert "from 1 to 9" in qgis.click()["messages"][0]
    qgis.open_image(image)
    assert qgis.get("Bands") == ""


def test_a_picture_without_georeferencing_is_explained_in_the_panels_terms(qgis, image, expected, tmp_path):
    qgis.open_image(write(tmp_path / "photo.png", pixels(image), None, None, driver="PNG"))
    [message] = qgis.click()["messages"]
    assert "the option 'Pixel size'" in message
    assert "--" not in message
    qgis.put("PixelSize", "value", 0.3)
    assert len(buildings(qgis.click())["shapes"]) == pytest.approx(len(expected), abs=3)


def test_every_option_of_detection_is_a_parameter(qgis):
    options = {field.name for field in fields(Options)} - {"reading"} | {"bands", "crs", "pixel_size"}
    assert {name.upper() for name in options} | {"AREA", "PROBABILITY", "PREVIEW"} <= set(
        qgis.parameter_names("detect")
    )


def test_what_only_qgis_can_open_is_read_through_it(qgis, image, expected):
    qgis.open_image(qgis.copy_into_memory(image))
    assert same(qgis.click(), expected)


def test_no_image_is_explained(qgis):
    assert "Open an image" in qgis.click()["messages"][0]


def test_no_selected_polygon_is_explained(qgis, image):
    qgis.choose_plots([shapely.box(*qgis.open_image(image)).wkt], selected=[])
    qgis.choose("Area", SELECTED)
    assert "select its polygons" in qgis.click()["messages"][0]


def test_a_view_off_the_image_is_explained(qgis, image):
    qgis.open_image(image)
    qgis.look_at(0, 0, 100, 100)
    assert qgis.click("DetectVisible")["messages"][0].startswith("The area does not overlap")


def test_the_engines_refusal_is_one_plain_message(qgis, image, tmp_path):
    qgis.open_image(write(tmp_path / "coarse.tif", pixels(image), TRANSFORM @ Affine.scale(30)))
    [message] = qgis.click()["messages"]
    assert "too coarse" in message
    assert "Traceback" not in message


@in_one_qgis
def test_the_best_quality_asks_before_its_download_and_is_remembered(qgis, image, village, hub):
    qgis.set_variables(HF_ENDPOINT=hub.address)
    qgis.restart_plugin()
    qgis.open_image(image)
    qgis.choose("Quality", 1)
    declined = qgis.click("Detect", NO)
    assert "346 MB" in declined["questions"][0]
    assert declined["layers"] == hub.requests == []
    assert rooftrace.evaluate(frame(qgis.click("Detect", YES)), village / "truth.gpkg")["f1"] > 0.9
    qgis.restart_plugin()
    assert qgis.get("Quality", "currentText") == "Best"
    assert qgis.click()["questions"] == []


def test_a_long_run_at_the_best_quality_is_estimated_first(qgis, large, large_encoder):
    (qgis.folder / "home").mkdir()
    (qgis.folder / "home/downloads").symlink_to(large_encoder.parent)
    qgis.open_image(large)
    qgis.choose("Quality", 1)
    step = qgis.click("Detect", NO)
    assert "21.3 km² take up to about" in step["questions"][0]
    assert step["layers"] == []


def test_a_run_outlasts_the_removal_of_its_layer(qgis, image, expected):
    qgis.open_image(image)
    assert same(qgis.click(removing_layers=True), expected)


def test_buildings_appear_while_the_run_goes_on(qgis, image, tmp_path):
    qgis.open_image(write(tmp_path / "street.tif", np.tile(pixels(image), 6)))
    early, step = qgis.detect_watching()
    finished = shapely.from_wkt(step["layers"][0]["shapes"])
    assert 0 < len(early) < len(finished)
    assert shapely.dwithin(shapely.points(early), shapely.multipoints(shapely.centroid(finished)), 0.01).all()
    assert qgis.drawn_over_the_map() == []


def test_cancel_ends_the_engine_and_leaves_no_result(qgis, large):
    qgis.open_image(large, "cancelled")
    step = qgis.click(cancel=True)
    assert step["layers"] == step["messages"] == []
    assert (step["engines"], qgis.drawn_over_the_map()) == ({}, [])
    assert not list(Path(qgis.profile(), "results").glob("cancelled-*.gpkg"))


def test_unloading_ends_a_run(qgis, large):
    qgis.open_image(large)
    assert qgis.start_detection()
    assert qgis.restart_plugin() == {"engines": {}, "provider": False}


def test_the_engine_does_not_outlive_a_crash_of_qgis(system_qgis, large, tmp_path):
    with window(tmp_path, ROOFTRACE_PYTHON=sys.executable) as qgis:
        qgis.open_image(large)
        engines = qgis.start_detection()
    assert engines
    assert not any(Path("/proc", engine, "exe").exists() for engine in engines)
