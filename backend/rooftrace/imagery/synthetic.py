"""A drawn village with known footprints, for the demo, the tests, and shapes that the training imagery lacks."""

__lazy_modules__ = ["geopandas"]

from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import cv2
import geopandas
import numpy as np
import rasterio
import shapely
from numpy.typing import ArrayLike
from rasterio import Affine
from shapely import affinity

from rooftrace.files import replacing
from rooftrace.geo.grid import Window

PIXEL_SIZE_M = 0.3
CRS = "EPSG:32631"
TRANSFORM = Affine(PIXEL_SIZE_M, 0, 500_100, 0, -PIXEL_SIZE_M, 300_000)
"""Open sea, in the Gulf of Guinea."""
GROUNDS = ((96, 116, 70), (128, 126, 84), (164, 142, 108), (84, 104, 66), (140, 128, 104))
ROOFS = ((172, 88, 66), (150, 152, 156), (214, 214, 208), (92, 94, 102), (132, 88, 70), (82, 124, 172), (190, 124, 92))


@dataclass(frozen=True)
class Village:
    """`buildings` are polygons in pixels of `rgb`."""

    rgb: np.ndarray
    buildings: np.ndarray

    def save(self, image: Path, labels: Path) -> None:
        height, width = self.rgb.shape[:2]
        with (
            replacing(image) as draft,
            rasterio.open(
                draft, "w", "GTiff", width, height, 3, CRS, TRANSFORM, "uint8", tiled=True, compress="deflate"
            ) as file,
        ):
            file.write(self.rgb.transpose(2, 0, 1))
        with replacing(labels) as draft:
            footprints = geopandas.GeoSeries(self.buildings, crs=CRS).affine_transform(TRANSFORM.to_shapely())
            footprints.to_file(draft, layer="buildings", VERSION="1.2")


def draw_village(seed: int, size_px: int = 1024, hall_m: float = 45) -> Village:
    """Houses, sheds, terraces, tanks and courtyards along streets, and one hall that is `hall_m` long (0: none)."""
    rng = np.random.default_rng(seed)
    streets, buildings = _lay_out(rng, size_px, hall_m / PIXEL_SIZE_M)
    painter = _Painter(rng, size_px)
    painter.ground(streets, buildings)
    for building in buildings:
        painter.shadow(building, rng.uniform(3, 7))
    for building in buildings:
        painter.roof(building)
    painter.trees(shapely.union_all([*buildings, streets]))
    return Village(painter.photograph(), np.array(buildings, object))


