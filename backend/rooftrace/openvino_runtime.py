"""Runs the network's exported graph on the CPU, without torch."""

import sys
import threading
from typing import ClassVar

import numpy as np

# OpenVINO reports to its makers on import, unless this package cannot be imported.
sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]

import openvino  # noqa: E402

SMALL_PX = 256 * 256


class OpenVinoRuntime:
    """See `runtime.Runtime`."""

    # Each runtime uses every core, so they take turns, and only one keeps the working memory for a large picture.
    _turn = threading.Lock()
    _roomy: "ClassVar[openvino.CompiledModel | None]" = None

    def __init__(self, graph: bytes, weights: dict[str, np.ndarray]) -> None:
        core = openvino.Core()
        network = core.read_model(graph)
        for parameter in network.get_parameters()[1:]:
            values = weights[parameter.friendly_name.removeprefix("network.")]
            parameter.output(0).replace(openvino.op.Constant(values.astype(np.float32)).output(0))
            network.remove_parameter(parameter)
        settings = {"PERFORMANCE_HINT": "LATENCY", "ENABLE_CPU_PINNING": False}
        self._compiled = core.compile_model(network, "CPU", settings)
        self._request = self._compiled.create_infer_request()

    def __call__(self, rgb: np.ndarray) -> np.ndarray:
        with self._turn:
            if rgb[..., 0].size > SMALL_PX and self._roomy is not self._compiled:
                if self._roomy is not None:
                    self._roomy.release_memory()
                OpenVinoRuntime._roomy = self._compiled
            probabilities: np.ndarray = self._request.infer(rgb[None], share_inputs=True)[0][0]
        return probabilities
