"""Vector files. Features wait in a nameless temporary file, and only a complete result takes the output's name."""

__lazy_modules__ = ["pyarrow.parquet", "pyogrio", "pyogrio.errors"]

import json
import logging
import tempfile
import warnings
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from importlib import import_module
from itertools import islice
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyogrio
import shapely
from pyarrow.parquet import ParquetWriter
from pyogrio.errors import DataLayerError, DataSourceError
from pyproj import CRS

from rooftrace.errors import RooftraceError, Term, first_line
from rooftrace.files import Claims, finish_all
from rooftrace.geo.grid import WGS84, Frame, transformer
from rooftrace.geo.vectors import POLYGONS

from .features import Features, Records
from .geopackage import GeoPackageOutput
from .spreadsheets import write_csv, write_xlsx

log = logging.getLogger(__name__)

DRIVERS = {
    ".gpkg": "GPKG", ".geojson": "GeoJSON", ".json": "GeoJSON", ".fgb": "FlatGeobuf", ".shp": "ESRI Shapefile",
    ".parquet": "Parquet", ".geoparquet": "Parquet", ".csv": "CSV", ".xlsx": "XLSX",
}  # fmt: skip
SPREADSHEETS = {"CSV": write_csv, "XLSX": write_xlsx}
GDAL_OPTIONS: dict[str, dict[str, dict[str, str]]] = {
    # The GDAL in QGIS 3.22 warns about later versions of GeoPackage.
    "GPKG": {"dataset_options": {"VERSION": "1.2"}},
    # RFC 7946 cuts at the antimeridian. Rounding would move shared walls apart.
    "GeoJSON": {"layer_options": {"RFC7946": "YES", "COORDINATE_PRECISION": "14"}},
}
BATCH_ROWS, BATCHES_PER_ROW_GROUP = 500, 200


