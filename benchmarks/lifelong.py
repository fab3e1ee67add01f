"""Teaches the unseen places in turn: python -m benchmarks.lifelong RESULTS_FOLDER [METHOD:SEED ...]

Each run is kept in the folder and not repeated. With no runs named, all are made. It ends with the tables and the plot.
"""

import json
import logging
import sys
import tempfile
import time
from collections.abc import Iterable
from dataclasses import asdict, replace
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np

import rooftrace
from rooftrace.geo.vector_files import read_layer
from rooftrace.inference.torch_runtime import usable_device
from rooftrace.model.architectures import architecture_of, restored, stored_weights
from rooftrace.model.file import save_models
from rooftrace.model.model_set import ModelSet, bundled_model
from rooftrace.model.records import AUTO, GENERAL, Lesson, Model
from rooftrace.options import ReadOptions
from rooftrace_training.data.crops import Crops
from rooftrace_training.data.place import Place
from rooftrace_training.data.tiles import load_tiles
from rooftrace_training.teaching.jobs import lesson_of
from rooftrace_training.teaching.lifelong import Plan, learn
from rooftrace_training.teaching.phases import CROP_PX, CROPS, Teaching

from .places import DATA, KNOWN, LABELS, TAUGHT, print_row

UNPROTECTED = Plan(distillation_weight=0, code_weight=0, guarded=False)
PLANS = {
    "fine-tuning": replace(UNPROTECTED, encoder_layers=("",)),
    "frozen": replace(UNPROTECTED, encoder_layers=()),
    "distillation": Plan(code_weight=0, guarded=False),
    "full": Plan(),
}
TITLES = {
    "fine-tuning": "Plain fine-tuning",
    "frozen": "Frozen encoder",
    "distillation": "Distillation alone",
    "full": "The full method",
    "joint": "Joint training",
}
Run = dict[str, Any]


def lesson(name: str) -> Lesson:
    folder = TAUGHT[name].with_name("teach")
    return lesson_of([folder], ReadOptions(), read_layer(folder / LABELS))


def f1_by_place(model: Model, regions: dict[str, str]) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as scratch:
        save_models([model], path := Path(scratch, "model"))
        folders = KNOWN | TAUGHT
        found = {
            place: rooftrace.detect(folders[place], model=path, region=region) for place, region in regions.items()
        }
        return {place: rooftrace.evaluate(found[place], folders[place] / LABELS)["f1"] or 0 for place in found}


def named(model: Model, places: Iterable[str]) -> dict[str, float]:
    return f1_by_place(model, {place: GENERAL if model.find(place) is None else place for place in places})


def in_turn(method: str, seed: int) -> Run:
    model, teachings = bundled_model(), []
    for name in TAUGHT:
        started = time.process_time()
        teaching = Teaching(
            ModelSet((model,)), name, lesson(name), replace(PLANS[method], seed=seed), usable_device("auto")
        )
        taught, outcome = teaching.run(lambda done, total: None)
        seconds = time.process_time() - started
        model = taught.models[0] if outcome.kept else model
        if method == "fine-tuning":  # One network serves every place.
            last = model.regions[-1]
            regions = (
                replace(last, name=each.name, zoom=each.zoom, embeddings=each.embeddings) for each in model.regions
            )
            model = replace(model, regions=tuple(regions))
        teachings.append(asdict(outcome) | {"cpu_s": seconds, "val": named(model, [name])[name]})
        print(method, seed, teachings[-1], flush=True)
    auto = f1_by_place(model, dict.fromkeys(KNOWN | TAUGHT, AUTO)) if method == "full" else None
    return {"teachings": teachings, "end": named(model, KNOWN | TAUGHT), "auto": auto}


def joint(seed: int) -> Run:
    """One network on old and new labels together, half of its crops each, for as many steps as two teachings."""
    model, plan = bundled_model(), Plan()
    folders = [DATA / "buildings" / name / "train" for name in KNOWN]
    folders += [folder.with_name("teach") for folder in TAUGHT.values()]
    places = [load_tiles(Place(kind="buildings", folder=f, merged=f.parent.name == "accra")) for f in folders]
    crops = Crops(places, [1] * len(KNOWN) + [2] * len(TAUGHT), [CROP_PX], CROPS * CROP_PX**2, "plain", seed)
    network = restored(model, model.regions[0], usable_device("auto"))
    layers = architecture_of(model).adaptable
    list(learn(network, crops, range(2 * plan.steps), plan.decoder_rate / 2, plan.encoder_rate, layers))
    region = replace(model.regions[0], weights=stored_weights(network.decoder))
    model = replace(model, encoder=stored_weights(network.encoder), regions=(region,))
    return {"teachings": [], "end": named(model, KNOWN | TAUGHT), "auto": None}


