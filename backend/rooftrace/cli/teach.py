"""rooftrace teach"""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from rooftrace.errors import RooftraceError
from rooftrace.options import TEACHING_STEPS, Quality, TeachingOptions

from . import jobs
from .arguments import AsJson, BandsOption, CrsOption, DeviceOption, Overwrite, PixelSize, Steps, read_options
from .reporting import reporter


def teach(
    name: Annotated[str, Argument(help="A new region, or one to improve.")],
    images: Annotated[
        list[str] | None, Argument(metavar="IMAGE...", help="With none, the other quality's lessons are given.")
    ] = None,
    labels: Annotated[Path | None, Option(help="Building footprints, in any vector format and CRS.")] = None,
    area: Annotated[Path | None, Option(help="Polygons inside which every building is labelled.")] = None,
    ignore: Annotated[Path | None, Option(help="Polygons to learn neither as roofs nor as ground.")] = None,
    quality: Annotated[Quality, Option(help="Which of the two models to teach.")] = "fast",
    verdict: Annotated[Path | None, Option(help="Also write the held-out buildings, before and after.")] = None,
    steps: Steps = TEACHING_STEPS,
    device: DeviceOption = "auto",
    bands: BandsOption = None,
    crs: CrsOption = None,
    pixel_size: PixelSize = None,
    overwrite: Overwrite = False,
    as_json: AsJson = False,
) -> None:
    """Teach the model a region. It keeps those that it knows."""
    reporter.as_json = as_json
    options, reading = TeachingOptions(steps, device, quality), read_options(bands, crs, pixel_size)
    with reporter.progress("Teaching") as progress:
        if images and labels:
            outcome = jobs.teach(
                progress, name, images, labels, options, reading, area, ignore, None, verdict, overwrite
            )
        elif images or labels or area or ignore or verdict:
            raise RooftraceError("A lesson needs both IMAGE and --labels. Give both.")
        else:
            outcome = jobs.teach_other_quality(progress, name, options)
    reporter.result(outcome["message"], **outcome)
