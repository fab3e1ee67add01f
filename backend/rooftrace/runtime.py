"""The choice of what runs the network."""

import logging
import shutil
from importlib.util import find_spec
from typing import Protocol

import numpy as np

from .errors import RooftraceError
from .extras import require
from .model import Model, Region
from .options import Device

log = logging.getLogger(__name__)

STRIDE_PX = 32


class Runtime(Protocol):
    def __call__(self, rgb: np.ndarray) -> np.ndarray:
        """From (height, width, 3) bytes to the probabilities of building, edge and road, (3, height / 2, width / 2).

        The sides are multiples of `STRIDE_PX`. Any thread may call.
        """


def start_runtime(model: Model, region: Region, device: Device) -> Runtime:
    # Importing torch takes seconds, so `auto` only does it on a machine with NVIDIA's driver.
    if device == "auto" and shutil.which("nvidia-smi") and find_spec("torch"):
        try:
            return start_runtime(model, region, "cuda")
        except RooftraceError as error:
            log.warning("Using the CPU. %s", error)
    if device in ("auto", "cpu"):
        from .openvino_runtime import OpenVinoRuntime

        return OpenVinoRuntime(model.graph, model.weights(region))
    require("gpu", f"--device {device}")
    from .torch_runtime import TorchRuntime, restored, usable_device

    return TorchRuntime(restored(model, region), usable_device(device))
