"""A model's ONNX graph and its weights, as a network of OpenVINO's."""

import sys

import numpy as np

from rooftrace.model.records import Weights

# OpenVINO reports to its makers on import, unless this package cannot be imported.
sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]

import openvino as openvino  # noqa: E402

type Settings = dict[str, object]
type Layers = dict[str, openvino.Node]
"""The convolutions and linear layers, by the names of their weights."""


def network_of(graph: bytes, weights: Weights) -> tuple[openvino.Model, Layers]:
    network, layers = openvino.Core().read_model(graph), {}
    for parameter in network.get_parameters():
        if (name := parameter.friendly_name.removeprefix("network.")) != parameter.friendly_name:
            if name.endswith(".weight") and (layer := _layer_of(parameter)) is not None:
                layers[name] = layer
            parameter.output(0).replace(openvino.op.Constant(np.asarray(weights[name], np.float32)).output(0))
            network.remove_parameter(parameter)
    return network, layers


def _layer_of(weight: openvino.Node) -> openvino.Node | None:
    """On its way there, a linear layer's weight gets its adapter, and is turned."""
    for reader in readers_of(weight.output(0)):
        if reader.get_type_name() in ("Convolution", "MatMul"):
            return reader
        if reader.get_type_name() in ("Add", "Transpose"):
            return _layer_of(reader)
    return None


def readers_of(tensor: openvino.Output) -> list[openvino.Node]:
    return [each.get_node() for each in tensor.get_target_inputs()]
