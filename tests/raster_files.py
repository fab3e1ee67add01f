"""Writes rasters for tests."""

from xml.sax.saxutils import escape

import numpy as np
import rasterio

from rooftrace.imagery.synthetic import CRS, TRANSFORM


def write(path, bands, transform=TRANSFORM, crs=CRS, colours=None, driver="GTiff", **options):
    """`bands` is (bands, height, width). `colours` tags them, by the names of rasterio's ColorInterp."""
    count, height, width = bands.shape
    with rasterio.open(path, "w", driver, width, height, count, crs, transform, bands.dtype, **options) as file:
        if colours:
            file.colorinterp = [rasterio.enums.ColorInterp[name] for name in colours.split()]
        file.write(bands)
    return path


def pixels(path):
    with rasterio.open(path) as file:
        return file.read()


def plain(value, size_px=256, count=3, dtype=np.uint8):
    return np.full((count, size_px, size_px), value, dtype)


def vrt(source, size_px, enlargement):
    """A virtual raster that shows a square RGB file over a larger area."""
    side = size_px * enlargement
    bands = "".join(
        f'<VRTRasterBand dataType="Byte" band="{band}"><SimpleSource><SourceFilename>{escape(str(source))}'
        f'</SourceFilename><SourceBand>{band}</SourceBand><SrcRect xOff="0" yOff="0" xSize="{size_px}" '
        f'ySize="{size_px}"/><DstRect xOff="0" yOff="0" xSize="{side}" ySize="{side}"/></SimpleSource></VRTRasterBand>'
        for band in (1, 2, 3)
    )
    place = f"<SRS>{CRS}</SRS><GeoTransform>{','.join(map(str, TRANSFORM.to_gdal()))}</GeoTransform>"
    return f'<VRTDataset rasterXSize="{side}" rasterYSize="{side}">{place}{bands}</VRTDataset>'
