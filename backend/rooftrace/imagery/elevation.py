"""A surface or terrain model, read as metres on the working grid."""

import logging
import os
import re

import cv2
import numpy as np
import rasterio
import shapely
from pyproj import CRS
from rasterio.io import DatasetReader

from rooftrace.errors import RooftraceError
from rooftrace.files import Input, check_name
from rooftrace.geo.grid import Grid, Window
from rooftrace.options import Source
from rooftrace.privacy import without_secrets

from .decoding import reading
from .georeference import declared_crs, locate
from .raster import placement

log = logging.getLogger(__name__)

ON_EARTH_M = (-500, 9000)
"""Other values are a fill."""
FILLS = (-999, -9999, -32767, -32768, 32767, 65535)
_UNITS_M = {
    r"m|met(er|re)s?": 1.0, r"dm|decimet.*": 0.1, r"cm|centimet.*": 0.01, r"mm|millimet.*": 0.001,
    r"us[ _-]?(survey[ _]?)?f(oo|ee)?t|f(oo|ee)?t[ _]?us": 1200 / 3937, r"(international )?f(oo|ee)?t": 0.3048,
}  # fmt: skip


class Elevation:
    def __init__(self, source: Source) -> None:
        check_name(source := os.fspath(source))
        self._source, self.name = source, without_secrets(source)
        with reading(self.name), rasterio.open(source) as dataset:
            if dataset.count > 2 or (dataset.transform.is_identity and not dataset.gcps[0]):
                raise RooftraceError(
                    f"{self.name} is no elevation model, which has one band and a place on the map. Choose the DSM."
                )
            self.inputs = [Input.named(file) for file in dataset.files]
            self._extent = Window(0, 0, *dataset.shape)
            self._georeference = locate(dataset, self.name, None, None)
            self.pixel_size_m = float(self._georeference.pixel_sides_m(np.divide(dataset.shape[::-1], 2)).max())
            unit_m = _unit_m(dataset, self.name)
            self._scale, self._offset = dataset.scales[0] * unit_m, dataset.offsets[0] * unit_m

    def coverage(self, grid: Grid) -> shapely.Geometry:
        return self._georeference.on_grid(shapely.box(*self._extent.bounds), grid)

    def read(self, grid: Grid, window: Window) -> np.ndarray:
        """NaN where it has no data."""
        if not (placed := placement(self._georeference, self._extent, grid, window)):
            return np.full(window.shape, np.nan, np.float32)
        with reading(self.name), rasterio.open(self._source) as dataset:
            values = dataset.read(1, window=placed.part.ranges, out_shape=placed.shrunk.shape, masked=True)
        metres = values.astype(np.float32).filled(np.nan) * self._scale + self._offset
        metres[np.isin(values.data, FILLS) | ~((metres > ON_EARTH_M[0]) & (metres < ON_EARTH_M[1]))] = np.nan
        return cv2.warpAffine(
            metres, placed.warp, window.shape[::-1], None, cv2.INTER_NEAREST | cv2.WARP_INVERSE_MAP, borderValue=np.nan
        )


def _unit_m(dataset: DatasetReader, name: str) -> float:
    """The band's own unit, or else that of the CRS's heights, or else that of its plane."""
    if unit := (dataset.units[0] or "").strip().lower():
        for pattern, metres in _UNITS_M.items():
            if re.fullmatch(pattern, unit):
                return metres
        raise RooftraceError(f"The heights of {name} are in {unit!r}. Set m or ft, as with `gdal_edit -units m`.")
    crs = CRS(wkt) if (wkt := declared_crs(dataset, name)) else None
    if crs is None or not crs.axis_info or (crs.is_geographic and len(crs.axis_info) < 3):
        return 1.0
    axis = crs.axis_info[-1]
    if len(crs.axis_info) < 3 and axis.unit_conversion_factor != 1:
        log.warning(
            "%s does not name the unit of its heights, so that of its CRS is taken: %s. If they are metres, say so "
            "with `gdal_edit -units m`.", name, axis.unit_name,
        )  # fmt: skip
    return axis.unit_conversion_factor
