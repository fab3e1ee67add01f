"""Short teachings on synthetic places."""

import json
import re
import shutil
import subprocess
from collections import Counter

import geopandas
import numpy as np
import pandas
import pytest
import shapely
import torch

import commands
import rooftrace
from raster_files import pixels, write
from rooftrace import regions
from rooftrace.analysis.scores import matched_iou
from rooftrace.geo.vector_files import read_layer
from rooftrace.imagery.synthetic import CRS
from rooftrace.model import store
from rooftrace.model.architectures import loaded, restored
from rooftrace.model.channels import BUILDING
from rooftrace.model.file import save_models
from rooftrace.model.locations import bundled_path
from rooftrace.model.model_set import ModelSet, bundled_model
from rooftrace.options import ReadOptions, no_progress
from rooftrace.vectorize.outlines import Footprints
from rooftrace_training.autoencoder import Autoencoder
from rooftrace_training.data.crops import Crops
from rooftrace_training.teaching import phases
from rooftrace_training.teaching.jobs import lesson_of
from rooftrace_training.teaching.lifelong import OldRegions, Plan, learn
from strange_places import draw

STEPS = 80
CPU = torch.device("cpu")
NAME = "Лишь <b>'; ../%s"


@pytest.fixture(scope="module")
def places(tmp_path_factory):
    folder = tmp_path_factory.mktemp("places")
    return {(name, seed): draw(folder, name, seed) for name in ("moss", "night") for seed in (3, 4)}


@pytest.fixture(scope="module")
def taught(tmp_path_factory, places):
    """A home in which the command line has taught one region, and what it printed."""
    folder, (image, labels) = tmp_path_factory.mktemp("taught"), places["moss", 3]
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("ROOFTRACE_HOME", str(folder))
        done = commands.rooftrace(
            "teach", NAME, image, "--labels", labels, "--steps", STEPS, "--json", "--verdict", folder / "verdict.gpkg"
        )
    return folder, [json.loads(line) for line in done.stdout.splitlines()]


@pytest.fixture(autouse=True)
def _home_with_a_region(taught, tmp_path, monkeypatch):
    monkeypatch.setenv("ROOFTRACE_HOME", str(shutil.copytree(taught[0], tmp_path / "home")))
    monkeypatch.setattr(phases, "CROP_PX", 96)  # For speed. The command line's teachings have the real size.


def f1(place, **options):
    return rooftrace.evaluate(rooftrace.detect(place[0], **options), place[1])["f1"]


def names():
    return [region["name"] for region in regions.describe()["regions"]]


def prepared(image, *layers, **plan):
    lesson = lesson_of([image], ReadOptions(), *map(read_layer, layers))
    return phases.Teaching(ModelSet(), "new", lesson, Plan(**plan), CPU)


def test_teaching_improves_the_region_and_leaves_the_others(taught, places, village):
    *progress, outcome = taught[1]
    assert progress[-1] == {"done": STEPS, "total": STEPS}
    assert outcome["kept"]
    assert outcome["f1_after"] > outcome["f1_before"]
    assert outcome["held_out"] == outcome["buildings"] < 100
    for when in ("before", "after"):
        counts = Counter(geopandas.read_file(taught[0] / "verdict.gpkg", layer=when).status)
        shown = 2 * counts["matched"] / (counts.total() + counts["matched"])
        assert shown == pytest.approx(outcome[f"f1_{when}"], abs=0.03)
    assert f1(places["moss", 4], model=bundled_path()) < 0.5 < 0.75 < f1(places["moss", 4])
    assert set(rooftrace.detect(places["moss", 4][0]).region) == {NAME}
    ordinary = rooftrace.detect(village / "village.tif")
    assert set(ordinary.region) == {"general"}
    assert rooftrace.evaluate(ordinary, rooftrace.detect(village / "village.tif", model=bundled_path()))["f1"] > 0.97


def test_auto_chooses_for_each_raster(places, village, tmp_path):
    far = write(tmp_path / "far.tif", pixels(village / "village.tif"), crs="EPSG:32632")
    found = rooftrace.detect([places["moss", 4][0], far]).to_crs(4326)
    assert found.groupby(found.bounds.minx > 6).region.agg(set).to_dict() == {False: {NAME}, True: {"general"}}


