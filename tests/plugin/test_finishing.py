"""Changes, export, heights and outlines, from the panel and from Processing."""

import geopandas
import numpy as np
import pytest
import shapely

import rooftrace
from plugin_results import buildings
from raster_files import write


@pytest.fixture
def register(village, tmp_path):
    """It lacks the first three buildings."""
    truth = geopandas.read_file(village / "truth.gpkg")
    truth = truth[np.argsort(np.argsort(-truth.area)) >= 3]
    truth.set_geometry(truth.translate(3, 2)).assign(owner="=me").to_file(tmp_path / "register.gpkg")
    return tmp_path / "register.gpkg"


def test_changes_are_found_styled_walked_and_flipped(qgis, image, register):
    qgis.open_layer(register, "register")
    qgis.open_image(image)
    qgis.choose_layer("Earlier", "register")
    [layer] = qgis.click("Changes")["layers"]
    assert (layer["name"], layer["renderer"]) == ("Changes in image", "categorizedSymbol")
    assert {"status", "owner", "fid_before"} <= set(layer["fields"])
    assert "3 new" in qgis.get("Summary")
    qgis.click("Next")
    likeliest = max(row["confidence"] for row in qgis.features(layer["name"]) if row["status"] != "unchanged")
    assert qgis.get("Doubt").startswith(f"new: confidence {likeliest:.2f}")
    qgis.click("Delete")
    assert [row["status"] for row in qgis.features(layer["name"])].count("new") == 2
    shown = [qgis.visible_layers() for _ in range(2) if qgis.click("Flip")]
    assert shown[0] != shown[1]


def test_two_images_are_compared_even_if_only_qgis_can_open_one(qgis, image):
    qgis.open_image(qgis.copy_into_memory(image), "earlier")
    found = qgis.process("changes", BEFORE="earlier", AFTER=image, OUTPUT="TEMPORARY_OUTPUT")
    assert found.get("UNCHANGED", 0) > 35, found
    assert found["NEW"] == found["GONE"] == found["UNSURE"] == 0


def test_the_panel_exports_what_is_not_known_with_unsaved_edits(qgis, image, register, tmp_path):
    qgis.open_layer(register, "mapped")
    left, bottom, *_ = qgis.open_image(image)
    qgis.click()
    qgis.draw_unsaved("Buildings in image", [shapely.box(left - 20, bottom, left - 10, bottom + 10).wkt])
    qgis.choose_layer("Known", "mapped")
    assert "Exported 4 buildings" in qgis.click("ExportBuildings", file=tmp_path / "new.osm")["messages"][0]
    assert rooftrace.evaluate(tmp_path / "new.osm", tmp_path / "new.osm")["detected"] == 4


def test_no_algorithm_writes_over_the_layer_that_it_reads(qgis, register, tmp_path):
    geopandas.read_file(register).to_file(source := tmp_path / "a.geojson")
    before = source.read_bytes()
    assert "inputs" in qgis.process("export", INPUT=source, OUTPUT=source)["error"]
    assert "inputs" in qgis.process("evaluate", DETECTED=source, REFERENCE=register, OUTPUT=source)["error"]
    assert "inputs" in qgis.process("changes", BEFORE=source, AFTER=register, OUTPUT=source)["error"]
    assert source.read_bytes() == before


def test_a_surface_model_gives_an_extruded_layer(qgis, image, expected, tmp_path):
    qgis.open_image(write(tmp_path / "dsm.tif", np.full((1, 768, 768), 12, "f4")), "dsm")
    qgis.open_image(write(tmp_path / "dtm.tif", np.full((1, 768, 768), 5, "f4")), "dtm")
    qgis.open_image(image)
    qgis.choose_layer("Surface", "dsm")
    qgis.choose_layer("Terrain", "dtm")
    layer = buildings(qgis.click())
    assert [row["height_m"] for row in qgis.features(layer["name"])] == [7] * len(expected)
    assert qgis.extruded_by(layer["name"]) == "height_m"


def test_processing_outlines_points(qgis, image, expected, large_encoder, tmp_path):
    (qgis.folder / "home").mkdir()
    (qgis.folder / "home/downloads").symlink_to(large_encoder.parent)
    expected[:2].set_geometry(expected[:2].representative_point()).to_file(tmp_path / "points.gpkg")
    found = qgis.process("outline", INPUT=image, AT=tmp_path / "points.gpkg", OUTPUT=tmp_path / "a.gpkg")
    assert rooftrace.evaluate(found["OUTPUT"], expected[:2])["f1"] == 1
