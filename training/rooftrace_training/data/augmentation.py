"""Changes that make a crop look as if another sensor had taken it, on another day."""

import cv2
import numpy as np

_LEVELS = np.linspace(0, 1, 256)[:, None]
_TO_GREY = np.tile([0.3, 0.55, 0.15], (3, 1))


def recoloured(rgb: np.ndarray, rng: np.random.Generator, strength: float) -> np.ndarray:
    """Shift hue, saturation, white balance, contrast and gamma."""
    saturation = np.exp(rng.normal(-0.1, 0.4) * strength)
    hue = cv2.Rodrigues(np.full(3, rng.normal(0, 0.15 * strength) / np.sqrt(3)))[0]
    mixed = cv2.transform(rgb, hue @ (saturation * np.eye(3) + (1 - saturation) * _TO_GREY))
    curve = _LEVELS ** np.exp(rng.normal(0, 0.25 * strength) + rng.normal(0, 0.04 * strength, 3))
    contrast, gain = np.exp(rng.normal(0, (0.2 * strength, 0.13 * strength)))
    return _mapped(mixed, ((curve - 0.45) * contrast + 0.45) * gain * np.exp(rng.normal(0, 0.04 * strength, 3)))


def repainted(rgb: np.ndarray, roofs: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Give the roofs another colour, so that shape and shadow must tell them. `roofs` is from 0 to 1."""
    paint = recoloured(np.ascontiguousarray(rgb[..., rng.permutation(3)]), rng, 2.0)
    if rng.random() < 0.3:  # So white that the sensor shows little of them, or nearly black.
        paint = _mapped(paint, np.tile(_LEVELS * rng.uniform(0.1, 0.6) + rng.choice([0.85, 0.75, 0.03]), 3))
    return cv2.blendLinear(paint, rgb, roofs, 1 - roofs)


def as_from_orbit(rgb: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Each at random: haze, a coarser sensor, sharpening, noise, compression, no colour."""
    size = rgb.shape[1], rgb.shape[0]
    if rng.random() < 0.25:
        haze = rng.uniform(0.1, 0.5)
        rgb = _mapped(rgb, _LEVELS * (1 - haze) + haze * (rng.uniform(0.25, 0.8) + rng.normal(0, 0.04, 3)))
    if rng.random() < 0.35:
        shrink = np.exp(-rng.uniform(0.15, 1.0))
        rgb = cv2.resize(cv2.GaussianBlur(rgb, (0, 0), 0.35 / shrink), None, fx=shrink, fy=shrink)
    if rng.random() < 0.2:
        amount = rng.uniform(0.3, 1.5)
        rgb = cv2.addWeighted(rgb, 1 + amount, cv2.GaussianBlur(rgb, (0, 0), 1.2), -amount, 0)
    if rng.random() < 0.2:
        noise = rng.standard_normal((*rgb.shape[:2], 1), np.float32) * rng.uniform(1, 7)
        rgb = (rgb + noise).clip(0, 255).astype(np.uint8)
    if rng.random() < 0.15:
        packed = cv2.imencode(".jpg", rgb, [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(35, 85))])[1]
        rgb = np.asarray(cv2.imdecode(packed, cv2.IMREAD_COLOR))
    if rng.random() < 0.08:
        rgb = cv2.transform(rgb, np.tile(rng.dirichlet([3, 4, 2]), (3, 1)))
    return cv2.resize(rgb, size, interpolation=cv2.INTER_CUBIC)


def _mapped(rgb: np.ndarray, curves: np.ndarray) -> np.ndarray:
    return cv2.LUT(rgb, np.round(255 * curves.clip(0, 1)).astype(np.uint8)[None])
