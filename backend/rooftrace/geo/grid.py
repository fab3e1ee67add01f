"""The working grid: square pixels anchored to the ground, so that any extent of a raster meets the same pixels."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise

import numpy as np
import shapely
from pyproj import CRS, Transformer
from pyproj.enums import TransformDirection

EARTH_RADIUS_M = 6_371_000
WGS84 = "EPSG:4326"


@dataclass(frozen=True, order=True)
class Window:
    """A rectangle of pixels; `bottom` and `right` are exclusive. Rows grow southwards and may be negative."""

    top: int
    left: int
    bottom: int
    right: int

    @classmethod
    def around(cls, left: float, top: float, right: float, bottom: float) -> Window:
        """The smallest window that holds these bounds, given in shapely's order."""
        return cls(math.floor(top), math.floor(left), math.ceil(bottom), math.ceil(right))

    @property
    def shape(self) -> tuple[int, int]:
        return max(0, self.bottom - self.top), max(0, self.right - self.left)

    @property
    def bounds(self) -> tuple[int, int, int, int]:
        return self.left, self.top, self.right, self.bottom

    @property
    def ranges(self) -> tuple[tuple[int, int], tuple[int, int]]:
        """As rasterio takes a window."""
        return (self.top, self.bottom), (self.left, self.right)

    def __bool__(self) -> bool:
        return self.bottom > self.top and self.right > self.left

    def __and__(self, other: Window) -> Window:
        return Window(
            max(self.top, other.top), max(self.left, other.left),
            min(self.bottom, other.bottom), min(self.right, other.right),
        )  # fmt: skip

    def __or__(self, other: Window) -> Window:
        return Window(
            min(self.top, other.top), min(self.left, other.left),
            max(self.bottom, other.bottom), max(self.right, other.right),
        )  # fmt: skip

    def grown(self, margin_px: int) -> Window:
        return Window(self.top - margin_px, self.left - margin_px, self.bottom + margin_px, self.right + margin_px)

    def shifted(self, rows: int, cols: int) -> Window:
        return Window(self.top + rows, self.left + cols, self.bottom + rows, self.right + cols)

    def scaled(self, factor: float) -> Window:
        return Window.around(*(side * factor for side in self.bounds))

    def snapped(self, step_px: int) -> Window:
        """Grown until every side lies on a multiple of `step_px`."""
        return Window(
            self.top - self.top % step_px, self.left - self.left % step_px,
            self.bottom + -self.bottom % step_px, self.right + -self.right % step_px,
        )  # fmt: skip

    def within(self, outer: Window) -> tuple[slice, slice]:
        """Where this window lies in an array that covers `outer`."""
        return slice(self.top - outer.top, self.bottom - outer.top), slice(
            self.left - outer.left, self.right - outer.left
        )

    def divided(self, rows: int, cols: int) -> Iterator[Window]:
        """Into parts of about equal size."""
        for top, bottom in pairwise(np.linspace(self.top, self.bottom, rows + 1).round().astype(int).tolist()):
            for left, right in pairwise(np.linspace(self.left, self.right, cols + 1).round().astype(int).tolist()):
                yield Window(top, left, bottom, right)

    def cells(self, size_px: int) -> Iterator[Window]:
        """The squares of the ground-anchored lattice that this window meets, row by row."""
        outer = self.snapped(size_px)
        for top in range(outer.top, outer.bottom, size_px):
            for left in range(outer.left, outer.right, size_px):
                yield Window(top, left, top + size_px, left + size_px)


