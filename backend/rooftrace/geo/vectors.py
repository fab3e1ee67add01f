"""Vector layers that users bring: labels, areas and reference footprints."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np
import shapely
from pyproj import CRS

from rooftrace.errors import RooftraceError
from rooftrace.files import Input

from .grid import WGS84, Frame, Grid, Window, frame_of, transformer, utm_zone, world_width

log = logging.getLogger(__name__)

POLYGONS = (shapely.GeometryType.POLYGON, shapely.GeometryType.MULTIPOLYGON)
SINGLES = (shapely.GeometryType.POINT, shapely.GeometryType.LINESTRING, shapely.GeometryType.POLYGON)
MAX_CROSSINGS = 20_000
"""Of one outline with itself. The cost of mending it grows faster than their number."""
REACH_M = 3000
"""A shape is cut only this far from the imagery, so that every building on it stays whole."""


@dataclass(frozen=True)
class Layer:
    """Flat, valid, non-empty geometries: one for each part of a feature. `rows` says which feature that is."""

    name: str
    shapes: np.ndarray
    crs: str | None
    rows: np.ndarray = field(default_factory=lambda: np.empty(0, int))
    source: Input | None = None

    @classmethod
    def cleaned(cls, name: str, features: np.ndarray, crs: str | None, source: Input | None = None) -> Layer:
        shapes, rows = _parts(features)
        shapes = _repaired(shapes, name)
        shapes, rows = shapes[kept := ~shapely.is_empty(shapes)], rows[kept]
        if len(features) and not len(shapes):
            raise RooftraceError(f"No feature of {name} has a readable geometry. Save the layer again.")
        if lost := len(features) - len(np.unique(rows)):
            log.warning("%d of the %d features of %s have no readable geometry.", lost, len(features), name)
        layer = cls(name, shapes, crs, rows, source)
        if len(shapes) and layer.frame.crs:
            layer._check_units()
        return layer

    @property
    def frame(self) -> Frame:
        near_x = float(shapely.bounds(self.shapes[0])[0]) if len(self.shapes) else 0.0
        return frame_of(self.crs, near_x)

    @property
    def may_be_degrees(self) -> bool:
        return bool(len(self.shapes) and (np.abs(shapely.total_bounds(self.shapes)) <= (360, 90, 360, 90)).all())

    @property
    def must_be_degrees(self) -> bool:
        """In metres or feet, its polygons would be specks."""
        return self.may_be_degrees and 0 < shapely.area(self.shapes).max() < 0.01

    def _check_units(self) -> None:
        crs = CRS(self.crs)
        if crs.is_geographic and not self.may_be_degrees:
            raise RooftraceError(
                f"The coordinates in {self.name} are not degrees, though its CRS says so (a GeoJSON file's always "
                "does, unless it names another). Assign it its real CRS and save it again."
            )
        if not crs.is_geographic and self.must_be_degrees:
            raise RooftraceError(
                f"The coordinates in {self.name} look like degrees, though its CRS is {crs.name}. "
                "Assign it its real CRS, probably EPSG:4326, and save it again."
            )

    def as_area(self) -> Layer:
        if not len(areas := polygons(self.shapes)):
            raise RooftraceError(f"{self.name} holds no polygons, so it marks no area. Draw the area as a polygon.")
        return replace(self, shapes=areas, rows=self.rows[:0])

    def frame_beside(self, other: Frame) -> Frame:
        """Without a CRS, it is in the frame of the data that it goes with, or else in degrees if those fit better."""
        if other.crs is None or not len(self.shapes):
            return other
        if (frame := self.frame).crs:
            return frame
        in_degrees = self.may_be_degrees and abs(other.near_x) > 1000
        return (
            replace(frame, crs=WGS84) if in_degrees or (self.must_be_degrees and not world_width(other.crs)) else other
        )

    def on_grid(self, grid: Grid, beside: Frame, near: Window | None = None) -> np.ndarray:
        """In pixels of the grid, each shape once. See `placed`."""
        return distinct(self.placed(grid, beside, near)[0])

    def placed(self, grid: Grid, beside: Frame, near: Window | None = None) -> tuple[np.ndarray, np.ndarray]:
        """The shapes in pixels of the grid, less what is far from `near` or cannot be projected, and their indices."""
        frame, shapes, indices = self.frame_beside(beside), self.shapes, np.arange(len(self.shapes))
        if near is not None:
            shapes, indices = _cut_to(shapes, _boxes_around(near, grid, frame))
        # A long straight side in one CRS is a curve in another.
        sides = np.maximum(shapely.length(shapes) / 200, 0.005 if frame.crs and CRS(frame.crs).is_geographic else 500)
        shapes = shapely.transform(shapely.segmentize(shapes, sides), partial(grid.from_map, frame))
        finite = np.isfinite(shapely.bounds(shapes)).all(axis=1)
        return _repaired(shapes[finite], self.name), indices[finite]


def common_ground(layers: Sequence[Layer]) -> tuple[Grid, Frame]:
    """A grid of metres for layers that have shapes, and the frame to place them beside."""
    placed = [layer for layer in layers if layer.frame.crs]
    if not placed and any(layer.must_be_degrees for layer in layers):
        placed = [replace(next(layer for layer in layers if layer.must_be_degrees), crs=WGS84)]
    if not placed:
        return Grid(None, 1.0), next((layer.frame for layer in layers if layer.crs), Frame(None))
    frame = placed[0].frame
    middle = np.quantile(shapely.bounds(placed[0].shapes)[:, :2], 0.5, axis=0, method="nearest")
    metres = Grid(utm_zone(transformer(frame.crs, WGS84).transform(*middle)[0]), 1.0)
    near = Window.around(*np.nan_to_num(shapely.total_bounds(placed[0].on_grid(metres, frame))))
    for layer in layers:
        if not layer.frame.crs and not len(layer.on_grid(metres, frame, near)):
            raise RooftraceError(
                f"{layer.name} has no CRS, and its coordinates do not fit {placed[0].name}. Assign it its CRS."
            )
    return metres, frame


def polygons(shapes: np.ndarray) -> np.ndarray:
    """The areas among the shapes; points and lines are left out."""
    kinds = shapely.get_type_id(shapes)
    inside = shapely.get_parts(shapes[kinds == shapely.GeometryType.GEOMETRYCOLLECTION])
    shapes = np.concatenate([shapes[np.isin(kinds, POLYGONS)], inside[np.isin(shapely.get_type_id(inside), POLYGONS)]])
    return shapes[~shapely.is_empty(shapes)]


def distinct(shapes: np.ndarray, tolerance: float = 1e-3) -> np.ndarray:
    """Each shape once. A register may repeat a building for each of its flats."""
    marks = np.column_stack(
        [shapely.bounds(shapes), shapely.bounds(shapely.centroid(shapes)), shapely.area(shapes) ** 0.5]
    )
    return shapes[np.sort(np.unique(np.rint(marks / tolerance), axis=0, return_index=True)[1])]


def _parts(features: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """And the feature of each. A layer that was dissolved is its buildings again, and a solid is its footprint."""
    # Most features are plain, and a register's would take much memory to copy.
    plain = np.isin(shapely.get_type_id(features), SINGLES) & ~shapely.has_z(features) & ~shapely.has_m(features)
    parts, rows = shapely.get_parts(np.where(plain, np.array(None), features), return_index=True)
    parts, inner = shapely.get_parts(parts, return_index=True)
    flat, rows = shapely.force_2d(parts), rows[inner]
    walls = shapely.has_z(parts) & (shapely.area(flat) <= 1e-6 * shapely.length(flat) ** 2)
    solids = np.unique(rows[walls & (shapely.get_dimensions(parts) == 2)])
    faces = np.isin(rows, solids)
    groups = np.split(flat[faces], np.searchsorted(rows[faces], solids[1:])) if len(solids) else []
    footprints, owners = shapely.get_parts(np.array(list(map(footprint_of, groups)), object), return_index=True)
    order = np.argsort(rows := np.concatenate([np.flatnonzero(plain), rows[~faces], solids[owners]]), stable=True)
    return np.concatenate([features[plain], flat[~faces], footprints])[order], rows[order]


def footprint_of(faces: np.ndarray) -> shapely.Geometry:
    return shapely.union_all(shapely.make_valid(shapely.force_2d(faces), method="structure", keep_collapsed=False))


def _repaired(shapes: np.ndarray, name: str) -> np.ndarray:
    shapes = shapes.copy()
    broken = ~shapely.is_valid(shapes)
    for shape in shapes[broken & (shapely.get_num_coordinates(shapes) > 200)]:
        _check_crossings(shape, name)
    shapes[broken] = shapely.make_valid(shapes[broken], method="structure", keep_collapsed=False)
    return shapes


def _check_crossings(shape: shapely.Geometry, name: str) -> None:
    points, ring = shapely.get_coordinates(shapely.get_rings(shapely.get_parts(shape)), return_index=True)
    sides = shapely.linestrings(np.stack([points[:-1], points[1:]], 1)[ring[:-1] == ring[1:]])
    index, crossings = shapely.STRtree(sides), 0
    for first in range(0, len(sides), 64):
        crossings += index.query(sides[first : first + 64], "crosses").shape[1]
        if crossings > 2 * MAX_CROSSINGS:
            raise RooftraceError(
                f"A polygon in {name} crosses itself more than {MAX_CROSSINGS:,} times, as if its corners were in "
                "the wrong order. Draw it again."
            )


def _boxes_around(window: Window, grid: Grid, frame: Frame) -> list[np.ndarray]:
    """In the frame's coordinates. Where they run round the globe, the same ground has several."""
    outline = shapely.box(*window.grown(round(REACH_M / grid.pixel_size_m)).bounds)
    points = shapely.get_coordinates(shapely.segmentize(outline, outline.length / 200))
    points = grid.to_map(replace(frame, near_x=grid.to_map(frame, points[:1])[0, 0]), points)
    if not len(points := points[np.isfinite(points).all(axis=1)]):
        return []
    box, period = np.concatenate([points.min(axis=0), points.max(axis=0)]), frame.crs and world_width(frame.crs)
    return [box + (turns * period, 0, turns * period, 0) for turns in (-1, 0, 1)] if period else [box]


def _cut_to(shapes: np.ndarray, boxes: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    bounds, found = shapely.bounds(shapes), [(shapes[:0], np.empty(0, int))]
    for box in boxes:
        [indices] = np.nonzero((bounds[:, :2] <= box[2:]).all(axis=1) & (bounds[:, 2:] >= box[:2]).all(axis=1))
        near = shapes[indices]
        jutting = (bounds[indices, :2] < box[:2]).any(axis=1) | (bounds[indices, 2:] > box[2:]).any(axis=1)
        near[jutting] = shapely.intersection(near[jutting], shapely.box(*box))
        found.append((near[kept := ~shapely.is_empty(near)], indices[kept]))
    cut, indices = map(np.concatenate, zip(*found, strict=True))
    return cut, indices
