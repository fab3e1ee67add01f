"""What callers give as imagery or as a layer, in Python and on the command line, as the engine's own types."""

__lazy_modules__ = ["geopandas", "rasterio.io", "rasterio.vrt"]

import os
from collections.abc import Iterable, Sequence

import geopandas
import numpy as np
import shapely
from rasterio.io import DatasetReaderBase
from rasterio.vrt import WarpedVRT

from .errors import RooftraceError
from .files import Input
from .geo.registers import Register
from .geo.vector_files import Rows, holds_layer, read_layer, rows_of
from .geo.vectors import Layer
from .imagery.deliveries import holds_rasters
from .options import Source

type Image = Source | DatasetReaderBase
type Images = Image | Iterable[Image]
type Vectors = Source | geopandas.GeoDataFrame | geopandas.GeoSeries | shapely.Geometry | Sequence[shapely.Geometry]


def sources_of(image: Images) -> list[Source]:
    several = isinstance(image, Iterable) and not isinstance(image, str | np.ndarray)
    return list(map(_source, image)) if several else [_source(image)]  # type: ignore[arg-type]


def _source(image: object) -> Source:
    """A dataset is opened again, since each thread needs its own."""
    if isinstance(image, str | os.PathLike):
        return image
    if isinstance(image, WarpedVRT):
        return image.tags(ns="xml:VRT")["xml:VRT"]
    if not isinstance(image, DatasetReaderBase):
        raise RooftraceError(f"The image is a {type(image).__name__}. Give a path, a URL or an open rasterio dataset.")
    if image.mode != "r" and not image.closed:
        raise RooftraceError(f"{image.name} is open for writing, so it may be incomplete. Close it first.")
    return image.name


def optional_layer(source: Vectors | None, role: str) -> Layer | None:
    return None if source is None else as_layer(source, role)


def as_layer(source: Vectors, role: str = "buildings") -> Layer:
    if isinstance(source, str | os.PathLike):
        return read_layer(source, role)
    rows = _rows(source, role, with_fields=False)
    return Layer.cleaned(f"the given {role}", rows.shapes, rows.crs)


def as_register(source: Vectors, role: str = "buildings") -> Register:
    if isinstance(source, str | os.PathLike):
        return Register.read(source, role)
    return Register.of(_rows(source, role, with_fields=True), f"the given {role}")


def _rows(source: Vectors, role: str, with_fields: bool) -> Rows:
    if isinstance(source, geopandas.GeoDataFrame | geopandas.GeoSeries):
        table = source if isinstance(source, geopandas.GeoDataFrame) else geopandas.GeoDataFrame(geometry=source)
        return rows_of(table.reset_index() if with_fields and table.index.name else table, with_fields)
    shapes = np.array(source, object, ndmin=1)
    if shapes.ndim > 1 or not shapely.is_valid_input(shapes).all():
        raise RooftraceError(
            f"The {role} is a {type(source).__name__}. Give a path, a GeoDataFrame or shapely geometry."
        )
    return Rows(shapes, None)


def imagery_or_register(given: Images | Vectors) -> Register | list[Source]:
    """A folder that has both counts as imagery."""
    if isinstance(given, str | os.PathLike):
        rasters = holds_rasters(name := os.fspath(given))
        is_layer = holds_layer(name) if rasters is None else not rasters
    else:
        first = given[0] if isinstance(given, Sequence | np.ndarray) and len(given) else given
        is_layer = isinstance(first, geopandas.GeoDataFrame | geopandas.GeoSeries | shapely.Geometry)
    return as_register(given).with_footprints() if is_layer else sources_of(given)


def files_of(layers: Iterable[Layer | None], originals: Iterable[str] = ()) -> list[Input]:
    """That no output may replace. `originals` are the layers that some inputs are copies of."""
    return [*(layer.source for layer in layers if layer and layer.source), *map(Input.named, originals)]
