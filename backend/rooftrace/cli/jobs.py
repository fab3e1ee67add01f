"""What the commands do, with typed arguments. The plugin's requests name these functions and their arguments."""

__lazy_modules__ = [
    "importlib.metadata", "rooftrace.analysis.scores", "rooftrace.api", "rooftrace.geo.vector_files",
    "rooftrace.geo.vectors", "rooftrace.inference.devices", "rooftrace.inference.prediction",
    "rooftrace.model.catalogue", "rooftrace.model.downloads", "rooftrace.model.model_set",
    "rooftrace.pipeline.detection", "rooftrace.pipeline.writing",
]  # fmt: skip

from collections.abc import Iterable, Sequence
from dataclasses import asdict, replace
from importlib.metadata import distributions
from pathlib import Path
from typing import Any

from rooftrace import regions
from rooftrace.analysis.scores import compare
from rooftrace.api import download as download_weights
from rooftrace.api import teach as teach_region
from rooftrace.extras import require
from rooftrace.files import Claims, Input
from rooftrace.geo.vector_files import read_layer
from rooftrace.geo.vectors import Layer
from rooftrace.inference.devices import auto_device
from rooftrace.inference.prediction import seconds_per_km2
from rooftrace.model.catalogue import catalogue_for
from rooftrace.model.downloads import path_of
from rooftrace.model.model_set import bundled_model
from rooftrace.options import Download, Options, Progress, Quality, ReadOptions, TeachingOptions
from rooftrace.pipeline.detection import Detection
from rooftrace.pipeline.writing import Destinations, write_comparison, write_detection

type Facts = dict[str, Any]


def detect(
    progress: Progress, images: list[str], output: Path, options: Options, area: Path | None = None,
    probability: Path | None = None, preview: Path | None = None, overwrite: bool = False,
    originals: Sequence[str] = (),
) -> Facts:  # fmt: skip
    """`originals` are the layers that the inputs are copies of. No output may replace those either."""
    detection = Detection(images, options, within := read_layer(area, "area") if area else None)
    to = Destinations(output, probability, preview, overwrite, _inputs([within], originals))
    written = write_detection(detection, to, progress)
    return {"counts": written.counts, "paths": {layer: str(path) for layer, path in written.paths.items()}}


def teach(
    progress: Progress, name: str, images: list[str], labels: Path, options: TeachingOptions, reading: ReadOptions,
    area: Path | None = None, ignore: Path | None = None, labels_name: str | None = None,
) -> Facts:  # fmt: skip
    layer = read_layer(labels)
    outcome = teach_region(
        name, images, labels=replace(layer, name=labels_name or layer.name), area=area, ignore=ignore,
        bands=reading.bands, crs=reading.crs, pixel_size=reading.pixel_size_m, progress=progress, **asdict(options),
    )  # fmt: skip
    return asdict(outcome) | {"message": str(outcome)}


def reteach(progress: Progress, options: TeachingOptions) -> Facts:
    require("teach", "Teaching")
    from rooftrace_training.teaching import jobs

    return {"message": "\n".join(jobs.reteach(options, progress))}


def evaluate(
    detected: Path, truth: Path, area: Path | None = None, output: Path | None = None, overwrite: bool = False,
    originals: Sequence[str] = (),
) -> Facts:  # fmt: skip
    layers = read_layer(detected), read_layer(truth), read_layer(area, "area") if area else None
    comparison = compare(*layers)
    if output:
        write_comparison(comparison, output, Claims(overwrite, lambda: _inputs(layers, originals)))
    return comparison.scores()


def _inputs(layers: Iterable[Layer | None], originals: Iterable[str]) -> list[Input]:
    return [*(layer.source for layer in layers if layer and layer.source), *map(Input.named, originals)]


def download(progress: Progress, what: Download, folder: Path | None = None) -> Facts:
    return {"path": str(download_weights(what, folder=folder, progress=progress))}


def pace(quality: Quality) -> Facts:
    return {"seconds_per_km2": round(seconds_per_km2(catalogue_for(Options(quality=quality))), 1)}


def status() -> Facts:
    packages = " ".join(sorted({f"{package.name}=={package.version}" for package in distributions()}))
    pretrained = bundled_model("best").pretrained
    missing_mb = round(pretrained.size_bytes / 1e6) if pretrained and not path_of(pretrained).exists() else 0
    return regions.describe() | {"device": auto_device(), "best_download_mb": missing_mb, "packages": packages}
