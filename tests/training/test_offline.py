"""Tiny runs on the synthetic village, from random weights."""

import json
import shutil
import sys
from pathlib import Path

import geopandas
import numpy as np
import pytest
import torch
from safetensors.torch import load_file

import commands
import rooftrace
from commands import ROOT
from raster_files import pixels, write
from rooftrace.cli.reporting import Reporter
from rooftrace.model.channels import BUILDING, ROAD
from rooftrace.model.file import load_models
from rooftrace_training.data.crops import Batch, Crops
from rooftrace_training.data.echoes import echoed
from rooftrace_training.data.place import Place
from rooftrace_training.data.tiles import load_tiles
from rooftrace_training.offline import fitting
from rooftrace_training.offline.architectures import build, load_trained
from rooftrace_training.offline.pseudo_labels import Teacher, teach_buildings
from rooftrace_training.offline.recipe import read_recipe
from rooftrace_training.offline.stage import run_stage

CPU = torch.device("cpu")


def recipe(folder, village, name="run", more_places="", **keys):
    keys = {"run": name, "pretrained": False, "steps": 6, "batch_px": 20_000, "crops_px": [96]} | keys
    places = f'train = [{{ kind = "buildings", folder = {json.dumps(str(village))} }}, {more_places}]'
    (path := folder / f"{name}.toml").write_text(
        "\n".join([*(f"{k} = {json.dumps(v)}" for k, v in keys.items()), places])
    )
    return path


def train(path):
    run_stage(path, "cpu", Reporter())
    return load_file(path.with_suffix("") / "weights.safetensors")


@pytest.fixture(scope="module")
def trained(tmp_path_factory, village):
    path = recipe(tmp_path_factory.mktemp("trained"), village, steps=170, batch_px=40_000, validation=[str(village)])
    return path.with_suffix(""), commands.rooftrace("train", path, "--device", "cpu").stdout


def test_a_recipe_gives_a_model_that_finds_buildings(trained, village):
    run, printed = trained
    [reported] = json.loads((run / "scores.json").read_text())["validation"].values()
    scores = rooftrace.evaluate(
        rooftrace.detect(village / "village.tif", model=run / "model.rooftrace"), village / "truth.gpkg"
    )
    assert scores["f1"] > 0.5
    assert scores["iou"] == pytest.approx(reported["iou"], abs=0.05)
    assert "Mean validation F1" in printed
    with pytest.raises(AssertionError, match="trained without roads"):
        commands.rooftrace(
            "detect", village / "village.tif", "-o", run / "a.gpkg", "--model", run / "model.rooftrace", "--roads"
        )


def test_an_interrupted_run_resumes_to_the_same_weights(tmp_path, village, monkeypatch, capsys):
    straight = train(recipe(tmp_path, village, "straight"))
    losses = iter([fitting.batch_loss] * 3)
    with monkeypatch.context() as patch, pytest.raises(RuntimeError):
        patch.setattr(fitting, "CHECKPOINT_EVERY_S", 0)
        patch.setattr(fitting, "batch_loss", lambda *batch: next(losses)(*batch))
        train(recipe(tmp_path, village))
    resumed = train(recipe(tmp_path, village))
    assert "Resuming at step 3 of 6" in capsys.readouterr().out
    assert all(torch.equal(resumed[name], straight[name]) for name in straight)
    with pytest.raises(rooftrace.RooftraceError, match="a different recipe"):
        train(recipe(tmp_path, village, seed=1))


def test_a_teacher_fills_in_only_what_the_labels_leave_unknown(trained, village):
    teacher = Teacher(trained[0], CPU, turned=False)
    [labelled], [taught], [unlabelled] = (
        load_tiles(Place(kind=kind, folder=village)) for kind in ("buildings", "buildings", "unlabelled")
    )
    teach_buildings(teacher, 0, taught)
    teach_buildings(teacher, 0, unlabelled)
    assert np.array_equal(taught.targets, labelled.targets)
    assert np.corrcoef(unlabelled.targets[..., BUILDING].ravel(), labelled.targets[..., BUILDING].ravel())[0, 1] > 0.7
    assert unlabelled.known[unlabelled.valid, BUILDING].all()
    assert not unlabelled.known[..., ROAD].any()


