"""rooftrace detect"""

from pathlib import Path
from typing import Annotated

from typer import Option

from rooftrace.options import Options, Outlines

from . import jobs
from .arguments import (
    AsJson,
    BandsOption,
    CrsOption,
    DeviceOption,
    Images,
    ModelOption,
    Overwrite,
    PixelSize,
    QualityOption,
    RegionOption,
    VectorsOut,
    read_options,
)
from .reporting import reporter
from .without_pandas import load_writers_without_pandas


def detect(
    images: Images,
    output: VectorsOut,
    area: Annotated[Path | None, Option(help="Polygons. Only buildings that touch them are found.")] = None,
    region: RegionOption = "auto",
    model: ModelOption = None,
    device: DeviceOption = "auto",
    outlines: Annotated[Outlines, Option(help="Straight walls, or the line as the network sees it.")] = "squared",
    quality: QualityOption = "fast",
    roads: Annotated[bool, Option("--roads", help="Also write road centrelines.")] = False,
    surface: Annotated[str | None, Option(help="A surface model (DSM), to give each building its height.")] = None,
    terrain: Annotated[str | None, Option(help="A terrain model (DTM). Else the ground around is used.")] = None,
    bands: BandsOption = None,
    crs: CrsOption = None,
    pixel_size: PixelSize = None,
    probability: Annotated[Path | None, Option(help="Also write the building probability, as a COG.")] = None,
    preview: Annotated[Path | None, Option(help="Also write a .png or .jpg of the outlines on the imagery.")] = None,
    scheduler: Annotated[str | None, Option(help="A Dask scheduler's address, to use its workers.")] = None,
    overwrite: Overwrite = False,
    as_json: AsJson = False,
) -> None:
    """Find the buildings in imagery."""
    reporter.as_json = as_json
    if not (area or scheduler):
        load_writers_without_pandas()
    reading = read_options(bands, crs, pixel_size)
    options = Options(model, region, device, outlines, quality, roads, reading, scheduler, surface, terrain)
    with reporter.progress("Detecting") as progress:
        written = jobs.detect(progress, images, output, options, area, probability, preview, overwrite)
    lines = [f"Wrote {count:,} {layer} to {written['paths'][layer]}" for layer, count in written["counts"].items()]
    reporter.result("\n".join(lines), **written["counts"])
