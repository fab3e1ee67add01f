"""What results are made of, on their way to a file or a table."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain, count

import numpy as np
import pyarrow as pa
import shapely

from rooftrace.geo.grid import Frame, Grid
from rooftrace.model.sizes import size_class

_NUMBER, _TEXT = pa.float64(), pa.string()
_BUILDING = {"confidence": _NUMBER, "area_m2": _NUMBER, "size_class": _TEXT}
LAYER_FIELDS = {
    "buildings": _BUILDING | {"region": _TEXT, "origin": _TEXT, "at_edge": pa.bool_()},
    "heights": {"height_m": _NUMBER, "ground_m": _NUMBER},
    "outlines": _BUILDING | {"origin": _TEXT},
    "roads": {"length_m": _NUMBER},
    "comparison": {"status": _TEXT, "iou": _NUMBER},
    "changes": {"status": _TEXT, "change_m2": _NUMBER, "confidence": _NUMBER, "east_m": _NUMBER, "north_m": _NUMBER},
}
RESERVED = ("fid", "geom", "geometry")
"""A GeoPackage or a GeoDataFrame has these itself."""


def schema_of(*kinds: str) -> pa.Schema:
    return pa.schema([field for kind in kinds for field in LAYER_FIELDS[kind].items()])


def size_fields(footprints: np.ndarray, grid: Grid) -> dict[str, np.ndarray]:
    area_m2 = (shapely.area(footprints) * grid.pixel_area_m2(shapely.bounds(footprints)[:, 0])).round(2)
    return {"area_m2": area_m2, "size_class": size_class(area_m2)}


@dataclass(frozen=True)
class Features:
    """Some of a layer's features, in pixels of the grid."""

    layer: str
    grid: Grid
    shapes: np.ndarray
    fields: dict[str, np.ndarray]

    def in_frame(self, frame: Frame) -> np.ndarray:
        shapes = shapely.transform(self.shapes, partial(self.grid.to_map, frame))
        # Rounding in the new coordinates can make a hairline part cross itself.
        for index in np.flatnonzero(~shapely.is_valid(shapes)):
            shapes[index] = max(
                shapely.get_parts(shapely.make_valid(shapes[index], method="structure")), key=shapely.area
            )
        return shapely.orient_polygons(shapes)

    def records(self, frame: Frame, schema: pa.Schema) -> Records:
        columns = [pa.array(self.fields[field.name], field.type, from_pandas=True) for field in schema]
        return Records(self.layer, frame, self.in_frame(frame), pa.table(columns, schema=schema))


@dataclass(frozen=True)
class Records:
    """Features in a map's coordinates. A shape may be None."""

    layer: str
    frame: Frame
    shapes: np.ndarray
    table: pa.Table


def free_name(name: str, taken: Collection[str], suffix: str = "_1") -> str:
    """Most formats take names that differ only in case for the same."""
    folded = {each.casefold() for each in chain(taken, RESERVED)}
    names = chain([name, name + suffix], (f"{name}{suffix}_{number}" for number in count(2)))
    return next(each for each in names if each.casefold() not in folded)


def joined_fields(own: pa.Table, theirs: Sequence[tuple[pa.Table, int, str]]) -> pa.Table:
    """Our columns, and then those of the users' tables, whose rows follow one another.

    Each comes with its number of rows, and the suffix for those of its names that are taken.
    """
    columns = dict(zip(own.column_names, own.columns, strict=True))
    pieces: dict[tuple[str, pa.DataType], tuple[str, dict[int, pa.ChunkedArray]]] = {}
    for index, (table, _, suffix) in enumerate(theirs):
        for name, column in zip(table.column_names, table.columns, strict=True):
            taken = [*columns, *(new for new, _ in pieces.values())]
            pieces.setdefault((name, column.type), (free_name(name, taken, suffix), {}))[1][index] = column
    for (_, kind), (name, parts) in pieces.items():
        chunks = (parts[i].chunks if i in parts else [pa.nulls(rows, kind)] for i, (_, rows, _) in enumerate(theirs))
        columns[name] = pa.chunked_array(list(chain.from_iterable(chunks)), kind)
    return pa.table(columns)