def test_a_teacher_has_its_share_in_labelled_targets(trained, village):
    teacher = Teacher(trained[0], CPU, turned=False)
    [labelled], [taught] = (load_tiles(Place(kind="buildings", folder=village)) for _ in range(2))
    teach_buildings(teacher, 0.25, taught)
    expected = 0.75 * labelled.targets[..., BUILDING] + 0.25 * teacher(labelled)[BUILDING]
    assert np.abs(taught.targets[..., BUILDING] - expected).max() <= 1


def test_a_turned_teacher_turns_its_answers_back(trained, village):
    [tile] = load_tiles(Place(kind="buildings", folder=village))
    tile.rgb, tile.valid = tile.rgb[:500, :330], tile.valid[:500, :330]
    once, turned = (Teacher(trained[0], CPU, turned)(tile)[BUILDING].ravel() for turned in (False, True))
    assert 0.9 < np.corrcoef(once, turned)[0, 1] < 0.9999


def test_two_processes_train_one_student_of_two_teachers(tmp_path, village, trained):
    (tmp_path / "plain").mkdir()
    shutil.copy(village / "village.tif", tmp_path / "plain")
    teachers = dict.fromkeys(["start_from", "building_teacher", "road_teacher"], str(trained[0]))
    path = recipe(tmp_path, village, more_places='{ kind = "unlabelled", folder = "plain" }', **teachers)
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", "--master-addr=127.0.0.1"]
    printed = commands.succeed(*torchrun, "-m", "rooftrace", "train", path, "--device", "cpu").stdout
    assert printed.count("on 2 x cpu") == printed.count("Wrote") == 1
    assert load_models(tmp_path / "run/model.rooftrace")[0].has_roads
    before, after = (load_trained(run)[1].decoder.road.layers[-1].bias for run in (trained[0], tmp_path / "run"))
    assert not torch.equal(before, after)


def test_the_peers_network_answers_at_half_the_resolution():
    logits = build("unet", pretrained=False).eval()(torch.zeros(2, 64, 96, 3, dtype=torch.uint8))
    assert logits.building.shape == logits.edge.shape == logits.road.shape == (2, 1, 32, 48)


def test_the_large_network_starts_from_the_small_one_and_stores_only_what_it_learns(
    tmp_path, village, trained, downloaded
):
    weights = train(recipe(tmp_path, village, network="dinov2", start_from=str(trained[0]), steps=3))
    small = load_file(trained[0] / "weights.safetensors")
    assert torch.allclose(weights["encoder.details.conv1.weight"], small["encoder.conv1.weight"], atol=0.01)
    assert weights["encoder.transformer.blocks.11.mlp.fc2.adapter.1"].any()
    assert (tmp_path / "run/model.rooftrace").stat().st_size < 11e6
    assert load_models(tmp_path / "run/model.rooftrace")[0].quality == "best"


def test_boxes_show_where_no_roof_is_and_a_teacher_finds_the_roofs_in_them(trained, village, tmp_path):
    truth = geopandas.read_file(village / "truth.gpkg")
    truth.envelope.to_file(tmp_path / "boxes.gpkg")
    [labelled] = load_tiles(Place(kind="buildings", folder=village))
    [boxed] = load_tiles(Place(kind="boxes", folder=village, labels=tmp_path / "boxes.gpkg"))
    roofs = labelled.targets[..., BUILDING] > 0
    assert not boxed.known[roofs].any()
    assert boxed.known[..., BUILDING].mean() > 128
    teach_buildings(Teacher(trained[0], CPU, turned=False), 0, boxed)
    known = boxed.known[..., BUILDING] > 0
    assert known[roofs].mean() > 0.7
    assert np.mean((boxed.targets[known, BUILDING] > 127) == roofs[known]) > 0.95


