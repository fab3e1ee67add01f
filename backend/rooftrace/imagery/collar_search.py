"""Collars in a raster that is too large to read whole on opening. They are looked for around what is read."""

from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import groupby

import cv2
import numpy as np

from rooftrace.geo.grid import Window

from .collar import MIN_CONTACT_M, Collar, find_collars, is_plain, noise_of

MIN_PIECE_PX, SHRUNK_PX = 1024, 64
PIECES_KEPT = 1024

type Overview = Callable[[Window, tuple[int, ...]], np.ndarray]
"""From a part of the file and a shape to its values."""


@dataclass(frozen=True, eq=False)
class CollarSearch:
    """A piece is judged with the eight around it, as if they were the whole raster. `values` may be fillings."""

    extent: Window
    pixel_size_m: float
    values: tuple[float, ...]
    nodata: float | None
    _pieces: dict[Window, np.ndarray] = field(default_factory=dict)

    @property
    def _piece_px(self) -> int:
        return SHRUNK_PX * int(np.ceil(max(MIN_PIECE_PX, MIN_CONTACT_M / self.pixel_size_m) / SHRUNK_PX))

    def may_cover(self, values: np.ndarray) -> np.ndarray:
        return np.any([is_plain(values, value, noise_of(values.dtype)) for value in self.values], axis=0)

    def covers(self, overview: Overview, part: Window, values: np.ndarray) -> np.ndarray:
        """Which pixels of a part of the file are filling."""
        filling = np.zeros(values.shape[1:], bool)
        plain = cv2.erode(self.may_cover(values).view(np.uint8), np.ones((3, 3), np.uint8))
        rows = np.linspace(part.top, part.bottom, len(filling), endpoint=False)
        cols = np.linspace(part.left, part.right, filling.shape[1], endpoint=False)
        for piece in part.cells(self._piece_px):
            (top, bottom), (left, right) = rows.searchsorted(piece.ranges[0]), cols.searchsorted(piece.ranges[1])
            here = np.s_[top:bottom, left:right]
            if plain[here].any():
                around = piece.grown(self._piece_px) & self.extent
                place = (rows[here[0]] - around.top) / around.shape[0], (cols[here[1]] - around.left) / around.shape[1]
                for collar in self._collars(overview, around):
                    filling[here] |= collar.covers(values[:, *here], *place)
        return filling

    def _collars(self, overview: Overview, around: Window) -> list[Collar]:
        shrink = self._piece_px / SHRUNK_PX
        lines = groupby(around.cells(self._piece_px), lambda cell: cell.top)
        small = np.block([[self._shrunk(overview, cell & around, shrink) for cell in line] for _, line in lines])
        return [
            each for each in find_collars(small, self.pixel_size_m * shrink, self.nodata) if each.value in self.values
        ]

    def _shrunk(self, overview: Overview, piece: Window, shrink: float) -> np.ndarray:
        if (small := self._pieces.get(piece)) is None:
            if len(self._pieces) > PIECES_KEPT:
                self._pieces.clear()
            small = self._pieces[piece] = overview(piece, piece.scaled(1 / shrink).shape)
        return small
