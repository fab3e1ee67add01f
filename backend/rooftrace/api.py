"""The Python interface."""

import os
from collections.abc import Iterable, Sequence

import geopandas
import numpy as np

from .detection import LAYER_FIELDS, Detection, Progress
from .evaluation import Scores, compare
from .extras import require
from .options import TEACHING_STEPS, Device, Options, Outlines, Quality, ReadOptions, Source
from .outcome import Outcome
from .vectors import Layer, read_layer


def detect(
    image: Source | Iterable[Source],
    *,
    area: Source | geopandas.GeoDataFrame | None = None,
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
    detection = Detection(_sources(image), options, None if area is None else _layer(area, "area"))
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
    labels: Source | geopandas.GeoDataFrame,
    area: Source | geopandas.GeoDataFrame | None = None,
    steps: int = TEACHING_STEPS,
    device: Device = "auto",
    bands: Sequence[int] | None = None,
    crs: str | None = None,
    pixel_size: float | None = None,
    progress: Progress | None = None,
) -> Outcome:
    """Teach the current model a region, from building footprints that are complete within `area`.

    The result becomes the current model only if the outcome's `kept` is true. Printing the outcome explains it.
    """
    layers = _layer(labels, "buildings"), None if area is None else _layer(area, "area")
    require("teach", "Teaching")
    from rooftrace_training import school

    lesson = school.lesson_of(_sources(image), *layers, ReadOptions(bands, crs, pixel_size))
    return school.teach(name, lesson, steps, Options(device=device).device, progress or (lambda done, total: None))


def evaluate(
    detected: Source | geopandas.GeoDataFrame,
    truth: Source | geopandas.GeoDataFrame,
    *,
    area: Source | geopandas.GeoDataFrame | None = None,
) -> Scores:
    """Score footprints against reference ones. The keys are those of `rooftrace evaluate --json`."""
    return compare(
        _layer(detected, "buildings"), _layer(truth, "buildings"), None if area is None else _layer(area, "area")
    )


def _sources(image: Source | Iterable[Source]) -> Iterable[Source]:
    return [image] if isinstance(image, str | os.PathLike) else image


def _layer(source: Source | geopandas.GeoDataFrame, role: str) -> Layer:
    if isinstance(source, str | os.PathLike):
        return read_layer(source, role)
    return Layer.cleaned(f"the given {role}", np.asarray(source.geometry.values), source.crs and source.crs.to_wkt())
