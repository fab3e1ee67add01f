"""One raster file, read as RGB on the working grid."""

import os
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import astuple
from functools import lru_cache, partial

import cv2
import numpy as np
import rasterio
import shapely
from rasterio.enums import ColorInterp, MaskFlags, Resampling
from rasterio.errors import NotGeoreferencedWarning, RasterioError
from rasterio.io import DatasetReader

from .bands import choose_bands
from .collar import SPOT_M, SPOT_PX, Collar, find_collars, has_plain_line, is_plain
from .errors import RooftraceError, UnopenedImage, first_line
from .georeference import locate
from .glimpses import OVERVIEW_PX, band_glimpse, glimpses, slow_to_overlook, vrt_members
from .grid import Grid, Window
from .options import ReadOptions
from .pieces import in_pieces
from .stretch import Stretch, fit_stretch, to_rgb
from .strips import Strips

MAX_PIXEL_SIZE_M = 1.25
MAX_SIDE_KM = 1500
"""Past this, one UTM zone no longer gives pixels of an even size."""
NO_DATA_GREY = 115
"""What the network sees where there is no imagery, in training and in detection."""
STRETCH_SAMPLES = 20_000
GDAL_OPTIONS = {
    "GDAL_CACHEMAX": 64 << 20,
    # By default a truncated JPEG is only a warning, and its missing part is made up.
    "GDAL_ERROR_ON_LIBJPEG_WARNING": True,
    # GDAL 3.10 never frees the JPEG tiles that it decodes at a smaller size, so a glance would load the whole file.
    "GTIFF_IMPLICIT_JPEG_OVR": False,
}
_GDAL_ADDRESS = re.compile(r"/vsi|[\w+]{2,}:")
"""A URL, a virtual file, or a part of a file such as GPKG:town.gpkg:2024."""

warnings.filterwarnings("ignore", category=NotGeoreferencedWarning, module="rasterio")


def without_secrets(text: str) -> str:
    """Leave the passwords and query strings out of the URLs and connections in a text."""
    text = re.sub(r"(?i)\bpassword=('[^']*'|\S*)|(?<=/vsicurl)\?\S*", "", text)
    return re.sub(r"(://[^\s?]*)\?[^\s'\"]*", r"\1", re.sub(r"://[^/\s]*@", "://", text))


