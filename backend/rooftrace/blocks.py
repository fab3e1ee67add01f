"""A block's probabilities: a pure function of the imagery, the block's place on the grid and the network."""

import struct
from dataclasses import astuple, dataclass

import cv2
import numpy as np
import pyarrow as pa

from .grid import Window
from .imagery import Mosaic
from .runtime import STRIDE_PX, Runtime

BLOCK_PX = 1024
HALO_PX = 32
"""Context that the network sees around a block. Twice as much takes a tenth longer, and gains under 0.001 F1."""
MAX_NETWORK_PX = (BLOCK_PX + 2 * HALO_PX) ** 2
"""The network takes 200 bytes for each pixel, so an enlarged block goes through it in parts."""

BUILDING, EDGE, ROAD = range(3)
HALF = 128
_HEADER = struct.Struct("<5q")


@dataclass(frozen=True)
class Patch:
    """Probabilities from 0 to 255, as (height, width, channels), and which of the model's regions gave them."""

    window: Window
    probabilities: np.ndarray
    region: int = 0


def predict(mosaic: Mosaic, runtime: Runtime, block: Window, region: int = 0, zoom: float = 1.0) -> Patch | None:
    """Building, edge and road for the part of the block that has imagery, if any has. `zoom` is a multiple of 0.5."""
    stride_px = STRIDE_PX if zoom == 1 else 2 * STRIDE_PX
    around = block.grown(HALO_PX).snapped(stride_px)
    picture = mosaic.zoomed(zoom).read(around.scaled(zoom))
    valid = cv2.resize(picture.valid.view(np.uint8), around.shape[::-1], interpolation=cv2.INTER_NEAREST)
    left, top, width, height = cv2.boundingRect(valid)
    seen = Window(top, left, top + height, left + width).shifted(around.top, around.left).snapped(stride_px)
    kept = seen & block
    if not kept or not valid[kept.within(around)].any():
        return None
    coarse = runtime(picture.rgb[seen.scaled(zoom).within(picture.window)])
    # An output is the share of a 2 x 2 square that is roof, so interpolating places walls between pixels.
    fine = cv2.resize(cv2.merge([cv2.convertScaleAbs(plane, alpha=255) for plane in coarse]), seen.shape[::-1])
    fine = fine[kept.within(seen)]
    return Patch(kept, cv2.bitwise_and(fine, fine, mask=valid[kept.within(around)]), region)


def in_parts(runtime: Runtime, rgb: np.ndarray) -> np.ndarray:
    """A `Runtime` itself, given the first argument. It halves a large picture, and gives each half a halo."""
    if rgb[..., 0].size <= MAX_NETWORK_PX:
        return runtime(rgb)
    axis = int(rgb.shape[1] > rgb.shape[0])
    middle = rgb.shape[axis] // 2 // STRIDE_PX * STRIDE_PX
    first = in_parts(runtime, np.split(rgb, [middle + HALO_PX], axis)[0])
    second = in_parts(runtime, np.split(rgb, [middle - HALO_PX], axis)[1])
    halves = np.split(first, [middle // 2], axis + 1)[0], np.split(second, [HALO_PX // 2], axis + 1)[1]
    return np.concatenate(halves, axis + 1)


def packed(patch: Patch | None) -> bytes:
    """For the journal, and for the way back from a cluster."""
    if patch is None:
        return b""
    planes = np.array(cv2.split(patch.probabilities))
    return _HEADER.pack(*astuple(patch.window), patch.region) + pa.Codec("zstd", 1).compress(planes, asbytes=True)


def unpacked(data: bytes) -> Patch | None:
    if not data:
        return None
    *sides, region = _HEADER.unpack_from(data)
    height, width = (window := Window(*sides)).shape
    planes = np.frombuffer(pa.decompress(data[_HEADER.size :], 3 * height * width, "zstd"), np.uint8)
    return Patch(window, cv2.merge(list(planes.reshape(3, height, width))), region)
