"""`--quality best`: the mean of the network's answers on several views of a block."""

import cv2
import numpy as np

from .runtime import STRIDE_PX, Runtime

VIEWS = ((1.0, 0), (1.25, 1), (1.0, 2), (1.5, 3))
"""Enlargement and quarter turns. Enlarging parts small roofs; turning alone gains little."""


def from_all_views(runtime: Runtime, rgb: np.ndarray) -> np.ndarray:
    """With its first argument given, a `Runtime` itself."""
    sides = rgb.shape[1], rgb.shape[0]
    total = np.zeros((sides[1] // 2, sides[0] // 2, 3), np.float32)
    for zoom, turns in VIEWS:
        enlarged = cv2.resize(
            rgb, [STRIDE_PX * round(side * zoom / STRIDE_PX) for side in sides], interpolation=cv2.INTER_CUBIC
        )
        answer = runtime(np.rot90(enlarged, turns)).transpose(1, 2, 0)
        total += cv2.resize(np.rot90(answer, -turns), [side // 2 for side in sides])
    return total.transpose(2, 0, 1) / len(VIEWS)