def _lay_out(rng: np.random.Generator, size_px: int, hall_px: float) -> tuple[shapely.Geometry, list[shapely.Polygon]]:
    middle, turn = size_px / 2, rng.uniform(0, 90)

    def placed(shape: shapely.Geometry, x: float, y: float, degrees: float = 0) -> shapely.Geometry:
        moved = affinity.translate(affinity.rotate(shape, degrees, (0, 0)), x, y)
        return affinity.translate(affinity.rotate(moved, turn, (0, 0)), middle, middle)

    lanes = np.arange(-size_px, size_px, 290) + rng.uniform(0, 290)
    lines = [placed(shapely.LineString([(-size_px, 0), (size_px, 0)]), 0, y, rng.normal(0, 1.5)) for y in lanes]
    lines += [placed(shapely.LineString([(0, -size_px), (0, size_px)]), x, 0) for x in lanes[::2]]
    streets = shapely.union_all(shapely.buffer(lines, rng.uniform(8, 11)))
    buildings = []
    if hall_px:
        buildings.append(placed(_rectangle(hall_px, hall_px * rng.uniform(0.45, 0.7)), 0, 0))
        streets = shapely.union(streets, buildings[0].buffer(22, join_style="mitre"))
    free = shapely.box(8, 8, size_px - 8, size_px - 8).difference(streets.buffer(7))
    shapely.prepare(free)
    spots = rng.uniform(-0.71 * size_px, 0.71 * size_px, (size_px**2 // 1500, 2))
    kinds = rng.choice(["house", "wing", "shed", "terrace", "tank"], len(spots), p=[0.42, 0.28, 0.07, 0.19, 0.04])
    kinds[: len(kinds) // 25] = "court"  # They only find room while the village is empty.
    for (x, y), kind in zip(spots, kinds, strict=True):
        degrees = 90 * rng.integers(4) + (rng.uniform(0, 90) if rng.random() < 0.15 else rng.normal(0, 2))
        group = [placed(part, x, y, degrees) for part in _plan(kind, rng)]
        whole = shapely.multipolygons(group).convex_hull
        if free.contains(whole) and not shapely.dwithin(np.array(buildings, object), whole, 12).any():
            buildings += group
    return streets, buildings


def _rectangle(length: float, width: float) -> shapely.Polygon:
    return shapely.box(-length / 2, -width / 2, length / 2, width / 2)


def _plan(kind: str, rng: np.random.Generator) -> list[shapely.Polygon]:
    """One building, or a terrace of several, about the origin."""
    length, width = rng.uniform(36, 64), rng.uniform(26, 38)
    if kind == "wing":
        return [
            _rectangle(length, width).union(shapely.box(length / 2 - rng.uniform(18, 24), 0, length / 2, width * 1.1))
        ]
    if kind == "shed":
        return [_rectangle(*rng.uniform(13, 22, 2))]
    if kind == "terrace":
        walls = np.cumsum(rng.uniform(22, 30, rng.integers(4, 7))) - 80
        return list(shapely.box(walls[:-1], -width / 2, walls[1:], width / 2))
    if kind == "tank":
        return [shapely.Point(0, 0).buffer(rng.uniform(14, 28))]
    if kind == "court":
        block = _rectangle(*rng.uniform(105, 140, 2))
        return [block.difference(block.buffer(-rng.uniform(26, 34)))]
    return [_rectangle(length, width)]


class _Painter:
    def __init__(self, rng: np.random.Generator, size_px: int) -> None:
        self._rng = rng
        self._size = size_px
        self._rgb = np.zeros((size_px, size_px, 3), np.float32)
        angle = rng.uniform(0, 2 * np.pi)
        self._shade = np.array([np.cos(angle), np.sin(angle)])

    def ground(self, streets: shapely.Geometry, buildings: list[shapely.Polygon]) -> None:
        rng = self._rng
        first, second = rng.permutation(GROUNDS)[:2]
        share = (0.5 + 0.5 * self._noise(130) + 0.2 * self._noise(22)).clip(0, 1)
        self._rgb[:] = (first * share + second * (1 - share)) * (1 + 0.05 * self._noise(6) + 0.05 * self._noise(2))
        for building in buildings:
            self._fill(building.buffer(rng.uniform(3, 12)), GROUNDS[rng.integers(len(GROUNDS))], 0.45)
        self._fill(streets.buffer(2), (170, 162, 146), 0.6)
        self._fill(streets, rng.uniform(92, 150) * np.array([1, 0.98, 0.96]), 0.9)

    def shadow(self, shape: shapely.Geometry, length_px: float) -> None:
        steps = [affinity.translate(shape, *self._shade * length_px * share) for share in (0, 0.33, 0.66, 1)]
        self._fill(shapely.union_all(steps), (16, 22, 34), 0.68)

    def roof(self, building: shapely.Polygon) -> None:
        """Each slope is lit by the way it faces. Halls have rows of skylights, and tanks are plain."""
        rng = self._rng
        colour = np.array(ROOFS[rng.integers(len(ROOFS))]) * rng.uniform(0.85, 1.12)
        self._fill(building, colour * 0.72)
        self._fill(building.buffer(-0.7), colour)
        if len(building.exterior.coords) > 20:
            self._fill(building.centroid.buffer(2), colour * 0.7)
        elif building.area > 6000 and not building.interiors:
            a, b, c = np.array(building.exterior.coords[:3])
            for share in np.arange(0.04, 0.97, rng.uniform(14, 50) / np.linalg.norm(b - a)):
                row = a + (b - a) * share + np.outer([0.06, 0.94], c - b)
                self._fill(shapely.LineString(row).buffer(1.2), colour * 1.2, rng.uniform(0.3, 0.7))
        else:
            for ring in shapely.get_rings(shapely.orient_polygons(building)):
                for a, b in pairwise(shapely.get_coordinates(ring)):
                    along = (b - a) / np.linalg.norm(b - a)
                    inward = np.array([-along[1], along[0]])
                    depth = min(np.linalg.norm(b - a) / 2, 16)
                    slope = shapely.MultiPoint(
                        [a, b, b + (inward - along) * depth, a + (inward + along) * depth]
                    ).convex_hull
                    self._fill(slope & building.buffer(-0.7), colour * (1 + 0.2 * inward @ self._shade))

    def trees(self, taken: shapely.Geometry) -> None:
        rng = self._rng
        shapely.prepare(taken)
        for spot in shapely.points(rng.uniform(0, self._size, (self._size**2 // 2200, 2))):
            radius = rng.uniform(5, 14)
            if not shapely.dwithin(taken, spot, radius + 5):
                leaves = shapely.points(
                    spot.coords[0] + rng.normal(0, radius / 2.6, (8, 2)).clip(-radius / 2, radius / 2)
                )
                crown = shapely.union_all(shapely.buffer(leaves, radius / 2, quad_segs=3))
                self._fill(affinity.translate(crown, *self._shade * 5), (16, 22, 34), 0.6)
                green = np.array([52, 82, 44]) * rng.uniform(0.75, 1.25)
                self._fill(crown, green)
                self._fill(
                    shapely.multipolygons(shapely.buffer(leaves[:3], radius / 4, quad_segs=2)), green * 1.35, 0.6
                )

    def photograph(self) -> np.ndarray:
        weathered = self._rgb * (1 + 0.02 * self._noise(9) + 0.035 * self._noise(1))
        return cv2.GaussianBlur(weathered, (0, 0), 0.55).clip(0, 255).astype(np.uint8)

    def _noise(self, grain_px: int) -> np.ndarray:
        coarse = self._rng.standard_normal((self._size // grain_px + 2,) * 2, np.float32)
        return cv2.resize(coarse, (self._size, self._size), interpolation=cv2.INTER_CUBIC)[..., None]

    def _fill(self, shape: shapely.Geometry, colour: ArrayLike, opacity: float = 1.0) -> None:
        """Paint each pixel by the share of it that the shape covers."""
        rings = [shapely.get_coordinates(ring) for ring in shapely.get_rings(shapely.get_parts(shape))]
        box = Window.around(*shape.bounds) & Window(0, 0, self._size, self._size) if rings else None
        if not box:
            return
        fine = np.zeros(np.multiply(box.shape, 4), np.uint8)
        cv2.fillPoly(fine, [np.round((ring - (box.left, box.top)) * 4 - 0.5).astype(np.int32) for ring in rings], 255)
        cover = cv2.resize(fine, box.shape[::-1], interpolation=cv2.INTER_AREA)[..., None] * np.float32(opacity / 255)
        here = self._rgb[box.top : box.bottom, box.left : box.right]
        here += (np.asarray(colour, np.float32) - here) * cover
