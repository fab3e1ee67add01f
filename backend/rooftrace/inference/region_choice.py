"""The region `auto`: which region's imagery a raster looks like.

An embedding describes a small sample by the statistics of the encoder's first layers. Teaching moves the encoder, so a
model keeps a frozen copy of those layers, its embedder, and its embeddings stay comparable for good.
"""

__lazy_modules__ = ["rooftrace.inference.openvino_runtime"]

import threading
from collections.abc import Iterable, Iterator, Sequence
from functools import cache, lru_cache
from itertools import islice

import cv2
import numpy as np

from rooftrace.geo.grid import Window
from rooftrace.imagery.mosaic import Mosaic
from rooftrace.model.catalogue import Catalogue
from rooftrace.model.records import Model, Region

from .openvino_runtime import OpenVinoRuntime

SAMPLE_PX, MIN_SAMPLE_PX = 128, 32
SAMPLES = 16
DISTRICT_PX = 8192
"""A larger raster may show several kinds of place, and gets a choice for each part of about this size."""
MARGIN = 0.9
"""A taught region must be nearer than this share of the distance to the general one ..."""
REACH = 14.0
"""... and nearer than this, in units of how much embeddings vary within one raster."""


def embed(model: Model, pictures: Iterable[np.ndarray]) -> list[np.ndarray]:
    return _embedder(model.embedder)(list(pictures))


@lru_cache(4)
def _embedder(graph: bytes) -> OpenVinoRuntime:
    return OpenVinoRuntime.of_graph(graph, {})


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
    whole = Window.around(*mosaic.coverages[index].bounds)
    counts = np.maximum(1, np.rint(np.divide(whole.shape, DISTRICT_PX)))
    sides, corner = whole.shape / counts, np.array([whole.top, whole.left])
    middle = (np.add((window.top, window.left), (window.bottom, window.right)) / 2 - corner) // sides
    place = middle.clip(0, counts - 1) + np.array([[0], [1]])
    return index, Window(*np.rint(corner + place * sides).astype(int).ravel().tolist())


def district_samples(mosaic: Mosaic, index: int, district: Window) -> list[np.ndarray]:
    raster = Mosaic([mosaic.rasters[index]], mosaic.grid)
    found = list(samples(raster, district, 4))
    if len(found) < SAMPLES / 4 and max(district.shape) > 4 * SAMPLE_PX:  # Mostly nodata.
        found += islice(samples(raster, district, 16), SAMPLES)
    return found or list(islice(samples(raster, district, 16, least_valid=0.1), SAMPLES))


def nearest_region(catalogue: Catalogue, pictures: Sequence[np.ndarray]) -> int:
    """The place in the catalogue of the region whose imagery is most like these, or the first when in doubt."""
    embedded = cache(lambda model: np.array(embed(model, pictures)))

    def distance(model: Model, region: Region) -> float:
        return np.linalg.norm(embedded(model)[:, None] - region.embeddings, axis=2).min(axis=1, initial=1e9).mean()

    near = {
        index: far
        for index, (model, region) in enumerate(catalogue[1:] if pictures else (), 1)
        if (far := distance(model, region)) < min(MARGIN * distance(model, model.regions[0]), REACH)
    }
    # Of two regions that were taught on one image, the later.
    return min(reversed(near), key=near.__getitem__, default=0)


class RegionChoice:
    """A choice depends on the raster alone, and not on the area that is asked for."""

    def __init__(self, catalogue: Catalogue) -> None:
        self._catalogue = catalogue
        self._chosen: dict[tuple[str, Window], int] = {}
        self._lock = threading.Lock()

    def __call__(self, mosaic: Mosaic, block: Window) -> int:
        if len(self._catalogue) == 1:
            return 0
        index, district = district_of(mosaic, block)
        key = mosaic.rasters[index].source, district
        with self._lock:
            if key not in self._chosen:
                self._chosen[key] = nearest_region(self._catalogue, district_samples(mosaic, index, district))
            return self._chosen[key]