def test_bare_ground_is_learnt_as_ground(village):
    tiles = load_tiles(Place(kind="buildings", folder=village))
    plain, bare = (Crops([tiles], [1], [160], 40 * 160**2, "strong", 0, bare_ground=share)[0] for share in (0, 1))
    assert bare.targets[..., BUILDING].float().mean() < 0.9 * plain.targets[..., BUILDING].float().mean()
    assert (bare.rgb.float().std((1, 2)).amax(1) < 8).sum() > (plain.rgb.float().std((1, 2)).amax(1) < 8).sum()


def test_imagery_that_is_left_out_is_neither_seen_nor_learnt(tmp_path, village):
    rgb = pixels(village / "village.tif")
    for name, part in (("whole", rgb), ("corner", rgb[:, :200, :300])):
        write(tmp_path / f"{name}.tif", part)
    labels, corner = village / "truth.gpkg", tmp_path / "corner.tif"
    [tile] = load_tiles(Place(kind="buildings", folder=tmp_path / "whole.tif", labels=labels, leave_out=corner))
    assert not tile.known[:198, :298].any()
    assert np.ptp(tile.rgb[:198, :298]) == 0
    assert tile.known[205:-5, 5:-5, BUILDING].all()


def test_echoes_keep_pictures_and_targets_together():
    def batch(seed):
        roofs = torch.rand(6, 16, 16, 1, generator=torch.Generator().manual_seed(seed)) > 0.5
        rgb = (20 + 200 * roofs).byte().repeat_interleave(2, 1).repeat_interleave(2, 2).expand(-1, -1, -1, 3)
        return Batch(rgb, *[(255 * roofs).byte().expand(-1, -1, -1, 4)] * 2)

    torch.manual_seed(0)
    batches = list(echoed(map(batch, range(3)), 4, CPU))
    assert len({each.rgb.numpy().tobytes() for each in batches}) == 12
    for rgb, targets, known in batches:
        assert torch.equal(rgb[:, ::2, ::2, 0] > 100, targets[..., BUILDING] > 0)
        assert torch.equal(targets, known)


def test_nodata_is_never_learnt(tmp_path, village):
    rgb = pixels(village / "village.tif")
    rgb[:, :, 400:] = 0
    write(tmp_path / "half.tif", rgb, nodata=0)
    [tile] = load_tiles(Place(kind="buildings", folder=tmp_path, labels=village / "truth.gpkg"))
    assert tile.known[5:-5, 5:395, BUILDING].all()
    assert not tile.known[:, 402:].any()


@pytest.mark.parametrize(
    ("keys", "says"),
    [
        ({"steps": 0}, "mend 'steps'"),
        ({"stpes": 5}, "mend 'stpes'"),
        ({"crops_px": [100]}, "multiple of 32"),
        ({"run": "$NO_SUCH_VARIABLE/a"}, "set the environment variable NO_SUCH_VARIABLE"),
        ({"extends": "run.toml"}, "extends itself"),
        ({"start_from": "nothing"}, "Train its recipe first"),
        ({"more_places": '{ kind = "unlabelled", folder = "gone" }'}, "gone does not exist"),
    ],
)
def test_a_bad_recipe_is_explained(tmp_path, village, keys, says):
    with pytest.raises(rooftrace.RooftraceError, match=says):
        train(recipe(tmp_path, village, **keys))


def test_no_shipped_recipe_trains_on_held_out_imagery(monkeypatch):
    monkeypatch.setenv("ROOFTRACE_DATA", "/data")
    monkeypatch.setenv("ROOFTRACE_RUNS", "/runs")
    stages = [
        read_recipe(path) for path in (ROOT / "training/recipes").rglob("*.toml") if "\nrun = " in path.read_text()
    ]
    places = [place for stage in stages for place in stage.train if place.folder]
    parts = {part for place in places for part in place.folder.parts}
    assert "inria" in parts
    assert not parts & {"val", "new-regions", "two-dates"}
    assert {place.leave_out for place in places if "scenes" in place.folder.parts} == {
        Path("/data/buildings/accra/val")
    }
