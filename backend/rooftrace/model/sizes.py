"""The size classes, which are also what the three detectors specialise in."""

import numpy as np

SIZE_CLASSES = ("small", "medium", "large")
SIZE_LIMITS_M2 = (50.0, 400.0)


def size_class(area_m2: np.ndarray) -> np.ndarray:
    return np.array(SIZE_CLASSES, object)[np.digitize(area_m2, SIZE_LIMITS_M2)]
