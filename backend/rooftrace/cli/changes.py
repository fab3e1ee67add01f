"""rooftrace changes"""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from rooftrace.options import Options

from . import jobs
from .arguments import (
    AsJson,
    BandsOption,
    CrsOption,
    DeviceOption,
    ModelOption,
    Overwrite,
    PixelSize,
    QualityOption,
    RegionOption,
    VectorsOut,
    read_options,
)  # fmt: skip
from .reporting import reporter


def changes(
    before: Annotated[str, Argument(help="The earlier imagery, or a layer of buildings such as a register.")],
    after: Annotated[str, Argument(help="The later imagery or layer.")],
    output: VectorsOut,
    area: Annotated[Path | None, Option(help="Polygons. Only buildings that touch them are judged.")] = None,
    region: RegionOption = "auto",
    model: ModelOption = None,
    device: DeviceOption = "auto",
    quality: QualityOption = "fast",
    bands: BandsOption = None,
    crs: CrsOption = None,
    pixel_size: PixelSize = None,
    overwrite: Overwrite = False,
    as_json: AsJson = False,
) -> None:
    """Find the buildings that are new, gone, extended or reduced."""
    reporter.as_json = as_json
    options = Options(model, region, device, quality=quality, reading=read_options(bands, crs, pixel_size))
    with reporter.progress("Comparing") as progress:
        summary = jobs.changes(progress, before, after, output, options, area, overwrite)
    reporter.result(summary["message"], **summary)
