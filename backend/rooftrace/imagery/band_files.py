"""A file for each band, read as one raster."""

import re
from collections.abc import Iterator
from html import escape

import rasterio
from rasterio.dtypes import dtype_rev, typename_fwd

from .decoding import reading
from .deliveries import Entry, band_groups, band_name, shown_name
from .georeference import declared_crs


def with_bands_joined(entries: list[Entry]) -> Iterator[Entry]:
    for group in band_groups(entries):
        files = [entry.files[0] for entry in group]
        # Sheets that are called B1, B2 and B3 lie in different places.
        if len(files) >= 3 and (first := _layout(files[0])) and all(_layout(file) == first for file in files[1:]):
            yield Entry(tuple(sorted(files, key=_number)), all(entry.found for entry in group))
        else:
            yield from group


def _number(file: str) -> int:
    return int(re.sub(r"\D", "", band_name(file)) or 0)


def _layout(file: str) -> object:
    """None unless it has one band, and perhaps a second for transparency."""
    with reading(shown_name(file)), rasterio.open(file) as dataset:
        return (dataset.shape, dataset.transform, dataset.dtypes[0]) if dataset.count <= 2 else None


def stacked(files: tuple[str, ...]) -> str:
    """The text of a VRT, which GDAL opens as it would a file."""
    bands = []
    for number, file in enumerate(files, 1):
        with reading(shown_name(file)), rasterio.open(file) as dataset:
            nodata = "" if dataset.nodata is None else f"<NoDataValue>{dataset.nodata!r}</NoDataValue>"
            bands.append(
                f'<VRTRasterBand dataType="{typename_fwd[dtype_rev[dataset.dtypes[0]]]}" band="{number}">'
                f"<Description>{band_name(file)}</Description>{nodata}<SimpleSource><SourceFilename>{escape(file)}"
                "</SourceFilename><SourceBand>1</SourceBand></SimpleSource></VRTRasterBand>"
            )
            size = f'rasterXSize="{dataset.width}" rasterYSize="{dataset.height}"'
            crs = f"<SRS>{escape(wkt)}</SRS>" if (wkt := declared_crs(dataset, shown_name(file))) else ""
            transform = f"<GeoTransform>{','.join(map(repr, dataset.transform.to_gdal()))}</GeoTransform>"
    return f"<VRTDataset {size}>{crs}{transform}{''.join(bands)}</VRTDataset>"
