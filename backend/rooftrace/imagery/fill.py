"""A far-off value that stands for "no data", though the file does not declare it: -9999, or a huge float."""

import numpy as np

NO_LIMITS = (-np.inf, np.inf)


def fit_limits(samples: np.ndarray) -> tuple[float, float]:
    """Beyond these, a value is a fill, or is blended with one. `samples` is (bands, n)."""
    samples = samples.astype(np.float64)
    if not samples.size:
        return NO_LIMITS
    least, most = samples.min(), samples.max()
    rest = samples[:, ((samples > least) & (samples < most)).all(axis=0)]
    if not rest.size:
        return NO_LIMITS
    low, high = np.percentile(rest, [2, 98])
    span = high - low
    # A sensor that is saturated gives all its bits, or a reflectance of 1. That may be a white roof.
    saturated = most == 1 or (most < 2**16 and np.log2(abs(most) + 1).is_integer())
    is_fill = {value: (samples == value).all(axis=0).sum() > 2 for value in (least, most)}
    return (
        max(low - 3 * span, (low + least) / 2) if is_fill[least] and least < min(0, low - span) else -np.inf,
        min(high + 10 * span, (high + most) / 2)
        if is_fill[most] and most > high + 4 * span and not saturated
        else np.inf,
    )