@pytest.mark.parametrize("earlier_imagery", ["at hand", "gone"])
def test_teaching_a_name_again_keeps_what_it_had_learnt(places, earlier_imagery):
    if earlier_imagery == "gone":
        regions.export_model(exported := store.models_folder() / "shared")
        regions.import_model(exported, replacing=True)
    before = f1(places["night", 4], region=NAME)
    assert rooftrace.teach(NAME.upper(), places["night", 3][0], labels=places["night", 3][1], steps=STEPS).kept
    assert names() == ["general", NAME]
    assert f1(places["night", 4]) > before
    assert f1(places["moss", 4]) > 0.7


def test_a_result_that_is_no_better_is_not_stored_but_can_be_looked_at(village, tmp_path):
    before = store.current_path()
    perfect = rooftrace.detect(village / "village.tif")
    outcome = rooftrace.teach("same", village / "village.tif", labels=perfect, steps=20, verdict=tmp_path / "a.gpkg")
    assert len(geopandas.read_file(tmp_path / "a.gpkg", layer="before")) == len(perfect)
    assert not outcome.kept
    assert "no better" in str(outcome)
    assert store.current_path() == before


@pytest.mark.parametrize(("close_call", "share"), [(1, (0.45, 0.75)), (-1, (0.1, 0.36))])
def test_a_close_call_is_judged_on_more_folds(village, tmp_path, monkeypatch, close_call, share):
    monkeypatch.setattr(phases, "ENOUGH_BUILDINGS", 30)
    monkeypatch.setattr(phases, "CLOSE_CALL", close_call)
    rooftrace.detect(village / "village.tif").to_file(tmp_path / "perfect.gpkg")
    _, outcome = prepared(village / "village.tif", tmp_path / "perfect.gpkg", steps=10).run(no_progress)
    assert not outcome.kept
    assert share[0] < outcome.held_out / outcome.buildings < share[1]


@pytest.fixture
def grey(places, tmp_path, monkeypatch):
    """Imagery that the encoder may have to move for, with labels that count as enough."""
    monkeypatch.setattr(phases, "ENOUGH_BUILDINGS", 30)
    return write(tmp_path / "grey.tif", pixels(places["night", 3][0])[1:2]), places["night", 3][1]


def same_encoder(models):
    return all(np.array_equal(models.models[0].encoder[name], old) for name, old in bundled_model().encoder.items())


def test_a_second_phase_that_harms_old_regions_is_dropped(grey):
    models, outcome = prepared(*grey, steps=40, distillation_weight=0, code_weight=0, encoder_rate=3e-3).run(
        no_progress
    )
    assert outcome.second_phase == "harmful"
    assert 0.1 < outcome.held_out / outcome.buildings < 0.36
    assert same_encoder(models)


def test_a_second_phase_that_is_kept_moves_the_encoder_and_spares_the_old_regions(grey, village, monkeypatch):
    monkeypatch.setattr(phases, "MIN_SECOND_PHASE_GAIN", -1)  # So short a lesson gains by chance.
    models, outcome = prepared(*grey, steps=60, encoder_rate=1e-4).run(no_progress)
    assert (outcome.kept, outcome.second_phase) == (True, "kept")
    assert not same_encoder(models)
    save_models(models.models, path := store.models_folder() / "moved")
    before, after = (
        rooftrace.detect(village / "village.tif", model=x, region="general") for x in (bundled_path(), path)
    )
    assert rooftrace.evaluate(after, before)["f1"] > 0.97


def test_the_encoder_is_left_alone_on_ordinary_imagery(taught):
    assert taught[1][-1]["second_phase"] == "skipped"
    assert same_encoder(store.current_models())


def test_labels_that_lie_off_the_roofs_are_moved_onto_them(village, tmp_path):
    truth = geopandas.read_file(village / "truth.gpkg")
    truth.translate(2.8, -2.1).to_file(tmp_path / "aside.gpkg")
    true, aside = (
        prepared(village / "village.tif", x, steps=20) for x in (village / "truth.gpkg", tmp_path / "aside.gpkg")
    )
    assert not true.sites[0].offsets.size
    assert np.median(matched_iou(aside.sites[0].labels, true.sites[0].labels)) > 0.9
    assert re.search(r"moved 2\.[6-9] m west and (1\.9|2\.[0-3]) m north", str(aside.run(no_progress)[1]))


