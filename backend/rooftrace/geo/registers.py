"""A layer whose rows are to come out again as they went in."""

import os
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import shapely

from rooftrace.errors import RooftraceError
from rooftrace.options import Source

from .grid import Frame, Grid, Window
from .vector_files import Rows, layer_of, read_rows
from .vectors import Layer


@dataclass(frozen=True)
class Register:
    """`shapes` and `fields` have each row as it came. `layer` has their parts, fit to compute with."""

    shapes: np.ndarray
    fields: pa.Table
    layer: Layer

    @classmethod
    def read(cls, source: Source, role: str = "buildings") -> Register:
        rows = read_rows(source, role, with_fields=True)
        return cls(rows.shapes, pa.table(rows.fields), layer_of(rows, os.fspath(source)))

    @classmethod
    def of(cls, rows: Rows, name: str) -> Register:
        return cls(rows.shapes, pa.table(rows.fields), Layer.cleaned(name, rows.shapes, rows.crs))

    @property
    def name(self) -> str:
        return self.layer.name

    def fields_of(self, rows: np.ndarray) -> pa.Table:
        return self.fields.take(rows) if self.fields.num_columns else self.fields

    def with_footprints(self) -> Register:
        if len(self.layer.shapes) and not (shapely.get_dimensions(self.layer.shapes) == 2).any():
            raise RooftraceError(f"{self.name} holds no polygons. Give a layer of building footprints.")
        return self

    def footprints(self, grid: Grid, beside: Frame, near: Window | None = None) -> tuple[np.ndarray, np.ndarray]:
        """One shape on the grid for each row that has an area and is not far from `near`, and their numbers."""
        shapes, indices = self.layer.placed(grid, beside, near)
        parts, owners = shapely.get_parts(shapes, return_index=True)
        areas = shapely.area(parts) > 0
        numbers, first, row_of = np.unique(
            self.layer.rows[indices[owners[areas]]], return_index=True, return_inverse=True
        )
        parts = parts[areas]
        whole, several = parts[first], np.bincount(row_of, minlength=len(numbers)) > 1
        if several.any():
            shapely.multipolygons(parts[several[row_of]], indices=row_of[several[row_of]], out=whole)
            whole[several] = shapely.buffer(whole[several], 0)
        return whole, numbers
