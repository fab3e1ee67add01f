"""Pictures that are larger than the network may see at once, or of which only some parts matter."""

from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple, Protocol

import cv2
import numpy as np

from rooftrace.geo.grid import Window
from rooftrace.model.channels import BUILDING

from .runtime import STRIDE_PX, Runtime

HALO_PX = 32
"""Context that the network sees around a block, and around each part of one."""

CELL_PX = 16
MIN_VIEW_PX, VIEW_STEP_PX = 192, 64
"""Of a view that is cut down to save work. A smaller one would lack context, and each new shape costs time."""
VIEW_PRICE_PX = 96**2
"""What each view costs besides its own pixels."""


class Segmenter(Protocol):
    def __call__(
        self, rgb: np.ndarray, wanted: np.ndarray | None = None, likely: np.ndarray | None = None, /
    ) -> np.ndarray:
        """As a `Runtime`, for one picture of any size.

        The others have a flag for each cell. Where one is not `wanted`, the answer may be 0. So it may where a roof is
        not `likely`, unless one runs on into that cell.
        """


class _Part(NamedTuple):
    view: Window
    kept: Window


def in_parts(
    runtime: Runtime, view_px: int, rgb: np.ndarray, wanted: np.ndarray | None = None, likely: np.ndarray | None = None
) -> np.ndarray:
    """A `Segmenter`, given the first two arguments. It halves a large picture, and gives each half a halo.

    A transformer needs that to see views of the size that it was trained on. A ResNet needs it to bound its memory,
    which is 200 bytes for each pixel.
    """
    whole = Window(0, 0, *rgb.shape[:2])
    joined = np.zeros((3, *whole.scaled(0.5).shape), np.float32)
    unseen = np.ones(_cells_of(whole).shape, bool) if wanted is None else wanted.copy()
    while parts := _parts(_Part(whole, whole), view_px, unseen if likely is None else likely & unseen):
        for (view, kept), answer in zip(parts, runtime([rgb[view.within(whole)] for view, _ in parts]), strict=True):
            if kept == whole:
                return answer
            joined[:, *kept.scaled(0.5).within(whole)] = answer[:, *kept.scaled(0.5).within(view.scaled(0.5))]
            unseen[_cells_of(kept).within(whole)] = False
        if not unseen.any():
            break
        # The middle of a vast roof can look like bare ground, so each roof is followed to its end.
        roofs = cv2.dilate((joined[BUILDING] >= 0.5).view(np.uint8), np.ones((3, 3), np.uint8))
        likely = any_in_cells(roofs, CELL_PX // 2)
    return joined


def any_in_cells(mask: np.ndarray, cell_px: int = CELL_PX) -> np.ndarray:
    rows = mask.reshape(len(mask) // cell_px, cell_px, -1).max(axis=1)
    return np.asarray(rows.reshape(len(rows), -1, cell_px).any(axis=2))


def _cells_of(window: Window) -> Window:
    return window.scaled(1 / CELL_PX)


def _parts(part: _Part, view_px: int, wanted: np.ndarray) -> list[_Part]:
    """The cheapest views that cover the wanted cells."""
    if not (cells := wanted[_cells_of(part.kept).within(Window(0, 0, *wanted.shape))]).any():
        return []
    view, kept = part if cells.all() else _cut_down(part, cells)
    height, width = view.shape
    fits = height * width <= view_px**2
    if fits and (cells.all() or max(height, width) < 1.5 * MIN_VIEW_PX):
        return [_Part(view, kept)]
    start, end = ("left", "right") if width > height else ("top", "bottom")
    middle = getattr(view, start) + max(height, width) // 2 // STRIDE_PX * STRIDE_PX
    halves = (
        _Part(replace(view, **{side: middle + halo_px}), kept & replace(view, **{side: middle}))
        for side, halo_px in ((end, HALO_PX), (start, -HALO_PX))
    )
    smaller = [each for half in halves for each in _parts(half, view_px, wanted)]
    return min([_Part(view, kept)], smaller, key=_price) if fits else smaller


def _cut_down(part: _Part, cells: np.ndarray) -> _Part:
    """To the wanted ones of its kept cells, and their halo."""
    left, top, width, height = cv2.boundingRect(cells.astype(np.uint8))
    needed = Window(top, left, top + height, left + width).scaled(CELL_PX).shifted(part.kept.top, part.kept.left)
    needed = needed.snapped(STRIDE_PX).grown(HALO_PX)
    spans = []
    for (start, end), (first, last) in zip(needed.ranges, part.view.ranges, strict=True):
        side = min(max(MIN_VIEW_PX, -((start - end) // VIEW_STEP_PX) * VIEW_STEP_PX), last - first)
        start = min(max(start - (side - end + start) // 2 // STRIDE_PX * STRIDE_PX, first), last - side)
        spans.append((start, start + side))
    (top, bottom), (left, right) = spans
    view = Window(top, left, bottom, right)
    return _Part(view, part.kept & (needed.grown(-HALO_PX) | view.grown(-HALO_PX)))


def _price(parts: Iterable[_Part]) -> int:
    return sum(view.shape[0] * view.shape[1] + VIEW_PRICE_PX for view, _ in parts)
