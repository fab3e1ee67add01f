"""The built zip, installed in a fresh profile of real QGIS. Its first use downloads the engine's packages."""

import json
import os
import shutil
import zipfile

import geopandas
import pytest
import rasterio
import shapely
from rasterio import Affine

import rooftrace
from commands import ROOT, succeed
from raster_files import vrt
from rooftrace.synthetic import CRS

NO_NEWS_OR_UPDATES = "[core]\nNewsFeed\\httpsfeedqgisorg\\disabled=true\n[qgis]\ncheckVersion=false\n"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("plugin")
    succeed("bash", ROOT / "build.sh", folder)
    return folder


@pytest.fixture(scope="module")
def seen(folder, village):
    if not (shutil.which("qgis") and shutil.which("xvfb-run")):
        pytest.skip("needs QGIS and Xvfb")
    shutil.copy(village / "village.tif", folder / "село 1.tif")
    with rasterio.open(shutil.copy(village / "village.tif", folder / "coarse.tif"), "r+") as coarse:
        coarse.transform = coarse.transform @ Affine.scale(30)
    (folder / "large.vrt").write_text(vrt(village / "village.tif", 768, enlargement=20), "utf-8")
    (folder / "settings.ini").write_text(NO_NEWS_OR_UPDATES)
    # QGIS must meet its own Python, and its variables must not reach the engine.
    variables = os.environ | {"PATH": "/usr/bin:/bin", "MAPPER_FOLDER": str(folder), "PROJ_LIB": "/usr/share/proj"}
    succeed(
        "xvfb-run", "--auto-servernum", "--server-args=-screen 0 1400x900x24", "qgis", "--nologo", "--noversioncheck",
        "--profiles-path", folder / "Профиль QGIS", "--globalsettingsfile", folder / "settings.ini",
        "--code", ROOT / "tests/in_qgis/mapper.py", env=variables, timeout=800,
    )  # fmt: skip
    seen = json.loads((folder / "seen.json").read_text("utf-8"))
    assert "crash" not in seen, seen["crash"]
    return seen


def frame(layer):
    return geopandas.GeoDataFrame(geometry=shapely.from_wkt(layer["polygons"]), crs=layer["crs"])


def test_the_zip_suits_the_plugin_repository(folder):
    [path] = folder.glob("rooftrace-*.zip")
    names = zipfile.ZipFile(path).namelist()
    assert path.stat().st_size <= 20_000_000
    assert {name.partition("/")[0] for name in names} == {"rooftrace"}
    assert {"rooftrace/LICENSE", "rooftrace/metadata.txt", "rooftrace/resources/general.rooftrace"} <= set(names)
    assert not [name for name in names if name.endswith((".pyc", ".so", ".dll"))]


def test_the_button_adds_the_right_polygons_styled(seen, village):
    [layer] = seen["first"]["layers"]
    assert rooftrace.evaluate(frame(layer), village / "truth.gpkg")["f1"] > 0.85
    assert (layer["name"], layer["crs"], layer["renderer"]) == ("Buildings in село <b>1</b>", CRS, "categorizedSymbol")
    assert {"confidence", "area_m2", "size_class", "region"} <= set(layer["fields"])


def test_a_layer_name_is_not_taken_as_html(seen):
    assert "<b>" not in seen["first"]["messages"][0]


def test_set_up_asks_until_it_is_allowed_and_never_again(seen):
    assert len(seen["questions"]) == 2
    assert "MB" in seen["questions"][0]
    assert seen["declined"]["layers"] == []
    assert "rooftrace:setup" in seen["before_setup"]


def test_the_visible_extent_gives_the_buildings_that_touch_it(seen):
    [whole], [visible] = (map(frame, seen[run]["layers"]) for run in ("first", "visible"))
    touching = whole[whole.intersects(shapely.from_wkt(seen["visible_extent"]))]
    assert 0 < len(visible) < len(whole)
    assert rooftrace.evaluate(visible, touching)["f1"] == 1


def test_processing_gives_what_the_button_gives(seen):
    [by_button], [by_processing] = seen["first"]["layers"], seen["processing"]
    assert by_processing["polygons"] == by_button["polygons"]
    assert by_processing["renderer"] == by_button["renderer"]
    assert seen["count"] == len(by_button["polygons"])


def test_problems_are_explained_in_the_message_bar(seen):
    assert "Open an image" in seen["no_image"]["messages"][0]
    assert seen["elsewhere"]["messages"][0].startswith("The extent does not overlap")
    [message] = seen["refused"]["messages"]
    assert "too coarse" in message
    assert "Traceback" not in message
    assert seen["refused"]["layers"] == []


def test_cancel_and_unloading_leave_nothing_behind(seen):
    assert seen["cancelled"]["layers"] == seen["cancelled"]["engines"] == seen["cancelled"]["messages"] == []
    assert seen["unloaded"] == {"engines": [], "provider": False}
    assert all(name.startswith("село") for name in seen["files"])
