"""Where a VRT has files. A mosaic of scattered villages is nearly all empty, and its blocks need no visit."""

import html
import os
import re

import numpy as np
import rasterio
import shapely
from rasterio.io import DatasetReader

MAX_DEPTH = 8
# GDAL writes this XML itself, always in one way.
_SOURCE = re.compile(r"<(\w+Source)\b.*?</\1>", re.S)
_FILE = re.compile(r'<SourceFilename relativeToVRT="(\d)"[^>]*>(.*?\.vrt)<', re.I)
_RECTANGLE = r'<{} xOff="(.*?)" yOff="(.*?)" xSize="(.*?)" ySize="(.*?)"'


def vrt_members(dataset: DatasetReader, depth: int = 0) -> shapely.Geometry | None:
    """In its pixels. None if it is no plain VRT."""
    if dataset.driver != "VRT" or depth > MAX_DEPTH:
        return None
    places = set()
    for source in _SOURCE.finditer(dataset.tags(ns="xml:VRT").get("xml:VRT", "")):
        taken, put = (re.search(_RECTANGLE.format(tag), source[0]) for tag in ("SrcRect", "DstRect"))
        if not put:
            return None
        nested = _FILE.search(source[0])
        path = os.path.join(os.path.dirname(dataset.name) * int(nested[1]), html.unescape(nested[2])) if nested else ""
        places.add((path or None, taken.groups() if taken else None, put.groups()))  # Once for all bands.
    if not places:
        return None
    covered = shapely.union_all([_covered(*place, depth) for place in places])
    return shapely.clip_by_rect(covered, 0, 0, dataset.width, dataset.height)


def _covered(vrt: str | None, taken: tuple[str, ...] | None, put: tuple[str, ...], depth: int) -> shapely.Geometry:
    corner, size = np.array(put, float).reshape(2, 2)
    whole = shapely.box(*np.floor(corner), *np.ceil(corner + size))
    if not (vrt and taken):
        return whole
    with rasterio.open(vrt) as nested:
        if (inner := vrt_members(nested, depth + 1)) is None:
            return whole
    start, extent = np.array(taken, float).reshape(2, 2)
    return shapely.transform(inner, lambda points: (points - start) * size / extent + corner).intersection(whole)
