"""The built zip, installed in a fresh profile of real QGIS, and used as in_qgis/mapper.py says.

The system's QGIS downloads the engine's packages. The one that ROOFTRACE_CONDA_QGIS names uses this environment.
"""

import base64
import json
import os
import shutil
import sys
from pathlib import Path

import geopandas
import numpy as np
import pytest
import rasterio
import shapely
from rasterio import Affine

import rooftrace
from commands import ROOT
from qgis_window import play
from raster_files import pixels, vrt, write
from rooftrace.model import load_model
from rooftrace.synthetic import CRS
from strange_places import draw
from tile_server import serving


@pytest.fixture(scope="module", params=["system", "conda"])
def seen(request, tmp_path_factory, village):
    conda = os.environ.get("ROOFTRACE_CONDA_QGIS") if request.param == "conda" else None
    if not (shutil.which("xvfb-run") and (conda if request.param == "conda" else shutil.which("qgis"))):
        pytest.skip("needs Xvfb and QGIS: on the PATH, or in the conda environment that ROOFTRACE_CONDA_QGIS names")
    folder, image = tmp_path_factory.mktemp("plugin"), village / "village.tif"
    shutil.copy(image, folder / "село 1.tif")
    shutil.copy(village / "truth.gpkg", folder)
    with rasterio.open(shutil.copy(image, folder / "coarse.tif"), "r+") as coarse:
        coarse.transform = coarse.transform @ Affine.scale(30)
    noise = np.random.default_rng(0).integers(0, 255, (1, 768, 768), np.uint8)
    write(folder / "bgr.tif", np.vstack([noise, pixels(image)[::-1]]), crs="EPSG:32633", photometric="minisblack")
    (folder / "large.vrt").write_text(vrt(image, 768, enlargement=20), "utf-8")
    for seed in (3, 4):
        draw(folder, "moss", seed)
    with serving(image, folder / "slow tile asked for") as (address, requests):
        python = {"ROOFTRACE_PYTHON" if conda else "MAPPER_PYTHON": sys.executable}
        seen = play(ROOT / "tests/in_qgis/mapper.py", folder, conda, MAPPER_SERVER=address, **python)
    return seen | {"requests": requests, "folder": folder}


@pytest.fixture
def private(seen):
    if "set_up" not in seen:
        pytest.skip("this QGIS uses an existing environment")
    return seen


def buildings(step):
    [layer] = [layer for layer in step["layers"] if "confidence" in layer["fields"]]
    return layer


def frame(step):
    return geopandas.GeoDataFrame(geometry=shapely.from_wkt(buildings(step)["shapes"]), crs=buildings(step)["crs"])


def test_set_up_asks_first_and_names_the_size(private):
    assert "rooftrace:setup" in private["before_setup"]
    assert "MB" in private["declined"]["questions"][0]
    assert private["declined"]["layers"] == []
    assert private["first"]["questions"] == []


def test_set_up_goes_through_qgiss_proxy(private):
    assert f"CONNECT Basic {base64.b64encode(b'me:SECRET@1').decode()}" in private["requests"]
    assert "could not be set up" in private["bad_proxy"]["messages"][0]


def test_one_click_repairs_a_failed_and_an_interrupted_set_up(private):
    assert private["interrupted"]["layers"] == []
    assert private["interrupted"]["engines"] == {}
    assert len(frame(private["set_up"])) > 30


def test_an_old_environment_is_updated_in_place_and_offline(private):
    assert private["outdated"]["questions"]
    assert private["updated"]["messages"] == ["Rooftrace is set up."]
    assert private["updated"]["in_place"]


def test_an_unusable_gpu_is_explained(private):
    assert "No usable NVIDIA GPU" in private["old_gpu"]["messages"][0]
    assert private["device"] == "On the CPU"


def test_removing_the_packages_keeps_results_and_models(private):
    assert private["uninstalled"]["left"] == ["results"]
    assert list((private["folder"] / "home/models").glob("*.rooftrace"))


def test_python_is_found_in_the_layouts_of_windows_and_macos(seen):
    assert seen["pythons"] == [True, True]


def test_the_button_adds_the_right_layers_named_styled_and_grouped(seen, village):
    assert rooftrace.evaluate(frame(seen["first"]), village / "truth.gpkg")["f1"] > 0.85
    layer = buildings(seen["first"])
    assert (layer["name"], layer["crs"], layer["renderer"]) == ("Buildings in село <b>1</b>", CRS, "categorizedSymbol")
    assert {"confidence", "area_m2", "size_class", "region"} <= set(layer["fields"])
    assert [each["group"] for each in seen["first"]["layers"]] == ["Rooftrace"] * 2
    assert "<b>" not in seen["first"]["messages"][0]
    assert seen["reopened"] == seen["saved"]


@pytest.mark.parametrize("area", ["visible", "drawn", "selected"])
def test_an_area_gives_the_buildings_that_touch_it(seen, area):
    whole, part = frame(seen["first"]), frame(seen[area])
    assert 0 < len(part) < len(whole)
    assert rooftrace.evaluate(part, whole[whole.intersects(shapely.from_wkt(seen[area]["area"]))])["f1"] == 1


