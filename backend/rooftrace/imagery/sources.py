"""The user's files, folders and URLs, opened as mosaics."""

import logging
import os
from collections import defaultdict
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from math import log, prod

import cv2
import rasterio.cache

from rooftrace.errors import Message, NoImagery, RooftraceError, Term
from rooftrace.geo.grid import Grid, utm_zone
from rooftrace.options import ReadOptions, Source

from .band_files import with_bands_joined
from .deliveries import Entry, list_rasters
from .infrared import VISIBLE_BANDS
from .inspection import open_raster
from .mosaic import Mosaic
from .overlaps import CLEARLY_BETTER, by_products, coarseness
from .raster import Raster

logger = logging.getLogger(__name__)

ZONE_REACH_DEGREES = 9
"""Rasters this close to the meridian of a grid in use join it, so that a zone's border makes no seam."""
MAX_NAMES_SHOWN = 6


def open_imagery(sources: Iterable[Source], pixel_size_m: float, options: ReadOptions) -> list[Mosaic]:
    """One mosaic for each part of the world that the sources show. The first raster stays the first."""
    rasterio.cache.invalidate_all()  # GDAL would remember for good that a URL once failed, and what it once held.
    entries = list(with_bands_joined(list_rasters(sources)))
    with ThreadPoolExecutor(cv2.getNumberOfCPUs()) as pool:
        opened = dict(zip(entries, pool.map(partial(_opened, options), entries), strict=True))
    rasters = [each for each in opened.values() if isinstance(each, Raster)]
    found = {each for entry, each in opened.items() if entry.found and isinstance(each, Raster)}
    left_out = {entry.name: _excused(each, rasters) for entry, each in opened.items() if isinstance(each, NoImagery)}
    # Of what was found, the better raster shows where two overlap.
    rasters.sort(key=lambda each: round(log(coarseness(each, pixel_size_m), CLEARLY_BETTER) / 2) * (each in found))
    mosaics = _mosaics(rasters, pixel_size_m, options)
    if len(rasters) > 1 and (extras := {k: why for mosaic in mosaics for k, why in by_products(mosaic, found).items()}):
        left_out |= {raster.name: why for raster, why in extras.items()}
        rasters = [raster for raster in rasters if raster not in extras]
        mosaics = _mosaics(rasters, pixel_size_m, options)
    if left_out:
        reasons = [f"{os.path.basename(name)} ({why})" for name, why in left_out.items()]
        logger.warning("Using %s. Left out: %s.", _some([raster.name for raster in rasters]), _some(reasons))
    _do_without_infrared(rasters)
    for mosaic in mosaics:
        mosaic.share_stretches()
    return mosaics


def _opened(options: ReadOptions, entry: Entry) -> Raster | NoImagery:
    try:
        return open_raster(entry, options)
    except NoImagery as error:
        if not entry.found:
            raise
        return error


def _excused(error: NoImagery, rasters: list[Raster]) -> str:
    """Why it is left out. One that is as large as the others may be a tile that has lost its world file."""
    if not rasters or error.size_px >= min(prod(raster.extent.shape) for raster in rasters) * 0.9:
        raise error
    return error.kind


def _some(names: list[str]) -> str:
    more = len(names) - MAX_NAMES_SHOWN
    return ", ".join(names[:MAX_NAMES_SHOWN]) + f" and {more:,} more" * (more > 0)


def _do_without_infrared(rasters: list[Raster]) -> None:
    """Most rasters must show it, and then it goes for the tiles without vegetation too."""
    unnamed = [raster for raster in rasters if raster.looks_infrared is not None]
    if 2 * sum(bool(raster.looks_infrared) for raster in unnamed) > len(unnamed):
        for raster in unnamed:
            raster.encoding = replace(raster.encoding, bands=replace(raster.encoding.bands, colour=VISIBLE_BANDS))
        logger.warning(
            Message(
                t"{unnamed[0].name} looks like colour-infrared imagery, so its bands 2,3,3 stand in for red, green "
                t"and blue. True colour is more accurate. If it is true colour, give 1,2,3 with {Term.BANDS}."
            )
        )


def _mosaics(rasters: list[Raster], pixel_size_m: float, options: ReadOptions) -> list[Mosaic]:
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
    return [Mosaic(members, Grid(zone, pixel_size_m)) for zone, members in zones.items()]
