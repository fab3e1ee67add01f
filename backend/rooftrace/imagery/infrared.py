"""Colour-infrared imagery, whose three bands are infrared, red and green, and seldom say so."""

import numpy as np

VISIBLE_BANDS = (2, 3, 3)
"""Green stands in for the missing blue. That finds more than the false colours do, or grey."""
MIN_PLANT_SHARE, MIN_INDEPENDENCE = 0.15, 3.0


def looks_infrared(rgb: np.ndarray) -> bool:
    """Of pixels as (3, n). Plants then are crimson, and the first band goes its own way, unlike on red soil."""
    first, second, third = rgb[:, rgb.max(axis=0, initial=0) > 20].astype(np.float32)
    if len(first) < 500:
        return False
    plants = (first > 1.2 * np.maximum(second, third)) & (third > 0.97 * second)
    return bool(plants.mean() > MIN_PLANT_SHARE and np.std(first - second) > MIN_INDEPENDENCE * np.std(second - third))
