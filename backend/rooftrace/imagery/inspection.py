"""Opening a raster: bands, georeference, collars and stretch are settled once, so that every window is read alike."""

import os
import re
import string
from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from urllib.parse import quote

import numpy as np
import rasterio
import shapely
from rasterio.enums import Resampling
from rasterio.io import DatasetReader

from rooftrace.errors import NoImagery, RooftraceError, Term, UnopenedImage
from rooftrace.geo.grid import Window
from rooftrace.options import ReadOptions
from rooftrace.privacy import without_secrets

from .band_files import stacked
from .bands import PREVIEW_COMMENT, choose_bands
from .collar import SPOT_M, SPOT_PX, find_collars, plain_lines
from .collar_search import CollarSearch
from .decoding import Encoding, reading
from .deliveries import CLOSED_SUFFIXES, Entry, size_of, zipped
from .fill import fit_limits
from .georeference import Georeference, locate
from .infrared import looks_infrared
from .raster import Raster
from .sampling import OVERVIEW_PX, Sampling, band_sample, sample_windows, slow_to_overlook
from .stretch import fit_stretch, to_rgb
from .vrt import vrt_members

MIN_PIXEL_SIZE_M, MAX_PIXEL_SIZE_M = 0.001, 1.25
MAX_ELONGATION, MIN_WIDTH_M = 1000, 5
MAX_ROW_PX = 500_000
"""Of a file that is stored in whole rows, several dozen of which must be in memory."""
MAX_SIDE_KM = 1500
"""Past this, one UTM zone no longer gives pixels of an even size."""
STRETCH_SAMPLES = 20_000
MAX_OVERLOOKED_PX = 60e6
"""Reading this many takes about a second."""
_WEB_ADDRESS = re.compile(r"(/vsicurl/)?https?://")
_GDAL_ADDRESS = re.compile(r"/vsi|<VRTDataset|[\w+]{2,}:")
"""A URL, a virtual file, the text of a VRT, or a part of a file such as GPKG:town.gpkg:2024."""


def open_raster(entry: Entry, options: ReadOptions) -> Raster:
    source = stacked(tuple(map(_absolute, entry.files))) if len(entry.files) > 1 else entry.files[0]
    name = "the given dataset" if entry.name.startswith("<") else without_secrets(entry.name)
    if entry.found and os.path.splitext(source)[1].lower() in CLOSED_SUFFIXES:
        raise NoImagery(f"{name} is in a format that only QGIS reads. Export it as a GeoTIFF.", "an unreadable format")
    if os.path.isfile(source):
        if not os.path.getsize(source):
            raise RooftraceError(f"{name} is empty (0 bytes). Copy or download it again.")
    elif _WEB_ADDRESS.match(source):  # As a browser would send it.
        source = quote(source, string.punctuation)
    elif not os.path.exists(source) and not _GDAL_ADDRESS.match(source):
        raise RooftraceError(f"{name} does not exist. Check the path.")
    with reading(name, UnopenedImage):
        dataset = rasterio.open(source := _absolute(source))
    with reading(name), dataset:
        _check_content(dataset, name)
        return _inspected(dataset, entry, source, name, options)


def _absolute(source: str) -> str:
    return os.path.abspath(source) if os.path.exists(source) else source


def _check_content(dataset: DatasetReader, name: str) -> None:
    if not dataset.count and len(parts := dataset.subdatasets) > 1:
        tables = ", ".join(part.rpartition(":")[2] for part in parts[:12])
        raise RooftraceError(f'{name} holds several rasters ({tables}). Name one, as in "{without_secrets(parts[0])}".')
    if not dataset.count or dataset.dtypes[0].startswith("complex"):
        raise NoImagery(f"{name} holds no plain image. Export the image you want from it as a GeoTIFF.", "no image")
    if dataset.driver in ("PNG", "JPEG") and PREVIEW_COMMENT in dataset.tags().values():
        raise NoImagery(f"{name} is a preview that Rooftrace wrote. Choose the imagery.", "a preview")
    if dataset.driver == "ENVI" and dataset.tags(ns="ENVI").get("file_compression", "0") == "0":
        # GDAL would take the missing part for black.
        wanted = dataset.count * dataset.width * dataset.height * np.dtype(dataset.dtypes[0]).itemsize
        if size_of(dataset.files[0]) < wanted + int(dataset.tags(ns="ENVI").get("header_offset", 0)):
            raise RooftraceError(f"{name} is shorter than its header says. Copy or download it again.")


