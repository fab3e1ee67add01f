"""The block function: from a block of a mosaic to its probabilities, by the region that suits it."""

import threading
import time
from collections.abc import Sequence
from functools import lru_cache, partial

import numpy as np

from rooftrace.geo.grid import Window
from rooftrace.imagery.mosaic import Mosaic
from rooftrace.model.catalogue import Catalogue
from rooftrace.model.model_set import Entry, bundled_model
from rooftrace.model.records import GENERAL
from rooftrace.options import Device

from .blocks import BLOCK_PX, Patch, predict
from .devices import DeviceChoice
from .region_choice import RegionChoice
from .runtime import Runtime, start_runtime
from .tiling import HALO_PX, Segmenter, in_parts

RUNTIMES_KEPT = 2
"""One of the small model that is idle holds about 60 MB."""
_starting = threading.Lock()


class Predictor:
    """Any thread may call. With `roofs_only`, ground that has no roof may get no probabilities at all."""

    def __init__(self, catalogue: Catalogue, device: Device, roofs_only: bool = False) -> None:
        self.regions = [entry.region for entry in catalogue]
        self._catalogue = catalogue
        self._device = DeviceChoice(device)
        self._choose = RegionChoice(catalogue)
        # The scout knows the roofs that the bundled models know. A taught region may be after others.
        self._scouted = [
            roofs_only and region.is_named(GENERAL) and model.lineage == bundled_model(model.quality).lineage
            for model, region in catalogue
        ]

    def __call__(self, mosaic: Mosaic, block: Window) -> Patch | None:
        entry = self._catalogue[index := self._choose(mosaic, block)]
        zoom, brighten = entry.region.zoom, entry.model.inputs.brighten
        return predict(mosaic, self.segmenter(entry), block, index, zoom, brighten, self._scouted[index] and zoom == 1)

    def segmenter(self, entry: Entry) -> Segmenter:
        return partial(in_parts, partial(self._run, entry), entry.model.inputs.view_px)

    def _run(self, entry: Entry, views: Sequence[np.ndarray]) -> list[np.ndarray]:
        def run_on(device: Device) -> list[np.ndarray]:
            with _starting:
                runtime = _warm_runtime(entry, device)
            return runtime(views)

        return self._device.run(run_on)


def seconds_per_km2(catalogue: Catalogue) -> float:
    """How long the first region's network takes on this machine, from a trial on a quarter of a block."""
    inputs, side_px = catalogue[0].model.inputs, BLOCK_PX // 2
    run = Predictor(catalogue, "auto").segmenter(catalogue[0])
    rgb = np.zeros((side_px + 2 * HALO_PX,) * 2 + (3,), np.uint8)
    run(rgb)  # The first run also starts the runtime.
    started = time.perf_counter()
    run(rgb)
    return (time.perf_counter() - started) * 1e6 / (side_px * inputs.pixel_size_m) ** 2


@lru_cache(RUNTIMES_KEPT)
def _warm_runtime(entry: Entry, device: Device) -> Runtime:
    return start_runtime(*entry, device)
