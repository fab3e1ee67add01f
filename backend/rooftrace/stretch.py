"""From a sensor's values to the 8-bit colours that the network knows."""

from dataclasses import dataclass

import cv2
import numpy as np

PERCENTILES = (0.5, 99.5)
GAMMA = 0.8
_STEPS = 4095
_CURVE = np.round(255 * np.linspace(0, 1, _STEPS + 1) ** GAMMA).astype(np.uint8)


@dataclass(frozen=True)
class Stretch:
    """For each band, the values that become black and white."""

    low: tuple[float, ...]
    high: tuple[float, ...]


def fit_stretch(samples: np.ndarray) -> Stretch | None:
    """The stretch for valid pixels, given as (bands, n). None if they are 8-bit colours already, in whatever type."""
    if not samples.size or (samples.min() >= 0 and samples.max() <= 255 and np.all(samples == np.round(samples))):
        return None
    low, high = np.percentile(samples, PERCENTILES, axis=1)
    return Stretch(tuple(low), tuple(np.where(high > low, high, low + 1)))


def to_rgb(values: np.ndarray, stretch: Stretch | None) -> np.ndarray:
    """One or three bands, (bands, height, width), as a (height, width, 3) picture."""
    if stretch is not None:
        bands = [
            _CURVE[
                (np.nan_to_num(np.clip((band - np.float32(low)) / np.float32(high - low), 0, 1)) * _STEPS).astype(
                    np.uint16
                )
            ]
            for band, low, high in zip(values, stretch.low, stretch.high, strict=True)
        ]
    elif values.dtype == np.uint8:
        bands = list(values)
    else:
        bands = list(np.nan_to_num(np.clip(values, 0, 255)).astype(np.uint8))
    return cv2.merge(bands * (3 // len(bands)))
