"""A block's probabilities: a pure function of the imagery, the block's place on the grid and the network."""

import struct
from dataclasses import astuple, dataclass

import cv2
import numpy as np
import pyarrow as pa

from rooftrace.geo.grid import Window
from rooftrace.imagery.mosaic import Mosaic
from rooftrace.imagery.stretch import brightened

from . import scout
from .runtime import STRIDE_PX
from .tiling import HALO_PX, Segmenter, any_in_cells

BLOCK_PX = 1024
HALF = 128
BLANK_SPREAD = 1.5
"""Imagery whose standard deviation is lower, in every band, shows nothing."""
_HEADER = struct.Struct("<5q")


@dataclass(frozen=True)
class Patch:
    """Probabilities from 0 to 255, as (height, width, channels), and which region of the catalogue gave them."""

    window: Window
    probabilities: np.ndarray
    region: int = 0


def predict(
    mosaic: Mosaic, segment: Segmenter, block: Window, region: int = 0, zoom: float = 1.0, brighten: bool = True,
    scouted: bool = False,
) -> Patch | None:  # fmt: skip
    """Building, edge and road for the part of the block that has imagery, if any has. `zoom` is a multiple of 0.5.

    If it is `scouted`, all three are 0 wherever the scout rules out a roof.
    """
    stride_px = STRIDE_PX if zoom == 1 else 2 * STRIDE_PX
    around = block.grown(HALO_PX).snapped(stride_px)
    picture = mosaic.zoomed(zoom).read(around.scaled(zoom))
    valid = cv2.resize(picture.valid.view(np.uint8), around.shape[::-1], interpolation=cv2.INTER_NEAREST)
    left, top, width, height = cv2.boundingRect(valid)
    seen = Window(top, left, top + height, left + width).shifted(around.top, around.left).snapped(stride_px)
    kept = seen & block
    if not kept or not valid[kept.within(around)].any():
        return None
    # Against the grey that stands for no imagery, even a blank patch of sea has the outline of a roof.
    if (
        not picture.valid.all()
        and cv2.meanStdDev(picture.rgb, mask=picture.valid.view(np.uint8))[1].max() < BLANK_SPREAD
    ):
        return None
    rgb = brightened(picture.rgb, picture.valid) if brighten else picture.rgb
    shown = seen.scaled(zoom).within(picture.window)
    own, inside = np.zeros_like(picture.valid), kept.scaled(zoom).within(picture.window)
    own[inside] = picture.valid[inside]
    likely = scout.log_odds(rgb[shown]) > scout.MIN_LOG_ODDS if scouted else None
    coarse = segment(rgb[shown], any_in_cells(own[shown]), likely)
    # An output is the share of a 2 x 2 square that is roof, so interpolating places walls between pixels.
    fine = cv2.resize(cv2.merge([cv2.convertScaleAbs(plane, alpha=255) for plane in coarse]), seen.shape[::-1])
    fine = fine[kept.within(seen)]
    return Patch(kept, cv2.bitwise_and(fine, fine, mask=valid[kept.within(around)]), region)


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
