"""The choice of what runs the network."""

__lazy_modules__ = ["rooftrace.inference.openvino_runtime"]

from collections.abc import Sequence
from typing import Protocol

import numpy as np

from rooftrace.extras import require
from rooftrace.model.records import Model, Region
from rooftrace.options import Device

from .openvino_runtime import OpenVinoRuntime

STRIDE_PX = 32


class Runtime(Protocol):
    def __call__(self, views: Sequence[np.ndarray]) -> list[np.ndarray]:
        """From (height, width, 3) bytes to the probabilities of building, edge and road, (3, height / 2, width / 2).

        The sides are multiples of `STRIDE_PX`. Any thread may call.
        """


def start_runtime(model: Model, region: Region, device: Device) -> Runtime:
    if device == "cpu":
        return OpenVinoRuntime.of_region(model, region)
    require("gpu", "A GPU")
    from rooftrace.model.architectures import restored

    from .torch_runtime import TorchRuntime, usable_device

    return TorchRuntime(restored(model, region), usable_device(device))
