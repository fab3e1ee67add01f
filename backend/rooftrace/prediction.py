"""The block function: from a block of a mosaic to its probabilities, by the region that suits it."""

import threading
from functools import lru_cache, partial

from .blocks import Patch, predict
from .grid import Window
from .imagery import Mosaic
from .looks import RegionChoice
from .model import AUTO, Model
from .options import Options
from .runtime import Runtime, start_runtime
from .views import from_all_views

RUNTIMES_KEPT = 3
"""Each holds about 200 MB."""


class Predictor:
    """Any thread may call."""

    def __init__(self, model: Model, options: Options) -> None:
        self._model = model
        self._options = options
        auto = options.region == AUTO
        self._region = 0 if auto else model.index(options.region)
        self._choice = RegionChoice(model) if auto and model.eye and len(model.regions) > 1 else None
        self._runtimes = lru_cache(RUNTIMES_KEPT)(self._start)
        self._lock = threading.Lock()

    def __call__(self, mosaic: Mosaic, block: Window) -> Patch | None:
        region = self._choice(mosaic, block) if self._choice else self._region
        with self._lock:
            runtime = self._runtimes(region)
        return predict(mosaic, runtime, block, region, self._model.regions[region].zoom)

    def _start(self, region: int) -> Runtime:
        runtime = start_runtime(self._model, self._model.regions[region], self._options.device)
        return partial(from_all_views, runtime) if self._options.quality == "best" else runtime
