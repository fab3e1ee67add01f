"""Shrinking a fine raster that has no overviews.

GDAL does that band by band. Unless the source fits in its cache, it decodes each tile again for every band.
"""

from collections.abc import Callable
from dataclasses import astuple

import numpy as np
from rasterio.io import DatasetReader

from rooftrace.geo.grid import Window

PIECE_PX = 1536
MAX_PIECES_PER_SIDE = 64
"""A vast mosaic may be nearly empty, and then the calls would be the whole cost."""

Decode = Callable[[Window, tuple[int, ...]], tuple[np.ndarray, np.ndarray]]
"""From a part of the file and a shape to its values, (bands, height, width), and which of them are valid."""


def in_pieces(
    dataset: DatasetReader, decode: Decode, part: Window, shape: tuple[int, ...]
) -> tuple[np.ndarray, np.ndarray]:
    """What `decode` gives: exactly, if the part is a whole multiple of the shape, and else to a pixel of the file."""
    scale = np.divide(part.shape, shape)
    if scale.min() < 2 or dataset.overviews(1):
        return decode(part, shape)
    block_height, block_width = dataset.block_shapes[0]
    width = max(PIECE_PX, block_width)
    height = max(PIECE_PX**2 // width, block_height)
    wanted = np.ceil(np.divide(part.shape, (height, width))).astype(int)
    counts = np.minimum(wanted, shape).clip(1, MAX_PIECES_PER_SIDE).tolist()
    pieces = []
    for cell in Window(0, 0, *shape).divided(*counts):
        source = Window(*np.rint(np.tile(scale, 2) * astuple(cell)).astype(int).tolist())
        pieces.append(decode(source.shifted(part.top, part.left), cell.shape))
    values, valid = (
        np.block([list(planes[first : first + counts[1]]) for first in range(0, len(planes), counts[1])])
        for planes in zip(*pieces, strict=True)
    )
    return values, valid
