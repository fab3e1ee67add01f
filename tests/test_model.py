import json

import geopandas
import numpy as np
import pytest
import shapely
from safetensors.numpy import save_file

import rooftrace
from commands import ROOT
from raster_files import pixels
from rooftrace.model import bundled_model, load_model, save_model
from rooftrace.runtime import start_runtime
from rooftrace.synthetic import draw_village
from rooftrace.torch_runtime import TorchRuntime, restored, usable_device


def test_saving_and_loading_change_nothing(tmp_path):
    save_model(load_model(bundled_model()), tmp_path / "copy")
    assert (tmp_path / "copy").read_bytes() == bundled_model().read_bytes()


def test_a_file_of_format_1_opens_and_runs(village):
    """Its network is one layer, which calls every red surface a roof."""
    path = ROOT / "tests/stored/format-1.rooftrace"
    assert [region.name for region in load_model(path).regions] == ["general", "село"]
    found = rooftrace.detect(village / "village.tif", model=path, region="село")
    assert set(found.region) == {"село"}
    assert rooftrace.evaluate(found, village / "truth.gpkg")["matched"] >= 5


def test_a_file_of_format_2_opens_whole_and_chooses_its_region(village):
    """The same one layer, and an eye that sees the mean colour."""
    path = ROOT / "tests/stored/format-2.rooftrace"
    taught = load_model(path).regions[1]
    [lesson] = taught.lessons
    assert (taught.zoom, taught.min_confidence, list(taught.autoencoder)) == (1.5, 0.3, ["a"])
    assert (lesson.images, lesson.reading["bands"], lesson.area.name) == (["село.tif"], [3, 2, 1], "area.gpkg")
    assert shapely.from_wkb(lesson.labels.wkb_hex).area == shapely.from_wkb(lesson.ignored.wkb_hex).area == 81
    found = rooftrace.detect(village / "village.tif", model=path)
    assert set(found.region) == {"село"}
    assert rooftrace.evaluate(found, village / "truth.gpkg")["matched"] >= 5


@pytest.mark.parametrize("damage", [lambda data: b"", lambda data: data[:-9], lambda data: data[:-99] + bytes(99)])
def test_a_damaged_model_is_refused(tmp_path, damage):
    (tmp_path / "mine.rooftrace").write_bytes(damage(bundled_model().read_bytes()))
    with pytest.raises(rooftrace.RooftraceError, match=r"mine\.rooftrace is damaged"):
        load_model(tmp_path / "mine.rooftrace")


def test_a_newer_model_is_refused(tmp_path):
    save_file({}, tmp_path / "next", {"rooftrace": json.dumps({"format": 99})})
    with pytest.raises(rooftrace.RooftraceError, match="newer Rooftrace"):
        load_model(tmp_path / "next")


def test_torch_gives_what_the_cpu_runtime_gives(village):
    model, rgb = (
        load_model(bundled_model()),
        np.ascontiguousarray(pixels(village / "village.tif")[:, :320].transpose(1, 2, 0)),
    )
    by_torch = TorchRuntime(restored(model, model.regions[0]), usable_device("cpu"))(rgb)
    by_default = start_runtime(model, model.regions[0], "cpu")(rgb)
    assert by_torch.shape == (3, 160, 384)
    assert np.abs(by_torch - by_default).mean() < 0.002


def test_a_missing_gpu_is_explained(village):
    if usable_device("auto").type == "cuda":
        pytest.skip("there is a GPU")
    with pytest.raises(rooftrace.RooftraceError, match="finds no 'cuda' device"):
        rooftrace.detect(village / "village.tif", device="cuda")


def test_the_bundled_model_finds_a_200_m_hall_whole_and_leaves_courtyards_open(tmp_path):
    draw_village(seed=7, size_px=1536, hall_m=200).save(tmp_path / "a.tif", tmp_path / "truth.gpkg")
    found, truth = rooftrace.detect(tmp_path / "a.tif"), geopandas.read_file(tmp_path / "truth.gpkg")
    assert rooftrace.evaluate(found, truth[truth.area > 10_000])["matched_iou"] > 0.9
    yards = [shapely.Polygon(ring).centroid for rings in truth.interiors for ring in rings]
    assert len(yards) >= 3
    assert not found.intersects(shapely.multipoints(yards)).any()
    assert rooftrace.evaluate(found, truth)["f1"] > 0.9
