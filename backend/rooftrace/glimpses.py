"""Quick looks at a raster on opening it, which must not cost the reading of a large one."""

from collections.abc import Iterator
from xml.etree import ElementTree

import numpy as np
import shapely
from rasterio.io import DatasetReader

from .grid import Window

OVERVIEW_PX = 1024


def slow_to_overlook(dataset: DatasetReader) -> bool:
    return min(dataset.shape) > 4 * OVERVIEW_PX and not dataset.overviews(1)


def glimpses(dataset: DatasetReader, small: tuple[int, ...]) -> Iterator[list[tuple[Window, tuple[int, ...]]]]:
    """Choices of windows and shapes to sample by. The last is the whole file, which is slow without overviews."""
    whole = Window(0, 0, *dataset.shape)
    if slow_to_overlook(dataset):
        corners = ((cell.top, cell.left) for cell in whole.divided(16, 16))
        yield [(Window(0, 0, 64, 64).shifted(*corner), (64, 64)) for corner in corners]
    yield [(whole, small)]


def band_glimpse(dataset: DatasetReader, small: tuple[int, ...], band: int) -> np.ndarray:
    for windows in glimpses(dataset, small):
        values = np.vstack([dataset.read(band, window=window.ranges, out_shape=shape) for window, shape in windows])
        if np.mean(values != 0) > 1 / 8:
            break
    return values


def vrt_members(dataset: DatasetReader) -> shapely.Geometry | None:
    """Where a VRT has files. A mosaic of scattered villages is nearly all empty, and its blocks need no visit."""
    if dataset.driver != "VRT":
        return None
    tree = ElementTree.fromstring(dataset.tags(ns="xml:VRT").get("xml:VRT", "<none/>"))  # nosec B314: GDAL wrote it.
    places = [source.find("DstRect") for source in tree.iterfind("VRTRasterBand/*") if source.tag.endswith("Source")]
    if not places or None in places:
        return None
    x, y, width, height = np.array(
        [
            [float(place.attrib[key]) for key in ("xOff", "yOff", "xSize", "ySize")]
            for place in places
            if place is not None
        ]
    ).T
    boxes = shapely.box(np.floor(x), np.floor(y), np.ceil(x + width), np.ceil(y + height))
    return shapely.clip_by_rect(shapely.union_all(boxes), 0, 0, dataset.width, dataset.height)
