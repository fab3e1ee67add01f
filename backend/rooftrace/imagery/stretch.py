"""From a sensor's values to the 8-bit colours that the network knows."""

from dataclasses import dataclass

import cv2
import numpy as np

PERCENTILES = (0.5, 99.5)
GAMMA = 0.8
DARK_UNDER, MAX_GAIN, MIN_RELATIVE_CONTRAST = 150, 8.0, 0.5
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


def brightened(rgb: np.ndarray, valid: np.ndarray) -> np.ndarray:
    """An underexposed picture, with its brightest values raised to `DARK_UNDER`. Any other comes back as it is.

    Still water is dark too, but unlike land it has no contrast, and raising it would only make roofs of its noise.
    """
    if not (samples := rgb[::8, ::8][valid[::8, ::8]]).size:
        return rgb
    low, high = np.percentile(samples.max(axis=1), PERCENTILES)
    if not 0 < high < DARK_UNDER or high - low < MIN_RELATIVE_CONTRAST * high:
        return rgb
    return np.where(valid[..., None], cv2.convertScaleAbs(rgb, alpha=min(DARK_UNDER / high, MAX_GAIN)), rgb)


def to_rgb(values: np.ndarray, stretch: Stretch | None) -> np.ndarray:
    """One or three bands, (bands, height, width), as a (height, width, 3) picture."""
    if stretch is not None:
        bands = []
        for band, low, high in zip(values, *np.array([stretch.low, stretch.high], np.float32), strict=True):
            bands.append(
                _CURVE[np.nan_to_num((band.clip(low, high) - low) * (_STEPS / (high - low))).astype(np.uint16)]
            )
    elif values.dtype == np.uint8:
        bands = list(values)
    else:
        bands = list(np.nan_to_num(np.clip(values, 0, 255)).astype(np.uint8))
    return cv2.merge(bands * (3 // len(bands)))
