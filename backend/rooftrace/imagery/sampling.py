"""Samples of a raster on opening it, which must not cost the reading of a large one."""

import re
from collections.abc import Iterator

import numpy as np
import shapely
from rasterio.io import DatasetReader

from rooftrace.geo.grid import Window

OVERVIEW_PX = 1024


def slow_to_overlook(dataset: DatasetReader) -> bool:
    return min(dataset.shape) > 4 * OVERVIEW_PX and not dataset.overviews(1)


def sample_windows(dataset: DatasetReader, small: tuple[int, ...]) -> Iterator[list[tuple[Window, tuple[int, ...]]]]:
    """Choices of windows and shapes to sample by. The last is the whole file, which is slow without overviews."""
    whole = Window(0, 0, *dataset.shape)
    if slow_to_overlook(dataset):
        corners = ((cell.top, cell.left) for cell in whole.divided(16, 16))
        yield [(Window(0, 0, 64, 64).shifted(*corner), (64, 64)) for corner in corners]
    yield [(whole, small)]


def band_sample(dataset: DatasetReader, small: tuple[int, ...], band: int) -> np.ndarray:
    for windows in sample_windows(dataset, small):
        values = np.vstack([dataset.read(band, window=window.ranges, out_shape=shape) for window, shape in windows])
        if np.mean(values != 0) > 1 / 8:
            break
    return values


def vrt_members(dataset: DatasetReader) -> shapely.Geometry | None:
    """Where a VRT has files. A mosaic of scattered villages is nearly all empty, and its blocks need no visit."""
    if dataset.driver != "VRT":
        return None
    # GDAL writes this XML itself, always in one way.
    text = dataset.tags(ns="xml:VRT").get("xml:VRT", "")
    places = re.findall(r'<DstRect xOff="(.*?)" yOff="(.*?)" xSize="(.*?)" ySize="(.*?)"', text)
    if not places or len(places) != len(re.findall(r"</\w+Source>", text)):
        return None
    x, y, width, height = np.array(places, float).T
    boxes = shapely.box(np.floor(x), np.floor(y), np.ceil(x + width), np.ceil(y + height))
    return shapely.clip_by_rect(shapely.union_all(boxes), 0, 0, dataset.width, dataset.height)
