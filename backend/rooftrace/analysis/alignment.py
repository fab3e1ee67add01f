"""How far one set of footprints lies from another of the same buildings. The offset may vary across a town.

Both are drawn cell by cell and cross-correlated. A cell's offset is the peak of its own correlations and its
neighbours' together, so that a few buildings are enough, and a changed block does not mislead.
"""

from dataclasses import dataclass
from itertools import product

import cv2
import numpy as np
import shapely

from rooftrace.geo.grid import Window
from rooftrace.geo.painting import painted
from rooftrace.geo.shapes import by_cell, middles, scaled
from rooftrace.geo.vectors import distinct

PIXEL_M, CELL_PX, REACH_PX = 0.6, 256, 20
"""So offsets of up to 12 m are found."""
NEIGHBOURS = 2
OWN_TOWN_WEIGHT = 0.05
"""Of the mean over all cells, beside the cell's own 1."""
DETAIL_PX = 15
"""Whatever is coarser is left out: that two blocks are dense says nothing of where their houses lie."""
MIN_BUILDINGS, MIN_CORRELATION = 5, 0.15
_SHIFTS = np.arange(-REACH_PX, REACH_PX + 1)
_PREFERENCE = 1 - 0.2 * (_SHIFTS[:, None] ** 2 + _SHIFTS**2) / REACH_PX**2
"""Terraced houses also fit one house further on."""


@dataclass(frozen=True)
class Offset:
    """A summary of offsets: their median, and how far most of them stray from it."""

    east_m: float
    north_m: float
    spread_m: float

    @classmethod
    def of(cls, offsets: np.ndarray) -> Offset:
        """From rows of (x, y) on a grid of metres."""
        if not len(offsets):
            return cls(0.0, 0.0, 0.0)
        x, y = middle = np.median(offsets, axis=0)
        spread_m = np.percentile(np.hypot(*(offsets - middle).T), 90)
        return cls(*(round(float(value), 1) + 0.0 for value in (x, -y, spread_m)))

    @property
    def length_m(self) -> float:
        return float(np.hypot(self.east_m, self.north_m))

    def __str__(self) -> str:
        across, along = "east" if self.east_m >= 0 else "west", "north" if self.north_m >= 0 else "south"
        varying = f", give or take {self.spread_m} m" if self.spread_m >= 0.5 else ""
        return f"{abs(self.east_m)} m {across} and {abs(self.north_m)} m {along}{varying}"


class Alignment:
    """From `moving` to `fixed`, which are polygons on a grid of metres."""

    def __init__(self, moving: np.ndarray, fixed: np.ndarray) -> None:
        movers, others = (shapely.STRtree(distinct(shapes)) for shapes in (moving, fixed))
        self._cells = {}
        for (col, row), members in by_cell(movers.geometries, CELL_PX * PIXEL_M).items():
            cell = Window(0, 0, CELL_PX, CELL_PX).shifted(row * CELL_PX, col * CELL_PX)
            if (wide := _details(others, cell.grown(REACH_PX))) is not None:
                own = _details(movers, cell)
                if own is not None:
                    fits = cv2.matchTemplate(wide, own, cv2.TM_CCORR)
                    energy = np.sqrt(np.square(own).sum() * np.square(wide[cell.within(cell.grown(REACH_PX))]).sum())
                    self._cells[col, row] = np.append(fits, [energy, len(members)]).astype(np.float32)
        self._whole = sum(self._cells.values(), np.zeros(_PREFERENCE.size + 2, np.float32))

    def at(self, shapes: np.ndarray) -> np.ndarray:
        """The (x, y) by which to move each. It is 0 where the sets have too little in common to tell."""
        offsets, places = np.zeros((len(shapes), 2)), middles(shapes) / (CELL_PX * PIXEL_M) - 0.5
        corners = np.floor(places).astype(int)
        for step in product((0, 1), repeat=2):  # Between the cells' middles, so that neighbours move alike.
            cells, owner = np.unique(corners + step, axis=0, return_inverse=True)
            shares = (1 - np.abs(places - corners - step)).prod(axis=1, keepdims=True)
            offsets += shares * np.array([self._offset(*cell) for cell in cells.tolist()]).reshape(-1, 2)[owner]
        return offsets

    def _offset(self, col: int, row: int) -> np.ndarray:
        near = [
            (np.exp(-(x * x + y * y) / 1.5), self._cells[col + x, row + y])
            for x, y in product(range(-NEIGHBOURS, NEIGHBOURS + 1), repeat=2)
            if (col + x, row + y) in self._cells
        ]
        town = OWN_TOWN_WEIGHT * self._whole / max(1, len(self._cells))
        local = sum((weight * sums for weight, sums in near), town)
        enough = sum(sums[-1] for _, sums in near) >= MIN_BUILDINGS
        for sums in (local,) * int(enough) + (self._whole,) * int(self._whole[-1] >= MIN_BUILDINGS):
            if (fits := sums[:-2].reshape(_PREFERENCE.shape)).max() > MIN_CORRELATION * sums[-2] > 0:
                return _peak(fits * _PREFERENCE)
        return np.zeros(2)


def _details(index: shapely.STRtree, window: Window) -> np.ndarray | None:
    around = window.grown(DETAIL_PX)
    near = index.geometries[index.query(shapely.box(*np.multiply(around.bounds, PIXEL_M)))]
    if not len(near):
        return None
    roofs = painted(scaled(near, 1 / PIXEL_M), around, parted=True).astype(np.float32)
    return (cv2.GaussianBlur(roofs, (0, 0), 1) - cv2.blur(roofs, (DETAIL_PX,) * 2))[window.within(around)]


def _peak(fits: np.ndarray) -> np.ndarray:
    """Between pixels, by a parabola through the highest and its neighbours."""
    row, col = np.clip(np.unravel_index(fits.argmax(), fits.shape), 1, 2 * REACH_PX - 1)
    before, at, after = np.array([fits[row, col - 1 : col + 2], fits[row - 1 : row + 2, col]]).T
    between = (before - after) / np.minimum(2 * (before - 2 * at + after), -1e-9)
    return (np.array([col, row]) - REACH_PX + between.clip(-1, 1)) * PIXEL_M