class VectorOutput:
    """A GeoPackage takes all layers. In other formats, `roads` goes into NAME_roads beside the buildings.

    A layer that holds a user's own shapes, of whatever kind, is claimed with them as `samples`.
    """

    def __init__(
        self, path: Path, schemas: Mapping[str, pa.Schema], frame: Frame, claims: Claims,
        samples: np.ndarray | None = None, also: str = "",
    ) -> None:  # fmt: skip
        if path.suffix.lower() not in DRIVERS:
            known = ", ".join(filter(None, [*DRIVERS, also]))
            raise RooftraceError(f"{path} does not end in a format's extension. Use one of: {known}.")
        self._driver, self._schemas, layers = DRIVERS[path.suffix.lower()], schemas, list(schemas)
        self._in_degrees = self._driver == "GeoJSON" or (self._driver in SPREADSHEETS and frame.crs is not None)
        self._frame = Frame(WGS84) if self._in_degrees else frame
        self._kinds = {layer: "LineString" if layer == "roads" else _kind_of(samples) for layer in layers}
        if self._driver == "GeoJSON" and frame.crs is None:
            raise RooftraceError(
                t"{path} must be in WGS 84, and the image has no CRS. Give one with {Term.CRS}, or write a .gpkg file."
            )
        self.paths = {
            layer: path if layer == layers[0] or self._driver == "GPKG" else path.with_stem(f"{path.stem}_{layer}")
            for layer in layers
        }
        self._package = GeoPackageOutput(path, layers, claims) if self._driver == "GPKG" else None
        self._files = {layer: claims.claim(file) for layer, file in self.paths.items() if not self._package}
        self.counts, self._filled = dict.fromkeys(layers, 0), dict.fromkeys(layers, 0)
        self._open = ExitStack()

    def __enter__(self) -> VectorOutput:
        # pyogrio loads pandas, and so does the first batch. That takes as long as the network takes to start.
        self._loading = self._open.enter_context(ThreadPoolExecutor(1)).submit(import_module, "pyogrio")
        self._spools = {}
        for layer, path in self.paths.items():
            self._spools[layer] = self._open.enter_context(tempfile.TemporaryFile(dir=path.parent))
        self._writers = {layer: pa.ipc.new_stream(spool, self._schema(layer)) for layer, spool in self._spools.items()}
        return self

    def __exit__(self, *_: object) -> None:
        self._open.close()

    def add(self, features: Features) -> None:
        self._loading.result()
        # Were GDAL to reproject, nothing would check that the result is valid.
        frame = Frame(WGS84, near_x=features.grid.meridian) if self._in_degrees else self._frame
        self._add(features.records(frame, self._schemas[features.layer]))

    def write(self, records: Records) -> None:
        """A whole layer, from start to finish."""
        shapes = records.shapes
        if self._in_degrees:
            shapes = shapely.transform(shapes, transformer(records.frame.crs, WGS84).transform, interleaved=False)
        if self._kinds[records.layer] == "MultiPolygon":
            single = shapely.get_type_id(shapes := shapes.copy()) == shapely.GeometryType.POLYGON
            shapes[single] = shapely.multipolygons(shapes[single, None])
        with self:
            self._loading.result()
            for start in range(0, len(shapes), BATCH_ROWS):
                part = shapes[start : start + BATCH_ROWS], records.table.slice(start, BATCH_ROWS)
                self._add(Records(records.layer, self._frame, *part))
            self.finish()

    def _add(self, records: Records) -> None:
        shapes = pa.array(shapely.to_wkb(records.shapes, flavor="iso"), pa.binary())
        self._writers[records.layer].write(
            table := pa.table([*records.table.columns, shapes], schema=self._schema(records.layer))
        )
        self.counts[records.layer] += len(shapes)
        self._filled[records.layer] += _filled(table)

    def _schema(self, layer: str) -> pa.Schema:
        return self._schemas[layer].append(pa.field("geometry", pa.binary()))

    def finish(self) -> None:
        for writer in self._writers.values():
            writer.close()
        if self._package:
            self._package.write(self._write_all)
        finish_all(partial(self._write_file, layer) for layer in self._files)

    def _write_all(self, draft: Path) -> None:
        for layer in self.paths:
            self._write(layer, draft)

    def _write_file(self, layer: str) -> None:
        with self._files[layer].writing() as draft:
            self._write(layer, draft.with_suffix(draft.suffix.lower()))  # As GDAL names a Shapefile.

    def _write(self, layer: str, draft: Path) -> None:
        self._spools[layer].seek(0)
        batches = pa.ipc.open_stream(self._spools[layer])
        if self._driver == "Parquet":
            _write_geoparquet(batches, draft, self._kinds[layer], self._frame.written_crs)
            return
        if self._driver in SPREADSHEETS:
            SPREADSHEETS[self._driver](batches, draft, self._in_degrees)
            return
        try:
            with warnings.catch_warnings(record=True, action="always") as remarks:
                pyogrio.write_arrow(
                    batches, draft, layer, self._driver, "geometry", self._kinds[layer], self._frame.written_crs,
                    **GDAL_OPTIONS.get(self._driver, {}),
                )  # fmt: skip
            # GDAL's own, as of a name or a text that a Shapefile has no room for.
            for remark in remarks:
                if remark.category is RuntimeWarning:
                    log.warning("%s: %s", self.paths[layer].name, remark.message)
            self._read_back(layer, draft)
        except (DataSourceError, DataLayerError) as error:
            raise OSError(first_line(error)) from None

    def _read_back(self, layer: str, draft: Path) -> None:
        """GDAL writes much on closing a file, and does not report a failure then."""
        with pyogrio.open_arrow(draft, layer=layer if self._driver == "GPKG" else 0, use_pyarrow=True) as (_, back):
            # A Shapefile whose table was cut off opens without its fields, or with empty ones.
            lost_fields = back.schema.names[:-1] == [] != self._schemas[layer].names and self._driver != "GeoJSON"
            count, filled = np.sum([(0, 0), *((len(batch), _filled(batch)) for batch in back)], axis=0)
        if (
            count != self.counts[layer]
            or lost_fields
            or (self._driver == "ESRI Shapefile" and filled < self._filled[layer])
        ):
            raise OSError(f"not all of the {self.counts[layer]} {layer} were stored")
        if self._driver == "GPKG" and not pyogrio.read_info(draft, layer)["capabilities"]["fast_spatial_filter"]:
            raise OSError("its spatial index was not stored")


def _kind_of(samples: np.ndarray | None) -> str:
    if samples is None:
        return "Polygon"
    kinds = set(shapely.get_type_id(samples).tolist()) - {shapely.GeometryType.MISSING}
    if shapely.has_z(samples).any() or kinds - set(POLYGONS):
        return "Unknown"
    return "MultiPolygon" if shapely.GeometryType.MULTIPOLYGON in kinds else "Polygon"


def _filled(rows: pa.Table | pa.RecordBatch) -> int:
    """How many decimal numbers the rows hold. Texts do not count, since a Shapefile drops empty ones."""
    decimals = (column for column in rows.columns if pa.types.is_floating(column.type))
    return sum(int(np.isfinite(column.to_numpy(zero_copy_only=False)).sum()) for column in decimals)


def _write_geoparquet(batches: pa.RecordBatchReader, path: Path, geometry_type: str, crs: str | None) -> None:
    kinds = [] if geometry_type == "Unknown" else [geometry_type]
    column = {"encoding": "WKB", "geometry_types": kinds, "crs": CRS(crs).to_json_dict() if crs else None}
    about = {"version": "1.0.0", "primary_column": "geometry", "columns": {"geometry": column}}
    schema = batches.schema.with_metadata({"geo": json.dumps(about)})
    with ParquetWriter(path, schema) as writer:
        while group := list(islice(batches, BATCHES_PER_ROW_GROUP)):
            writer.write_table(pa.Table.from_batches(group, schema))
