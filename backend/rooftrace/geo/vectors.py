"""Vector layers that users bring: labels, areas and reference footprints."""

# They load pandas, which detection without an area does not need at first.
__lazy_modules__ = ["geopandas", "pyogrio", "pyogrio.errors"]

import logging
import os
from dataclasses import dataclass

import geopandas
import numpy as np
import pyogrio
import shapely
from pyogrio.errors import DataLayerError, DataSourceError
from pyproj import CRS

from rooftrace.errors import RooftraceError, first_line

from .grid import Frame, Grid

log = logging.getLogger(__name__)

POLYGONS = (shapely.GeometryType.POLYGON, shapely.GeometryType.MULTIPOLYGON)


@dataclass(frozen=True)
class Layer:
    """Flat, valid, non-empty geometries."""

    name: str
    shapes: np.ndarray
    crs: str | None

    @classmethod
    def cleaned(cls, name: str, shapes: np.ndarray, crs: str | None) -> Layer:
        given = len(shapes)
        shapes = _repaired(shapely.force_2d(shapes[~shapely.is_missing(shapes)]))
        shapes = shapes[~shapely.is_empty(shapes)]
        if given and not len(shapes):
            raise RooftraceError(f"No feature of {name} has a readable geometry. Save the layer again.")
        if len(shapes) < given:
            log.warning("%d of the %d features of %s have no readable geometry.", given - len(shapes), given, name)
        if (
            crs
            and len(shapes)
            and CRS(crs).is_geographic
            and (np.abs(shapely.total_bounds(shapes)) > (360, 90, 360, 90)).any()
        ):
            raise RooftraceError(
                f"The coordinates in {name} are not degrees, though its CRS says so (a GeoJSON file's always does, "
                "unless it names another). Assign it its real CRS and save it again."
            )
        return cls(name, shapes, crs)

    def as_area(self) -> Layer:
        if not len(areas := polygons(self.shapes)):
            raise RooftraceError(f"{self.name} holds no polygons, so it marks no area. Draw the area as a polygon.")
        return Layer(self.name, areas, self.crs)

    def on_grid(self, grid: Grid, fallback: Frame) -> np.ndarray:
        """In pixels of the grid, less what is too far away to project. Without a CRS the layer is in `fallback`."""
        frame = Frame(self.crs) if self.crs and grid.crs else fallback
        # A long straight side in one CRS is a curve in another.
        sides = np.maximum(
            shapely.length(self.shapes) / 200, 0.005 if frame.crs and CRS(frame.crs).is_geographic else 500
        )
        shapes = shapely.transform(shapely.segmentize(self.shapes, sides), lambda points: grid.from_map(frame, points))
        return _repaired(shapes[np.isfinite(shapely.bounds(shapes)).all(axis=1)])


def read_layer(path: str | os.PathLike[str], preferred: str = "buildings") -> Layer:
    """A file's only layer, or else the one named `preferred`."""
    name = os.fspath(path)
    if not os.path.exists(name):
        raise RooftraceError(f"{name} does not exist. Check the path.")
    try:
        if name.lower().endswith((".parquet", ".geoparquet")):
            table = geopandas.read_parquet(name)
            shapes, crs = np.asarray(table.geometry.values), table.crs and table.crs.to_wkt()
        else:
            layers = [layer for layer, kind in pyogrio.list_layers(name) if kind]
            if len(layers) != 1 and preferred not in layers:
                raise RooftraceError(
                    f"{name} has {len(layers)} layers with geometry ({', '.join(layers) or 'none'}). "
                    f"Save the one you mean in a file of its own, or name it '{preferred}'."
                )
            layer = preferred if preferred in layers else layers[0]
            meta, _, wkb, _ = pyogrio.raw.read(name, layer=layer, columns=[], force_2d=True)
            shapes, crs = shapely.from_wkb(wkb, on_invalid="fix"), meta["crs"]
    except (DataSourceError, DataLayerError, ValueError, OSError) as error:
        raise RooftraceError(
            f"{name} cannot be read as a vector layer ({first_line(error)}). Save it again, as a GeoPackage."
        ) from None
    if crs and CRS(crs).name.startswith("Undefined"):  # A GeoPackage's way of having no CRS.
        crs = None
    return Layer.cleaned(name, shapes, crs)


def polygons(shapes: np.ndarray) -> np.ndarray:
    """The areas among the shapes; points and lines are left out."""
    kinds = shapely.get_type_id(shapes)
    inside = shapely.get_parts(shapes[kinds == shapely.GeometryType.GEOMETRYCOLLECTION])
    shapes = np.concatenate([shapes[np.isin(kinds, POLYGONS)], inside[np.isin(shapely.get_type_id(inside), POLYGONS)]])
    return shapes[~shapely.is_empty(shapes)]


def _repaired(shapes: np.ndarray) -> np.ndarray:
    shapes = shapes.copy()
    broken = ~shapely.is_valid(shapes)
    shapes[broken] = shapely.make_valid(shapes[broken], method="structure", keep_collapsed=False)
    return shapes
