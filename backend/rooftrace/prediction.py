"""The block function: from a block of a mosaic to its probabilities, by the region that suits it."""

import threading
from functools import lru_cache, partial

import numpy as np

from .blocks import Patch, in_parts, predict
from .grid import Window
from .imagery import Mosaic
from .looks import RegionChoice
from .model import AUTO, Model
from .options import Device, Options
from .runtime import Runtime, start_runtime
from .views import from_all_views

RUNTIMES_KEPT = 2
"""One that is idle holds about 60 MB."""
_starting = threading.Lock()


class Predictor:
    """Any thread may call."""

    def __init__(self, model: Model, options: Options) -> None:
        self._model = model
        self._options = options
        auto = options.region == AUTO
        self._region = 0 if auto else model.index(options.region)
        self._choice = RegionChoice(model) if auto and model.eye and len(model.regions) > 1 else None

    def __call__(self, mosaic: Mosaic, block: Window) -> Patch | None:
        region = self._choice(mosaic, block) if self._choice else self._region
        runtime: Runtime = partial(in_parts, partial(self._run, region))
        if self._options.quality == "best":
            runtime = partial(from_all_views, runtime)
        return predict(mosaic, runtime, block, region, self._model.regions[region].zoom)

    def _run(self, region: int, rgb: np.ndarray) -> np.ndarray:
        with _starting:
            runtime = _warm_runtime(self._model, region, self._options.device)
        return runtime(rgb)


@lru_cache(RUNTIMES_KEPT)
def _warm_runtime(model: Model, region: int, device: Device) -> Runtime:
    return start_runtime(model, model.regions[region], device)
