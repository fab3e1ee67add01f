"""`rooftrace train`: one recipe, from its folders to its weights, scores and model file."""

import json
from pathlib import Path
from statistics import fmean

import torch
from safetensors.torch import save_file

from rooftrace.buildings import UNCALIBRATED
from rooftrace.errors import RooftraceError, first_line
from rooftrace.evaluation import Scores
from rooftrace.files import replacing
from rooftrace.model import save_model
from rooftrace.network import Network
from rooftrace.reporting import Reporter
from rooftrace.torch_runtime import TorchRuntime, usable_device

from .architectures import WEIGHTS, build, load_run
from .crops import Crops
from .export import to_model
from .fitting import CHECKPOINT, Fitting, Team, joined
from .recipe import Recipe, read_recipe
from .teachers import Teacher
from .tiles import BUILDING, EDGE, ROAD, Tile, load_tiles
from .validation import LabelledFolder, calibrate

MODEL, SCORES = "model.rooftrace", "scores.json"
REPORT_EVERY = 100


def run_stage(recipe_path: Path, device: str, reporter: Reporter) -> None:
    recipe = read_recipe(recipe_path)
    validation = {str(folder): LabelledFolder(folder) for folder in recipe.validation}
    recipe.run.mkdir(parents=True, exist_ok=True)
    with joined(usable_device(device)) as team:
        torch.manual_seed(recipe.seed)
        network = _starting_network(recipe)
        fitting = Fitting(recipe, network, team)
        say = reporter.result if team.rank == 0 else lambda text: None

        def validate(calibration: tuple[float, ...]) -> dict[str, Scores]:
            runtime = TorchRuntime(network.eval(), team.device)
            scores = {name: folder.trial(runtime, calibration).scores() for name, folder in validation.items()}
            for name, found in scores.items():
                say(f"  F1 {found['f1']}, IoU {found['iou']}: {name}")
            if scores:
                mean = fmean(found["f1"] or 0 for found in scores.values())
                say(f"Mean validation F1 at step {fitting.step}: {mean:.3f}")
            return scores

        places = _taught_tiles(recipe, team, reporter)
        weights = [place.weight for place in recipe.train]
        crops = Crops(places, weights, recipe.crops_px, recipe.batch_px, recipe.augmentation, recipe.seed, team.rank)
        if fitting.step < recipe.steps:
            verb = "Resuming at" if fitting.step else "Starting from"
            say(f"{verb} step {fitting.step} of {recipe.steps}, on {team.size} x {team.device.type}")
            losses = []
            with reporter.progress("Training", shown=team.rank == 0) as progress:
                for loss in fitting.steps(crops):
                    losses.append(loss)
                    progress(fitting.step, recipe.steps)
                    if fitting.step % REPORT_EVERY == 0:
                        say(f"Step {fitting.step}: loss {fmean(losses[-REPORT_EVERY:]):.3f}")
                    if team.rank == 0 and fitting.step % recipe.validate_every == 0 and fitting.step < recipe.steps:
                        validate(UNCALIBRATED)
        if team.rank:
            return

        with replacing(recipe.run / WEIGHTS) as draft:
            save_file(
                {name: tensor.contiguous() for name, tensor in network.state_dict().items()},
                draft,
                {"network": recipe.network},
            )
        exported = recipe.network in ("size-specific", "single")
        calibration = calibrate(TorchRuntime(network.eval(), team.device), recipe.train) if exported else UNCALIBRATED
        summary = {"cpu_minutes": round(team.size * fitting.cpu_seconds / 60, 1), "validation": validate(calibration)}
        (recipe.run / SCORES).write_text(json.dumps(summary, indent=1), "utf-8")
        if exported and isinstance(network, Network):
            save_model(to_model(network, calibration, recipe, places, crops), recipe.run / MODEL)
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
        earlier = load_run(recipe.start_from).state_dict()
        if earlier.keys() != network.state_dict().keys():
            raise RooftraceError(
                f"{recipe.start_from} did not train a '{recipe.network}' network. Mend 'network' or 'start_from'."
            )
        network.load_state_dict(earlier)
    return network


def _taught_tiles(recipe: Recipe, team: Team, reporter: Reporter) -> list[list[Tile]]:
    roles = ((recipe.building_teacher, [BUILDING, EDGE]), (recipe.road_teacher, [ROAD]))
    teachers = [Teacher(run, channels, team.device) for run, channels in roles if run]
    places = []
    with reporter.progress("Reading imagery", shown=team.rank == 0) as progress:
        for place in recipe.train:
            tiles = load_tiles(place)
            # Each process starts elsewhere, and so finds most answers already stored by the others.
            first = len(tiles) * team.rank // team.size
            for tile in tiles[first:] + tiles[:first]:
                for teacher in teachers:
                    teacher.fill_in(tile)
            places.append(tiles)
            progress(len(places), len(recipe.train))
    return places