def test_labels_are_not_moved_onto_noise(places):
    [site] = prepared(*places["night", 3]).sites
    blots = shapely.buffer(shapely.centroid(site.drawn), 5)
    site.found = Footprints(shapely.transform(blots, lambda points: points + 25), *[np.empty(0)] * 3)
    site._align()
    assert not site.offsets.size


def test_the_code_loss_holds_the_old_regions_codes(places):
    model = bundled_model()
    tiles = [tile for tile, _ in prepared(*places["moss", 3]).tiles]
    crops = Crops([tiles], [1], [64], 3 * 64**2, "plain", 0)
    autoencoder, image = loaded(Autoencoder(), model.regions[0].autoencoder), torch.randn(2, 3, 96, 96)

    def drift(plan):
        network, old = restored(model, model.regions[0]), OldRegions(model, CPU, plan)
        before = autoencoder.codes(network.encoder(image))[-1]

        def penalty(step):
            return old.penalty(network.encoder, crops[step].rgb)

        assert penalty(0) == 0
        list(learn(network, crops, range(40), 0, plan.encoder_rate, ("layer2", "layer3"), penalty))
        return (autoencoder.codes(network.encoder(image))[-1] - before).square().mean()

    assert drift(Plan(distillation_weight=0)) < drift(Plan(distillation_weight=0, code_weight=0)) / 2


def learnt_as_background(lesson, footprints):
    """How many of these roofs have their middle marked as known ground."""
    [site] = lesson.sites
    middles = shapely.get_coordinates(footprints.representative_point()) / (0.3, -0.3)
    count = 0
    for window, (tile, _) in zip(site.windows(), lesson.tiles, strict=True):
        for col, row in (middles - (window.left, window.top)).astype(int):
            if 0 <= row < window.shape[0] and 0 <= col < window.shape[1]:
                count += tile.known[row, col, BUILDING] > 0 and tile.targets[row, col, BUILDING] == 0
    return count


def test_unlabelled_roofs_are_not_learnt_as_background(village, places, tmp_path):
    truth = geopandas.read_file(village / "truth.gpkg")
    truth[truth.index % 3 > 0].to_file(tmp_path / "gaps.gpkg")
    assert learnt_as_background(prepared(village / "village.tif", tmp_path / "gaps.gpkg"), truth) == 0

    image, labels = places["moss", 3]  # The model cannot see these roofs.
    truth = geopandas.read_file(labels)
    west = truth.centroid.x < truth.centroid.x.median()
    truth[west].to_file(tmp_path / "west.gpkg")
    clear_of_the_labels = truth[truth.distance(truth[west].union_all().convex_hull) > 2]
    assert learnt_as_background(prepared(image, tmp_path / "west.gpkg"), clear_of_the_labels) == 0


def test_ignored_buildings_are_not_learnt_as_background_even_in_the_area(places, tmp_path):
    image, labels = places["moss", 3]
    truth = geopandas.read_file(labels)
    layers = truth[::2], geopandas.GeoSeries([shapely.box(*truth.total_bounds)], crs=CRS), truth[1::2]
    paths = [tmp_path / f"{name}.gpkg" for name in ("shown", "area", "hidden")]
    for layer, path in zip(layers, paths, strict=True):
        layer.to_file(path)
    assert learnt_as_background(prepared(image, *paths[:2]), truth) == len(layers[2])
    assert learnt_as_background(prepared(image, *paths), truth) == 0


def test_only_the_area_is_learnt_and_never_nodata(village, tmp_path):
    truth, bands = geopandas.read_file(village / "truth.gpkg"), pixels(village / "village.tif")
    bands[:, :200] = 0
    left, bottom, _, top = truth.total_bounds
    geopandas.GeoSeries([shapely.box(left, bottom, left + 150, top)], crs=CRS).to_file(tmp_path / "area.gpkg")
    lesson = prepared(write(tmp_path / "a.tif", bands, nodata=0), village / "truth.gpkg", tmp_path / "area.gpkg")
    known = sum(np.count_nonzero(tile.known[..., BUILDING]) for tile, _ in lesson.tiles)
    assert known == pytest.approx(500 * 568, rel=0.05)


