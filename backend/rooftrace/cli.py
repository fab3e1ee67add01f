"""The command line. Each command imports what it needs, so that `--help` comes at once."""

import logging
import re
import sys
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from .errors import RooftraceError
from .options import Device, Options, Outlines, Quality, ReadOptions
from .reporting import Reporter

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)
reporter = Reporter()

Overwrite = Annotated[bool, Option("--overwrite", help="Replace existing output, once the new one is complete.")]
AsJson = Annotated[bool, Option("--json", help="Print lines of JSON, for programs.")]
DeviceOption = Annotated[Device, Option(help="auto is an NVIDIA GPU if torch can use one, else the CPU.")]


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(version("rooftrace"))
        raise typer.Exit


@app.callback()
def _about(
    _: Annotated[bool, Option("--version", callback=_show_version, is_eager=True, help="Show the version.")] = False,
) -> None:
    """Building footprints from aerial, drone and satellite imagery."""


@app.command()
def detect(
    images: Annotated[list[str], Argument(metavar="IMAGE...", help="Rasters, folders of rasters, or URLs.")],
    output: Annotated[Path, Option("--output", "-o", help="A .gpkg, .geojson, .fgb, .shp or .parquet file.")],
    area: Annotated[Path | None, Option(help="Polygons. Only buildings that touch them are found.")] = None,
    region: Annotated[str, Option(help="Which of the model's regions to use.")] = "auto",
    model: Annotated[Path | None, Option(help="A model file, in place of the bundled one.")] = None,
    device: DeviceOption = "auto",
    outlines: Annotated[Outlines, Option(help="Straight walls, or the line as the network sees it.")] = "squared",
    quality: Annotated[Quality, Option(help="best is a little more accurate, and several times slower.")] = "fast",
    roads: Annotated[bool, Option("--roads", help="Also write road centrelines.")] = False,
    bands: Annotated[str | None, Option(help="Red, green and blue, as in 3,2,1; or one grey band.")] = None,
    crs: Annotated[str | None, Option(help="The images' CRS, if they name none or a wrong one.")] = None,
    pixel_size: Annotated[float | None, Option(help="Metres per pixel, for an image without a CRS.")] = None,
    probability: Annotated[Path | None, Option(help="Also write the building probability, as a COG.")] = None,
    preview: Annotated[Path | None, Option(help="Also write a .png or .jpg of the outlines on the imagery.")] = None,
    overwrite: Overwrite = False,
    as_json: AsJson = False,
) -> None:
    """Find the buildings in imagery."""
    reporter.as_json = as_json
    from .detection import Detection
    from .job import Destinations, write_detection
    from .vectors import read_layer

    if bands is not None and not re.fullmatch(r"\s*\d+([\s,]+\d+)*\s*", bands):
        raise RooftraceError(f"--bands is {bands!r}. Give band numbers for red, green and blue, as in 3,2,1.")
    reading = ReadOptions(None if bands is None else [int(band) for band in re.findall(r"\d+", bands)], crs, pixel_size)
    with reporter.progress("Detecting") as progress:
        options = Options(model, region, device, outlines, quality, roads, reading)
        detection = Detection(images, options, read_layer(area, "area") if area else None)
        written = write_detection(detection, Destinations(output, probability, preview, overwrite), progress)
    lines = [f"Wrote {count:,} {layer} to {written.paths[layer]}" for layer, count in written.counts.items()]
    reporter.result("\n".join(lines), **written.counts)


@app.command()
def evaluate(
    detected: Annotated[Path, Argument(help="The footprints to score.")],
    truth: Annotated[Path, Argument(help="The reference footprints.")],
    area: Annotated[Path | None, Option(help="Polygons. Both layers are cut to them.")] = None,
    as_json: AsJson = False,
) -> None:
    """Score footprints against reference ones."""
    from . import api

    scores = api.evaluate(detected, truth, area=area)
    # Only now, so that standard output holds one object and no warnings.
    reporter.as_json = as_json
    reporter.result(
        "\n".join(f"{name:12} {'-' if value is None else value}" for name, value in scores.items()), **scores
    )


@app.command()
def train(
    recipe: Annotated[Path, Argument(metavar="RECIPE.toml", help="The stage to train. It resumes if it was stopped.")],
    device: Annotated[Device, Option(help="auto is a GPU if there is one.")] = "auto",
) -> None:
    """Train a model from folders of rasters and labels."""
    if not all(map(find_spec, ("torch", "timm", "onnx", "pydantic", "segmentation_models_pytorch"))):
        raise RooftraceError(
            "Training needs torch and more. Install Rooftrace with its 'train' extra: pip install '.[train]'"
        )
    from rooftrace_training.stage import run_stage

    run_stage(recipe, device, reporter)


@app.command()
def demo(
    folder: Annotated[Path, Argument(help="Where the files go.")] = Path("rooftrace-demo"),
    overwrite: Overwrite = False,
) -> None:
    """Draw a synthetic village, detect its buildings and save a preview."""
    from .files import check_writable
    from .synthetic import draw_village

    image, truth, found, preview = (
        folder / name for name in ("village.tif", "truth.gpkg", "buildings.gpkg", "preview.png")
    )
    folder.mkdir(parents=True, exist_ok=True)
    for path in (image, truth, found, preview):
        check_writable(path, overwrite)
    village = draw_village(seed=1)
    village.save(image, truth)
    reporter.result(
        f"Drew a synthetic village of {len(village.buildings)} buildings in {image}. Real imagery is harder."
    )
    detect([str(image)], found, preview=preview, overwrite=overwrite)
    reporter.result(f"See {preview}")


def main() -> None:
    logging.getLogger("rooftrace").addHandler(reporter)
    try:
        app(prog_name="rooftrace")
    except (RooftraceError, OSError) as error:
        reporter.problem("error", str(error))
        sys.exit(1)
