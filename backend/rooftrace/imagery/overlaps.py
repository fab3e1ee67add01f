"""Which of a delivery's rasters is the imagery, where several show the same ground."""

import os
import re
from collections.abc import Collection

import numpy as np
import shapely

from rooftrace.errors import RooftraceError
from rooftrace.geo.grid import Window

from .mosaic import Mosaic
from .raster import Raster

_BY_PRODUCT = re.compile(
    r"(?<![a-z])(n?dsm|dtm|dem|chm|hillshade|relief|slope|ndvi|ndre|masks?|labels?|udm|cir|nir|"
    r"thumb(nail)?|browse|preview|quicklook|overview)(?![a-z])",
    re.I,
)
GREY_HANDICAP = 2.5
"""A grey raster is the better one only if its pixels are this many times finer."""
CLEARLY_BETTER = 1.5
SAME_GROUND = 0.9
SAMPLE_PX, MIN_LIKENESS = 96, 0.8


def coarseness(raster: Raster, pixel_size_m: float) -> float:
    """1 for a colour raster that is as fine as the grid."""
    return max(1, raster.pixel_size_m / pixel_size_m) * (GREY_HANDICAP if raster.encoding.is_grey else 1)


def by_products(mosaic: Mosaic, found: Collection[Raster]) -> dict[Raster, str]:
    """The rasters to leave out, with the reasons. Those that were `found` must not contradict each other."""
    rasters, coverages = mosaic.rasters, mosaic.coverages
    first, second = shapely.STRtree(coverages).query(coverages, "intersects")
    first, second = first[first < second], second[first < second]
    shared, areas = shapely.intersection(coverages[first], coverages[second]), shapely.area(coverages)
    [overlapping] = np.nonzero(shapely.area(shared) > 0.5 * np.minimum(areas[first], areas[second]))
    left_out: dict[Raster, str] = {}
    rivals = []
    for pair in overlapping:
        one, other = rasters[first[pair]], rasters[second[pair]]
        reasons = {a: reason for a, b in ((one, other), (other, one)) if (reason := _why_not(a, b, mosaic, found))}
        left_out |= dict(list(reasons.items())[-1:])
        same_ground = shared[pair].area > SAME_GROUND * max(areas[first[pair]], areas[second[pair]])
        if not reasons and same_ground and one in found and other in found:
            rivals.append((one, other, shared[pair]))
    for one, other, ground in rivals:
        clearly_better = _advantage(one, other, mosaic) >= CLEARLY_BETTER
        if not (clearly_better or one in left_out or other in left_out or _look_alike(one, other, mosaic, ground)):
            raise RooftraceError(
                f"{one.name} and {other.name} show the same ground differently, as two dates or two products do. "
                "Name the one that you mean, or move the other out of the folder."
            )
    return left_out


def _advantage(one: Raster, other: Raster, mosaic: Mosaic) -> float:
    return coarseness(other, mosaic.grid.pixel_size_m) / coarseness(one, mosaic.grid.pixel_size_m)


def _why_not(raster: Raster, other: Raster, mosaic: Mosaic, found: Collection[Raster]) -> str | None:
    names = [_BY_PRODUCT.search(os.path.basename(each.name)) for each in (raster, other)]
    if raster in found and names[0] and not names[1]:
        return "a by-product, by its name"
    if raster.encoding.is_grey and not other.encoding.is_grey and _advantage(other, raster, mosaic) >= 1:
        return None if names[1] else "grey, where there is colour"
    return None


def _look_alike(one: Raster, other: Raster, mosaic: Mosaic, ground: shapely.Geometry) -> bool:
    """As one image in two formats does. So do two that have imagery in different parts of the ground."""
    likeness = []
    for cell in Window.around(*ground.bounds).divided(3, 3):
        corner = Window(0, 0, SAMPLE_PX, SAMPLE_PX).shifted(
            (cell.top + cell.bottom) // 2, (cell.left + cell.right) // 2
        )
        a, b = (Mosaic([raster], mosaic.grid).read(corner) for raster in (one, other))
        both = a.valid & b.valid
        if both.mean() > 0.25 and max(a.rgb[both].std(0).max(), b.rgb[both].std(0).max()) > 4:
            x, y = (picture.rgb[both] - picture.rgb[both].mean(0) for picture in (a, b))
            likeness.append(((x * y).sum(0) / np.sqrt((x * x).sum(0) * (y * y).sum(0) + 1)).min())
    return not likeness or bool(np.median(likeness) > MIN_LIKENESS)
