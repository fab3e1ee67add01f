"""`rooftrace train`: one recipe, from its folders to its weights, scores and model file."""

import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import Protocol

import torch

from rooftrace.analysis.scores import Scores
from rooftrace.errors import RooftraceError, first_line
from rooftrace.inference.torch_runtime import usable_device
from rooftrace.model.file import save_models
from rooftrace.model.network import Network
from rooftrace.options import Progress
from rooftrace.pipeline.sweep import WORKERS
from rooftrace.vectorize.buildings import UNCALIBRATED
from rooftrace_training.data.crops import Crops
from rooftrace_training.data.tiles import Tile, load_tiles

from .architectures import build, carry_over, save_run, segmenter_of
from .export import to_model
from .fitting import CHECKPOINT, Fitting, ProcessGroup, joined
from .pseudo_labels import Teacher, teach_buildings, teach_roads
from .recipe import Recipe, read_recipe
from .validation import LabelledFolder, calibrate

MODEL, SCORES = "model.rooftrace", "scores.json"
REPORT_EVERY = 100


class Reporter(Protocol):
    def result(self, text: str) -> None: ...

    def progress(self, title: str, shown: bool = True) -> AbstractContextManager[Progress]: ...


def run_stage(recipe_path: Path, device: str, reporter: Reporter) -> None:
    recipe = read_recipe(recipe_path)
    validation = {str(folder): LabelledFolder(folder) for folder in recipe.validation}
    recipe.run.mkdir(parents=True, exist_ok=True)
    with joined(usable_device(device)) as group:
        torch.manual_seed(recipe.seed)
        network = _starting_network(recipe)
        fitting = Fitting(recipe, network, group)
        say = reporter.result if group.rank == 0 else lambda text: None

        def validate(calibration: tuple[float, ...]) -> dict[str, Scores]:
            segment = segmenter_of(recipe.network, network, group.device)
            scores = {name: folder.trial(segment, calibration).scores() for name, folder in validation.items()}
            for name, found in scores.items():
                say(f"  F1 {found['f1']}, IoU {found['iou']}: {name}")
            if scores:
                mean = fmean(found["f1"] or 0 for found in scores.values())
                say(f"Mean validation F1 at step {fitting.step}: {mean:.3f}")
            return scores

        places = _labelled_tiles(recipe, group, reporter)
        weights = [place.weight for place in recipe.train]
        crops = Crops(
            places, weights, recipe.crops_px, recipe.batch_px, recipe.augmentation, recipe.seed, group.rank,
            recipe.bare_ground,
        )  # fmt: skip
        if fitting.step < recipe.steps:
            verb = "Resuming at" if fitting.step else "Starting from"
            say(f"{verb} step {fitting.step} of {recipe.steps}, on {group.size} x {group.device.type}")
            losses = []
            with reporter.progress("Training", shown=group.rank == 0) as progress:
                for loss in fitting.steps(crops):
                    losses.append(loss)
                    progress(fitting.step, recipe.steps)
                    if fitting.step % REPORT_EVERY == 0:
                        say(f"Step {fitting.step}: loss {fmean(losses[-REPORT_EVERY:]):.3f}")
                    if group.rank == 0 and fitting.step % recipe.validate_every == 0 and fitting.step < recipe.steps:
                        validate(UNCALIBRATED)
        if group.rank:
            return

        save_run(network, recipe.network, recipe.run)
        calibration = UNCALIBRATED
        if isinstance(network, Network):
            calibration = calibrate(segmenter_of(recipe.network, network, group.device), recipe.train)
        summary = {"cpu_minutes": round(group.size * fitting.cpu_seconds / 60, 1), "validation": validate(calibration)}
        (recipe.run / SCORES).write_text(json.dumps(summary, indent=1), "utf-8")
        if isinstance(network, Network):
            save_models([to_model(network, calibration, recipe, places, crops)], recipe.run / MODEL)
            say(f"Wrote {recipe.run / MODEL}")


def _starting_network(recipe: Recipe) -> torch.nn.Module:
    fresh = recipe.start_from is None and not (recipe.run / CHECKPOINT).exists()
    try:
        network = build(recipe.network, pretrained=recipe.pretrained and fresh)
    except (OSError, RuntimeError) as error:
        raise RooftraceError(
            f"The pretrained encoder could not be fetched from huggingface.co ({first_line(error)}). "
            "Check the connection, or set pretrained = false."
        ) from None
    if recipe.start_from:
        carry_over(recipe.start_from, recipe.network, network)
    return network


def _labelled_tiles(recipe: Recipe, group: ProcessGroup, reporter: Reporter) -> list[list[Tile]]:
    device = group.device
    buildings = recipe.building_teacher and Teacher(recipe.building_teacher, device, turned=device.type != "cpu")
    roads = recipe.road_teacher and Teacher(recipe.road_teacher, device, turned=False)
    places = []
    with reporter.progress("Reading imagery", shown=group.rank == 0) as progress, ThreadPoolExecutor(WORKERS) as pool:
        for place in recipe.train:
            tiles = load_tiles(place)
            # Each process starts elsewhere, and so finds most answers already stored by the others.
            first = len(tiles) * group.rank // group.size
            ordered = tiles[first:] + tiles[:first]
            if buildings:
                list(pool.map(partial(teach_buildings, buildings, place.teacher_share), ordered))
            if roads:
                list(pool.map(partial(teach_roads, roads), ordered))
            places.append(tiles)
            progress(len(places), len(recipe.train))
    return places
