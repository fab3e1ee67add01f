"""Runs the network with torch: on GPUs, and during training. Needs no geospatial library."""

import threading
from typing import TypeVar

import numpy as np
import torch

from .errors import RooftraceError
from .model import Model, Region
from .network import Network, Probabilities, detector

Module = TypeVar("Module", bound=torch.nn.Module)


def loaded(module: Module, weights: dict[str, np.ndarray]) -> Module:
    module.load_state_dict({name: torch.tensor(values) for name, values in weights.items()})
    return module


def stored_weights(module: torch.nn.Module) -> dict[str, np.ndarray]:
    """Half precision halves the file. The small tensors stay exact: a variance can be too large for it."""
    return {
        name: (tensor.half() if tensor.ndim > 1 else tensor).cpu().numpy().copy()
        for name, tensor in module.state_dict().items()
        if tensor.is_floating_point()
    }


def restored(model: Model, region: Region, device: torch.device | str = "cpu") -> Network:
    """One region's network, in evaluation mode."""
    network = loaded(detector(model.size_specific), model.weights(region))
    return network.to(device, memory_format=torch.channels_last).eval()  # type: ignore[call-overload]


def usable_device(name: str) -> torch.device:
    """`auto` is a GPU if there is one, else the CPU."""
    available = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available(), "cpu": True}
    if name == "auto":
        name = next(kind for kind, present in available.items() if present)
    if not available[name]:
        raise RooftraceError(
            f"torch {torch.__version__} finds no '{name}' device. "
            "Check the GPU's driver and the torch build, or use the CPU."
        )
    return torch.device(name)


def fast_precision(device: torch.device) -> torch.autocast:
    """bfloat16 where the hardware has it; emulated, it is slower than float32."""
    if device.type == "cuda":
        return torch.autocast("cuda", torch.bfloat16, enabled=torch.cuda.is_bf16_supported(including_emulation=False))
    return torch.autocast("cpu", torch.bfloat16, enabled=device.type == "cpu" and torch.cpu._is_avx512_bf16_supported())


class TorchRuntime:
    """See `runtime.Runtime`. The network must be in evaluation mode."""

    def __init__(self, network: torch.nn.Module, device: torch.device) -> None:
        self._device = device
        self._network = Probabilities(network).to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self._lock = threading.Lock()

    def __call__(self, rgb: np.ndarray) -> np.ndarray:
        with self._lock, torch.inference_mode(), fast_precision(self._device):
            probabilities: np.ndarray = self._network(torch.from_numpy(rgb)[None].to(self._device))[0].cpu().numpy()
        return probabilities
