"""Where a raster's pixels lie on the ground."""

import logging
from dataclasses import dataclass, replace

import numpy as np
import shapely
from pyproj import CRS
from pyproj.exceptions import ProjError
from rasterio import Affine
from rasterio.control import GroundControlPoint
from rasterio.io import DatasetReader
from rasterio.transform import GCPTransformer

from rooftrace.errors import Message, NoImagery, RooftraceError, Term
from rooftrace.geo.grid import WGS84, Frame, Grid, frame_of, transformer, utm_zone

from .deliveries import sidecar_text

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Georeference:
    """Converts between (column, row) of a raster and (x, y) of its frame."""

    frame: Frame
    placement: Affine | tuple[GroundControlPoint, ...]

    def to_map(self, pixels: np.ndarray) -> np.ndarray:
        if isinstance(self.placement, Affine):
            return _apply(self.placement, pixels)
        with GCPTransformer(self.placement) as fit:
            return np.column_stack(fit.xy(pixels[:, 1], pixels[:, 0], offset="ul"))

    def to_pixels(self, points: np.ndarray) -> np.ndarray:
        if isinstance(self.placement, Affine):
            return _apply(~self.placement, points)
        with GCPTransformer(self.placement) as fit:
            return np.column_stack(fit.rowcol(*points.T, op=np.positive)[::-1])

    def on_grid(self, outline: shapely.Geometry, grid: Grid) -> shapely.Geometry:
        """From pixels of the raster to those of the grid."""
        return shapely.transform(
            shapely.segmentize(outline, 4096), lambda at: grid.from_map(self.frame, self.to_map(at))
        )

    def longitude(self, pixel: np.ndarray) -> float | None:
        """None without a CRS; not finite where the coordinates are impossible in their CRS."""
        if self.frame.crs is None:
            return None
        longitude, latitude = transformer(self.frame.crs, WGS84).transform(*self.to_map(pixel[None])[0])
        return float(longitude) if abs(latitude) <= 90 and abs(longitude) <= 360 else np.inf

    def pixel_sides_m(self, pixel: np.ndarray) -> np.ndarray:
        """The width and height on the ground of the pixel at this position."""
        longitude = self.longitude(pixel)
        metres = Grid(None if longitude is None else utm_zone(longitude), 1.0)
        corners = metres.from_map(self.frame, self.to_map(pixel + np.array([[0, 0], [1, 0], [0, 1]])))
        return np.linalg.norm(corners[1:] - corners[0], axis=1)


def locate(dataset: DatasetReader, name: str, crs: str | None, pixel_size_m: float | None) -> Georeference:
    """The dataset's georeference. `crs` overrides the file's; `pixel_size_m` scales a file that has no CRS."""
    if crs is not None:
        try:
            CRS(crs)
        except ProjError:
            raise RooftraceError(t"{crs!r} is no known CRS. Give {Term.CRS} a code, such as EPSG:32631.") from None
    points, _ = dataset.gcps
    placed = not dataset.transform.is_identity
    if not placed and len(points) < 3:
        if pixel_size_m is None:
            raise NoImagery(
                t"{name} has no georeferencing. Georeference or orthorectify it, or give the size of a pixel on the "
                t"ground, in metres, with {Term.PIXEL_SIZE}.",
                "no georeferencing",
                dataset.width * dataset.height,
            )
        # QGIS shows such a picture at x = column, y = -row, so the buildings will lie on it.
        return Georeference(Frame(None, pixel_size_m), Affine.scale(1, -1))
    if placed and dataset.transform.is_degenerate:
        raise RooftraceError(f"{name} has a damaged georeference: its pixels have no size. Georeference it again.")

    placement = dataset.transform if placed else tuple(points)
    centre = np.array([dataset.width, dataset.height]) / 2
    planar = Georeference(Frame(None), placement)
    x, y = planar.to_map(centre[None])[0]
    frame = frame_of(crs or declared_crs(dataset, name), x)
    if (crs := frame.crs) is None:
        step = float(planar.pixel_sides_m(centre).mean())
        if pixel_size_m is not None:
            return Georeference(replace(frame, unit_m=pixel_size_m / step), placement)
        if frame.local_crs:
            return Georeference(frame, placement)
        if step > 1e-3 or abs(x) > 360 or abs(y) > 90:
            _warn_of_no_crs(name, "metres")
            return planar
        _warn_of_no_crs(name, "WGS 84 degrees")
        crs = WGS84

    located = Georeference(Frame(crs, near_x=x), placement)
    try:
        possible = np.isfinite(located.longitude(centre) or 0)
    except ProjError:
        raise RooftraceError(t"The CRS of {name} is unknown. Give one with {Term.CRS}, such as EPSG:32631.") from None
    if not possible:
        raise RooftraceError(
            t"{name} lies at ({x:.0f}, {y:.0f}), which is nowhere in {CRS(crs).name}. "
            t"Give its real CRS with {Term.CRS}."
        )
    return located


def declared_crs(dataset: DatasetReader, name: str) -> str | None:
    """The file's own, or else that of a .prj file beside it, which GDAL reads for few formats."""
    if declared := dataset.crs or dataset.gcps[1]:
        return declared.to_wkt(version="WKT2_2019")
    if not (text := sidecar_text(dataset.files[0], ".prj") if dataset.files else None):
        return None
    try:
        return CRS(text.strip()).to_wkt()
    except ProjError:
        raise RooftraceError(t"The .prj file of {name} holds no known CRS. Give one with {Term.CRS}.") from None


def _warn_of_no_crs(name: str, unit: str) -> None:
    log.warning(Message(t"{name} names no CRS, so its coordinates are taken as {unit}. Give one with {Term.CRS}."))


def _apply(transform: Affine, points: np.ndarray) -> np.ndarray:
    a, b, c, d, e, f = transform[:6]
    return points @ np.array([[a, d], [b, e]]) + (c, f)
