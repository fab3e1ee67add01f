"""rooftrace outline"""

from pathlib import Path
from typing import Annotated

from typer import Option

from rooftrace.options import Options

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
)  # fmt: skip
from .reporting import reporter


def outline(
    images: Images,
    at: Annotated[Path, Option(help="Points on roofs, or boxes around them.")],
    output: VectorsOut,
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
    """Outline the roofs that points or boxes mark."""
    reporter.as_json = as_json
    options = Options(model, region, device, quality=quality, reading=read_options(bands, crs, pixel_size))
    with reporter.progress("Outlining") as progress:
        written = jobs.outline(progress, images, at, output, options, overwrite)
    reporter.result(f"Wrote {written['buildings']:,} buildings to {output}", **written)
