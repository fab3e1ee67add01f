"""Runs the network with torch: on GPUs, and during training. Needs no geospatial library."""

import threading
from contextlib import nullcontext
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
import torch

from .errors import RooftraceError, first_line
from .model import Model, Region
from .network import Network, Probabilities, detector

GPU_BATCH = 8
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
    try:  # torch also reports a card that is too old for its build, or that is full.
        torch.nn.functional.conv2d(*torch.ones(2, 1, 1, 3, 3, device=name)).item()
    except RuntimeError as error:
        raise RooftraceError(f"The '{name}' device does not work ({first_line(error)}). Update its driver.") from None
    return torch.device(name)


def fast_precision(device: torch.device) -> torch.autocast:
    """bfloat16 where the hardware has it; emulated, it is slower than float32."""
    if device.type == "cuda":
        return torch.autocast("cuda", torch.bfloat16, enabled=torch.cuda.is_bf16_supported(including_emulation=False))
    return torch.autocast("cpu", torch.bfloat16, enabled=device.type == "cpu" and torch.cpu._is_avx512_bf16_supported())


@dataclass(eq=False)
class _Job:
    rgb: torch.Tensor
    answer: torch.Tensor | None = None


class TorchRuntime:
    """See `runtime.Runtime`. The network must be in evaluation mode.

    Each thread moves its own block to the device and back, while another's is computed. Whichever thread gets the
    device runs the waiting blocks of its shape as one batch.
    """

    def __init__(self, network: torch.nn.Module, device: torch.device, batch: int | None = None) -> None:
        self._device = device
        self._network = Probabilities(network).to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self._batch = batch or (1 if device.type == "cpu" else GPU_BATCH)
        self._waiting: list[_Job] = []
        self._lock = threading.Lock()

    @torch.inference_mode()
    def __call__(self, rgb: np.ndarray) -> np.ndarray:
        # The copies wait for their own stream alone.
        stream = torch.cuda.Stream(self._device) if self._device.type == "cuda" else None  # type: ignore[no-untyped-call]
        with torch.cuda.stream(stream) if stream else nullcontext():
            job = _Job(torch.from_numpy(np.ascontiguousarray(rgb)).to(self._device))
        self._waiting.append(job)
        with self._lock:
            while job.answer is None:
                self._run(
                    [job, *(j for j in self._waiting if j is not job and j.rgb.shape == rgb.shape)][: self._batch]
                )
        with torch.cuda.stream(stream) if stream else nullcontext():
            return job.answer.cpu().numpy()

    def _run(self, jobs: list[_Job]) -> None:
        # On a GPU, float16: it is eight times as exact as bfloat16, and older cards have it too.
        cuda = self._device.type == "cuda"
        try:
            with torch.autocast("cuda", torch.float16) if cuda else fast_precision(self._device):
                answers = self._network(torch.stack([job.rgb for job in jobs]))
        except torch.OutOfMemoryError:
            if len(jobs) == 1:
                self._waiting.remove(jobs[0])
                raise RooftraceError(
                    "The GPU has too little free memory for one block. Close other programs, or use --device cpu."
                ) from None
            self._batch = len(jobs) // 2
            return
        if cuda:
            torch.cuda.current_stream(self._device).synchronize()
        for job, answer in zip(jobs, answers, strict=True):
            job.answer = answer
            self._waiting.remove(job)