def test_untidy_labels_teach_the_same_as_clean_ones(village, tmp_path):
    truth = geopandas.read_file(village / "truth.gpkg").geometry
    litter = [None, shapely.Polygon(), truth[0].centroid, truth[1].exterior, truth[2], truth.union_all().convex_hull]
    untidy = [truth[:2].union_all(), *truth[2:].force_3d(9), *litter]
    geopandas.GeoSeries(untidy, crs=CRS).to_crs(4326).to_file(tmp_path / "untidy.geojson")
    [(clean, _)], [(other, _)] = (
        prepared(village / "village.tif", labels).tiles
        for labels in (village / "truth.gpkg", tmp_path / "untidy.geojson")
    )
    assert np.mean(clean.targets[..., BUILDING] != other.targets[..., BUILDING]) < 0.001


@pytest.mark.parametrize(
    ("says", "name", "change"),
    [
        ("too few buildings", "a", lambda truth: truth[:5]),
        ("No building of", "a", lambda truth: truth.translate(5000, 0)),
        ("holds no polygons", "a", lambda truth: truth.centroid),
        ("reserved", "General", lambda truth: truth),
        ("one line", "a\nb", lambda truth: truth),
    ],
)
def test_a_lesson_that_cannot_work_is_refused(village, says, name, change):
    with pytest.raises(rooftrace.RooftraceError, match=says):
        rooftrace.teach(name, village / "village.tif", labels=change(geopandas.read_file(village / "truth.gpkg")))


def test_a_colleague_gets_the_same_buildings(places, tmp_path, monkeypatch):
    mine = rooftrace.detect(places["moss", 4][0])
    commands.rooftrace("regions", "export", shared := tmp_path / "ours.rooftrace")
    monkeypatch.setenv("ROOFTRACE_HOME", str(tmp_path / "colleague"))
    pandas.testing.assert_frame_equal(rooftrace.detect(places["moss", 4][0], model=shared), mine)
    commands.rooftrace("regions", "import", shared)
    pandas.testing.assert_frame_equal(rooftrace.detect(places["moss", 4][0]), mine)


def test_the_large_model_is_taught_beside_the_small_one(places, downloaded, caplog, monkeypatch):
    monkeypatch.setattr(phases, "CROP_PX", 64)
    monkeypatch.setattr(phases, "FOLDS_OF_FEW", 2)
    monkeypatch.setattr(phases, "RANGE_BATCHES", 1)
    image, labels = places["moss", 3]
    fast = rooftrace.detect(image)
    assert rooftrace.detect(image, quality="best").geom_equals(fast).all()
    assert "taught for the fast model only" in caplog.text
    assert rooftrace.teach(NAME, steps=60, quality="best").kept
    with pytest.raises(rooftrace.RooftraceError, match="no lesson that best has not had"):
        rooftrace.teach(NAME, quality="best")
    assert [region["qualities"] for region in regions.describe()["regions"]] == [["fast", "best"]] * 2
    best = rooftrace.detect(image, quality="best")
    assert set(best.region) == {NAME}
    assert list(best.confidence) != list(fast.confidence)
    assert rooftrace.evaluate(best, labels)["f1"] > 0.7
    assert rooftrace.detect(image).geom_equals(fast).all()


def test_a_second_teaching_a_kill_and_a_full_disk_damage_nothing(places):
    image, labels = places["night", 3]
    before = store.current_path().read_bytes()
    command = [*commands.ROOFTRACE, "teach", "a", image, "--labels", labels, "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as first:
        assert b"done" in first.stdout.readline()
        with pytest.raises(rooftrace.RooftraceError, match="Another teaching"):
            rooftrace.teach("b", image, labels=labels)
        first.kill()
    assert "free disk space" in commands.refusal("regions", "rename", NAME, "a", preexec_fn=commands.disk_of(10**6))
    assert store.current_path().read_bytes() == before
    regions.remove(NAME)
