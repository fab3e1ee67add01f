"""The Python interface."""

__lazy_modules__ = [
    "geopandas", "rooftrace.analysis.scores", "rooftrace.pipeline.comparing", "rooftrace.pipeline.detection",
    "rooftrace.pipeline.exporting", "rooftrace.pipeline.outlining",
]  # fmt: skip

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import geopandas
import numpy as np
import pyarrow as pa

from .analysis.scores import Scores, compare
from .errors import RooftraceError
from .extras import require
from .files import Claims
from .inputs import Images, Vectors, as_layer, as_register, files_of, imagery_or_register, optional_layer, sources_of
from .model.downloads import fetch
from .model.model_set import bundled_model
from .model.segment_anything import SAM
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
from .output.features import Records
from .pipeline.comparing import Comparing
from .pipeline.detection import Detection
from .pipeline.exporting import export as export_layer
from .pipeline.outcome import Outcome
from .pipeline.outlining import Outlining


def detect(
    image: Images,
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
    surface: Source | None = None,
    terrain: Source | None = None,
    progress: Progress | None = None,
) -> geopandas.GeoDataFrame:
    """Find the buildings in a raster, a folder of rasters, a URL, an open rasterio dataset, or several of these.

    The options are those of `rooftrace detect`. `progress` gets the number of finished blocks and of all blocks.
    The result is in the first raster's CRS, with the fields of the layer `buildings` as its columns.
    Bad input raises `RooftraceError`.
    """
    models = (None if source is None else os.fspath(source) for source in (surface, terrain))
    reading = ReadOptions(bands, crs, pixel_size)
    options = Options(_path(model), region, device, outlines, quality, False, reading, scheduler, *models)
    detection = Detection(sources_of(image), options, optional_layer(area, "area"))
    schema = detection.layers["buildings"]
    parts = [part.records(detection.frame, schema) for part in detection.features(progress)]
    shapes = np.concatenate([np.empty(0, object), *(part.shapes for part in parts)])
    table = pa.concat_tables([schema.empty_table(), *(part.table for part in parts)])
    return _frame(Records("buildings", detection.frame, shapes, table))


def outline(
    image: Images,
    at: Vectors,
    *,
    region: str = "auto",
    model: Source | None = None,
    device: Device = "auto",
    quality: Quality = "fast",
    bands: Sequence[int] | None = None,
    crs: str | None = None,
    pixel_size: float | None = None,
    progress: Progress | None = None,
) -> geopandas.GeoDataFrame:
    """A footprint for each row of `at` that is a point on a roof or a box around one, with that row's fields."""
    options = Options(_path(model), region, device, quality=quality, reading=ReadOptions(bands, crs, pixel_size))
    return _frame(Outlining(sources_of(image), options).of_layer(as_register(at, "marks"), progress or no_progress))


def changes(
    before: Images | Vectors,
    after: Images | Vectors,
    *,
    area: Vectors | None = None,
    region: str = "auto",
    model: Source | None = None,
    device: Device = "auto",
    quality: Quality = "fast",
    bands: Sequence[int] | None = None,
    crs: str | None = None,
    pixel_size: float | None = None,
    progress: Progress | None = None,
) -> geopandas.GeoDataFrame:
    """What became of each building. Each side is imagery or a layer. The result's `attrs` hold the summary."""
    options = Options(_path(model), region, device, quality=quality, reading=ReadOptions(bands, crs, pixel_size))
    comparing = Comparing(
        imagery_or_register(before), imagery_or_register(after), options, optional_layer(area, "area")
    )
    records, summary = comparing.run(progress or no_progress)
    (table := _frame(records)).attrs = summary.facts()
    return table


def export(
    buildings: Vectors, output: Source, *, known: Vectors | None = None, overwrite: bool = False
) -> dict[str, Any]:
    """Write the buildings, less those that overlap a `known` one. The keys are those of `rooftrace export --json`."""
    register, mapped = as_register(buildings).with_footprints(), optional_layer(known, "buildings")
    claims = Claims(overwrite, lambda: files_of([register.layer, mapped]))
    return export_layer(register, Path(output), claims, mapped).facts()


def teach(
    name: str,
    image: Images | None = None,
    *,
    labels: Vectors | None = None,
    area: Vectors | None = None,
    ignore: Vectors | None = None,
    verdict: Source | None = None,
    overwrite: bool = False,
    steps: int = TEACHING_STEPS,
    device: Device = "auto",
    quality: Quality = "fast",
    bands: Sequence[int] | None = None,
    crs: str | None = None,
    pixel_size: float | None = None,
    progress: Progress | None = None,
) -> Outcome:
    """Teach the current model a region, from building footprints that are complete within `area`.

    Polygons in `ignore` are learnt neither as roofs nor as ground. With no image and no labels, the model of this
    `quality` gets the lessons that the region has had for the other.
    The result becomes the current model only if the outcome's `kept` is true. Printing the outcome explains it.
    """
    options = TeachingOptions(steps, device, quality)
    require("teach", "Teaching")
    from rooftrace_training.teaching import jobs

    if all(each is None for each in (image, labels, area, ignore, verdict)):
        return jobs.teach_other_quality(name, options, progress or no_progress)
    if image is None or labels is None:
        raise RooftraceError("A lesson needs both an image and labels. Give both.")
    layers = as_layer(labels), optional_layer(area, "area"), optional_layer(ignore, "ignore")
    lesson = jobs.lesson_of(sources_of(image), ReadOptions(bands, crs, pixel_size), *layers)
    claims = Claims(overwrite, lambda: files_of(layers))
    return jobs.teach(name, lesson, options, progress or no_progress, _path(verdict), claims)


def download(what: Download, *, folder: Source | None = None, progress: Progress | None = None) -> Path:
    """Fetch what `best` or clicks need, once. With `folder`, it is taken from there and not from the Hub."""
    check_choice("The download", what, Download)
    if (pretrained := SAM if what == "clicks" else bundled_model(what).pretrained) is None:
        raise RooftraceError(f"The bundled model '{what}' refers to no download. Install Rooftrace again.")
    return fetch(pretrained, progress or no_progress, _path(folder))


def evaluate(
    detected: Vectors,
    truth: Vectors,
    *,
    area: Vectors | None = None,
) -> Scores:
    """Score footprints against reference ones. The keys are those of `rooftrace evaluate --json`."""
    return compare(as_layer(detected), as_layer(truth), optional_layer(area, "area")).scores()


def _path(source: Source | None) -> Path | None:
    return None if source is None else Path(source)


def _frame(records: Records) -> geopandas.GeoDataFrame:
    """Whole numbers stay whole beside empty cells."""
    table = records.table.to_pandas(integer_object_nulls=True)
    return geopandas.GeoDataFrame(table, geometry=records.shapes, crs=records.frame.written_crs)
