import json
from dataclasses import asdict, replace

import numpy as np
import pytest
import shapely
from safetensors.numpy import save_file

import rooftrace
from commands import ROOT
from rooftrace.model.file import load_models, save_models
from rooftrace.model.locations import bundled_path


@pytest.mark.parametrize("name", ["format-1", "format-2", "format-3", "release-0.2/taught"])
def test_saving_and_loading_change_nothing(tmp_path, name):
    before = load_models(ROOT / f"tests/stored/{name}.rooftrace")
    save_models(before, tmp_path / "copy")
    for old, new in zip(before, load_models(tmp_path / "copy"), strict=True):
        np.testing.assert_equal(asdict(replace(new, checksum=old.checksum)), asdict(old))


def test_a_file_of_format_3_opens_whole_and_chooses_among_its_models(village):
    """Models of one layer: a general one, one whose region suits the village, and one that needs a download."""
    first, second, large = load_models(path := ROOT / "tests/stored/format-3.rooftrace")
    assert [model.own_general for model in (first, second, large)] == [True, False, False]
    assert (second.architecture, second.inputs.view_px, second.regions[1].zoom) == ("resnet18-single", 512, 1.5)
    assert (large.quality, large.pretrained.repository, large.regions[1].name) == ("best", "some/where", "large")
    assert second.regions[1].lessons[0].images == ["село.tif"]
    found = rooftrace.detect(village / "village.tif", model=path)
    assert set(found.region) == {"село"}
    assert rooftrace.evaluate(found, village / "truth.gpkg")["matched"] >= 5


def test_a_file_of_format_1_opens_and_runs(village):
    """Its network is one layer, which calls every red surface a roof."""
    path = ROOT / "tests/stored/format-1.rooftrace"
    assert [region.name for region in load_models(path)[0].regions] == ["general", "село"]
    found = rooftrace.detect(village / "village.tif", model=path, region="село")
    assert set(found.region) == {"село"}
    assert rooftrace.evaluate(found, village / "truth.gpkg")["matched"] >= 5


def test_a_file_of_format_2_opens_whole_and_chooses_its_region(village):
    """The same one layer, and an embedder that sees the mean colour."""
    path = ROOT / "tests/stored/format-2.rooftrace"
    taught = load_models(path)[0].regions[1]
    [lesson] = taught.lessons
    assert (taught.zoom, taught.min_confidence, list(taught.autoencoder)) == (1.5, 0.3, ["a"])
    assert (lesson.images, lesson.reading["bands"], lesson.area.name) == (["село.tif"], [3, 2, 1], "area.gpkg")
    assert shapely.from_wkb(lesson.labels.wkb_hex).area == shapely.from_wkb(lesson.ignored.wkb_hex).area == 81
    found = rooftrace.detect(village / "village.tif", model=path)
    assert set(found.region) == {"село"}
    assert rooftrace.evaluate(found, village / "truth.gpkg")["matched"] >= 5


@pytest.mark.parametrize("damage", [lambda data: b"", lambda data: data[:-9], lambda data: data[:-99] + bytes(99)])
def test_a_damaged_model_is_refused(tmp_path, damage):
    (tmp_path / "mine.rooftrace").write_bytes(damage(bundled_path().read_bytes()))
    with pytest.raises(rooftrace.RooftraceError, match=r"mine\.rooftrace is damaged"):
        load_models(tmp_path / "mine.rooftrace")


def test_a_newer_model_is_refused(tmp_path):
    save_file({}, tmp_path / "next", {"rooftrace": json.dumps({"format": 99})})
    with pytest.raises(rooftrace.RooftraceError, match="newer Rooftrace"):
        load_models(tmp_path / "next")
