"""Opening a raster: bands, georeference, collars and stretch are settled once, so that every window is read alike."""

import os
import re
import string
from dataclasses import replace
from functools import partial
from urllib.parse import quote

import numpy as np
import rasterio
import shapely
from rasterio.enums import Resampling
from rasterio.io import DatasetReader

from rooftrace.errors import RooftraceError, UnopenedImage
from rooftrace.geo.grid import Window
from rooftrace.options import ReadOptions
from rooftrace.privacy import without_secrets

from .bands import choose_bands
from .collar import SPOT_M, SPOT_PX, find_collars, has_plain_line
from .decoding import Encoding, reading
from .georeference import Georeference, locate
from .raster import Raster
from .sampling import OVERVIEW_PX, band_sample, sample_windows, slow_to_overlook, vrt_members
from .stretch import fit_stretch

MAX_PIXEL_SIZE_M = 1.25
MAX_SIDE_KM = 1500
"""Past this, one UTM zone no longer gives pixels of an even size."""
STRETCH_SAMPLES = 20_000
_WEB_ADDRESS = re.compile(r"(/vsicurl/)?https?://")
_GDAL_ADDRESS = re.compile(r"/vsi|[\w+]{2,}:")
"""A URL, a virtual file, or a part of a file such as GPKG:town.gpkg:2024."""


def open_raster(source: str, options: ReadOptions) -> Raster:
    name = without_secrets(source)
    if os.path.isfile(source):
        if not os.path.getsize(source):
            raise RooftraceError(f"{name} is empty (0 bytes). Copy or download it again.")
        source = os.path.abspath(source)
    elif _WEB_ADDRESS.match(source):  # As a browser would send it.
        source = quote(source, string.punctuation)
    elif not os.path.exists(source) and not _GDAL_ADDRESS.match(source):
        raise RooftraceError(f"{name} does not exist. Check the path.")
    with reading(name, UnopenedImage):
        dataset = rasterio.open(source)
    with reading(name), dataset:
        return _inspected(dataset, source, name, options)


def _inspected(dataset: DatasetReader, source: str, name: str, options: ReadOptions) -> Raster:
    if not dataset.count or dataset.dtypes[0].startswith("complex"):
        raise RooftraceError(f"{name} holds no plain image. Export the image you want from it as a GeoTIFF.")
    extent, centre = Window(0, 0, *dataset.shape), np.array([dataset.width, dataset.height]) / 2
    georeference = locate(dataset, name, options.crs, options.pixel_size_m)
    pixel_size_m = _checked_pixel_size_m(georeference, centre, name)

    shrink = max(1.0, max(dataset.shape) / OVERVIEW_PX)
    small = tuple(max(1, round(side / shrink)) for side in dataset.shape)
    encoding = Encoding.of(dataset, choose_bands(dataset, name, options.bands, partial(band_sample, dataset, small)))
    deep = encoding.dtype != np.uint8
    if (deep and not slow_to_overlook(dataset)) or _may_have_collar(dataset, encoding, pixel_size_m):
        overview, _ = encoding.read(dataset, extent, small, Resampling.nearest)
        encoding = replace(encoding, collars=find_collars(overview, pixel_size_m * shrink, encoding.nodata))
    samples = _sampled_values(dataset, encoding, small) if deep else np.empty((len(encoding.bands.colour), 0))
    return Raster(
        source, name, dataset.files, extent, georeference, georeference.longitude(centre), pixel_size_m, encoding,
        samples, fit_stretch(samples), outline=vrt_members(dataset) or shapely.box(*extent.bounds),
        striped=dataset.block_shapes[encoding.bands.colour[0] - 1][1] == dataset.width > 2 * OVERVIEW_PX,
    )  # fmt: skip


def _checked_pixel_size_m(georeference: Georeference, centre: np.ndarray, name: str) -> float:
    sides_m = georeference.pixel_sides_m(centre)
    pixel_size_m = float(np.sqrt(sides_m.prod()))
    if not pixel_size_m <= MAX_PIXEL_SIZE_M:
        raise RooftraceError(
            f"{name} has pixels of {pixel_size_m:.3g} m, too coarse for buildings. "
            "Use imagery of 1 m or finer; 0.5 m or finer is best."
        )
    if (sides_m * centre * 2).max() > MAX_SIDE_KM * 1000:
        raise RooftraceError(f"{name} is more than {MAX_SIDE_KM} km across. Cut it into smaller parts.")
    return pixel_size_m


def _sampled_values(dataset: DatasetReader, encoding: Encoding, small: tuple[int, ...]) -> np.ndarray:
    """Of valid pixels, as (bands, n)."""
    for windows in sample_windows(dataset, small):
        parts = (encoding.read(dataset, window, shape, Resampling.nearest) for window, shape in windows)
        samples = np.concatenate([values[:, valid] for values, valid in parts], axis=1)
        if samples.shape[1] > OVERVIEW_PX**2 / 8:
            break
    count = min(samples.shape[1], STRETCH_SAMPLES)
    return samples[:, np.random.default_rng(0).choice(samples.shape[1], count, replace=False)]


def _may_have_collar(dataset: DatasetReader, encoding: Encoding, pixel_size_m: float) -> bool:
    """Look at the corners and the middles of the sides, which spares most rasters a reading of the whole."""
    if encoding.nodata == 255:
        return True
    extent, small = Window(0, 0, *dataset.shape), max(dataset.shape) <= OVERVIEW_PX / 2
    side_px = SPOT_PX if small else max(SPOT_PX, min(round(SPOT_M / pixel_size_m), min(dataset.shape) // 4))
    rows, cols = (np.linspace(0, max(0, side - side_px), 3, dtype=int).tolist() for side in dataset.shape)
    spots = [Window(row, col, row + side_px, col + side_px) & extent for row in rows for col in cols]
    if small:  # Small tiles come in thousands: one reading, not nine.
        values, valid = encoding.read(dataset, extent, dataset.shape, Resampling.nearest)
        found = [(values[:, *here], valid[here]) for here in (spot.within(extent) for spot in spots)]
    else:
        found = [encoding.read(dataset, spot, (SPOT_PX, SPOT_PX), Resampling.nearest) for spot in spots]
    return has_plain_line(np.stack([values for values, _ in found], 1), np.stack([valid for _, valid in found]))
