"""Runs the network with torch: on GPUs, and during training. Needs no geospatial library."""

import threading
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import cast

import numpy as np
import torch

from rooftrace.errors import DeviceError, Term, first_line
from rooftrace.model.network import Probabilities
from rooftrace.options import Device

GPU_BATCH = 16
_one_at_a_time = threading.RLock()
"""Apple's GPUs crash if two threads use them at once, even for a copy."""


def usable_device(name: str) -> torch.device:
    """`auto` is a GPU if there is one, else the CPU. Of several cards, the one with the most memory that works."""
    available = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available(), "cpu": True}
    if name == "auto":
        name = next(kind for kind, present in available.items() if present)
    if not available[name]:
        raise DeviceError(
            f"torch {torch.__version__} finds no '{name}' device. "
            "Check the GPU's driver and the torch build, or use the CPU."
        )
    failures = []
    for device in _cards() if name == "cuda" else [torch.device(name)]:
        try:  # torch also reports a card that is too old for its build, or that is full.
            _try_out(device)
            return device
        except RuntimeError as error:
            failures.append(first_line(error))
    raise DeviceError(f"The '{name}' device does not work ({failures[0]}). Update its driver.")


def kind_of(device: torch.device) -> Device:
    return cast(Device, device.type)


def _cards() -> list[torch.device]:
    cards = (torch.device("cuda", index) for index in range(torch.cuda.device_count()))
    return sorted(cards, key=lambda card: -torch.cuda.get_device_properties(card).total_memory)


def _try_out(device: torch.device) -> None:
    with _one_at_a_time:
        torch.nn.functional.conv2d(*torch.ones(2, 1, 1, 3, 3, device=device)).item()


def fast_precision(device: torch.device) -> torch.autocast:
    """bfloat16 where the hardware has it; emulated, it is slower than float32."""
    if device.type == "cuda":
        return torch.autocast("cuda", torch.bfloat16, enabled=torch.cuda.get_device_capability(device) >= (8, 0))
    return torch.autocast("cpu", torch.bfloat16, enabled=device.type == "cpu" and torch.cpu._is_avx512_bf16_supported())


@dataclass(eq=False)
class _Job:
    rgb: torch.Tensor
    answer: torch.Tensor | None = None


class TorchRuntime:
    """See `runtime.Runtime`. The network must be in evaluation mode.

    Each thread moves its own views to the device and back, while another's are computed. Whichever thread gets the
    device runs the waiting views of one shape as one batch.
    """

    def __init__(self, network: torch.nn.Module, device: torch.device, batch: int | None = None) -> None:
        self._device = device
        with _one_at_a_time:
            self._network = Probabilities(network).to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self._batch = batch or (1 if device.type == "cpu" else GPU_BATCH)
        self._half_precision = True
        self._waiting: list[_Job] = []
        self._lock = threading.Lock()

    @torch.inference_mode()
    def __call__(self, views: Sequence[np.ndarray]) -> list[np.ndarray]:
        with _one_at_a_time if self._device.type == "mps" else nullcontext():
            # The copies wait for their own stream alone.
            stream = torch.cuda.Stream(self._device) if self._device.type == "cuda" else None  # type: ignore[no-untyped-call]
            with torch.cuda.stream(stream) if stream else nullcontext():
                jobs = [_Job(torch.from_numpy(np.ascontiguousarray(rgb)).to(self._device)) for rgb in views]
            self._waiting.extend(jobs)
            try:
                with self._lock:
                    answers = [self._answer(job) for job in jobs]
            finally:
                for job in jobs:
                    self._waiting.remove(job)
            with torch.cuda.stream(stream) if stream else nullcontext():
                return [answer.cpu().numpy() for answer in answers]

    def _answer(self, job: _Job) -> torch.Tensor:
        while job.answer is None:
            alike = (j for j in self._waiting.copy() if j.answer is None and j.rgb.shape == job.rgb.shape)
            self._run(list(dict.fromkeys([job, *alike]))[: self._batch])
        return job.answer

    def _run(self, jobs: list[_Job]) -> None:
        """Answers the jobs, or else changes how the next try is made."""
        try:
            with self._precision():
                answers = self._network(torch.stack([job.rgb for job in jobs]))
        except torch.OutOfMemoryError:
            if len(jobs) == 1:
                raise DeviceError(
                    t"The GPU has too little free memory for one block. Close other programs, or choose the CPU with "
                    t"{Term.DEVICE}."
                ) from None
            self._batch = len(jobs) // 2
            return
        # This also waits for the device. GTX 16xx cards give NaN in half precision.
        if answers.isfinite().all():
            for job, answer in zip(jobs, answers, strict=True):
                job.answer = answer
        elif self._half_precision:
            self._half_precision = False
        else:
            raise DeviceError(f"The '{self._device.type}' device gives no numbers. Update its driver, or use the CPU.")

    def _precision(self) -> AbstractContextManager[object]:
        if not self._half_precision:
            return nullcontext()
        # On a GPU, float16: it is eight times as exact as bfloat16, and older cards have it too.
        return torch.autocast("cuda", torch.float16) if self._device.type == "cuda" else fast_precision(self._device)
