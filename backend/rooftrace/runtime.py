"""The choice of what runs the network."""

import logging
import shutil
from functools import cache
from importlib.util import find_spec
from pathlib import Path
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


@cache
def auto_device() -> Device:
    # Importing torch takes seconds, so only its CUDA build is asked, and only on a machine with NVIDIA's driver.
    torch = find_spec("torch") if shutil.which("nvidia-smi") else None
    if torch and torch.origin and any(Path(torch.origin).parent.glob("lib/*torch_cuda*")):
        from .torch_runtime import usable_device

        try:
            usable_device("cuda")
        except RooftraceError as error:
            log.warning("Using the CPU. %s", error)
        else:
            return "cuda"
    return "cpu"


def start_runtime(model: Model, region: Region, device: Device) -> Runtime:
    device = auto_device() if device == "auto" else device
    if device == "cpu":
        from .openvino_runtime import OpenVinoRuntime

        return OpenVinoRuntime(model.graph, model.weights(region))
    require("gpu", f"--device {device}")
    from .torch_runtime import TorchRuntime, restored, usable_device

    return TorchRuntime(restored(model, region), usable_device(device))
