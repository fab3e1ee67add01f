"""The command line. Each command imports what it needs, so that `--help` comes at once."""

import gc
import logging
import re
import sys
from dataclasses import asdict, replace
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from .errors import RooftraceError, UnopenedImage
from .extras import require
from .options import TEACHING_STEPS, Device, Options, Outlines, Quality, ReadOptions
from .reporting import Reporter

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)
regions_app = typer.Typer(rich_markup_mode=None)
app.add_typer(regions_app, name="regions")
reporter = Reporter()

Overwrite = Annotated[bool, Option("--overwrite", help="Replace existing output, once the new one is complete.")]
AsJson = Annotated[bool, Option("--json", help="Print lines of JSON, for programs.")]
DeviceOption = Annotated[Device, Option(help="auto is an NVIDIA GPU if torch can use one, else the CPU.")]
Images = Annotated[list[str], Argument(metavar="IMAGE...", help="Rasters, folders of rasters, or URLs.")]
BandsOption = Annotated[str | None, Option(help="Red, green and blue, as in 3,2,1; or one grey band.")]
CrsOption = Annotated[str | None, Option(help="The images' CRS, if they name none or a wrong one.")]
PixelSize = Annotated[float | None, Option(help="Metres per pixel, for an image without a CRS.")]
Steps = Annotated[int, Option(help="Fewer are quicker, and teach less.")]


def _reading(bands: str | None, crs: str | None, pixel_size: float | None) -> ReadOptions:
    if bands is not None and not re.fullmatch(r"\s*\d+([\s,]+\d+)*\s*", bands):
        raise RooftraceError(f"--bands is {bands!r}. Give band numbers for red, green and blue, as in 3,2,1.")
    return ReadOptions(None if bands is None else [int(band) for band in re.findall(r"\d+", bands)], crs, pixel_size)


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
    images: Images,
    output: Annotated[Path, Option("--output", "-o", help="A .gpkg, .geojson, .fgb, .shp or .parquet file.")],
    area: Annotated[Path | None, Option(help="Polygons. Only buildings that touch them are found.")] = None,
    region: Annotated[str, Option(help="One of the model's regions. auto goes by the imagery's look.")] = "auto",
    model: Annotated[Path | None, Option(help="A model file, in place of the current one.")] = None,
    device: DeviceOption = "auto",
    outlines: Annotated[Outlines, Option(help="Straight walls, or the line as the network sees it.")] = "squared",
    quality: Annotated[Quality, Option(help="best is a little more accurate, and several times slower.")] = "fast",
    roads: Annotated[bool, Option("--roads", help="Also write road centrelines.")] = False,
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
    from .detection import Detection
    from .job import Destinations, write_detection
    from .vectors import read_layer

    with reporter.progress("Detecting") as progress:
        options = Options(model, region, device, outlines, quality, roads, _reading(bands, crs, pixel_size), scheduler)
        detection = Detection(images, options, read_layer(area, "area") if area else None)
        written = write_detection(detection, Destinations(output, probability, preview, overwrite), progress)
    lines = [f"Wrote {count:,} {layer} to {written.paths[layer]}" for layer, count in written.counts.items()]
    reporter.result("\n".join(lines), **written.counts)


@app.command()
def teach(
    name: Annotated[str, Argument(help="A new region, or one to improve.")],
    images: Images,
    labels: Annotated[Path, Option(help="Building footprints, in any vector format and CRS.")],
    area: Annotated[Path | None, Option(help="Polygons inside which every building is labelled.")] = None,
    ignore: Annotated[Path | None, Option(help="Polygons to learn neither as roofs nor as ground.")] = None,
    labels_name: Annotated[str | None, Option(hidden=True)] = None,
    steps: Steps = TEACHING_STEPS,
    device: DeviceOption = "auto",
    bands: BandsOption = None,
    crs: CrsOption = None,
    pixel_size: PixelSize = None,
    as_json: AsJson = False,
) -> None:
    """Teach the model a region. It keeps those that it knows."""
    reporter.as_json = as_json
    from . import api
    from .vectors import read_layer

    reading, layer = _reading(bands, crs, pixel_size), read_layer(labels)
    layer = replace(layer, name=labels_name or layer.name)  # QGIS hands over a temporary copy.
    with reporter.progress("Teaching") as progress:
        outcome = api.teach(
            name, images, labels=layer, area=area, ignore=ignore, steps=steps, device=device,
            bands=reading.bands, crs=crs, pixel_size=pixel_size, progress=progress,
        )  # fmt: skip
    reporter.result(str(outcome), **asdict(outcome), message=str(outcome))


@regions_app.callback(invoke_without_command=True)
def _regions(context: typer.Context, as_json: AsJson = False) -> None:
    """List, rename, remove and share the regions that were taught."""
    reporter.as_json = as_json
    if context.invoked_subcommand is None:
        list_regions()


