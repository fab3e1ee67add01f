"""Pictures that are larger than the network may see at once."""

import numpy as np

from .runtime import STRIDE_PX, Runtime

HALO_PX = 32
"""Context that the network sees around a block, and around each part of one."""


def in_parts(runtime: Runtime, view_px: int, rgb: np.ndarray) -> np.ndarray:
    """A `Runtime` itself, given the first two arguments. It halves a large picture, and gives each half a halo.

    A transformer needs that to see views of the size that it was trained on. A ResNet needs it to bound its memory,
    which is 200 bytes for each pixel.
    """
    if rgb[..., 0].size <= view_px**2:
        return runtime(rgb)
    axis = int(rgb.shape[1] > rgb.shape[0])
    middle = rgb.shape[axis] // 2 // STRIDE_PX * STRIDE_PX
    first = in_parts(runtime, view_px, np.split(rgb, [middle + HALO_PX], axis)[0])
    second = in_parts(runtime, view_px, np.split(rgb, [middle - HALO_PX], axis)[1])
    halves = np.split(first, [middle // 2], axis + 1)[0], np.split(second, [HALO_PX // 2], axis + 1)[1]
    return np.concatenate(halves, axis + 1)
