"""Teaching, on real imagery: python -m benchmarks.lifelong turn [fast|best [SHIFT_M]] | encoder [STEPS]"""

import logging
import sys
import tempfile
import time
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from statistics import fmean

import geopandas
import rasterio
from rasterio.enums import Resampling

import rooftrace
from rooftrace.inference.torch_runtime import usable_device
from rooftrace.inputs import as_layer
from rooftrace.model.file import save_models
from rooftrace.model.model_set import ModelSet
from rooftrace.options import Quality, ReadOptions, no_progress
from rooftrace.pipeline.outcome import Outcome
from rooftrace_training.teaching.jobs import lesson_of
from rooftrace_training.teaching.lifelong import Plan
from rooftrace_training.teaching.phases import Teaching

from .places import KNOWN, LABELS, TAUGHT, print_row

UNPROTECTED = Plan(distillation_weight=0, code_weight=0, guarded=False)
METHODS = {
    "Frozen encoder": replace(UNPROTECTED, encoder_layers=()),
    "Fine-tuning": UNPROTECTED,
    "Distillation alone": Plan(code_weight=0, guarded=False),
    "Distillation and the code loss": Plan(guarded=False),
}
OLD = ("christchurch", "vegas", "banepa")
COARSER = 2


def taught(
    models: ModelSet, name: str, images: Path, plan: Plan, quality: Quality = "fast", shift_m: float = 0.0
) -> tuple[ModelSet, Outcome]:
    labels = geopandas.read_file(TAUGHT[name].with_name("teach") / LABELS)
    moved = labels.to_crs(labels.estimate_utm_crs()).translate(0.8 * shift_m, 0.6 * shift_m)
    lesson = lesson_of([images], ReadOptions(), as_layer(moved))
    return Teaching(models, name, lesson, plan, usable_device("auto"), quality).run(no_progress)


def f1(models: ModelSet, images: Path, labels: Path, region: str = "auto", quality: Quality = "fast") -> float:
    with tempfile.TemporaryDirectory() as scratch:
        save_models(models.models or [models.general(quality)], path := Path(scratch, "model"))
        found = rooftrace.detect(images, model=path, region=region, quality=quality)
    return rooftrace.evaluate(found, labels / LABELS)["f1"] or 0


def old_places(models: ModelSet, names: Iterable[str], region: str = "auto", quality: Quality = "fast") -> float:
    return fmean(f1(models, KNOWN[name], KNOWN[name], region, quality) for name in names)


def turn(quality: Quality = "fast", shift_m: str = "0") -> None:
    """The three places in turn, with the defaults."""
    models = ModelSet()
    print_row("place", "F1", "kept", "labels moved", "seconds")
    for name, folder in TAUGHT.items():
        started = time.perf_counter()
        models, outcome = taught(models, name, folder.with_name("teach"), Plan(), quality, float(shift_m))
        seconds = round(time.perf_counter() - started)
        print_row(name, f1(models, folder, folder, quality=quality), outcome.kept, outcome.shift, seconds)
    print_row("mean, at the end", fmean(f1(models, each, each, quality=quality) for each in TAUGHT.values()))
    before, after = (old_places(each, KNOWN, quality=quality) for each in (ModelSet(), models))
    print_row("the known places' change", after - before)


def panchromatic(folder: Path, copy: Path) -> Path:
    """And coarser."""
    copy.mkdir()
    for path in folder.glob("*.tif"):
        with rasterio.open(path) as file:
            height, width = (side // COARSER for side in file.shape)
            grey = file.read(out_shape=(3, height, width), resampling=Resampling.average).mean(axis=0).astype("uint8")
            place = file.transform @ rasterio.Affine.scale(file.width / width, file.height / height)
            with rasterio.open(copy / path.name, "w", "GTiff", width, height, 1, file.crs, place, "uint8") as out:
                out.write(grey, 1)
                out.write_mask(file.read_masks(1, out_shape=(height, width)))
    return copy


def encoder(steps: str = "400") -> None:
    """Ways to treat the encoder, on Brazil made grey and coarse, which is unlike most that it was trained on."""
    labels = TAUGHT["brazil"]
    with tempfile.TemporaryDirectory() as scratch:
        lesson, val = (panchromatic(labels.with_name(name), Path(scratch, name)) for name in ("teach", "val"))
        before = old_places(ModelSet(), OLD)
        print_row("method", "seed", "F1", "the old places' change", "agreement")
        print_row("Untaught", None, f1(ModelSet(), val, labels))
        for seed in range(3):
            for method, plan in METHODS.items():
                plan = replace(plan, steps=int(steps), seed=seed)
                models, outcome = taught(ModelSet(), "brazil", lesson, plan)
                # Left to itself, detection would take the bundled model for the old places, which has not moved.
                moved = ModelSet((replace(models.models[0], own_general=True),))
                change = old_places(moved, OLD, "general") - before
                print_row(method, seed, f1(moved, val, labels, "brazil"), change, min(outcome.agreement.values()))


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    (turn if sys.argv[1] == "turn" else encoder)(*sys.argv[2:])  # type: ignore[arg-type]