def proxy() -> list[tuple[float, float]]:
    """Short teachings with ever less protection: the old regions' agreement, and their real change in F1."""
    model, pairs = bundled_model(), []
    before = fmean(named(model, KNOWN).values())
    for name in ("zanzibar", "kampala"):
        for plan in (Plan(guarded=False), UNPROTECTED, replace(UNPROTECTED, encoder_rate=2e-3)):
            teaching = Teaching(ModelSet((model,)), name, lesson(name), replace(plan, steps=300), usable_device("auto"))
            taught, outcome = teaching.run(lambda *_: None)
            pairs.append(
                (outcome.agreement[GENERAL], round(fmean(named(taught.models[0], KNOWN).values()) - before, 3))
            )
    return sorted(pairs, reverse=True)


def mean_of(scores: dict[str, float], places: Iterable[str]) -> float:
    return fmean(scores[place] for place in places)


def report(runs: dict[str, list[Run]], plot: Path) -> None:
    before = named(bundled_model(), KNOWN | TAUGHT)
    old = mean_of(before, KNOWN)
    print_row("method", "seeds", *TAUGHT, "mean", "old places' change", "worst change of a taught region")
    print_row("Untaught", "", *(before[place] for place in TAUGHT), mean_of(before, TAUGHT), 0.0, None)
    for method, seeds in runs.items():
        end = {place: fmean(run["end"][place] for run in seeds) for place in before}
        changes = [run["end"][each["region"]] - each["val"] for run in seeds for each in run["teachings"]]
        new = (*(end[place] for place in TAUGHT), mean_of(end, TAUGHT))
        print_row(TITLES[method], len(seeds), *new, mean_of(end, KNOWN) - old, min(changes, default=None))

    full = [each for run in runs["full"] for each in run["teachings"]]
    print(f"\nOf {len(full)} teachings, {sum(each['kept'] for each in full)} were kept,", end=" ")
    print(f"and {sum(each['kept'] and each['second_phase'] == 'kept' for each in full)} with their second phase.")
    for title, places in (("old", KNOWN), ("new", TAUGHT)):
        cost = fmean(mean_of(run["auto"], places) - mean_of(run["end"], places) for run in runs["full"])
        print(f"auto changes the {title} places' mean F1 by {cost:+.3f}.")
    draw(runs, before, plot)


def draw(runs: dict[str, list[Run]], before: dict[str, float], path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure((7, 4), layout="constrained")
    axes = figure.subplots()
    axes.scatter(mean_of(before, KNOWN), mean_of(before, TAUGHT), c="grey", marker="x", label="Untaught")
    for (method, seeds), marker in zip(runs.items(), "vs^oD", strict=False):
        old, new = ([mean_of(run["end"], places) for run in seeds] for places in (KNOWN, TAUGHT))
        axes.scatter(old, new, marker=marker, alpha=0.75, label=TITLES[method])
    axes.set(xlabel="Mean F1 of the known places", ylabel="Mean F1 of the three taught places")
    axes.legend(title="One mark for each seed", loc="lower left")
    figure.savefig(path, dpi=110)


def main(results: str, *wanted: str) -> None:
    logging.disable(logging.WARNING)
    folder = Path(results)
    folder.mkdir(exist_ok=True)
    for name in wanted or [*(f"{method}:{seed}" for seed in range(3) for method in TITLES), "proxy:0"]:
        method, seed = name.split(":")
        if not (path := folder / f"{method}-{seed}.json").exists():
            run = (
                proxy() if method == "proxy" else joint(int(seed)) if method == "joint" else in_turn(method, int(seed))
            )
            path.write_text(json.dumps(run))
    runs = {method: [json.loads(path.read_text()) for path in folder.glob(f"{method}-*.json")] for method in TITLES}
    if all(runs.values()):
        report(runs, folder / "teaching.png")
    for path in folder.glob("proxy-*.json"):
        pairs = json.loads(path.read_text())
        print("\nAgreement, and the real change:", *pairs, f"Correlation: {np.corrcoef(np.array(pairs).T)[0, 1]:.2f}")


if __name__ == "__main__":
    main(*sys.argv[1:])