def test_later_runs_use_the_engine_that_is_already_up(seen):
    assert len(seen["first"]["engines"]) == 1
    assert seen["visible"]["engines"] == seen["first"]["engines"]


@pytest.mark.parametrize(
    ("layer", "f1"), [("overridden", 1), ("through_qgis", 1), ("xyz", 0.9), ("wms", 0.9), ("wmts", 0.9)]
)
def test_any_layer_gives_the_files_buildings(seen, layer, f1):
    assert rooftrace.evaluate(frame(seen[layer]), frame(seen["first"]))["f1"] >= f1


def test_online_imagery_is_announced_once_and_fetched_at_the_models_zoom(seen):
    [question] = seen["xyz"]["questions"]
    assert "km²" in question
    assert "terms" in question
    assert seen["wms"]["questions"] == []
    assert {path.split("/")[2] for path in seen["requests"] if path.startswith(("/xyz", "/wmts"))} == {"19"}


def test_failing_and_hanging_tiles(seen):
    assert any("buildings there are missing" in message for message in seen["holes"]["messages"])
    assert len(frame(seen["holes"])) > 0
    assert "No imagery came" in seen["down"]["messages"][0]
    assert seen["down"]["layers"] == seen["slow"]["layers"] == seen["slow"]["messages"] == []


def test_no_password_or_key_gets_out(seen):
    assert "SECRET" not in json.dumps({key: value for key, value in seen.items() if key not in ("requests", "folder")})
    assert not [file for file in seen["folder"].rglob("results/*") if b"SECRET" in file.read_bytes()]
    assert {"QGIS", "device", "packages", "last error"} <= json.loads(seen["diagnostics"]).keys()


def test_problems_are_explained(seen):
    assert "Open an image" in seen["no_image"]["messages"][0]
    assert "select its polygons" in seen["none_selected"]["messages"][0]
    assert seen["elsewhere"]["messages"][0].startswith("The area does not overlap")
    assert "at most 50 km²" in seen["absurd"]["messages"][0]
    assert "Choose an area" in seen["no_area"]
    [message] = seen["refused"]["messages"]
    assert "too coarse" in message
    assert "Traceback" not in message


def test_processing_the_modeller_and_qgis_process_give_what_the_button_gives(seen, village):
    by_button, by_processing = buildings(seen["first"]), buildings(seen["processing"])
    assert (by_processing["shapes"], by_processing["renderer"]) == (by_button["shapes"], by_button["renderer"])
    assert seen["processing"]["count"] == len(by_button["shapes"])
    assert rooftrace.evaluate(seen["folder"] / "by command.gpkg", frame(seen["first"]))["matched_iou"] == 1
    assert (
        seen["model"] == seen["scores"]["F1"] == rooftrace.evaluate(frame(seen["first"]), village / "truth.gpkg")["f1"]
    )
    assert len(seen["comparison"]["shapes"]) == sum(seen["scores"][key] for key in ("MATCHED", "NEW", "MISSING"))
    assert seen["comparison"]["renderer"] == "categorizedSymbol"
    assert all(seen["helps"].values())


def test_review_filters_and_walks_from_the_least_certain(seen):
    review = seen["review"]
    assert review["filtered"] == sum(confidence >= 0.9 for confidence in review["before"]) < len(review["before"])
    assert review["filter"] == "area_m2 > 0"
    assert review["visited"] == review["before"][:3]
    assert review["in_view"]
    assert review["after"] == [*review["before"][2:], 1]
    assert review["layers"] == 2


def test_teaching_takes_unsaved_edits_and_ignores_what_a_filter_hides(seen):
    assert "held-out" in seen["taught"]["outcome"]
    assert seen["taught"]["regions"] == ["general", "<i>moss"]
    assert len(seen["taught"]["questions"]) == ("set_up" in seen)
    [model] = (seen["folder"] / "home after teaching/models").glob("*.rooftrace")
    [lesson] = load_model(model).regions[1].lessons
    shown, hidden = (len(shapely.from_wkb(layer.wkb_hex).geoms) for layer in (lesson.labels, lesson.ignored))
    truth = len(geopandas.read_file(seen["folder"] / "moss-3.gpkg"))
    assert (shown + hidden, hidden, lesson.labels.name) == (truth, truth // 10 - 1, "my labels")
    assert buildings(seen["after_teaching"])["regions"] == ["<i>moss"]
    assert rooftrace.evaluate(frame(seen["after_teaching"]), seen["folder"] / "moss-4.gpkg")["f1"] > 0.7


def test_regions_are_managed_in_the_panel(seen):
    both = ["general", "-moss"]
    assert seen["managed"] == [both, both, ["general"], both, ["general"]]


def test_work_ends_cleanly(seen):
    assert len(frame(seen["layer_removed"])) > 30
    assert seen["cancelled"]["layers"] == seen["cancelled"]["messages"] == []
    assert seen["cancelled"]["engines"] == {}
    assert seen["unloaded"] == {"engines": {}, "provider": False}
    assert "large-1.gpkg" not in seen["files"]
    assert seen["running_at_the_crash"]
    for pid in seen["running_at_the_crash"]:
        assert not Path("/proc", pid, "exe").exists()
