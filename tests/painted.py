"""Stands a perfect network in for the trained one, to test what comes after it.

Known footprints are painted as probabilities into a raster's bands, and `read_off` reads them back.
"""

from functools import partial

import cv2
import numpy as np
import shapely
from rasterio import Affine
from rasterio.features import rasterize

from raster_files import write
from rooftrace.imagery.sources import open_imagery
from rooftrace.inference.blocks import predict
from rooftrace.model.records import Region
from rooftrace.options import ReadOptions
from rooftrace.pipeline.sweep import Sweep
from rooftrace.vectorize.buildings import UNCALIBRATED

ORIGIN = Affine.scale(0.3, -0.3)
FINE = 4
GROUND = 10
"""Pure black would be taken for a collar."""


def paint(shapes, size_px):
    """Building, edge and road, as bands, blurred about as much as the network's are."""
    ids = rasterize(
        zip(shapes, range(1, len(shapes) + 1), strict=True), (FINE * size_px,) * 2, transform=Affine.scale(1 / FINE),
        dtype="uint16",
    )  # fmt: skip
    walls = cv2.morphologyEx(ids, cv2.MORPH_GRADIENT, np.ones((3 * FINE + 1,) * 2, np.uint8))
    planes = [
        cv2.resize((plane > 0).astype(np.float32), (size_px,) * 2, interpolation=cv2.INTER_AREA)
        for plane in (ids, walls)
    ]
    return as_bands(*(cv2.GaussianBlur(plane, (0, 0), 0.6) for plane in planes))


def as_bands(building, edge, road=0.0):
    return np.round(GROUND + (255 - 2 * GROUND) * np.array(np.broadcast_arrays(building, edge, road))).astype(np.uint8)


def read_off(rgb, *cells):
    return cv2.resize(rgb, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA).transpose(2, 0, 1) / np.float32(255)


def sweep_of(folder, bands, **options):
    """The raster's pixels are the grid's."""
    path = write(folder / "painted.tif", bands, ORIGIN, crs=None)
    [mosaic] = open_imagery([path], 0.3, ReadOptions(pixel_size_m=0.3))
    return Sweep(mosaic, **options)


def swept(sweep, style="squared", *on_block):
    return list(
        sweep.footprints(partial(predict, sweep.mosaic, read_off), [Region("", {}, UNCALIBRATED)], style, *on_block)
    )


def footprints(sweep, style="squared"):
    return np.concatenate([part.polygons for part in swept(sweep, style)])


def iou(a, b):
    return shapely.area(shapely.intersection(a, b)) / shapely.area(shapely.union(a, b))
