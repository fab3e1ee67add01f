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
MIN_VIEW_PX = 320
"""A view is not halved below this to save work: it would lose context, and be mostly halo."""
VIEW_PRICE_PX = 160**2
"""What each view costs besides its own pixels."""


class Segmenter(Protocol):
    def __call__(self, rgb: np.ndarray, wanted: np.ndarray | None = None, /) -> np.ndarray:
        """As a `Runtime`, for one picture of any size.

        `wanted` has a flag for each cell. Away from those, the answer may be 0, but no roof is cut short.
        """


class _Part(NamedTuple):
    view: Window
    kept: Window


def in_parts(runtime: Runtime, view_px: int, rgb: np.ndarray, wanted: np.ndarray | None = None) -> np.ndarray:
    """A `Segmenter`, given the first two arguments. It halves a large picture, and gives each half a halo.

    A transformer needs that to see views of the size that it was trained on. A ResNet needs it to bound its memory,
    which is 200 bytes for each pixel.
    """
    whole = Window(0, 0, *rgb.shape[:2])
    joined = np.zeros((3, *whole.scaled(0.5).shape), np.float32)
    unseen = np.ones(_cells_of(whole).shape, bool)
    while parts := _parts(_Part(whole, whole), view_px, unseen if wanted is None else wanted & unseen):
        for (view, kept), answer in zip(parts, runtime([rgb[view.within(whole)] for view, _ in parts]), strict=True):
            if kept == whole:
                return answer
            joined[:, *kept.scaled(0.5).within(whole)] = answer[:, *kept.scaled(0.5).within(view.scaled(0.5))]
            unseen[_cells_of(kept).within(whole)] = False
        # The middle of a vast roof can look like bare ground, so each roof is followed to its end.
        roofs = cv2.dilate((joined[BUILDING] >= 0.5).view(np.uint8), np.ones((3, 3), np.uint8))
        wanted = any_in_cells(roofs, CELL_PX // 2)
    return joined


def any_in_cells(mask: np.ndarray, cell_px: int = CELL_PX) -> np.ndarray:
    rows = mask.reshape(len(mask) // cell_px, cell_px, -1).max(axis=1)
    return np.asarray(rows.reshape(len(rows), -1, cell_px).any(axis=2))


def _cells_of(window: Window) -> Window:
    return window.scaled(1 / CELL_PX)


def _parts(part: _Part, view_px: int, wanted: np.ndarray) -> list[_Part]:
    """The cheapest views that cover the wanted cells."""
    view, kept = part
    height, width = view.shape
    if not wanted[_cells_of(kept).within(Window(0, 0, *wanted.shape))].any():
        return []
    fits = height * width <= view_px**2
    if fits and max(height, width) < 1.5 * MIN_VIEW_PX:
        return [part]
    start, end = ("left", "right") if width > height else ("top", "bottom")
    middle = getattr(view, start) + max(height, width) // 2 // STRIDE_PX * STRIDE_PX
    halves = (
        _Part(replace(view, **{side: middle + halo_px}), kept & replace(view, **{side: middle}))
        for side, halo_px in ((end, HALO_PX), (start, -HALO_PX))
    )
    smaller = [each for half in halves for each in _parts(half, view_px, wanted)]
    return min([part], smaller, key=_price) if fits else smaller


def _price(parts: Iterable[_Part]) -> int:
    return sum(view.shape[0] * view.shape[1] + VIEW_PRICE_PX for view, _ in parts)
