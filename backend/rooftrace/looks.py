"""`--region auto`: which region's imagery a raster looks like.

A look describes a small sample by the statistics of the encoder's first layers. Teaching moves the encoder, so the
model keeps a frozen copy of those layers, its eye, and looks stay comparable for good.
"""

import threading
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice

import cv2
import numpy as np

from .grid import Window
from .imagery import Mosaic
from .model import Model
from .openvino_runtime import OpenVinoRuntime

SAMPLE_PX, MIN_SAMPLE_PX = 128, 32
SAMPLES = 16
DISTRICT_PX = 8192
"""A larger raster may show several kinds of place, and gets a choice for each part of about this size."""
MARGIN = 0.9
"""A taught region must be nearer than this share of the distance to the general one ..."""
REACH = 14.0
"""... and nearer than this, in units of how much looks vary within one raster."""


class Eye:
    def __init__(self, model: Model) -> None:
        self._runtime = OpenVinoRuntime(model.eye, {})

    def looks(self, pictures: Iterable[np.ndarray]) -> list[np.ndarray]:
        return [self._runtime(rgb) for rgb in pictures]


def samples(mosaic: Mosaic, within: Window, per_side: int, least_valid: float = 0.9) -> Iterator[np.ndarray]:
    """Pictures on an even lattice over the window, less those that lack imagery."""
    counts = [min(per_side, -(-side // SAMPLE_PX)) for side in within.shape]
    for cell in within.divided(*counts):
        top, left = (cell.top + cell.bottom - SAMPLE_PX) // 2, (cell.left + cell.right - SAMPLE_PX) // 2
        picture = mosaic.read(Window(top, left, top + SAMPLE_PX, left + SAMPLE_PX))
        left, top, width, height = cv2.boundingRect(picture.valid.view(np.uint8))
        shown = np.s_[top : top + height, left : left + width]
        if min(width, height) >= MIN_SAMPLE_PX and picture.valid[shown].mean() > least_valid:
            yield np.ascontiguousarray(picture.rgb[shown])


def district_of(mosaic: Mosaic, window: Window) -> tuple[int, Window]:
    """The raster that shows most of the window, and the part of that raster whose look counts there."""
    shown = mosaic.rasters_in(window)
    index = max(shown, key=lambda index: np.prod(shown[index].shape))
    whole = Window.around(*mosaic.footprints[index].bounds)
    districts = whole.divided(*(max(1, round(side / DISTRICT_PX)) for side in whole.shape))
    return index, max(districts, key=lambda district: np.prod((district & window).shape))


def district_samples(mosaic: Mosaic, index: int, district: Window) -> list[np.ndarray]:
    raster = Mosaic([mosaic.rasters[index]], mosaic.grid)
    found = list(samples(raster, district, 4))
    if len(found) < SAMPLES / 4 and max(district.shape) > 4 * SAMPLE_PX:  # Mostly nodata.
        found += islice(samples(raster, district, 16), SAMPLES)
    return found or list(islice(samples(raster, district, 16, least_valid=0.1), SAMPLES))


def nearest_region(model: Model, looks: Sequence[np.ndarray]) -> int:
    """The region whose looks are nearest to these, or the general one when in doubt."""
    if not looks or len(model.regions) == 1:
        return 0
    distances = np.array([
        np.linalg.norm(np.array(looks)[:, None] - region.looks, axis=2).min(axis=1, initial=1e9).mean()
        for region in model.regions
    ])  # fmt: skip
    # Of two regions that were taught on one image, the later.
    best = len(distances) - 1 - int(distances[::-1].argmin())
    return best if distances[best] < min(MARGIN * distances[0], REACH) else 0


class RegionChoice:
    """A choice depends on the raster alone, and not on the area that is asked for."""

    def __init__(self, model: Model) -> None:
        self._model = model
        self._eye = Eye(model)
        self._chosen: dict[tuple[str, Window], int] = {}
        self._lock = threading.Lock()

    def __call__(self, mosaic: Mosaic, block: Window) -> int:
        index, district = district_of(mosaic, block)
        key = mosaic.rasters[index].source, district
        with self._lock:
            if key not in self._chosen:
                looks = self._eye.looks(district_samples(mosaic, index, district))
                self._chosen[key] = nearest_region(self._model, looks)
            return self._chosen[key]
