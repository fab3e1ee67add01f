"""What the commands do, with typed arguments. The plugin's requests name these functions and their arguments."""

__lazy_modules__ = [
    "importlib.metadata", "rooftrace.analysis.scores", "rooftrace.api", "rooftrace.geo.registers",
    "rooftrace.geo.vector_files", "rooftrace.imagery.versions", "rooftrace.inference.devices",
    "rooftrace.inference.prediction", "rooftrace.inputs", "rooftrace.model.catalogue", "rooftrace.model.downloads",
    "rooftrace.model.model_set", "rooftrace.model.segment_anything", "rooftrace.model.store", "rooftrace.output.layers",
    "rooftrace.pipeline.comparing", "rooftrace.pipeline.detection", "rooftrace.pipeline.exporting",
    "rooftrace.pipeline.outlining", "rooftrace.pipeline.writing",
]  # fmt: skip

from collections.abc import Callable, Sequence
from dataclasses import asdict, replace
from importlib.metadata import distributions
from pathlib import Path
from typing import Any

from rooftrace import regions
from rooftrace.analysis.scores import compare
from rooftrace.api import download as download_weights
from rooftrace.extras import require
from rooftrace.files import Claims
from rooftrace.geo.registers import Register
from rooftrace.geo.vector_files import read_layer
from rooftrace.imagery.versions import inputs_of
from rooftrace.inference.devices import auto_device
from rooftrace.inference.prediction import seconds_per_km2
from rooftrace.inputs import files_of, imagery_or_register, optional_layer
from rooftrace.model.catalogue import catalogue_for
from rooftrace.model.downloads import path_of
from rooftrace.model.model_set import bundled_model
from rooftrace.model.segment_anything import SAM
from rooftrace.model.store import models_folder
from rooftrace.options import Download, Options, Progress, Quality, ReadOptions, TeachingOptions
from rooftrace.output.layers import VectorOutput
from rooftrace.pipeline.comparing import Comparing
from rooftrace.pipeline.detection import Detection
from rooftrace.pipeline.exporting import export as export_layer
from rooftrace.pipeline.outlining import Outlining
from rooftrace.pipeline.writing import Destinations, write_comparison, write_detection, writing_to

type Facts = dict[str, Any]


def detect(
    progress: Progress, images: list[str], output: Path, options: Options, area: Path | None = None,
    probability: Path | None = None, preview: Path | None = None, overwrite: bool = False,
    originals: Sequence[str] = (), on_found: Callable[..., None] | None = None,
) -> Facts:  # fmt: skip
    """`originals` are the layers that the inputs are copies of. No output may replace those either."""
    detection = Detection(images, options, within := optional_layer(area, "area"))
    to = Destinations(output, probability, preview, overwrite, files_of([within], originals), on_found)
    written = write_detection(detection, to, progress)
    return {"counts": written.counts, "paths": {layer: str(path) for layer, path in written.paths.items()}}


def outline(
    progress: Progress, images: list[str], at: Path, output: Path, options: Options, overwrite: bool = False,
    originals: Sequence[str] = (),
) -> Facts:  # fmt: skip
    outlining, marks = Outlining(images, options), Register.read(at, "marks")
    claims = Claims(overwrite, lambda: [*files_of([marks.layer], originals), *inputs_of(outlining.rasters)])
    vectors = VectorOutput(output, {"buildings": outlining.schema(marks)}, outlining.frame, claims)
    with writing_to(output):
        vectors.write(outlining.of_layer(marks, progress))
    return dict(vectors.counts)


def changes(
    progress: Progress, before: str, after: str, output: Path, options: Options, area: Path | None = None,
    overwrite: bool = False, originals: Sequence[str] = (), readings: Sequence[ReadOptions] = (),
) -> Facts:  # fmt: skip
    """`readings` has one for each side, where they differ."""
    within = optional_layer(area, "area")
    comparing = Comparing(imagery_or_register(before), imagery_or_register(after), options, within, readings)
    layers = [within, *(register.layer for register in comparing.registers)]
    claims = Claims(overwrite, lambda: [*files_of(layers, originals), *inputs_of(comparing.rasters)])
    vectors = VectorOutput(output, {"changes": comparing.schema}, comparing.frame, claims, comparing.own_shapes)
    with writing_to(output):
        records, summary = comparing.run(progress)
        vectors.write(records)
    return summary.facts()


def export(
    buildings: Path, output: Path, known: Path | None = None, overwrite: bool = False, originals: Sequence[str] = ()
) -> Facts:
    register, mapped = Register.read(buildings).with_footprints(), optional_layer(known, "buildings")
    claims = Claims(overwrite, lambda: files_of([register.layer, mapped], originals))
    return export_layer(register, output, claims, mapped).facts()


def teach(
    progress: Progress, name: str, images: list[str], labels: Path, options: TeachingOptions, reading: ReadOptions,
    area: Path | None = None, ignore: Path | None = None, labels_name: str | None = None,
    verdict: Path | None = None, overwrite: bool = False, originals: Sequence[str] = (),
) -> Facts:  # fmt: skip
    layer, others = read_layer(labels), (optional_layer(area, "area"), optional_layer(ignore, "ignore"))
    require("teach", "Teaching")
    from rooftrace_training.teaching import jobs

    lesson = jobs.lesson_of(images, reading, replace(layer, name=labels_name or layer.name), *others)
    claims = Claims(overwrite, lambda: files_of([layer, *others], originals))
    outcome = jobs.teach(name, lesson, options, progress, verdict, claims)
    return asdict(outcome) | {"message": str(outcome)}


def teach_other_quality(progress: Progress, name: str, options: TeachingOptions) -> Facts:
    require("teach", "Teaching")
    from rooftrace_training.teaching import jobs

    outcome = jobs.teach_other_quality(name, options, progress)
    return asdict(outcome) | {"message": str(outcome)}


def reteach(progress: Progress, options: TeachingOptions) -> Facts:
    require("teach", "Teaching")
    from rooftrace_training.teaching import jobs

    return {"message": "\n".join(jobs.reteach(options, progress))}


def evaluate(
    detected: Path, truth: Path, area: Path | None = None, output: Path | None = None, overwrite: bool = False,
    originals: Sequence[str] = (),
) -> Facts:  # fmt: skip
    layers = read_layer(detected), read_layer(truth), optional_layer(area, "area")
    comparison = compare(*layers)
    if output:
        write_comparison(comparison, output, Claims(overwrite, lambda: files_of(layers, originals)))
    return comparison.scores()


def download(progress: Progress, what: Download, folder: Path | None = None) -> Facts:
    return {"path": str(download_weights(what, folder=folder, progress=progress))}


def pace(quality: Quality) -> Facts:
    return {"seconds_per_km2": round(seconds_per_km2(catalogue_for(Options(quality=quality))), 1)}


def status() -> Facts:
    packages = " ".join(sorted({f"{package.name}=={package.version}" for package in distributions()}))
    store = {
        "models": str(models_folder()),
        "stored": sorted(file.name for file in models_folder().glob("*.rooftrace")),
    }
    missing = {
        f"{what}_download_mb": round(pretrained.size_bytes / 1e6)
        if pretrained and not path_of(pretrained).exists()
        else 0
        for what, pretrained in (("best", bundled_model("best").pretrained), ("clicks", SAM))
    }
    return regions.describe() | store | missing | {"device": auto_device(), "packages": packages}
