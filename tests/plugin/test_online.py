"""Imagery from tile services and WMS, served on loopback."""

import json
from pathlib import Path
from urllib.parse import quote

import pytest
import shapely

import rooftrace
from plugin_results import YES, frame


@pytest.fixture
def show(qgis, image, server):
    """Opens a service over the village, with a password and a key wherever they can be."""
    address, extent = server[0], qgis.open_image(image)

    def show(kind):
        common = "crs=EPSG:3857&format=image/png&layers=a"
        tiles = quote(f"http://{address}/{kind}/{{z}}/{{x}}/{{y}}?key=SECRET", safe=":/?")
        source = {
            "wms": f"{common}&styles&username=me&password=SECRET&url=http://{address}/wms",
            "wmts": f"{common}&styles=b&tileMatrixSet=c&url=http://{address}/WMTSCapabilities.xml",
        }.get(kind, f"type=xyz&zmax=21&url={tiles}")
        layer = qgis.open_service(source, f"http://{address}/?key=SECRET")
        qgis.look_at(*extent)
        return layer

    return show


@pytest.mark.parametrize("kind", ["xyz", "wms", "wmts"])
def test_a_service_gives_the_files_buildings_at_the_models_zoom(qgis, show, server, expected, kind):
    show(kind)
    assert rooftrace.evaluate(frame(qgis.click("Detect", YES)), expected)["f1"] >= 0.9
    zooms = {path.split("/")[2] for path in server[1] if path.startswith(("/xyz", "/wmts"))}
    assert zooms == (set() if kind == "wms" else {"19"})


def test_online_imagery_is_announced_once(qgis, show):
    qgis.set_setting("rooftrace/remindedOfTerms", False)
    show("wms")
    [question] = qgis.click("Detect", YES)["questions"]
    assert "km²" in question
    assert "terms" in question
    assert qgis.click()["questions"] == []


def test_a_click_outlines_a_roof_on_a_service_into_a_new_layer(qgis, show, expected, large_encoder):
    (qgis.folder / "home").mkdir()
    (qgis.folder / "home/downloads").symlink_to(large_encoder.parent)
    show("xyz")
    house = expected.geometry[expected.confidence.idxmax()]
    qgis.look_at(*house.buffer(5).bounds)
    qgis.click("Correct", YES)
    assert qgis.gesture("left", house.representative_point().coords[0]) == []
    [layer] = qgis.layers()
    [row] = qgis.features(layer["name"])
    assert (layer["crs"], row["origin"], row["area_m2"]) == ("EPSG:3857", "drawn", pytest.approx(house.area, rel=0.2))


def test_failed_tiles_are_reported(qgis, show):
    show("holes")
    step = qgis.click("Detect", YES)
    assert any("buildings there are missing" in message for message in step["messages"])
    assert len(frame(step)) > 0


def test_a_service_that_is_down_gives_no_layer(qgis, show):
    show("down")
    step = qgis.click("Detect", YES)
    assert "No imagery came" in step["messages"][0]
    assert step["layers"] == []


def test_a_hanging_tile_can_be_cancelled(qgis, show, server):
    show("slow")
    step = qgis.click("Detect", YES, cancel=server[2])
    assert step["layers"] == step["messages"] == []


def test_a_vast_area_or_none_is_refused(qgis, show):
    layer = show("xyz")
    qgis.look_at(*shapely.box(*qgis.view()).buffer(20_000).bounds)
    assert "at most 50 km²" in qgis.click()["messages"][0]
    assert "Choose an area" in qgis.process("detect", INPUT=layer, OUTPUT="TEMPORARY_OUTPUT")["error"]


@pytest.mark.parametrize(("provider", "online"), [("arcgisimageserver", True), ("wcs", True), ("gdal", False)])
def test_a_provider_that_is_not_known_to_be_local_is_a_service(qgis, provider, online):
    assert qgis.is_online_with_provider(provider) == online


def test_no_password_or_key_gets_out(qgis, show):
    shown = []
    for kind in ("wms", "holes", "down"):
        show(kind)
        shown.append(qgis.click("Detect", YES))
    qgis.click("Diagnostics")
    assert {"QGIS", "device", "packages", "last error"} <= json.loads(qgis.clipboard()).keys()
    assert "SECRET" not in json.dumps([shown, qgis.log(), qgis.clipboard()])
    assert not [file for file in Path(qgis.profile()).glob("results/*") if b"SECRET" in file.read_bytes()]


@pytest.mark.parametrize(
    "path",
    [
        r"C:\Users\Ana Silva\a.tif",
        "c:/users/ana silva/a.tif",
        r"'C:\\Users\\Ana Silva\\a.tif'",
        r"C:\Users\ANASIL~1\a.tif",
    ],
)
def test_diagnostics_do_not_name_the_user(qgis, path):
    shown = qgis.without_user(r"C:\Users\Ana Silva", f"It failed: {path}")
    assert "ana" not in shown.lower()
    assert "a.tif" in shown
