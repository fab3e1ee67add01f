"""Buildings' heights, from a surface model and the terrain or the ground around them."""

from dataclasses import dataclass

import cv2
import numpy as np
import shapely

from rooftrace.geo.grid import Grid, Window
from rooftrace.geo.painting import painted
from rooftrace.geo.shapes import by_cell
from rooftrace.imagery.elevation import Elevation

CELL_PX = 1024
LEVEL_M = 1.0
"""Whatever stands less than this above its ground is no building."""
MAX_TELLING_PIXEL_M = 2.5
"""A coarser surface model blurs a house into its ground."""
MIN_KNOWN = 0.3
"""Of a roof, for it to have a height."""
REACHES_M, PATCH_M = (10, 30), 2.0
"""The ground is looked for this far around a building, in one spot of each patch."""
MIN_SPOTS, TRIALS, ON_GROUND_M, MAX_SLOPE = 12, 96, 0.25, 1.0
UNDERGROUND_PRICE = 6
"""Trees, cars and missed roofs lie above the ground, but hardly anything lies below it."""
_DRAWS = np.random.default_rng(0).random((3, TRIALS + TRIALS // 3))


@dataclass(frozen=True)
class Heights:
    surface: Elevation
    terrain: Elevation | None = None

    def measure(self, footprints: np.ndarray, grid: Grid) -> tuple[np.ndarray, np.ndarray]:
        """Of each: the median height of its roof above its ground, and that ground's elevation. NaN if unknown."""
        found = np.full((len(footprints), 2), np.nan)
        reach_px, index = round(max(REACHES_M) / grid.pixel_size_m), shapely.STRtree(footprints)
        for members in by_cell(footprints, CELL_PX).values():
            around = Window.around(*shapely.total_bounds(footprints[members])).grown(reach_px)
            surface = self.surface.read(grid, around)
            terrain = self.terrain.read(grid, around) if self.terrain else np.full_like(surface, np.nan)
            roofs = painted(footprints[index.query(shapely.box(*around.bounds))], around)
            wall_px = 2 * round(max(0.6, self.surface.pixel_size_m) / grid.pixel_size_m) + 1
            wall = np.ones((wall_px, wall_px), np.uint8)
            open_ground = np.where(cv2.dilate(roofs, wall), np.nan, surface)
            for member in members:
                window = Window.around(*footprints[member].bounds).grown(1)
                whole = painted(footprints[[member]], window)
                core = cv2.erode(whole, wall, borderValue=0)
                rows, cols = np.nonzero(core if core.any() else whole)
                spots = rows + window.top - around.top, cols + window.left - around.left
                ground = terrain[spots]
                if not _mostly_known(ground):
                    ground = _ground_at(spots, open_ground, window.shifted(-around.top, -around.left), grid)
                if _mostly_known(ground):
                    above = surface[spots] - ground
                    found[member] = _median(above) if _mostly_known(above) else np.nan, _median(ground)
        return found[:, 0], found[:, 1]

    def are_level(self, height_m: np.ndarray) -> np.ndarray:
        return (height_m < LEVEL_M) & (self.surface.pixel_size_m <= MAX_TELLING_PIXEL_M)


def _mostly_known(values: np.ndarray) -> bool:
    return bool(np.isfinite(values).sum() > MIN_KNOWN * len(values))


def _median(values: np.ndarray) -> float:
    """Of the known ones. `np.nanmedian` takes five times as long for so few."""
    known = np.sort(values[np.isfinite(values)])
    return float(known[len(known) // 2] + known[~(len(known) // 2)]) / 2


def _ground_at(spots: tuple[np.ndarray, np.ndarray], open_ground: np.ndarray, window: Window, grid: Grid) -> np.ndarray:
    """By a plane through the ground around the window."""
    step_px = max(round(PATCH_M / grid.pixel_size_m), max(window.shape) // 24)
    plane = np.full(3, np.nan)
    for reach_m in REACHES_M:
        near = window.grown(round(reach_m / grid.pixel_size_m) - 1)
        rows, cols = np.mgrid[near.top : near.bottom : step_px, near.left : near.right : step_px].reshape(2, -1)
        known = np.isfinite(levels := open_ground[rows, cols])
        if known.sum() >= MIN_SPOTS:
            points = np.column_stack([rows, cols, np.ones(len(rows))])[known]
            plane, support = _lowest_plane(points, levels[known], MAX_SLOPE * grid.pixel_size_m)
            if support >= 2 * MIN_SPOTS:
                break
    return plane[0] * spots[0] + plane[1] * spots[1] + plane[2]


def _lowest_plane(points: np.ndarray, levels: np.ndarray, max_slope: float) -> tuple[np.ndarray, int]:
    """By RANSAC, and with the number of points that lie on it."""
    low = np.argsort(levels)[: max(3, len(levels) // 4)]  # In a dense town, few spots are ground at all.
    triples = np.hstack(
        [(_DRAWS[:, :TRIALS] * len(levels)).astype(int), low[(_DRAWS[:, TRIALS:] * len(low)).astype(int)]]
    )
    x, y, z = points[:, 0], points[:, 1], levels.astype(float)
    (x1, x2), (y1, y2), (z1, z2) = (each[triples[1:]] - each[triples[0]] for each in (x, y, z))
    spanned = np.where(np.abs(spanned := x1 * y2 - x2 * y1) > 0.5, spanned, np.nan)
    along_x, along_y, first = (z1 * y2 - z2 * y1) / spanned, (x1 * z2 - x2 * z1) / spanned, triples[0]
    planes = np.column_stack([along_x, along_y, z[first] - along_x * x[first] - along_y * y[first]])
    planes = np.append(planes[np.hypot(along_x, along_y) < max_slope], [[0, 0, levels[low[len(low) // 2]]]], axis=0)
    above = z - planes @ points.T
    on = np.abs(above) < ON_GROUND_M
    best = (on.sum(axis=1) - UNDERGROUND_PRICE * (above < -3 * ON_GROUND_M).sum(axis=1)).argmax()
    if not len(chosen := points[on[best]]):
        return planes[best], 0
    middle = chosen.mean(axis=0) * (1, 1, 0)
    change = np.linalg.lstsq(chosen - middle, above[best, on[best]])[0]
    return planes[best] + change - (0, 0, change @ middle), len(chosen)