def cells_meeting(shape: shapely.Geometry, size_px: int) -> list[Window]:
    """As `Window.cells`, at a cost that follows the shape and not its extent: a road survey's is nearly all empty."""
    if shape.is_empty:
        return []
    shapely.prepare(shape)
    whole = Window.around(*shape.bounds).snapped(size_px)
    corners, side = np.array([[whole.top, whole.left]]), size_px << ((max(whole.shape) - 1) // size_px).bit_length()
    while side > size_px:
        side //= 2
        corners = (corners[:, None] + side * np.array([[0, 0], [0, 1], [1, 0], [1, 1]])).reshape(-1, 2)
        inner = shapely.box(*(corners[:, ::-1] + 1e-6).T, *(corners[:, ::-1] + side - 1e-6).T)
        corners = corners[shapely.intersects(shape, inner)]
    return [Window(top, left, top + side, left + side) for top, left in sorted(corners.tolist())]


@dataclass(frozen=True)
class Frame:
    """The coordinates of a map: a CRS, or without one a plane whose unit is `unit_m` long."""

    crs: str | None
    unit_m: float = 1.0
    near_x: float = 0.0
    """An x in the middle of the data. It says on which side of the antimeridian results belong."""
    local_crs: str | None = None
    """A site's own system, which says nothing of where on Earth it is."""

    @property
    def written_crs(self) -> str | None:
        return self.crs or self.local_crs


def frame_of(crs: str | None, near_x: float = 0.0) -> Frame:
    if crs is None or (parsed := CRS(crs)).is_projected or parsed.is_geographic:
        return Frame(crs, near_x=near_x)
    unit_m = parsed.axis_info[0].unit_conversion_factor if parsed.axis_info else 1.0
    return Frame(None, unit_m, near_x, crs)


@dataclass(frozen=True)
class Grid:
    """Pixels of `pixel_size_m` counted from the origin of a UTM zone, or of a plane when `zone` is None.

    Points are arrays of (x, y) rows; on the grid, x is the column and y the row. The southern hemisphere uses the
    northern zones too, so that nothing changes at the equator.
    """

    zone: int | None
    pixel_size_m: float

    @property
    def crs(self) -> str | None:
        return f"EPSG:{32600 + self.zone}" if self.zone else None

    @property
    def meridian(self) -> float:
        return 6 * (self.zone or 31) - 183

    @property
    def _step_m(self) -> np.ndarray:
        return np.array([self.pixel_size_m, -self.pixel_size_m])

    def from_map(self, frame: Frame, points: np.ndarray) -> np.ndarray:
        if frame.crs is None or self.crs is None:
            return points * frame.unit_m / self._step_m
        return np.column_stack(transformer(frame.crs, self.crs).transform(*points.T)) / self._step_m

    def to_map(self, frame: Frame, points: np.ndarray) -> np.ndarray:
        metres = points * self._step_m
        if frame.crs is None or self.crs is None:
            return metres / frame.unit_m
        x, y = transformer(frame.crs, self.crs).transform(
            metres[:, 0], metres[:, 1], direction=TransformDirection.INVERSE
        )
        if period := world_width(frame.crs):
            x = x - period * np.round((x - frame.near_x) / period)
        return np.column_stack([x, y])

    def pixel_area_m2(self, cols: np.ndarray) -> np.ndarray:
        """The true ground area of a pixel in these columns: UTM's scale grows away from the zone's meridian."""
        if self.zone is None:
            return np.full(len(cols), self.pixel_size_m**2)
        scale = 0.9996 * np.cosh((cols * self.pixel_size_m - 500_000) / EARTH_RADIUS_M)
        return (self.pixel_size_m / scale) ** 2


def utm_zone(longitude: float) -> int:
    return int((longitude + 180) // 6) % 60 + 1


@lru_cache(maxsize=256)
def transformer(source: str, target: str) -> Transformer:
    return Transformer.from_crs(source, target, always_xy=True)


@lru_cache(maxsize=256)
def world_width(crs: str) -> float | None:
    """How far x runs around the globe, in the systems whose rasters may run on past the antimeridian."""
    parsed = CRS(crs)
    if parsed.is_geographic:
        return 2 * math.pi / parsed.axis_info[0].unit_conversion_factor
    operation = parsed.coordinate_operation
    if operation and operation.method_name.startswith(("Popular Visualisation", "Mercator")):
        west, east = transformer(WGS84, crs).transform([0, 1], [0, 0])[0]
        return float(360 * (east - west))
    return None
