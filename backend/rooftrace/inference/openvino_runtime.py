"""Runs the network's exported graph on the CPU, without torch."""

import os
import sys
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import ClassVar

import numpy as np

# OpenVINO reports to its makers on import, unless this package cannot be imported.
sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]

import openvino  # noqa: E402

SETTINGS = {
    "PERFORMANCE_HINT": "LATENCY",
    "ENABLE_CPU_PINNING": False,
    # Its kernels take 3 MB for each shape of input, and a ragged mosaic has hundreds. This is room for a few.
    "CPU_RUNTIME_CACHE_CAPACITY": 200,
}
PRECISION = "INFERENCE_PRECISION_HINT"
SMALL_PX = 256 * 256
_starting = threading.Lock()


class OpenVinoRuntime:
    """See `runtime.Runtime`. Of all runtimes, only the last to see a large picture keeps its working memory."""

    _roomy: ClassVar[openvino.CompiledModel | None] = None

    def __init__(self, graph: bytes, weights: dict[str, np.ndarray]) -> None:
        self._compiled = _in_turn(_compile, graph, weights)
        self._request = self._compiled.create_infer_request()

    def __call__(self, views: Sequence[np.ndarray]) -> list[np.ndarray]:
        return [_in_turn(self._infer, np.ascontiguousarray(rgb)) for rgb in views]

    def _infer(self, rgb: np.ndarray) -> np.ndarray:
        if rgb[..., 0].size > SMALL_PX and self._roomy is not self._compiled:
            if self._roomy is not None:
                self._roomy.release_memory()
            OpenVinoRuntime._roomy = self._compiled
        probabilities: np.ndarray = self._request.infer(rgb[None], share_inputs=True)[0][0]
        return probabilities


class OpenVinoGraph:
    """Any graph, with several inputs and outputs. An `exact` one runs in float32.

    With `ending_before`, its outputs are what goes into the layers that have those weights.
    """

    def __init__(
        self, graph: bytes, weights: dict[str, np.ndarray], exact: bool = False, ending_before: Sequence[str] = ()
    ) -> None:
        self._request = _in_turn(_compile, graph, weights, exact, ending_before).create_infer_request()

    def __call__(self, *inputs: np.ndarray) -> list[np.ndarray]:
        return list(_in_turn(self._request.infer, inputs).to_tuple())


def _compile(
    graph: bytes, weights: dict[str, np.ndarray], exact: bool = False, ending_before: Sequence[str] = ()
) -> openvino.CompiledModel:
    core = openvino.Core()
    network = core.read_model(graph)
    readers = {}
    for parameter in network.get_parameters():
        if (name := parameter.friendly_name.removeprefix("network.")) != parameter.friendly_name:
            readers[name] = [each.get_node() for each in parameter.output(0).get_target_inputs()]
            parameter.output(0).replace(openvino.op.Constant(weights[name].astype(np.float32)).output(0))
            network.remove_parameter(parameter)
    if ending_before:
        network = openvino.Model([readers[name][0].input_value(0) for name in ending_before], network.get_parameters())
    # On ARM the default is float16, in whose narrow range the networks were not trained.
    if exact or core.get_property("CPU", PRECISION) == openvino.Type.f16:
        core.set_property("CPU", {PRECISION: openvino.Type.f32})
    return core.compile_model(network, "CPU", SETTINGS)


def _in_turn[Result](work: Callable[..., Result], *arguments: object) -> Result:
    """Each runtime uses every core. One thread calls them all, since malloc keeps freed memory for each thread."""
    with _starting:
        thread = _thread(os.getpid())  # A forked process needs its own.
    return thread.submit(work, *arguments).result()


@cache
def _thread(process: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(1)
