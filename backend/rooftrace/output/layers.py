"""Vector files. Features wait in a nameless temporary file, and only a complete result takes the output's name."""

__lazy_modules__ = ["pyarrow.parquet", "pyogrio", "pyogrio.errors"]

import json
import tempfile
import warnings
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from importlib import import_module
from itertools import islice
from pathlib import Path

import pyarrow as pa
import pyogrio
import shapely
from pyarrow.parquet import ParquetWriter
from pyogrio.errors import DataLayerError, DataSourceError
from pyproj import CRS

from rooftrace.errors import RooftraceError, Term, first_line
from rooftrace.files import Claims, finish_all
from rooftrace.geo.grid import WGS84, Frame

from .features import LAYER_FIELDS, Features
from .geopackage import GeoPackageOutput

DRIVERS = {
    ".gpkg": "GPKG", ".geojson": "GeoJSON", ".json": "GeoJSON", ".fgb": "FlatGeobuf", ".shp": "ESRI Shapefile",
    ".parquet": "Parquet", ".geoparquet": "Parquet",
}  # fmt: skip
GEOMETRY_TYPES = {"buildings": "Polygon", "roads": "LineString", "comparison": "Polygon"}
GDAL_OPTIONS: dict[str, dict[str, dict[str, str]]] = {
    # The GDAL in QGIS 3.22 warns about later versions of GeoPackage.
    "GPKG": {"dataset_options": {"VERSION": "1.2"}},
    # RFC 7946 cuts at the antimeridian. Rounding would move shared walls apart.
    "GeoJSON": {"layer_options": {"RFC7946": "YES", "COORDINATE_PRECISION": "14"}},
}
BATCHES_PER_ROW_GROUP = 200


class VectorOutput:
    """A GeoPackage takes all layers. In other formats, `roads` goes into NAME_roads beside the buildings."""

    def __init__(self, path: Path, layers: list[str], frame: Frame, claims: Claims) -> None:
        if path.suffix.lower() not in DRIVERS:
            raise RooftraceError(f"{path} does not end in a format's extension. Use one of: {', '.join(DRIVERS)}.")
        self._driver = DRIVERS[path.suffix.lower()]
        self._frame = Frame(WGS84) if self._driver == "GeoJSON" else frame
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
        self.counts = dict.fromkeys(layers, 0)
        self._open = ExitStack()

    def __enter__(self) -> VectorOutput:
        # pyogrio loads pandas, and so does the first batch. That takes as long as the network takes to start.
        self._loading = self._open.enter_context(ThreadPoolExecutor(1)).submit(import_module, "pyogrio")
        self._spools = {}
        for layer, path in self.paths.items():
            self._spools[layer] = self._open.enter_context(tempfile.TemporaryFile(dir=path.parent))
        self._writers = {layer: pa.ipc.new_stream(spool, _schema(layer)) for layer, spool in self._spools.items()}
        return self

    def __exit__(self, *_: object) -> None:
        self._open.close()

    def add(self, features: Features) -> None:
        self._loading.result()
        frame = self._frame
        if self._driver == "GeoJSON":  # Were GDAL to reproject, nothing would check that the result is valid.
            frame = Frame(WGS84, near_x=features.grid.meridian)
        columns = features.fields | {"geometry": shapely.to_wkb(features.in_frame(frame))}
        self._writers[features.layer].write(pa.record_batch(columns, _schema(features.layer)))
        self.counts[features.layer] += len(features.shapes)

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
            _write_geoparquet(batches, draft, GEOMETRY_TYPES[layer], self._frame.written_crs)
            return
        try:
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", "'crs' was not provided")
                pyogrio.write_arrow(
                    batches, draft, layer, self._driver, "geometry", GEOMETRY_TYPES[layer], self._frame.written_crs,
                    **GDAL_OPTIONS.get(self._driver, {}),
                )  # fmt: skip
            self._read_back(layer, draft)
        except (DataSourceError, DataLayerError) as error:
            raise OSError(first_line(error)) from None

    def _read_back(self, layer: str, draft: Path) -> None:
        """GDAL writes much on closing a file, and does not report a failure then."""
        with pyogrio.open_arrow(draft, layer=layer if self._driver == "GPKG" else 0, use_pyarrow=True) as (_, back):
            # A Shapefile whose table was cut off opens without its fields.
            count = sum(len(batch.drop_null()) for batch in back if batch.num_columns == len(_schema(layer)))
        if count != self.counts[layer]:
            raise OSError(f"only {count} of {self.counts[layer]} {layer} were stored")
        if self._driver == "GPKG" and not pyogrio.read_info(draft, layer)["capabilities"]["fast_spatial_filter"]:
            raise OSError("its spatial index was not stored")


def _schema(layer: str) -> pa.Schema:
    fields = {name: pa.float64() if kind is float else pa.string() for name, kind in LAYER_FIELDS[layer].items()}
    return pa.schema(fields | {"geometry": pa.binary()})


def _write_geoparquet(batches: pa.RecordBatchReader, path: Path, geometry_type: str, crs: str | None) -> None:
    column = {"encoding": "WKB", "geometry_types": [geometry_type], "crs": CRS(crs).to_json_dict() if crs else None}
    about = {"version": "1.0.0", "primary_column": "geometry", "columns": {"geometry": column}}
    schema = batches.schema.with_metadata({"geo": json.dumps(about)})
    with ParquetWriter(path, schema) as writer:
        while group := list(islice(batches, BATCHES_PER_ROW_GROUP)):
            writer.write_table(pa.Table.from_batches(group, schema))
