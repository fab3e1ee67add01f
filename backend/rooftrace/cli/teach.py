"""rooftrace teach"""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from rooftrace.options import TEACHING_STEPS, Quality, TeachingOptions

from . import jobs
from .arguments import AsJson, BandsOption, CrsOption, DeviceOption, Images, PixelSize, Steps, read_options
from .reporting import reporter


def teach(
    name: Annotated[str, Argument(help="A new region, or one to improve.")],
    images: Images,
    labels: Annotated[Path, Option(help="Building footprints, in any vector format and CRS.")],
    area: Annotated[Path | None, Option(help="Polygons inside which every building is labelled.")] = None,
    ignore: Annotated[Path | None, Option(help="Polygons to learn neither as roofs nor as ground.")] = None,
    quality: Annotated[Quality, Option(help="Which of the two models to teach.")] = "fast",
    steps: Steps = TEACHING_STEPS,
    device: DeviceOption = "auto",
    bands: BandsOption = None,
    crs: CrsOption = None,
    pixel_size: PixelSize = None,
    as_json: AsJson = False,
) -> None:
    """Teach the model a region. It keeps those that it knows."""
    reporter.as_json = as_json
    options, reading = TeachingOptions(steps, device, quality), read_options(bands, crs, pixel_size)
    with reporter.progress("Teaching") as progress:
        outcome = jobs.teach(progress, name, images, labels, options, reading, area, ignore)
    reporter.result(outcome["message"], **outcome)
