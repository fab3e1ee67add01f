"""Runs the network's exported graph on the CPU, without torch."""

import sys
import threading

import numpy as np

# OpenVINO reports to its makers on import, unless this package cannot be imported.
sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]

import openvino  # noqa: E402


class OpenVinoRuntime:
    """See `runtime.Runtime`."""

    def __init__(self, graph: bytes, weights: dict[str, np.ndarray]) -> None:
        core = openvino.Core()
        network = core.read_model(graph)
        for parameter in network.get_parameters()[1:]:
            values = weights[parameter.friendly_name.removeprefix("network.")]
            parameter.output(0).replace(openvino.op.Constant(values.astype(np.float32)).output(0))
            network.remove_parameter(parameter)
        settings = {"PERFORMANCE_HINT": "LATENCY", "ENABLE_CPU_PINNING": False}
        self._request = core.compile_model(network, "CPU", settings).create_infer_request()
        self._lock = threading.Lock()

    def __call__(self, rgb: np.ndarray) -> np.ndarray:
        with self._lock:
            probabilities: np.ndarray = self._request.infer(rgb[None], share_inputs=True)[0][0]
        return probabilities
