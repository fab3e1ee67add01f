"""The device `auto`: an NVIDIA GPU for as long as it works, and else the CPU."""

import logging
import shutil
from collections.abc import Callable
from functools import cache
from importlib.util import find_spec
from pathlib import Path

from rooftrace.errors import DeviceError, RooftraceError, Term, first_line
from rooftrace.options import Device

log = logging.getLogger(__name__)


@cache
def auto_device() -> Device:
    # Importing torch takes seconds, so only its CUDA build is asked, and only on a machine with NVIDIA's driver.
    torch = find_spec("torch") if shutil.which("nvidia-smi") else None
    if not (torch and torch.origin and any(Path(torch.origin).parent.glob("lib/*torch_cuda*"))):
        return "cpu"
    try:
        from .torch_runtime import usable_device

        usable_device("cuda")
    except Exception as error:  # A driver or a DLL that does not fit fails in any way.
        log.warning("Using the CPU, since the GPU does not work (%s).", first_line(error))
        return "cpu"
    return "cuda"


class DeviceChoice:
    """For one job. Any thread may call."""

    def __init__(self, wanted: Device) -> None:
        self._wanted = wanted
        self._failed = False

    def run[Result](self, work: Callable[[Device], Result]) -> Result:
        device = "cpu" if self._failed else auto_device() if self._wanted == "auto" else self._wanted
        if device == "cpu":
            return work(device)
        try:
            return work(device)
        except Exception as error:
            if isinstance(error, RooftraceError) and not (isinstance(error, DeviceError) and self._wanted == "auto"):
                raise
            if self._wanted != "auto":
                raise DeviceError(
                    t"The '{device}' device failed ({first_line(error)}). Update its driver, or choose the CPU with "
                    t"{Term.DEVICE}."
                ) from error
            if not self._failed:
                log.warning("Going on with the CPU, since the GPU failed (%s).", first_line(error))
            self._failed = True
        return work("cpu")
