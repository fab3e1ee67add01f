"""Arguments and options that several commands take."""

import re
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from rooftrace.errors import RooftraceError
from rooftrace.options import Device, Quality, ReadOptions

Overwrite = Annotated[bool, Option("--overwrite", help="Replace existing output, once the new one is complete.")]
AsJson = Annotated[bool, Option("--json", help="Print lines of JSON, for programs.")]
DeviceOption = Annotated[Device, Option(help="auto is an NVIDIA GPU if torch can use one, else the CPU.")]
Images = Annotated[list[str], Argument(metavar="IMAGE...", help="Rasters, folders of rasters, or URLs.")]
BandsOption = Annotated[str | None, Option(help="Red, green and blue, as in 3,2,1; or one grey band.")]
CrsOption = Annotated[str | None, Option(help="The images' CRS, if they name none or a wrong one.")]
PixelSize = Annotated[float | None, Option(help="Metres per pixel, for an image without a CRS.")]
VectorsOut = Annotated[
    Path, Option("--output", "-o", help="A .gpkg, .geojson, .fgb, .shp, .parquet, .csv or .xlsx file.")
]
RegionOption = Annotated[str, Option(help="One of the model's regions. auto goes by the imagery's look.")]
ModelOption = Annotated[Path | None, Option(help="A model file, in place of the current one.")]
QualityOption = Annotated[Quality, Option(help="best finds more, is far slower, and needs a download.")]
Steps = Annotated[int, Option(help="Fewer are quicker, and teach less.")]


def read_options(bands: str | None, crs: str | None, pixel_size: float | None) -> ReadOptions:
    if bands is not None and not re.fullmatch(r"\s*\d+([\s,]+\d+)*\s*", bands):
        raise RooftraceError(f"--bands is {bands!r}. Give band numbers for red, green and blue, as in 3,2,1.")
    return ReadOptions(None if bands is None else [int(band) for band in re.findall(r"\d+", bands)], crs, pixel_size)
