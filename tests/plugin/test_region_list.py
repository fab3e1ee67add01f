"""Teaching, and the panel's list of regions."""

import geopandas
import pytest
import shapely

import rooftrace
from commands import ROOT
from plugin_results import VISIBLE, WHOLE, YES, buildings, frame
from qgis_window import in_one_qgis
from rooftrace.model.file import load_models
from strange_places import draw

TAUGHT = ROOT / "tests/stored/release-0.2/taught.rooftrace"


@in_one_qgis
def test_teaching_takes_unsaved_edits_and_ignores_what_a_filter_hides(qgis, tmp_path):
    (image, labels), more = draw(tmp_path, "moss", 3), draw(tmp_path, "moss", 4)
    truth = geopandas.read_file(labels)
    truth[10:].to_file(tmp_path / "saved.gpkg")
    qgis.set_setting("rooftrace/teachingSteps", 80)
    qgis.open_image(image)
    qgis.open_layer(tmp_path / "saved.gpkg", "my labels")
    qgis.set_filter("my labels", "fid % 10 != 0")
    qgis.draw_unsaved("my labels", list(truth[:10].geometry.to_wkt()))
    qgis.choose("Area", VISIBLE)
    step = qgis.click("Teach", "<i>moss")
    assert step["questions"] == []
    assert {layer["name"][-6:].strip() for layer in step["layers"] if layer["shapes"]} == {"before", "after"}
    assert "held-out" in qgis.get("Outcome")
    assert qgis.regions() == ["general", "<i>moss"]
    [stored] = (qgis.folder / "home/models").glob("*.rooftrace")
    [lesson] = load_models(stored)[0].regions[1].lessons
    shown, hidden = (len(shapely.from_wkb(layer.wkb_hex).geoms) for layer in (lesson.labels, lesson.ignored))
    assert (shown + hidden, hidden, lesson.labels.name) == (len(truth), len(truth) // 10 - 1, "my labels")
    qgis.choose("Area", WHOLE)
    qgis.open_image(more[0])
    step = qgis.click()
    assert buildings(step)["regions"] == ["<i>moss"]
    assert rooftrace.evaluate(frame(step), more[1])["f1"] > 0.7


@pytest.fixture
def two_regions(qgis):
    qgis.click("Import", file=TAUGHT)
    assert qgis.regions() == ["general", "moss", "night"]
    qgis.put("Regions", "currentRow", 1)


def test_a_region_is_renamed(qgis, two_regions):
    qgis.click("Rename", "-moss")
    assert qgis.regions() == ["general", "-moss", "night"]


def test_the_list_follows_what_other_programs_do(qgis, two_regions, monkeypatch):
    monkeypatch.setenv("ROOFTRACE_HOME", str(qgis.folder / "home"))
    rooftrace.regions.remove("night")
    assert qgis.regions(until=2) == ["general", "moss"]


def test_a_removal_is_undone_and_redone(qgis, two_regions):
    for button, left in (("Remove", ["night"]), ("Undo", ["moss", "night"]), ("Redo", ["night"])):
        qgis.click(button, YES)
        assert qgis.regions() == ["general", *left]


def test_the_chosen_region_is_exported_alone(qgis, two_regions, tmp_path):
    qgis.click("Export", file=tmp_path / "one.rooftrace")
    assert [region.name for region in load_models(tmp_path / "one.rooftrace")[0].regions[1:]] == ["moss"]


def test_a_clash_of_names_is_asked_about_in_the_panel_and_refused_in_a_script(qgis, two_regions):
    qgis.click("Remove", YES)
    qgis.put("Regions", "currentRow", 1)
    qgis.click("Rename", "moss")
    assert "the option 'If names clash'" in qgis.process("regions", ACTION=5, IMPORT=TAUGHT)["error"]
    qgis.click("Import", "Keep both", file=TAUGHT)
    assert qgis.regions() == ["general", "moss", "night", "moss (2)"]