def _inspected(dataset: DatasetReader, entry: Entry, source: str, name: str, options: ReadOptions) -> Raster:
    extent, centre = Window(0, 0, *dataset.shape), np.array([dataset.width, dataset.height]) / 2
    georeference = locate(dataset, name, options.crs, options.pixel_size_m)
    pixel_size_m = _checked_pixel_size_m(georeference, centre, name)
    # An archive can only be read from its start, too.
    in_rows = dataset.block_shapes[0][1] == dataset.width or bool(zipped(entry.files[0]))
    if in_rows and dataset.width > MAX_ROW_PX:
        raise RooftraceError(
            f"{name} is stored in rows of more than {MAX_ROW_PX:,} pixels. Save it as a tiled GeoTIFF."
        )

    outline = shapely.box(*extent.bounds) if (members := vrt_members(dataset)) is None else members
    shrink = max(1.0, max(dataset.shape) / OVERVIEW_PX)
    small = tuple(max(1, round(side / shrink)) for side in dataset.shape)
    windows = partial(sample_windows, dataset, small, outline)
    encoding = Encoding.of(dataset, choose_bands(dataset, name, options.bands, partial(band_sample, dataset, windows)))
    deep, samples = encoding.dtype != np.uint8, np.empty((len(encoding.bands.colour), 0))
    spots = _spots(dataset, encoding, pixel_size_m)
    fillings, search = plain_lines(*spots) + [255] * (encoding.nodata == 255), None
    if fillings and slow_to_overlook(dataset) and not in_rows and dataset.width * dataset.height > MAX_OVERLOOKED_PX:
        search = CollarSearch(extent, pixel_size_m, (0, *fillings), encoding.nodata)
    elif fillings or (deep and not slow_to_overlook(dataset)):
        overview, _ = encoding.read(dataset, extent, small, Resampling.nearest)
        encoding = replace(encoding, collars=find_collars(overview, pixel_size_m * shrink, encoding.nodata))
    if deep:
        samples = _sampled_values(dataset, encoding, search, windows())
        if (limits := fit_limits(samples)) != encoding.limits:
            samples = _sampled_values(dataset, encoding := replace(encoding, limits=limits), search, windows())
    encoding = replace(encoding, collar_search=search)
    stretch, infrared = fit_stretch(samples), None
    if not encoding.bands.certain and (values := samples if deep else spots[0][:, spots[1]]).size:
        infrared = looks_infrared(to_rgb(values[:, None], stretch)[0].T)
    return Raster(
        source, name, tuple(map(_absolute, entry.files)), dataset.files, extent, georeference,
        georeference.longitude(centre), pixel_size_m, encoding, samples, stretch, outline,
        striped=in_rows and dataset.width > 2 * OVERVIEW_PX, looks_infrared=infrared,
    )  # fmt: skip


def _checked_pixel_size_m(georeference: Georeference, centre: np.ndarray, name: str) -> float:
    sides_m = georeference.pixel_sides_m(centre)
    pixel_size_m, (width_m, length_m) = float(np.sqrt(sides_m.prod())), sorted(sides_m * centre * 2)
    if not pixel_size_m <= MAX_PIXEL_SIZE_M:
        raise NoImagery(
            f"{name} has pixels of {pixel_size_m:.3g} m, too coarse for buildings. "
            "Use imagery of 1 m or finer; 0.5 m or finer is best.",
            f"pixels of {pixel_size_m:.3g} m",
        )
    if pixel_size_m < 0.99 * MIN_PIXEL_SIZE_M:
        raise RooftraceError(
            t"{name} has pixels of {pixel_size_m:.2g} m, so its coordinates must be degrees, though its CRS says "
            t"otherwise. Give its real CRS, probably EPSG:4326, with {Term.CRS}."
        )
    if length_m > MAX_SIDE_KM * 1000:
        raise RooftraceError(f"{name} is more than {MAX_SIDE_KM} km across. Cut it into smaller parts.")
    if width_m < MIN_WIDTH_M and length_m > MAX_ELONGATION * MIN_WIDTH_M:
        raise RooftraceError(
            f"{name} is {length_m / 1000:.0f} km long and {width_m:.2g} m wide, so no building fits on it. "
            "Check its georeferencing."
        )
    return pixel_size_m


def _sampled_values(
    dataset: DatasetReader, encoding: Encoding, search: CollarSearch | None, choices: Iterable[Sampling]
) -> np.ndarray:
    """Of valid pixels, as (bands, n)."""
    for windows in choices:
        parts = (encoding.read(dataset, window, shape, Resampling.nearest) for window, shape in windows)
        samples = np.concatenate([values[:, valid] for values, valid in parts], axis=1)
        samples = samples[:, ~search.may_cover(samples)] if search else samples
        if samples.shape[1] > OVERVIEW_PX**2 / 8:
            break
    count = min(samples.shape[1], STRETCH_SAMPLES)
    return samples[:, np.random.default_rng(0).choice(samples.shape[1], count, replace=False)]


def _spots(dataset: DatasetReader, encoding: Encoding, pixel_size_m: float) -> tuple[np.ndarray, np.ndarray]:
    """The corners, the middles of the sides and the centre, which spare most rasters a reading of the whole."""
    extent, small = Window(0, 0, *dataset.shape), max(dataset.shape) <= OVERVIEW_PX / 2
    side_px = SPOT_PX if small else max(SPOT_PX, min(round(SPOT_M / pixel_size_m), min(dataset.shape) // 4))
    rows, cols = (np.linspace(0, max(0, side - side_px), 3, dtype=int).tolist() for side in dataset.shape)
    spots = [Window(row, col, row + side_px, col + side_px) & extent for row in rows for col in cols]
    if small:  # Small tiles come in thousands: one reading, not nine.
        values, valid = encoding.read(dataset, extent, dataset.shape, Resampling.nearest)
        found = [(values[:, *here], valid[here]) for here in (spot.within(extent) for spot in spots)]
    else:
        found = [encoding.read(dataset, spot, (SPOT_PX, SPOT_PX), Resampling.nearest) for spot in spots]
    return np.stack([values for values, _ in found], 1), np.stack([valid for _, valid in found])
