"""Which bands of a raster are its red, green, blue and alpha."""

import logging
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from rasterio.enums import ColorInterp
from rasterio.io import DatasetReader

from rooftrace.errors import Message, NoImagery, RooftraceError, Term

from .fill import fit_limits

log = logging.getLogger(__name__)

PROBABILITY_BAND = "building probability (%)"
PREVIEW_COMMENT = "Rooftrace preview"
_RGB = ("red", "green", "blue")
# Where red, green and blue are in the untagged products that are fine enough for buildings, by number of bands.
SENSOR_ORDERS = {
    4: ((3, 2, 1), "blue, green, red, infrared (WorldView, GeoEye, SkySat)"),
    5: ((3, 2, 1), "blue, green, red and two infrared bands (MicaSense)"),
    6: ((1, 2, 3), "red, green, blue and three more (Pléiades Neo)"),
    8: ((5, 3, 2), "WorldView's eight bands"),
}


@dataclass(frozen=True)
class Bands:
    """Band numbers, from 1. `colour` is red, green and blue, or one grey or palette band."""

    colour: tuple[int, ...]
    alpha: int | None
    certain: bool = True
    """Whether the user or the bands' descriptions chose them. Colour tags are often only a default."""


def choose_bands(
    dataset: DatasetReader, name: str, wanted: Sequence[int] | None, overview: Callable[[int], np.ndarray]
) -> Bands:
    """Go by `wanted`, else by the file's tags, else by the usual order. `overview` reads a band at a small size."""
    alpha = _alpha_band(dataset, overview)
    others = [band for band in dataset.indexes if band != alpha]
    if wanted is not None:
        if len(wanted) not in (1, 3) or not set(wanted) <= set(dataset.indexes):
            raise RooftraceError(
                t"The bands {','.join(map(str, wanted))} do not fit {name}. With {Term.BANDS}, give red, "
                t"green and blue, or one grey band, as numbers from 1 to {dataset.count}."
            )
        return Bands(tuple(wanted), None if alpha in wanted else alpha)

    if PROBABILITY_BAND in dataset.descriptions:
        raise NoImagery(f"{name} is a probability map that Rooftrace wrote. Choose the imagery.", "a probability map")
    # Descriptions come first: GDAL tags the first three bands of any 8-bit file as RGB unless it is told not to.
    described, tagged = list(map(_colour_in, dataset.descriptions)), [tag.name for tag in dataset.colorinterp]
    for tags in (described, tagged):
        if {"red", "green"} <= set(tags) and ("blue" in tags or {"nir", "rededge"} & set(tags)):
            red, green, blue = (tags.index(colour if colour in tags else "green") + 1 for colour in _RGB)
            if blue == green:
                log.warning("%s has no blue band, so green stands in for it. True colour is more accurate.", name)
            return Bands((red, green, blue), alpha, certain=tags is described or (red, green, blue) != (1, 2, 3))
    if len(others) > 1 and {"nir", "rededge"} & set(described[:3]):
        raise RooftraceError(
            t"The bands of {name} are {', '.join(filter(None, dataset.descriptions))}, and lack red or green. "
            t"Name three to stand in for red, green and blue, or one grey band, with {Term.BANDS}."
        )
    if len(others) < 3:
        if _is_elevation(dataset, overview):
            raise NoImagery(
                t"{name} looks like an elevation model, and Rooftrace needs a photograph: choose the orthophoto of "
                t"this area. If it is a grey photograph, name its band, 1, with {Term.BANDS}.",
                "an elevation model",
            )
        return Bands((others[0],), alpha)
    if len(others) == 3 and not dataset.name.startswith("<"):  # Files of bands 2, 3 and 4 may be in either order.
        return Bands(tuple(others), alpha, certain=False)

    if len(others) == 4 and dataset.dtypes[0] == "uint8":
        order, meaning = (1, 2, 3), "red, green, blue, infrared (aerial sweeps)"
    elif len(others) in SENSOR_ORDERS:
        order, meaning = SENSOR_ORDERS[len(others)]
    else:
        raise RooftraceError(
            t"{name} has {dataset.count} bands and does not say which are red, green and blue. "
            t"Name them with {Term.BANDS}, as in 3,2,1."
        )
    log.warning(
        Message(
            t"{name} does not name its bands. Taking {','.join(map(str, order))} as red, green and blue, as in "
            t"{meaning}. Choose others with {Term.BANDS}."
        )
    )
    return Bands(order, alpha)


def _colour_in(description: str | None) -> str:
    """From the likes of "Band 3: Red (668 nm)"."""
    found = re.search(
        r"(?<![a-z])(red.?edge|near.?infra.?red|infra.?red|nir|red|green|blue)(?![a-z])", (description or "").lower()
    )
    return "" if not found else "rededge" if "edge" in found[1] else "nir" if "infra" in found[1] else found[1]


def _alpha_band(dataset: DatasetReader, overview: Callable[[int], np.ndarray]) -> int | None:
    """Judge by the values: infrared is often tagged as alpha, and alpha often has no tag."""
    tagged = ColorInterp.alpha in dataset.colorinterp
    if dataset.count == 1 or not (tagged or dataset.count in (2, 4)):
        return None
    band: int = dataset.colorinterp.index(ColorInterp.alpha) + 1 if tagged else dataset.count
    values = overview(band)
    shown = values[(values > 0) & (values < 1e9)]
    if not shown.size:
        return band if tagged else None
    return band if np.mean(shown == shown.max()) > 0.5 else None


def _is_elevation(dataset: DatasetReader, overview: Callable[[int], np.ndarray]) -> bool:
    """Heights come as floats or signed integers, and are far smoother than any photograph."""
    if (dataset.units[0] or "").lower() in ("m", "metre", "meter", "metres", "meters", "ft", "foot", "feet"):
        return True
    if np.dtype(dataset.dtypes[0]).kind == "u":
        return False
    values = overview(1).astype(np.float64)
    values[(values == dataset.nodata) | (values == 0) | ~np.isfinite(values)] = np.nan
    low, high = fit_limits(values[None, np.isfinite(values)])
    values[(values < low) | (values > high)] = np.nan
    bends = np.abs(np.diff(values, 2))
    if np.isnan(bends).all():
        return False
    low, high = np.nanpercentile(values, [1, 99])
    return bool(np.nanmedian(bends) < 0.008 * (high - low))
