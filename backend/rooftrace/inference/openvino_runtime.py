"""Runs the network's exported graph on the CPU, without torch."""

import os
import threading
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path
from typing import ClassVar, Self

import numpy as np

from rooftrace.model.downloads import all_weights
from rooftrace.model.file import digest
from rooftrace.model.records import Model, Region, Weights

from . import quantisation
from .compiled_cache import cached
from .graphs import Settings, network_of, openvino

SETTINGS: Settings = {
    "PERFORMANCE_HINT": "LATENCY",
    "ENABLE_CPU_PINNING": False,
    # Its kernels take 3 MB for each shape of input, and a ragged mosaic has hundreds. This is room for a few.
    "CPU_RUNTIME_CACHE_CAPACITY": 400,
}
PRECISION = "INFERENCE_PRECISION_HINT"
EXACT = {PRECISION: openvino.Type.f32}
SIDE_BY_SIDE = SETTINGS | EXACT | {"NUM_STREAMS": min(os.process_cpu_count() or 1, 4)}
"""Cores that each have a picture of their own never wait for each other. Each needs working memory of its own."""
USUAL_PICTURES, HEADROOM = 0.9, 1.3
"""A channel's range is that of this share of the pictures, and then so many times as wide."""
SMALL_PX = 256 * 256
_starting = threading.Lock()


class OpenVinoRuntime:
    """See `runtime.Runtime`.

    In floating point a block needs much working memory. So those runtimes take one picture at a time, and only the last
    to see a large one keeps its memory.
    """

    _roomy: ClassVar[openvino.CompiledModel | None] = None

    def __init__(self, compiled: openvino.CompiledModel) -> None:
        self._compiled = compiled
        self._streams = int(compiled.get_property("NUM_STREAMS"))

    @classmethod
    def of_graph(cls, graph: bytes, weights: Weights, settings: Settings = SETTINGS) -> Self:
        return cls(_in_turn(_compile, graph, weights, settings))

    @classmethod
    def of_region(cls, model: Model, region: Region) -> Self:
        """In int8, where the region and the processor allow it."""
        if not (region.ranges and quantisation.has_int8()):
            return cls.of_graph(model.graph, all_weights(model, region))

        def in_int8() -> openvino.CompiledModel:
            network, layers = network_of(model.graph, weights := all_weights(model, region))
            quantisation.quantise(layers, weights, region.ranges)
            return openvino.Core().compile_model(network, "CPU", SIDE_BY_SIDE)

        recipe = np.frombuffer(model.graph + Path(quantisation.__file__).read_bytes(), np.uint8)
        about = {"pretrained": model.pretrained and model.pretrained.sha256, "ranges": digest({}, region.ranges)}
        key = digest(about, model.encoder | region.weights | {"recipe": recipe})
        return cls(_in_turn(cached, key, in_int8, SIDE_BY_SIDE))

    def __call__(self, views: Sequence[np.ndarray]) -> list[np.ndarray]:
        if self._streams == 1:
            return [_in_turn(self._infer, rgb) for rgb in views]
        requests = [_in_turn(self._started, rgb) for rgb in views]
        for request in requests:
            request.wait()
        return [_in_turn(_answer, request) for request in requests]

    def _started(self, rgb: np.ndarray) -> openvino.InferRequest:
        request = self._compiled.create_infer_request()
        request.start_async(rgb[None])
        return request

    def _infer(self, rgb: np.ndarray) -> np.ndarray:
        if rgb[..., 0].size > SMALL_PX and self._roomy is not self._compiled:
            if self._roomy is not None:
                self._roomy.release_memory()
            OpenVinoRuntime._roomy = self._compiled
        (request := self._started(rgb)).wait()
        return _answer(request)


def _answer(request: openvino.InferRequest) -> np.ndarray:
    return np.array(request.get_output_tensor().data[0])


class OpenVinoGraph:
    """Any graph, with several inputs and outputs. An `exact` one runs in float32.

    With `ending_before`, its outputs are what goes into the layers that have those weights.
    """

    def __init__(self, graph: bytes, weights: Weights, exact: bool = False, ending_before: Sequence[str] = ()) -> None:
        settings = SETTINGS | EXACT if exact else SETTINGS
        self._request = _in_turn(_compile, graph, weights, settings, ending_before).create_infer_request()

    def __call__(self, *inputs: np.ndarray) -> list[np.ndarray]:
        return list(_in_turn(self._request.infer, inputs).to_tuple())


def measured_ranges(model: Model, region: Region, pictures: Iterable[np.ndarray]) -> Weights:
    """The region's `ranges`, on pictures like those that it is to see."""
    weights = all_weights(model, region)
    names = list(network_of(model.graph, weights)[1])
    graph, extremes = OpenVinoGraph(model.graph, weights, True, names), []
    for rgb in pictures:
        channels = (x[0].reshape(x.shape[1], -1) if x.ndim == 4 else x[0].T for x in graph(rgb[None]))
        extremes.append([(-x.min(axis=1), x.max(axis=1)) for x in channels])
    return {
        name: (np.quantile(each, USUAL_PICTURES, axis=0) * [[-HEADROOM], [HEADROOM]]).astype(np.float16)
        for name, *each in zip(names, *extremes, strict=True)
    }


def _compile(
    graph: bytes, weights: Weights, settings: Settings, ending_before: Sequence[str] = ()
) -> openvino.CompiledModel:
    core, (network, layers) = openvino.Core(), network_of(graph, weights)
    if ending_before:
        network = openvino.Model([layers[name].input_value(0) for name in ending_before], network.get_parameters())
    # On ARM the default is float16, in whose narrow range the networks were not trained.
    if core.get_property("CPU", PRECISION) == openvino.Type.f16:
        core.set_property("CPU", EXACT)
    return core.compile_model(network, "CPU", settings)


def _in_turn[Result](work: Callable[..., Result], *arguments: object) -> Result:
    """One thread makes every call. OpenVINO's bindings can deadlock if two make their first call at once."""
    with _starting:
        thread = _thread(os.getpid())  # A forked process needs its own.
    return thread.submit(work, *arguments).result()


@cache
def _thread(process: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(1)
