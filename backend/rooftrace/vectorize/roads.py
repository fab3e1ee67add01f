"""Road centrelines from the road probabilities."""

import cv2
import numpy as np
import shapely

from rooftrace.geo.grid import Window
from rooftrace.inference.blocks import Patch
from rooftrace.model.channels import ROAD

CELL_PX = 4
"""Roads are traced on cells of this many pixels a side, kept as one bit each until all blocks are in."""
MARGIN_CELLS = 32
MIN_PROBABILITY = 90
MIN_DEAD_END_PX = 50
_NEIGHBOUR_BITS = np.array([[128, 1, 2], [64, 0, 4], [32, 16, 8]], np.float32)


class RoadMap:
    def __init__(self, block_px: int) -> None:
        self._side = block_px // CELL_PX
        self._blocks: dict[Window, np.ndarray] = {}

    def add(self, block: Window, patch: Patch) -> None:
        road = np.zeros(block.shape, np.uint8)
        road[patch.window.within(block)] = patch.probabilities[..., ROAD]
        cells = cv2.resize(road, (self._side, self._side), interpolation=cv2.INTER_AREA) >= MIN_PROBABILITY
        if cells.any():
            top, left = block.top // CELL_PX, block.left // CELL_PX
            self._blocks[Window(top, left, top + self._side, left + self._side)] = np.packbits(cells)

    def centrelines(self) -> np.ndarray:
        """Lines from junction to junction, in pixels of the grid."""
        if not self._blocks:
            return np.empty(0, object)
        lines = _merged(np.concatenate([self._lines_in(block) for block in self._blocks]))
        for _ in range(2):
            ends = np.stack([shapely.get_coordinates(shapely.get_point(lines, end)) for end in (0, -1)], axis=1)
            _, node, degree = np.unique(ends.reshape(-1, 2), axis=0, return_inverse=True, return_counts=True)
            loose = (degree[node].reshape(-1, 2) == 1).any(axis=1) | shapely.is_closed(lines)
            lines = _merged(lines[~loose | (shapely.length(lines) >= MIN_DEAD_END_PX)])
        return shapely.simplify(lines, 1.2 * CELL_PX)

    def _lines_in(self, block: Window) -> np.ndarray:
        around = block.grown(MARGIN_CELLS)
        cells = np.zeros(around.shape, np.uint8)
        for other in around.cells(self._side):
            if other in self._blocks:
                shared = other & around
                cells[shared.within(around)] = np.unpackbits(self._blocks[other]).reshape(other.shape)[
                    shared.within(other)
                ]
        line = _thinned(cv2.morphologyEx(cells, cv2.MORPH_CLOSE, np.ones((3, 3), np.uint8))).astype(bool)
        rows, cols = np.nonzero(line[block.within(around)]) + np.array([[MARGIN_CELLS]])
        links = []
        for down, right in ((0, 1), (1, 0), (1, 1), (1, -1)):
            linked = line[rows + down, cols + right]
            if down and right:  # A diagonal beside a corner would close a triangle.
                linked &= ~line[rows + down, cols] & ~line[rows, cols + right]
            start = np.column_stack([cols, rows])[linked] + (around.left + 0.5, around.top + 0.5)
            links.append(np.stack([start, start + (right, down)], axis=1) * CELL_PX)
        return _merged(shapely.linestrings(np.concatenate(links)))


def _merged(lines: np.ndarray) -> np.ndarray:
    return np.asarray(shapely.get_parts(shapely.line_merge(shapely.multilinestrings(lines)))) if len(lines) else lines


def _thinned(cells: np.ndarray) -> np.ndarray:
    """Guo and Hall's thinning: peel from two sides in turn, and never a cell that joins two others."""
    n, ne, e, se, s, sw, w, nw = (np.arange(256) >> np.arange(8)[:, None] & 1).astype(bool)
    branches = np.sum([~n & (ne | e), ~e & (se | s), ~s & (sw | w), ~w & (nw | n)], axis=0)
    bulk = np.minimum(
        np.sum([nw | n, ne | e, se | s, sw | w], axis=0), np.sum([n | ne, e | se, s | sw, w | nw], axis=0)
    )
    spare = (branches == 1) & (bulk >= 2) & (bulk <= 3)
    survivals = [(~spare | sheltered).astype(np.uint8) for sheltered in ((s | sw | ~nw) & w, (n | ne | ~se) & e)]
    for _ in range(MARGIN_CELLS // 2):
        for survives in survivals:
            cells = cells & cv2.LUT(cv2.filter2D(cells, -1, _NEIGHBOUR_BITS, borderType=cv2.BORDER_CONSTANT), survives)
    return cells
