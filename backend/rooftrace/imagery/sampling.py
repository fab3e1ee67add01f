"""Samples of a raster on opening it, which must not cost the reading of a large one."""

from collections.abc import Callable, Iterator

import numpy as np
import shapely
from rasterio.io import DatasetReader

from rooftrace.geo.grid import Window

OVERVIEW_PX = 1024
SPOTS, SPOT_PX = 256, 64

type Sampling = list[tuple[Window, tuple[int, ...]]]
"""Windows, and the shapes to read them at."""


def slow_to_overlook(dataset: DatasetReader) -> bool:
    return min(dataset.shape) > 4 * OVERVIEW_PX and not dataset.overviews(1)


def sample_windows(dataset: DatasetReader, small: tuple[int, ...], outline: shapely.Geometry) -> Iterator[Sampling]:
    """Ways to sample. The last is the whole file, which is slow without overviews and misses a sparse VRT's members."""
    whole = Window(0, 0, *dataset.shape)
    if outline.area < dataset.width * dataset.height / 8:
        parts = shapely.bounds(shapely.get_parts(outline))
        rng = np.random.default_rng(0)
        chosen = parts[np.sort(rng.integers(len(parts), size=SPOTS))] if len(parts) else np.zeros((1, 4))
        corners = rng.uniform(chosen[:, :2], np.maximum(chosen[:, :2], chosen[:, 2:] - SPOT_PX)).astype(int)[:, ::-1]
        yield [(Window(0, 0, SPOT_PX, SPOT_PX).shifted(*corner) & whole, (SPOT_PX,) * 2) for corner in corners.tolist()]
        return
    if slow_to_overlook(dataset):
        cells = whole.divided(*[round(SPOTS**0.5)] * 2)
        yield [(Window(0, 0, SPOT_PX, SPOT_PX).shifted(cell.top, cell.left), (SPOT_PX,) * 2) for cell in cells]
    yield [(whole, small)]


def band_sample(dataset: DatasetReader, choices: Callable[[], Iterator[Sampling]], band: int) -> np.ndarray:
    for windows in choices():
        values = np.vstack([dataset.read(band, window=window.ranges, out_shape=shape) for window, shape in windows])
        if np.mean(values != 0) > 1 / 8:
            break
    return values
