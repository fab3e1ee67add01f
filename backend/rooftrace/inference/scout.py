"""The scout: a network of a sixtieth of the small one's work, which tells where no roof can be."""

__lazy_modules__ = ["rooftrace.inference.openvino_runtime"]

import threading
from functools import cache
from pathlib import Path

import cv2
import numpy as np

from rooftrace.model.locations import bundled_path

from .openvino_runtime import SIDE_BY_SIDE, OpenVinoRuntime

SHRINK = 2
MIN_LOG_ODDS = -2.0
_starting = threading.Lock()


def graph_path() -> Path:
    return bundled_path().with_name("scout.onnx")


@cache
def _runtime() -> OpenVinoRuntime:
    return OpenVinoRuntime.of_graph(graph_path().read_bytes(), {}, SIDE_BY_SIDE)


def log_odds(rgb: np.ndarray) -> np.ndarray:
    """For each of `tiling`'s cells, of a roof in it or next to it."""
    shrunk = cv2.resize(rgb, None, fx=1 / SHRINK, fy=1 / SHRINK, interpolation=cv2.INTER_AREA)
    with _starting:
        runtime = _runtime()
    return runtime([shrunk])[0][0]
