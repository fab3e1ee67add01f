"""The Python interface."""

__lazy_modules__ = [
    "geopandas",
    "rasterio.io",
    "rasterio.vrt",
    "rooftrace.analysis.scores",
    "rooftrace.pipeline.detection",
]

import os
from collections.abc import Iterable, Sequence
from pathlib import Path

import geopandas
import numpy as np
import shapely
from rasterio.io import DatasetReaderBase
from rasterio.vrt import WarpedVRT

from .analysis.scores import Scores, compare
from .errors import RooftraceError
from .extras import require
from .geo.vector_files import read_layer
from .geo.vectors import Layer
from .model.downloads import fetch
from .model.model_set import bundled_model
from .options import (
    TEACHING_STEPS,
    Device,
    Download,
    Options,
    Outlines,
    Progress,
    Quality,
    ReadOptions,
    Source,
    TeachingOptions,
    check_choice,
    no_progress,
)
from .output.features import LAYER_FIELDS
from .pipeline.detection import Detection
from .pipeline.outcome import Outcome

type Image = Source | DatasetReaderBase
type Vectors = (
    Source | geopandas.GeoDataFrame | geopandas.GeoSeries | shapely.Geometry | Sequence[shapely.Geometry] | Layer
)


def detect(
    image: Image | Iterable[Image],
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
    """Find the buildings in a raster, a folder of rasters, a URL, an open rasterio dataset, or several of these.

    The options are those of `rooftrace detect`. `progress` gets the number of finished blocks and of all blocks.
    The result is in the first raster's CRS, with the columns `confidence`, `area_m2`, `size_class` and `region`.
    Bad input raises `RooftraceError`.
    """
    options = Options(
        None if model is None else Path(model),
        region,
        device,
        outlines,
        quality,
        reading=ReadOptions(bands, crs, pixel_size),
        scheduler=scheduler,
    )
    detection = Detection(_sources(image), options, _optional(area, "area"))
    found = list(detection.features(progress))
    columns = {
        name: np.concatenate([np.empty(0, float if kind is float else object), *(part.fields[name] for part in found)])
        for name, kind in LAYER_FIELDS["buildings"].items()
    }
    shapes = [shape for part in found for shape in part.in_frame(detection.frame)]
    return geopandas.GeoDataFrame(columns, geometry=shapes, crs=detection.frame.written_crs)


def teach(
    name: str,
    image: Image | Iterable[Image],
    *,
    labels: Vectors,
    area: Vectors | None = None,
    ignore: Vectors | None = None,
    steps: int = TEACHING_STEPS,
    device: Device = "auto",
    quality: Quality = "fast",
    bands: Sequence[int] | None = None,
    crs: str | None = None,
    pixel_size: float | None = None,
    progress: Progress | None = None,
) -> Outcome:
    """Teach the current model a region, from building footprints that are complete within `area`.

    Polygons in `ignore` are learnt neither as roofs nor as ground.
    The result becomes the current model only if the outcome's `kept` is true. Printing the outcome explains it.
    """
    options = TeachingOptions(steps, device, quality)
    layers = _layer(labels, "buildings"), _optional(area, "area"), _optional(ignore, "ignore")
    require("teach", "Teaching")
    from rooftrace_training.teaching import jobs

    lesson = jobs.lesson_of(_sources(image), ReadOptions(bands, crs, pixel_size), *layers)
    return jobs.teach(name, lesson, options, progress or no_progress)


def download(what: Download, *, folder: Source | None = None, progress: Progress | None = None) -> Path:
    """Fetch the large model's pretrained encoder, once. With `folder`, it is taken from there and not from the Hub."""
    check_choice("The download", what, Download)
    if (pretrained := bundled_model(what).pretrained) is None:
        raise RooftraceError(f"The bundled model '{what}' refers to no download. Install Rooftrace again.")
    return fetch(pretrained, progress or no_progress, None if folder is None else Path(folder))


def evaluate(
    detected: Vectors,
    truth: Vectors,
    *,
    area: Vectors | None = None,
) -> Scores:
    """Score footprints against reference ones. The keys are those of `rooftrace evaluate --json`."""
    return compare(_layer(detected, "buildings"), _layer(truth, "buildings"), _optional(area, "area")).scores()


def _sources(image: Image | Iterable[Image]) -> list[Source]:
    several = isinstance(image, Iterable) and not isinstance(image, str | np.ndarray)
    return list(map(_source, image)) if several else [_source(image)]  # type: ignore[arg-type]


def _source(image: object) -> Source:
    """A dataset is opened again, since each thread needs its own."""
    if isinstance(image, str | os.PathLike):
        return image
    if isinstance(image, WarpedVRT):
        return image.tags(ns="xml:VRT")["xml:VRT"]
    if not isinstance(image, DatasetReaderBase):
        raise RooftraceError(f"The image is a {type(image).__name__}. Give a path, a URL or an open rasterio dataset.")
    if image.mode != "r" and not image.closed:
        raise RooftraceError(f"{image.name} is open for writing, so it may be incomplete. Close it first.")
    return image.name


def _optional(source: Vectors | None, role: str) -> Layer | None:
    return None if source is None else _layer(source, role)


def _layer(source: Vectors, role: str) -> Layer:
    if isinstance(source, Layer):
        return source
    if isinstance(source, str | os.PathLike):
        return read_layer(source, role)
    if isinstance(source, geopandas.GeoDataFrame | geopandas.GeoSeries):
        return Layer.cleaned(
            f"the given {role}", np.asarray(source.geometry.values), source.crs and source.crs.to_wkt()
        )
    shapes = np.array(source, object, ndmin=1)
    if shapes.ndim > 1 or not shapely.is_valid_input(shapes).all():
        raise RooftraceError(
            f"The {role} is a {type(source).__name__}. Give a path, a GeoDataFrame or shapely geometry."
        )
    return Layer.cleaned(f"the given {role}", shapes, None)
