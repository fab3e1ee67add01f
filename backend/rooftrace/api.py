"""The Python interface."""

import os
from collections.abc import Iterable, Sequence
from typing import TypeAlias

import geopandas
import numpy as np

from .detection import Detection, Progress
from .evaluation import Scores, compare
from .extras import require
from .features import LAYER_FIELDS
from .options import TEACHING_STEPS, Device, Options, Outlines, Quality, ReadOptions, Source
from .outcome import Outcome
from .vectors import Layer, read_layer

Vectors: TypeAlias = Source | geopandas.GeoDataFrame | Layer


def detect(
    image: Source | Iterable[Source],
    *,
    area: Vectors | None = None,
    region: str = "auto",
    model: Source | None = None,
    device: Device = "auto",
    outlines: Outlines = "squared",
    quality: Quality = "fast",
    bands: Sequence[int] | None = None,
    crs: str | None = None,
    pixel_size: float | None = None,
    scheduler: str | None = None,
    progress: Progress | None = None,
) -> geopandas.GeoDataFrame:
    """Find the buildings in a raster, a folder of rasters, a URL, or several of these.

    The options are those of `rooftrace detect`. `progress` gets the number of finished blocks and of all blocks.
    The result is in the first raster's CRS, with the columns `confidence`, `area_m2`, `size_class` and `region`.
    Bad input raises `RooftraceError`.
    """
    options = Options(
        model, region, device, outlines, quality, reading=ReadOptions(bands, crs, pixel_size), scheduler=scheduler
    )
    detection = Detection(_sources(image), options, _optional(area, "area"))
    found = list(detection.features(progress))
    columns = {
        name: np.concatenate([np.empty(0, float if kind is float else object), *(part.fields[name] for part in found)])
        for name, kind in LAYER_FIELDS["buildings"].items()
    }
    shapes = [shape for part in found for shape in part.in_frame(detection.frame)]
    return geopandas.GeoDataFrame(columns, geometry=shapes, crs=detection.frame.crs)


def teach(
    name: str,
    image: Source | Iterable[Source],
    *,
    labels: Vectors,
    area: Vectors | None = None,
    ignore: Vectors | None = None,
    steps: int = TEACHING_STEPS,
    device: Device = "auto",
    bands: Sequence[int] | None = None,
    crs: str | None = None,
    pixel_size: float | None = None,
    progress: Progress | None = None,
) -> Outcome:
    """Teach the current model a region, from building footprints that are complete within `area`.

    Polygons in `ignore` are learnt neither as roofs nor as ground.
    The result becomes the current model only if the outcome's `kept` is true. Printing the outcome explains it.
    """
    layers = _layer(labels, "buildings"), _optional(area, "area"), _optional(ignore, "ignore")
    require("teach", "Teaching")
    from rooftrace_training import school

    lesson = school.lesson_of(_sources(image), ReadOptions(bands, crs, pixel_size), *layers)
    return school.teach(name, lesson, steps, Options(device=device).device, progress or (lambda done, total: None))


def evaluate(
    detected: Vectors,
    truth: Vectors,
    *,
    area: Vectors | None = None,
) -> Scores:
    """Score footprints against reference ones. The keys are those of `rooftrace evaluate --json`."""
    return compare(_layer(detected, "buildings"), _layer(truth, "buildings"), _optional(area, "area")).scores()


def _sources(image: Source | Iterable[Source]) -> Iterable[Source]:
    return [image] if isinstance(image, str | os.PathLike) else image


def _optional(source: Vectors | None, role: str) -> Layer | None:
    return None if source is None else _layer(source, role)


def _layer(source: Vectors, role: str) -> Layer:
    if isinstance(source, Layer):
        return source
    if isinstance(source, str | os.PathLike):
        return read_layer(source, role)
    return Layer.cleaned(f"the given {role}", np.asarray(source.geometry.values), source.crs and source.crs.to_wkt())
