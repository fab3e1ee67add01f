"""Pictures that are larger than the network may see at once."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from rooftrace.geo.grid import Window

from .runtime import STRIDE_PX, Runtime

HALO_PX = 32
"""Context that the network sees around a block, and around each part of one."""

type Segmenter = Callable[[np.ndarray], np.ndarray]
"""As a `Runtime`, for one picture of any size."""


def in_parts(runtime: Runtime, view_px: int, rgb: np.ndarray) -> np.ndarray:
    """A `Segmenter`, given the first two arguments. It halves a large picture, and gives each half a halo.

    A transformer needs that to see views of the size that it was trained on. A ResNet needs it to bound its memory,
    which is 200 bytes for each pixel.
    """
    whole = Window(0, 0, *rgb.shape[:2])
    parts = list(_parts(whole, whole, view_px))
    answers = runtime([rgb[view.within(whole)] for view, _ in parts])
    if len(parts) == 1:
        return answers[0]
    joined = np.empty((len(answers[0]), *whole.scaled(0.5).shape), answers[0].dtype)
    for (view, kept), answer in zip(parts, answers, strict=True):
        joined[:, *kept.scaled(0.5).within(whole)] = answer[:, *kept.scaled(0.5).within(view.scaled(0.5))]
    return joined


def _parts(view: Window, kept: Window, view_px: int) -> Iterator[tuple[Window, Window]]:
    """Each view, and what is kept of its answer."""
    height, width = view.shape
    if height * width <= view_px**2:
        yield view, kept
        return
    start, end = ("left", "right") if width > height else ("top", "bottom")
    middle = getattr(view, start) + max(height, width) // 2 // STRIDE_PX * STRIDE_PX
    for side, halo_px in ((end, HALO_PX), (start, -HALO_PX)):
        yield from _parts(replace(view, **{side: middle + halo_px}), kept & replace(view, **{side: middle}), view_px)