@regions_app.command("list")
def list_regions(as_json: AsJson = False) -> None:
    """Show the current model's regions, and what they were taught on."""
    reporter.as_json |= as_json
    from . import regions

    about, lines = regions.describe(), []
    for region in about["regions"]:
        lines.append(region["name"])
        for lesson in region["lessons"]:
            first, *more = lesson["images"]
            lines.append(f"  {lesson['labels']} on {first}" + (f" and {len(more)} more" if more else ""))
    if about["other_base"]:
        lines.append(
            "\nThis model does not stem from the bundled one. `rooftrace regions reteach` moves your regions to it."
        )
    reporter.result("\n".join(lines), **about)


@regions_app.command()
def rename(old: str, new: str) -> None:
    """Give a region another name."""
    from . import regions

    regions.rename(old, new)
    list_regions()


@regions_app.command()
def remove(name: str) -> None:
    """Take a region out of the model."""
    from . import regions

    regions.remove(name)
    list_regions()


@regions_app.command()
def undo() -> None:
    """Take back the last teaching, or any other change."""
    from . import regions

    regions.undo()
    list_regions()


@regions_app.command("export")
def export_model(file: Path, overwrite: Overwrite = False) -> None:
    """Write the current model as one file, without imagery, labels or paths."""
    from . import regions

    regions.export_model(file, overwrite)
    reporter.result(f"Wrote {file}", message=f"Wrote {file}")


@regions_app.command("import")
def import_model(
    file: Path, replacing: Annotated[bool, Option("--replace", help="Even if you have taught regions.")] = False
) -> None:
    """Make a model file the current model."""
    from . import regions

    regions.import_model(file, replacing)
    list_regions()


@regions_app.command()
def reteach(steps: Steps = TEACHING_STEPS, device: DeviceOption = "auto") -> None:
    """Teach every region again, on the bundled model of this release."""
    require("teach", "Teaching")
    from rooftrace_training import school

    with reporter.progress("Teaching") as progress:
        outcomes = school.reteach(steps, device, progress)
    lines = [
        f"{each.region}: F1 {each.f1_before:.2f} to {each.f1_after:.2f}" + ("" if each.kept else ", so left as it was")
        for each in outcomes
    ]
    reporter.result("\n".join(lines), message="\n".join(lines))


@app.command()
def evaluate(
    detected: Annotated[Path, Argument(help="The footprints to score.")],
    truth: Annotated[Path, Argument(help="The reference footprints.")],
    area: Annotated[Path | None, Option(help="Polygons. Both layers are cut to them.")] = None,
    output: Annotated[
        Path | None, Option("--output", "-o", help="Write the matched, new and missing buildings.")
    ] = None,
    overwrite: Overwrite = False,
    as_json: AsJson = False,
) -> None:
    """Score footprints against reference ones."""
    # Standard output is to hold one object, so warnings stay on standard error.
    reporter.as_json, reporter.json_warnings = as_json, False
    from .evaluation import compare
    from .vectors import read_layer

    comparison = compare(read_layer(detected), read_layer(truth), read_layer(area, "area") if area else None)
    if output:
        from .job import write_comparison

        write_comparison(comparison, output, overwrite)
    scores = comparison.scores()
    reporter.result(
        "\n".join(f"{name:12} {'-' if value is None else value}" for name, value in scores.items()), **scores
    )


@app.command()
def status(as_json: AsJson = False) -> None:
    """Show the device, the model and the packages in use, for a bug report."""
    reporter.as_json = as_json
    from importlib.metadata import distributions

    from . import regions
    from .runtime import auto_device

    about = regions.describe() | {"device": auto_device()}
    packages = " ".join(sorted({f"{package.name}=={package.version}" for package in distributions()}))
    reporter.result(f"Device: {about['device']}\nModel: {about['model']}\n{packages}", **about, packages=packages)


@app.command()
def train(
    recipe: Annotated[Path, Argument(metavar="RECIPE.toml", help="The stage to train. It resumes if it was stopped.")],
    device: Annotated[Device, Option(help="auto is a GPU if there is one.")] = "auto",
) -> None:
    """Train a model from folders of rasters and labels."""
    require("train", "Training")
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


@app.command(hidden=True)
def serve() -> None:
    from . import serving

    serving.serve(_run)


def _run(arguments: list[str]) -> int:
    reporter.start()
    try:
        app(arguments, prog_name="rooftrace")
    except (RooftraceError, OSError) as error:
        reporter.problem("error", str(error), **({"unopened": True} if isinstance(error, UnopenedImage) else {}))
        return 1
    except SystemExit as end:
        return int(end.code or 0)
    return 0


def main() -> None:
    logging.getLogger("rooftrace").addHandler(reporter)
    # Searching the libraries' many lasting objects for cycles is a good part of starting and of ending.
    gc.set_threshold(50_000)
    code = _run(sys.argv[1:])
    gc.freeze()
    sys.exit(code)
