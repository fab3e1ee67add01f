"""The store of regions. stored/release-0.2 has two that release 0.2 taught, their imagery, and what it found there."""

import shutil
from dataclasses import replace

import geopandas
import pytest
import torch

import commands
import rooftrace
from rooftrace import regions
from rooftrace.inference import prediction
from rooftrace.inference.torch_runtime import TorchRuntime
from rooftrace.model import store
from rooftrace.model.architectures import restored
from rooftrace.model.file import load_models, save_models
from rooftrace.model.locations import bundled_path
from rooftrace.model.model_set import bundled_model
from rooftrace.options import TeachingOptions, no_progress
from rooftrace_training.teaching import jobs, phases
from strange_places import draw

STORED = commands.ROOT / "tests/stored/release-0.2"
TAUGHT = STORED / "taught.rooftrace"


@pytest.fixture(autouse=True)
def _upgraded(own_home, monkeypatch):
    """The home of a user of release 0.2. The lessons' paths are relative."""
    (own_home / "models").mkdir(parents=True)
    shutil.copy(TAUGHT, own_home / "models/000001.rooftrace")
    monkeypatch.chdir(STORED)
    monkeypatch.setattr(phases, "CROP_PX", 96)


def names():
    return [region["name"] for region in regions.describe()["regions"]][1:]


def assert_as_in_0_2(place, name=None):
    found = rooftrace.detect(f"{place}.tif")
    scores = rooftrace.evaluate(found, geopandas.read_parquet(f"{place}.parquet"))
    assert set(found.region) == {name or place}
    assert min(scores["f1"], scores["matched_iou"]) > 0.94  # Processors differ in their precision.


def colleagues(folder, *region_names, encoder_shift=0.0):
    """A file whose regions are the night region under these names, with another calibration."""
    [model] = load_models(TAUGHT)
    night = replace(model.regions[2], calibration=(9.0,) * 6)
    night = replace(night, weights=night.weights | {"walls.bias": night.weights["walls.bias"] + 0.01})
    encoder = model.encoder | {"bn1.bias": model.encoder["bn1.bias"] + encoder_shift}
    theirs = model.regions[0], *(replace(night, name=name) for name in region_names)
    save_models([replace(model, encoder=encoder, regions=theirs)], path := folder / "theirs.rooftrace")
    return path


@pytest.mark.parametrize("runtime", ["openvino", "torch"])
@pytest.mark.parametrize("place", ["moss", "night"])
def test_regions_of_0_2_give_the_same_buildings(place, runtime, monkeypatch):
    if runtime == "torch":
        monkeypatch.setattr(
            prediction, "_warm_runtime", lambda entry, _: TorchRuntime(restored(*entry), torch.device("cpu"))
        )
    assert_as_in_0_2(place)


def test_the_bundled_model_serves_at_once_wherever_no_taught_region_does(village):
    found, bundled = (rooftrace.detect(village / "village.tif", model=model) for model in (None, bundled_path()))
    assert found.equals(bundled)
    assert not found.equals(rooftrace.detect(village / "village.tif", model=TAUGHT))
    assert "reteach" in commands.rooftrace("regions").stdout


def test_a_region_of_0_2_is_taught_further_on_its_encoder_and_a_new_one_on_todays(tmp_path):
    image, labels = draw(tmp_path, "night", 4)
    assert rooftrace.teach("Night", image, labels=labels, steps=80).kept
    regions.remove("moss")
    image, labels = draw(tmp_path, "moss", 4)
    assert rooftrace.teach("new", image, labels=labels, steps=60).kept
    night, new = store.current_models().taught()
    assert (night.region.name, len(night.region.lessons)) == ("night", 2)
    assert (night.model.lineage, new.model.lineage) == (load_models(TAUGHT)[0].lineage, bundled_model().lineage)
    assert [set(rooftrace.detect(each).region) for each in ("night.tif", image)] == [{"night"}, {"new"}]


def test_reteach_moves_what_gains_and_leaves_the_rest_as_it_is(tmp_path, village):
    regions.remove("night")
    regions.import_model(colleagues(tmp_path, "imported"))
    perfect = jobs.lesson_of([village / "village.tif"], rooftrace.options.ReadOptions(), _detected(village))
    with store.changing() as keep:
        [moss, _] = (models := store.current_models()).taught()
        extra = (replace(moss.region, name=name, lessons=(lesson,), embeddings=moss.region.embeddings + 99)
            for name, lesson in (("no better", perfect), ("gone", replace(perfect, images=["gone.tif"]))))  # fmt: skip
        keep(models.swapped(moss.model, replace(moss.model, regions=(*moss.model.regions, *extra))))
    before = {entry.region.name: entry for entry in store.current_models().taught()}
    report = "\n".join(jobs.reteach(TeachingOptions(steps=60), no_progress))
    after = {entry.region.name: entry for entry in store.current_models().taught()}
    assert after.keys() == before.keys()
    assert [name for name, entry in after.items() if entry.model.lineage == bundled_model().lineage] == ["moss"]
    for name, why in (("imported", "It was imported"), ("no better", "Its lessons"), ("gone", "gone.tif does not")):
        assert f"{name} stays as it was. {why}" in report
        assert (after[name].region.weights["walls.weight"] == before[name].region.weights["walls.weight"]).all()


def _detected(village):
    found = rooftrace.detect(village / "village.tif")
    return rooftrace.geo.vectors.Layer("detected", found.geometry.to_numpy(), found.crs.to_wkt())


