"""The user's files, folders and URLs, opened as mosaics."""

import os
from collections import defaultdict
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import cv2
import rasterio.cache

from rooftrace.errors import RooftraceError, Term
from rooftrace.geo.grid import Grid, utm_zone
from rooftrace.options import ReadOptions, Source

from .inspection import open_raster
from .mosaic import Mosaic
from .raster import Raster

RASTER_SUFFIXES = {".tif", ".tiff", ".jp2", ".jpg", ".jpeg", ".png", ".img", ".vrt"}
ZONE_REACH_DEGREES = 9
"""Rasters this close to the meridian of a grid in use join it, so that a zone's border makes no seam."""


def list_rasters(sources: Iterable[Source]) -> list[str]:
    """The sources, with each folder replaced by the rasters directly inside it."""
    listed = []
    for source in (os.fspath(source) for source in sources):
        if not os.path.isdir(source):
            listed.append(source)
            continue
        # macOS leaves a hidden "._" twin of each file on foreign disks.
        inside = [
            p for p in Path(source).iterdir() if p.suffix.lower() in RASTER_SUFFIXES and not p.name.startswith(".")
        ]
        if not inside:
            raise RooftraceError(
                f"The folder {source} holds no rasters ({', '.join(sorted(RASTER_SUFFIXES))}). "
                "Name the folder that they are directly in, or the files."
            )
        listed += sorted(map(str, inside))
    if not listed:
        raise RooftraceError("No image was given. Name a raster, a folder of rasters or a URL.")
    return list(dict.fromkeys(listed))


def open_imagery(sources: Iterable[Source], pixel_size_m: float, options: ReadOptions) -> list[Mosaic]:
    """One mosaic for each part of the world that the sources show. The first raster stays the first."""
    rasterio.cache.invalidate_all()  # GDAL would remember for good that a URL once failed, and what it once held.
    with ThreadPoolExecutor(cv2.getNumberOfCPUs()) as pool:
        rasters = list(pool.map(partial(open_raster, options=options), list_rasters(sources)))
    zones: dict[int | None, list[Raster]] = defaultdict(list)
    for raster in rasters:
        if raster.longitude is None:
            if len(rasters) > 1 and (options.pixel_size_m or any(other.longitude is not None for other in rasters)):
                raise RooftraceError(
                    t"{raster.name} has no CRS, so it cannot be placed among the other rasters. "
                    t"Give it one with {Term.CRS}, or detect in it on its own."
                )
            zones[None].append(raster)
            continue
        near = (
            z
            for z in zones
            if z and abs((raster.longitude - Grid(z, pixel_size_m).meridian + 180) % 360 - 180) <= ZONE_REACH_DEGREES
        )
        zones[next(near, utm_zone(raster.longitude))].append(raster)
    mosaics = [Mosaic(members, Grid(zone, pixel_size_m)) for zone, members in zones.items()]
    for mosaic in mosaics:
        mosaic.share_stretches()
    return mosaics
