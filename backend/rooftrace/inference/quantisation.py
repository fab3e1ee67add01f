"""Turns a network's layers into int8 ones, given the ranges of what goes into them."""

import platform

import numpy as np

from rooftrace.model.records import Weights

from .graphs import Layers, openvino, readers_of

WEIGHT_LEVELS = 63
"""Seven bits. With eight, processors without VNNI would overflow, and each kind would give other buildings."""
MIN_OUTPUTS = 8
"""The layers that give the logits have fewer, and stay exact."""
_ops = openvino.opset13


def has_int8() -> bool:
    """OpenVINO's int8 kernels are for x86. Every such processor is quicker with them than with bfloat16."""
    return platform.machine().lower() in ("x86_64", "amd64")


def quantise(layers: Layers, weights: Weights, ranges: Weights) -> None:
    """In place. `ranges` are as in a `Region`."""
    chosen = {name: layer for name, layer in layers.items() if len(weights[name]) >= MIN_OUTPUTS}
    names = {layer.name for layer in chosen.values()}
    scales: dict[str, np.ndarray] = {}
    for name, layer in chosen.items():
        weight, source = _with_adapter(weights, name), layer.input_value(0)
        if source.get_node().name not in scales:
            # Only int8 layers can undo a scale for each channel. The picture's bands are alike anyway.
            may_scale = weight.shape[1] > 3 and {reader.name for reader in readers_of(source)} <= names
            scale = _balance(ranges[name], weight) if may_scale else np.ones(weight.shape[1], np.float32)
            scales[_round_tensor(source, ranges[name], scale, linear=weight.ndim == 2).name] = scale
        source = layer.input_value(0)
        rounded = _rounded_weight(weight * scales[source.get_node().name].reshape(-1, *[1] * (weight.ndim - 2)))
        if weight.ndim == 2:
            openvino.utils.replace_node(layer, _ops.matmul(source, rounded, False, True))
        else:
            layer.input(1).replace_source_output(rounded.output(0))


def _with_adapter(weights: Weights, name: str) -> np.ndarray:
    weight, adapter = np.asarray(weights[name], np.float32), name.removesuffix("weight") + "adapter"
    if f"{adapter}.0" not in weights:
        return weight
    return weight + weights[f"{adapter}.1"].astype(np.float32) @ weights[f"{adapter}.0"].astype(np.float32)


def _balance(range_: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """A scale for each channel, which shares its spread between inputs and weights (SmoothQuant, Xiao et al. 2023)."""
    peak = np.abs(range_.astype(np.float32)).max(axis=0)
    spread = np.sqrt(np.square(weight).mean(axis=(0, *range(2, weight.ndim))))
    return np.sqrt(np.maximum(peak, peak.max() / 300 + 1e-6) / (spread + 1e-6))


def _round_tensor(source: openvino.Output, range_: np.ndarray, scale: np.ndarray, linear: bool) -> openvino.Node:
    """All that read the tensor then get it divided by the scale, in 256 levels of which one is 0."""
    readers = source.get_target_inputs()
    low, high = min((range_[0] / scale).min(), 0), max((range_[1] / scale).max(), 1e-6)
    if low < 0 and not linear:  # A convolution is slow with a zero point.
        low, high = np.multiply((-128 / 127, 1), max(high, -low))
    step = (high - low) / 255
    low, high = np.float32(step) * (np.rint(low / step) + np.array([0, 255])).astype(np.float32)
    if linear:
        rounding = _ops.fake_quantize(_ops.multiply(source, 1 / scale), low, high, low, high, 256)
    else:
        each = scale.reshape(1, -1, 1, 1) if np.ptp(scale) else scale[0]
        rounding = _ops.fake_quantize(source, low * each, high * each, low, high, 256)
    for reader in readers:
        reader.replace_source_output(rounding.output(0))
    return rounding


def _rounded_weight(weight: np.ndarray) -> openvino.Node:
    step = np.abs(weight).max(axis=tuple(range(1, weight.ndim)), keepdims=True) / WEIGHT_LEVELS + 1e-12
    levels = np.rint(exact := weight / step)
    if weight[0, 0].size > 1:
        # Neighbouring pixels are alike, so each kernel's sum is what must be right (SQuant, Guo et al. 2022).
        errors = (exact - levels).reshape(*weight.shape[:2], -1)
        missing = np.rint(errors.sum(axis=2, keepdims=True))
        nearest = (-np.sign(missing) * errors).argsort(axis=2).argsort(axis=2) < np.abs(missing)
        levels += (np.sign(missing) * nearest).reshape(weight.shape)
    return _ops.multiply(_ops.convert(_ops.constant(levels.astype(np.int8)), "f32"), step)