def test_regions_can_be_renamed_and_removed():
    assert commands.rooftrace("regions", "rename", "MOSS", "Kibera").stdout.splitlines()[:2] == ["general", "Kibera"]
    assert_as_in_0_2("moss", "Kibera")
    assert "no region named" in commands.refusal("regions", "remove", "moss")
    assert "already" in commands.refusal("regions", "rename", "night", "kibera")
    assert "stays as it is" in commands.refusal("regions", "remove", "general")
    regions.remove("kibera")
    assert names() == ["night"]


def test_undo_and_redo_walk_the_changes():
    regions.rename("moss", "Kibera")
    regions.remove("night")
    states = [["Kibera"], ["Kibera", "night"], ["moss", "night"], []]
    for expected in states[1:]:
        regions.undo()
        assert names() == expected
    assert "nothing to undo" in commands.refusal("regions", "undo")
    for expected in states[-2::-1]:
        commands.rooftrace("regions", "redo")
        assert names() == expected
    regions.undo()
    regions.remove("Kibera")
    assert "nothing to redo" in commands.refusal("regions", "redo")


@pytest.mark.parametrize(("encoder_shift", "encoders"), [(0.0, 1), (0.01, 2)])
def test_an_import_adds_regions_on_the_same_encoder_or_on_their_own(tmp_path, encoder_shift, encoders):
    commands.rooftrace("regions", "import", theirs := colleagues(tmp_path, "theirs", encoder_shift=encoder_shift))
    assert names() == ["moss", "night", "theirs"]
    assert len(store.current_models().models) == encoders
    assert_as_in_0_2("moss")
    assert rooftrace.detect("night.tif", region="theirs").confidence.min() > 0.99
    before = store.current_path()
    assert regions.import_model(theirs).added == []
    assert store.current_path() == before


@pytest.mark.parametrize(
    ("on_clash", "expected", "mine"),
    [
        ("keep-both", ["moss", "night", "Night (2)", "other"], True),
        ("keep-mine", ["moss", "night", "other"], True),
        ("take-theirs", ["moss", "Night", "other"], False),
    ],
)
def test_a_clash_of_names_is_refused_unless_it_is_settled(tmp_path, on_clash, expected, mine):
    theirs = colleagues(tmp_path, "Night", "other")
    assert "yours: Night. Rename yours, or choose with --on-clash" in commands.refusal("regions", "import", theirs)
    assert names() == ["moss", "night"]
    commands.rooftrace("regions", "import", theirs, "--on-clash", on_clash)
    assert names() == expected
    assert (store.current_models().taught("night")[0].region.calibration[0] != 9) == mine


def test_a_terminal_asks_about_a_clash(tmp_path):
    pytest.importorskip("termios")
    command = [*commands.ROOFTRACE, "regions", "import", str(colleagues(tmp_path, "night"))]
    in_a_terminal = f"import pty; pty.spawn({command!r})"
    assert "What now?" in commands.succeed(commands.ROOFTRACE[0], "-c", in_a_terminal, input="keep-both\n").stdout
    assert names() == ["moss", "night", "night (2)"]


def test_replace_takes_the_file_in_place_of_all(tmp_path):
    commands.rooftrace("regions", "import", colleagues(tmp_path, "theirs"), "--replace")
    assert names() == ["theirs"]


def test_a_trained_model_becomes_the_general_one_and_a_colleagues_regions_do_not_change_that(tmp_path, village):
    [toy] = load_models(commands.ROOT / "tests/stored/format-2.rooftrace")
    bundled = rooftrace.detect(village / "village.tif", region="general")
    regions.import_model(commands.ROOT / "tests/stored/format-2.rooftrace")
    assert rooftrace.detect(village / "village.tif", region="general").equals(bundled)
    regions.undo()
    save_models([replace(toy, regions=toy.regions[:1])], trained := tmp_path / "trained")
    regions.import_model(trained)
    assert rooftrace.detect(village / "village.tif").equals(rooftrace.detect(village / "village.tif", model=trained))
    assert_as_in_0_2("moss")


def test_one_region_is_shared_without_labels_or_paths(tmp_path, monkeypatch):
    commands.rooftrace("regions", "export", shared := tmp_path / "one.rooftrace", "--region", "night")
    assert b"night.tif" in TAUGHT.read_bytes()
    assert not any(secret in shared.read_bytes() for secret in (b"night.tif", b"moss", b"wkb_hex"))
    monkeypatch.setenv("ROOFTRACE_HOME", str(tmp_path / "colleague"))
    regions.import_model(shared)
    assert names() == ["night"]
    assert_as_in_0_2("night")


def test_an_export_given_as_the_model_detects_as_the_current_one(tmp_path, village):
    regions.export_model(path := tmp_path / "all.rooftrace")
    for image in ("moss.tif", village / "village.tif"):
        assert rooftrace.detect(image, model=path).equals(rooftrace.detect(image))


def test_ones_own_model_moves_with_its_lessons_if_both_sides_say_so(tmp_path, monkeypatch):
    before = regions.describe()["regions"]
    commands.rooftrace("regions", "export", mine := tmp_path / "mine.rooftrace", "--with-lessons")
    monkeypatch.setenv("ROOFTRACE_HOME", str(tmp_path / "laptop"))
    assert "import it with --with-lessons" in commands.rooftrace("regions", "import", mine).stderr
    assert not any(region["lessons"] for region in regions.describe()["regions"])
    commands.rooftrace("regions", "import", mine, "--with-lessons")
    assert regions.describe()["regions"] == before
