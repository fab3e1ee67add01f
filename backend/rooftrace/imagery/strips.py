"""Files whose rows span the whole image: striped TIFF, JPEG and PNG.

Any window costs the decoding of its full rows. So they are decoded once, and wait on disk for the blocks next door.
"""

import tempfile
import threading
import weakref
from collections.abc import Callable

import numpy as np

from rooftrace.errors import RooftraceError
from rooftrace.geo.grid import Window

TILE_ROWS, TILE_COLS = 32, 256
"""A strip of this many rows is in memory at its full width, in several copies."""
KEPT_STRIPS = 160
"""Of `TILE_ROWS` each: enough for a row of blocks that crosses the file at a slant."""


class Strips:
    """`decode` gives a window as (planes, height, width). Any thread may read."""

    def __init__(self, extent: Window, decode: Callable[[Window], np.ndarray]) -> None:
        self._extent = extent
        self._decode = decode
        self._across = -(-extent.right // TILE_COLS)
        self._slots: dict[int, int] = {}
        self._lock = threading.Lock()
        self._spool = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
        weakref.finalize(self, self._spool.close)

    def read(self, window: Window) -> np.ndarray:
        first, last = window.left // TILE_COLS, (window.right - 1) // TILE_COLS
        strips = range(window.top // TILE_ROWS, (window.bottom - 1) // TILE_ROWS + 1)
        with self._lock:
            tiles = np.array([self._tiles(strip, first, last + 1 - first) for strip in strips])
        joined = tiles.transpose(2, 0, 3, 1, 4).reshape(-1, len(strips) * TILE_ROWS, (last + 1 - first) * TILE_COLS)
        return joined[:, *window.within(Window(strips[0] * TILE_ROWS, first * TILE_COLS, 0, 0))]

    def _tiles(self, strip: int, first: int, count: int) -> np.ndarray:
        slot = strip % KEPT_STRIPS
        if self._slots.get(slot) != strip:
            self._slots.pop(slot, None)
            self._store(strip, slot)
            self._slots[slot] = strip
        self._spool.seek((slot * self._across + first) * self._tile.nbytes)
        return np.fromfile(self._spool, self._tile.dtype, count * self._tile.size).reshape(count, *self._tile.shape)

    def _store(self, strip: int, slot: int) -> None:
        rows = self._decode(Window(strip * TILE_ROWS, 0, (strip + 1) * TILE_ROWS, self._extent.right) & self._extent)
        self._tile = np.zeros((len(rows), TILE_ROWS, TILE_COLS), rows.dtype)
        self._spool.seek(slot * self._across * self._tile.nbytes)
        try:
            for left in range(0, self._extent.right, TILE_COLS):
                part = rows[..., left : left + TILE_COLS]
                self._tile[:, : part.shape[1], : part.shape[2]] = part
                self._tile.tofile(self._spool)
        except OSError:
            raise RooftraceError(
                f"The temporary folder {tempfile.gettempdir()} is full. Free some space, or name another in TMPDIR."
            ) from None