class Raster:
    """Opening settles bands, georeference, collars and stretch once, so that every window is read alike."""

    def __init__(self, source: str, options: ReadOptions) -> None:
        self.source = os.path.abspath(source) if os.path.isfile(source) else source
        self.name = without_secrets(source)
        if os.path.isfile(source) and not os.path.getsize(source):
            raise RooftraceError(f"{self.name} is empty (0 bytes). Copy or download it again.")
        if not os.path.exists(source) and not _GDAL_ADDRESS.match(source):
            raise RooftraceError(f"{self.name} does not exist. Check the path.")
        with self._reading(UnopenedImage):
            dataset = rasterio.open(self.source)
        with self._reading(), dataset:
            self._inspect(dataset, options)

    def _inspect(self, dataset: DatasetReader, options: ReadOptions) -> None:
        if not dataset.count or dataset.dtypes[0].startswith("complex"):
            raise RooftraceError(f"{self.name} holds no plain image. Export the image you want from it as a GeoTIFF.")
        self.extent = Window(0, 0, dataset.height, dataset.width)
        self.files: list[str] = dataset.files
        self.georeference = locate(dataset, self.name, options.crs, options.pixel_size_m)
        centre = np.array([dataset.width, dataset.height]) / 2
        self.longitude = self.georeference.longitude(centre)
        sides_m = self.georeference.pixel_sides_m(centre)
        self.pixel_size_m = float(np.sqrt(sides_m.prod()))
        if not self.pixel_size_m <= MAX_PIXEL_SIZE_M:
            raise RooftraceError(
                f"{self.name} has pixels of {self.pixel_size_m:.3g} m, too coarse for buildings. "
                "Use imagery of 1 m or finer; 0.5 m or finer is best."
            )
        if (sides_m * centre * 2).max() > MAX_SIDE_KM * 1000:
            raise RooftraceError(f"{self.name} is more than {MAX_SIDE_KM} km across. Cut it into smaller parts.")

        shrink = max(1.0, max(dataset.shape) / OVERVIEW_PX)
        small = tuple(max(1, round(side / shrink)) for side in dataset.shape)
        self.bands = choose_bands(dataset, self.name, options.bands, partial(band_glimpse, dataset, small))
        first = self.bands.colour[0] - 1
        self.dtype = np.dtype(dataset.dtypes[first])
        self._nodata = dataset.nodatavals[first]
        self._masked = dataset.mask_flag_enums[first] == [MaskFlags.per_dataset]
        self._palette = None
        if dataset.colorinterp[first] == ColorInterp.palette:
            colours = dataset.colormap(first + 1)
            self._palette = np.array(
                [colours.get(index, (0, 0, 0, 0)) for index in range(max(colours) + 1)], np.uint8
            ).T
            self.dtype, self._nodata = self._palette.dtype, None  # Its colour is transparent.

        self._collars: list[Collar] = []
        if (self.dtype != np.uint8 and not slow_to_overlook(dataset)) or self._may_have_collar(dataset):
            overview, _ = self._read(dataset, self.extent, small, Resampling.nearest)
            self._collars = find_collars(overview, self.pixel_size_m * shrink, self._nodata)
        self.samples = np.empty((len(self.bands.colour), 0), self.dtype)
        if self.dtype != np.uint8:
            for windows in glimpses(dataset, small):
                parts = (self._read(dataset, window, shape, Resampling.nearest) for window, shape in windows)
                samples = np.concatenate([values[:, valid] for values, valid in parts], axis=1)
                if samples.shape[1] > OVERVIEW_PX**2 / 8:
                    break
            count = min(samples.shape[1], STRETCH_SAMPLES)
            self.samples = samples[:, np.random.default_rng(0).choice(samples.shape[1], count, replace=False)]
        self.stretch: Stretch | None = fit_stretch(self.samples)
        self._striped = dataset.block_shapes[first][1] == dataset.width > 2 * OVERVIEW_PX
        self._outline = vrt_members(dataset) or shapely.box(*self.extent.bounds)

    def footprint(self, grid: Grid) -> shapely.Geometry:
        """The raster's outline in pixels of the grid."""
        outline = shapely.segmentize(self._outline, 4096)
        return shapely.transform(
            outline, lambda at: grid.from_map(self.georeference.frame, self.georeference.to_map(at))
        )

    def read(self, grid: Grid, window: Window) -> tuple[np.ndarray, np.ndarray] | None:
        """The window's RGB picture and its mask of valid pixels, or None where it has no valid pixel."""
        # Over a block, any projection is affine to within millimetres, and OpenCV warps far faster than GDAL.
        height, width = window.shape
        corners = np.array([[0, 0], [width, 0], [0, height], [width, height]], float)
        on_map = grid.to_map(self.georeference.frame, corners + (window.left, window.top))
        in_file = self.georeference.to_pixels(on_map)
        warp = np.linalg.lstsq(np.column_stack([corners, np.ones(4)]), in_file)[0].T
        # GDAL shrinks by a whole factor, from the overviews where there are any, and the warp does the rest.
        density = np.linalg.norm(warp[:, :2], axis=1)
        step = max(1, min(int(density.min() + 0.3), *self.extent.shape))
        whole_steps = Window(0, 0, self.extent.bottom // step * step, self.extent.right // step * step)
        part = Window.around(*in_file.min(axis=0), *in_file.max(axis=0)).grown(3 * step).snapped(step) & whole_steps
        if not part:
            return None
        shrunk = Window(*(side // step for side in astuple(part)))
        with self._reading():
            if self._striped:
                planes = _strips(self, step).read(shrunk)
                values, valid = planes[:-1], planes[-1] > 0
            else:
                with rasterio.open(self.source) as dataset:
                    values, valid = self._read(dataset, part, shrunk.shape, Resampling.average)
        if not valid.any():
            return None
        picture = to_rgb(values, self.stretch)
        if not valid.all():
            cv2.copyTo(np.full(picture.shape, NO_DATA_GREY, np.uint8), (~valid).view(np.uint8), picture)

        warp[:, 2] -= part.left, part.top
        warp /= step
        warp[:, 2] += warp[:, :2].sum(axis=1) / 2 - 0.5  # OpenCV counts from pixel centres, GDAL from corners.
        sharp = cv2.INTER_LINEAR if density.min() / step > 1.25 else cv2.INTER_CUBIC
        return (
            cv2.warpAffine(picture, warp, (width, height), None, sharp | cv2.WARP_INVERSE_MAP, cv2.BORDER_REPLICATE),
            cv2.warpAffine(
                valid.view(np.uint8), warp, (width, height), None, cv2.INTER_NEAREST | cv2.WARP_INVERSE_MAP
            ).view(bool),
        )

    def strips(self, step: int) -> Strips:
        """The file, shrunk by this factor. The last plane says which pixels are valid."""
        dataset = rasterio.open(self.source)

        def decode(window: Window) -> np.ndarray:
            values, valid = self._read(dataset, window.scaled(step), window.shape, Resampling.average)
            return np.concatenate([values, valid[None]], dtype=values.dtype)

        return Strips(Window(0, 0, self.extent.bottom // step, self.extent.right // step), decode)

    @contextmanager
    def _reading(self, failure: type[RooftraceError] = RooftraceError) -> Iterator[None]:
        try:
            with rasterio.Env(**GDAL_OPTIONS):
                yield
        except RasterioError as error:
            raise failure(
                f"{self.name} cannot be read as an image ({without_secrets(first_line(error))}). "
                "If it is damaged, copy or download it again; if its format is unusual, export it as a GeoTIFF."
            ) from None

    def _may_have_collar(self, dataset: DatasetReader) -> bool:
        """Look at the corners and the middles of the sides, which spares most rasters a reading of the whole."""
        if self._nodata == 255:
            return True
        small = max(dataset.shape) <= OVERVIEW_PX / 2
        side_px = SPOT_PX if small else max(SPOT_PX, min(round(SPOT_M / self.pixel_size_m), min(dataset.shape) // 4))
        rows, cols = (np.linspace(0, max(0, side - side_px), 3, dtype=int).tolist() for side in dataset.shape)
        spots = [Window(row, col, row + side_px, col + side_px) & self.extent for row in rows for col in cols]
        if small:  # Small tiles come in thousands: one reading, not nine.
            values, valid = self._read(dataset, self.extent, dataset.shape, Resampling.nearest)
            found = [(values[:, *here], valid[here]) for here in (spot.within(self.extent) for spot in spots)]
        else:
            found = [self._read(dataset, spot, (SPOT_PX, SPOT_PX), Resampling.nearest) for spot in spots]
        return has_plain_line(np.stack([values for values, _ in found], 1), np.stack([valid for _, valid in found]))

    def _read(
        self, dataset: DatasetReader, part: Window, shape: tuple[int, ...], resampling: Resampling
    ) -> tuple[np.ndarray, np.ndarray]:
        """Part of the file at this shape: its values, (bands, height, width), and which of them are imagery."""
        values, valid = in_pieces(dataset, partial(self._decode, dataset, resampling), part, shape)
        if not valid.any():
            return values, valid
        if self._nodata == 0:
            # Specks of pure black are shadow.
            black = is_plain(values, 0).view(np.uint8)
            valid &= cv2.morphologyEx(black, cv2.MORPH_OPEN, np.ones((5, 5), np.uint8)) == 0
        elif self._nodata is not None and self._nodata != 255:  # White may be a roof: see the collars.
            valid &= ~is_plain(values, self._nodata)
        for collar in self._collars:
            rows = np.linspace(part.top, part.bottom, shape[0], endpoint=False) / dataset.height
            cols = np.linspace(part.left, part.right, shape[1], endpoint=False) / dataset.width
            valid &= ~collar.covers(values, rows, cols)
        return values, valid

    def _decode(
        self, dataset: DatasetReader, resampling: Resampling, part: Window, shape: tuple[int, ...]
    ) -> tuple[np.ndarray, np.ndarray]:
        """As `_read`, but only masks, alpha and NaN make a pixel invalid."""
        where = {"window": part.ranges, "out_shape": shape}
        valid = np.ones(shape, bool)
        if self._masked:
            valid &= dataset.read_masks(self.bands.colour[0], **where) > 0
        if self.bands.alpha:
            valid &= dataset.read(self.bands.alpha, **where) > 0
        if not valid.any():
            return np.zeros((len(self.bands.colour), *shape), self.dtype), valid
        if self._palette is not None:
            colours = np.take(self._palette, dataset.read(self.bands.colour[0], **where), axis=1, mode="clip")
            return colours[:3], valid & (colours[3] > 0)
        values = dataset.read(self.bands.colour, resampling=resampling, **where)
        return values, valid & np.isfinite(values).all(axis=0) if values.dtype.kind == "f" else valid


_strips = lru_cache(4)(Raster.strips)


def close_rasters() -> None:
    """Let go of the files that reading keeps open."""
    _strips.cache_clear()
