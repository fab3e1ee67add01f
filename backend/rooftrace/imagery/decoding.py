"""From a part of an open file to its values, and to which of them are imagery."""

import os
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial

import cv2
import numpy as np
import rasterio
from rasterio._err import CPLE_BaseError
from rasterio.enums import ColorInterp, MaskFlags, Resampling
from rasterio.env import PROJDataFinder
from rasterio.errors import NotGeoreferencedWarning, RasterioError
from rasterio.io import DatasetReader

from rooftrace.errors import RooftraceError, first_line
from rooftrace.geo.grid import Window
from rooftrace.privacy import without_secrets

from .bands import Bands
from .collar import Collar, is_plain
from .collar_search import CollarSearch
from .fill import NO_LIMITS
from .pieces import in_pieces

GDAL_OPTIONS = {
    "GDAL_CACHEMAX": 64 << 20,
    # By default a truncated JPEG is only a warning, and its missing part is made up.
    "GDAL_ERROR_ON_LIBJPEG_WARNING": True,
    # GDAL 3.10 never frees the JPEG tiles that it decodes at a smaller size, so a glance would load the whole file.
    "GTIFF_IMPLICIT_JPEG_OVR": False,
}
GDAL_ERRORS = (RasterioError, CPLE_BaseError)

# PostGIS and other QGIS installations point these at a database of another version, with which GDAL loses every CRS.
# rasterio reads them anew for each file, so they must go.
if (_foreign := {"PROJ_DATA", "PROJ_LIB"} & set(os.environ)) and not PROJDataFinder().has_data():
    for _variable in _foreign:
        del os.environ[_variable]
warnings.filterwarnings("ignore", category=NotGeoreferencedWarning, module="rasterio")


@contextmanager
def reading(name: str, failure: type[RooftraceError] = RooftraceError) -> Iterator[None]:
    try:
        with rasterio.Env(**GDAL_OPTIONS):
            yield
    except GDAL_ERRORS as error:
        raise failure(
            f"{name} cannot be read as an image ({without_secrets(first_line(error))}). "
            "If it is damaged, copy or download it again; if its format is unusual, export it as a GeoTIFF."
        ) from None


@dataclass(frozen=True, eq=False)
class Encoding:
    """How one file stores its picture, and marks what is none."""

    bands: Bands
    dtype: np.dtype
    nodata: float | None
    masked: bool
    palette: np.ndarray | None = None
    collars: Sequence[Collar] = ()
    collar_search: CollarSearch | None = None
    limits: tuple[float, float] = NO_LIMITS
    """Of the values that are no fill."""

    @property
    def is_grey(self) -> bool:
        """A palette counts: it is more often a map than a photograph."""
        return len(set(self.bands.colour)) == 1

    @classmethod
    def of(cls, dataset: DatasetReader, bands: Bands) -> Encoding:
        first = bands.colour[0] - 1
        masked = dataset.mask_flag_enums[first] == [MaskFlags.per_dataset]
        if dataset.colorinterp[first] != ColorInterp.palette:
            return cls(bands, np.dtype(dataset.dtypes[first]), dataset.nodatavals[first], masked)
        colours = dataset.colormap(first + 1)
        palette = np.array([colours.get(index, (0, 0, 0, 0)) for index in range(max(colours) + 1)], np.uint8).T
        return cls(bands, palette.dtype, None, masked, palette)  # The colour of its nodata is transparent.

    def read(
        self, dataset: DatasetReader, part: Window, shape: tuple[int, ...], resampling: Resampling
    ) -> tuple[np.ndarray, np.ndarray]:
        """Part of the file at this shape: its values, (bands, height, width), and which of them are imagery."""
        values, valid = in_pieces(dataset, partial(self._decode, dataset, resampling), part, shape)
        if not valid.any():
            return values, valid
        if self.nodata == 0:
            # Specks of pure black are shadow.
            black = is_plain(values, 0).view(np.uint8)
            valid &= cv2.morphologyEx(black, cv2.MORPH_OPEN, np.ones((5, 5), np.uint8)) == 0
        elif self.nodata is not None and self.nodata != 255:  # White may be a roof: see the collars.
            valid &= ~is_plain(values, self.nodata)
        if self.limits != NO_LIMITS:
            fill = ((values < self.limits[0]) | (values > self.limits[1])).any(axis=0)
            valid &= cv2.dilate(fill.view(np.uint8), np.ones((3, 3), np.uint8)) == 0
        for collar in self.collars:
            rows = np.linspace(part.top, part.bottom, shape[0], endpoint=False) / dataset.height
            cols = np.linspace(part.left, part.right, shape[1], endpoint=False) / dataset.width
            valid &= ~collar.covers(values, rows, cols)
        if self.collar_search:
            decode = partial(self._decode, dataset, Resampling.nearest)
            valid &= ~self.collar_search.covers(lambda *where: in_pieces(dataset, decode, *where)[0], part, values)
        return values, valid

    def _decode(
        self, dataset: DatasetReader, resampling: Resampling, part: Window, shape: tuple[int, ...]
    ) -> tuple[np.ndarray, np.ndarray]:
        """As `read`, but only masks, alpha and NaN make a pixel invalid."""
        where = {"window": part.ranges, "out_shape": shape}
        valid = np.ones(shape, bool)
        if self.masked:
            valid &= dataset.read_masks(self.bands.colour[0], **where) > 0
        if self.bands.alpha:
            valid &= dataset.read(self.bands.alpha, **where) > 0
        if not valid.any():
            return np.zeros((len(self.bands.colour), *shape), self.dtype), valid
        if self.palette is not None:
            colours = np.take(self.palette, dataset.read(self.bands.colour[0], **where), axis=1, mode="clip")
            return colours[:3], valid & (colours[3] > 0)
        values = dataset.read(self.bands.colour, resampling=resampling, **where)
        return values, valid & np.isfinite(values).all(axis=0) if values.dtype.kind == "f" else valid
