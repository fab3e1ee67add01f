"""Reading a vector layer from a file as it was downloaded: zipped, gzipped, a table, or one of many."""

# They load pandas, which detection without an area does not need at first.
__lazy_modules__ = ["geopandas", "pyogrio", "pyogrio.errors"]

import gzip
import json
import os
import struct
import tempfile
import warnings
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import geopandas
import numpy as np
import pyarrow as pa
import pyogrio
from pyogrio.errors import DataLayerError, DataSourceError
from pyproj import CRS

from rooftrace.errors import RooftraceError, first_line
from rooftrace.files import Input, check_name
from rooftrace.options import Source

from .surfaces import from_wkb
from .tables import TABLE_SUFFIXES, read_table
from .vectors import Layer

PARQUET, JSON_LINES = (".parquet", ".geoparquet"), (".geojsonl", ".geojsons", ".jsonl", ".ndjson", ".geojsonseq")
LAYER_SUFFIXES = {".gpkg", ".shp", ".geojson", ".fgb", ".gdb", ".gml", ".kml", ".kmz", ".tab", ".osm", ".pbf", *PARQUET}
"""In a folder or an archive, these come before any table or plain JSON file."""
MAX_UNPACKED_GB = 20
_OSM_SELECTIONS = {
    "area": "multipolygons",
    "roads": "lines WHERE highway IS NOT NULL",
    "buildings": "multipolygons WHERE building IS NOT NULL AND building <> 'no'",
}
_GDAL_OPTIONS = {
    "GML_DOWNLOAD_SCHEMA": False,
    # The faster index wants ids that rise, and an editor's do not.
    "OSM_USE_CUSTOM_INDEXING": False,
}


@dataclass(frozen=True)
class Rows:
    """A layer as its file has it: a geometry or None for each feature, and the attributes if they were asked for."""

    shapes: np.ndarray
    crs: str | None
    layer: str | None = None
    fields: dict[str, pa.Array | pa.ChunkedArray] = field(default_factory=dict)


def read_layer(source: Source, role: str = "buildings") -> Layer:
    """A file's only layer, the one that FILE|layername=NAME names, or the one that is named after its `role`."""
    return layer_of(read_rows(source, role, with_fields=False), source)


def holds_layer(source: str) -> bool:
    """Of a file that may also be a raster."""
    path = Input.named(source).path
    if path.suffix.lower() in {*LAYER_SUFFIXES, *JSON_LINES, *TABLE_SUFFIXES, ".json", ".gz"} - {".gpkg"}:
        return True
    try:
        with _configured():
            return path.is_file() and any(kind for _, kind in pyogrio.list_layers(path))
    except DataSourceError:
        return False


def layer_of(rows: Rows, source: Source) -> Layer:
    name = os.fspath(source)
    return Layer.cleaned(name, rows.shapes, rows.crs, Input(Input.named(name).path, rows.layer))


def read_rows(source: Source, role: str, with_fields: bool) -> Rows:
    path, wanted = Input.named(name := os.fspath(source))
    if not path.exists():
        raise RooftraceError(f"{path} does not exist. Check the path.")
    check_name(path)
    try:
        with _unpacked(path) as files, _configured():
            return _read(
                _chosen(files, name, wanted, role), name, wanted if len(files) == 1 else None, role, with_fields
            )
    except UnicodeDecodeError:
        raise RooftraceError(f"The text in {name} is not UTF-8. Save it again, as UTF-8.") from None
    except (DataSourceError, DataLayerError, ValueError, OSError, EOFError, zlib.error, zipfile.BadZipFile) as error:
        raise RooftraceError(
            f"{name} cannot be read as a vector layer ({first_line(error)}). "
            "If it is damaged or cut short, copy it again; otherwise save it as a GeoPackage."
        ) from None


@contextmanager
def _configured() -> Iterator[None]:
    before = {key: pyogrio.get_gdal_config_option(key) for key in _GDAL_OPTIONS}
    pyogrio.set_gdal_config_options(_GDAL_OPTIONS)
    try:
        # What GDAL warns of either does not matter to a footprint, or is counted and reported by `Layer.cleaned`.
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        pyogrio.set_gdal_config_options(before)


@contextmanager
def _unpacked(path: Path) -> Iterator[list[Path]]:
    """The files that may hold the layer. GDAL could look inside archives, but takes a cut one for whole."""
    if path.suffix.lower() not in (".zip", ".gz"):
        yield _layer_files(path) if path.is_dir() and path.suffix.lower() != ".gdb" else [path]
        return
    with tempfile.TemporaryDirectory(prefix="rooftrace-") as folder:
        if path.suffix.lower() == ".gz":
            with gzip.open(path) as packed, (plain := Path(folder, path.stem)).open("wb") as file:
                while chunk := packed.read(1 << 20):
                    _check_size(file.tell() + file.write(chunk))
            yield [plain]
        else:
            with zipfile.ZipFile(path) as archive:
                _check_size(sum(member.file_size for member in archive.infolist()))
                archive.extractall(folder)  # nosec B202
            yield _layer_files(Path(folder))


def _check_size(size_bytes: int) -> None:
    if size_bytes > MAX_UNPACKED_GB * 1e9:
        raise ValueError(f"it unpacks to more than {MAX_UNPACKED_GB} GB")


def _layer_files(folder: Path) -> list[Path]:
    files = sorted(file for file in folder.rglob("*") if not file.name.startswith("."))
    for suffixes in (LAYER_SUFFIXES, {".json", *JSON_LINES}, set(TABLE_SUFFIXES) - {".txt"}):
        if found := [file for file in files if file.suffix.lower() in suffixes]:
            return found
    return []


def _chosen(files: list[Path], name: str, wanted: str | None, role: str) -> Path:
    return files[0] if len(files) == 1 else files[_choice([file.stem for file in files], name, wanted, role)]


def _choice(layers: list[str], name: str, wanted: str | None, role: str) -> int:
    if not layers:
        raise ValueError("it has no layer with geometry")
    named = [index for index, layer in enumerate(layers) if layer.casefold() == (wanted or role).casefold()]
    if len(named) == 1 or (len(layers) == 1 and not wanted):
        return named[0] if named else 0
    raise RooftraceError(
        f"{Input.named(name).path} has the layers {', '.join(layers[:12])}{', ...' * (len(layers) > 12)}. "
        f'Name the one that you mean, as in "{Input.named(name).path}|layername={layers[0]}".'
    )


def _read(path: Path, name: str, wanted: str | None, role: str, with_fields: bool) -> Rows:
    suffix = path.suffix.lower()
    if suffix in PARQUET:
        return rows_of(geopandas.read_parquet(path), with_fields)
    if suffix in JSON_LINES or (suffix in TABLE_SUFFIXES and _starts_as_json(path)):
        return _json_lines(path, with_fields)
    if suffix in TABLE_SUFFIXES:
        shapes, crs, fields = read_table(path, name, with_fields)
        return Rows(shapes, crs, None, {title: pa.array(cells, pa.string()) for title, cells in fields.items()})
    if suffix in (".osm", ".pbf"):
        selection = _OSM_SELECTIONS.get(role, _OSM_SELECTIONS["buildings"])
        return _by_gdal(path, with_fields, sql=f"SELECT * FROM {selection}")  # nosec B608
    if suffix == ".shp":
        _check_length(path)
    layers = [layer for layer, kind in pyogrio.list_layers(path) if kind]
    if suffix in (".kml", ".kmz") and len(layers) > 1 and not wanted and role not in map(str.casefold, layers):
        return _joined([_by_gdal(path, with_fields, layer=index) for index in range(len(layers))])  # Its folders.
    layer = layers[_choice(layers, name, wanted, role)]
    if suffix in (".json", ".geojson") and pyogrio.read_info(path)["driver"] == "GeoJSONSeq":
        return _json_lines(path, with_fields)
    rows = _by_gdal(path, with_fields, layer=layer)
    if suffix in (".json", ".geojson"):
        _check_all_read(path, len(rows.shapes))
    return rows


def _check_all_read(geojson: Path, count: int) -> None:
    """GDAL passes over a feature whose type is misspelt."""
    if (text := geojson.read_bytes()).count(b'"geometry"') > count:
        features = json.loads(text).get("features", ())
        if len(features) > count:
            raise ValueError(f'only {count} of its {len(features)} features have the type "Feature"')


def rows_of(table: geopandas.GeoDataFrame, with_fields: bool) -> Rows:
    others = [column for column in table.columns if with_fields and table[column].dtype.name != "geometry"]
    fields = {str(column): _as_arrow(table[column]) for column in others}
    return Rows(np.asarray(table.geometry.values), table.crs and table.crs.to_wkt(), None, fields)


def _as_arrow(column: Any) -> pa.Array:
    try:
        return _plain(pa.array(column, from_pandas=True))
    except pa.ArrowException:  # Texts among numbers, or objects.
        return pa.array(column.astype("string"), pa.string())


def _plain(column: pa.Array | pa.ChunkedArray) -> pa.Array | pa.ChunkedArray:
    """In a type that every format can take."""
    if pa.types.is_dictionary(column.type):
        return _plain(column.cast(column.type.value_type))
    return column.cast(pa.string()) if column.type in (pa.null(), pa.large_string()) else column


def _fields(path: Path | str, where: dict[str, Any]) -> dict[str, pa.ChunkedArray]:
    """Through Arrow, which keeps whole numbers whole beside empty cells. A table's key counts as a field."""
    meta, table = pyogrio.read_arrow(path, read_geometry=False, return_fids=True, **where)
    unnamed = meta["fid_column"] in ("OGC_FID", "") and table.column_names[0] == meta["fid_column"]
    columns = list(zip(table.column_names, table.columns, strict=True))[unnamed:]
    return {name: _plain(column) for name, column in columns}


def _by_gdal(path: Path | str, with_fields: bool, **where: Any) -> Rows:
    # Not through Arrow, which ends a GML or DXF file silently where it is cut.
    meta, _, wkb, _ = pyogrio.raw.read(path, columns=[], **where)
    if wkb is None:
        raise ValueError("it has no geometry")
    # "Undefined" is a GeoPackage's way of having no CRS.
    crs = None if not meta["crs"] or CRS(meta["crs"]).name.startswith("Undefined") else meta["crs"]
    layer = where["layer"] if isinstance(where.get("layer"), str) else None
    return Rows(from_wkb(wkb), crs, layer, _fields(path, where) if with_fields else {})


def _joined(parts: list[Rows]) -> Rows:
    tables = [pa.table(part.fields) for part in parts]
    table = pa.concat_tables(tables, promote_options="permissive")
    fields = dict(zip(table.column_names, table.columns, strict=True))
    return Rows(np.concatenate([part.shapes for part in parts]), parts[0].crs, None, fields)


def _starts_as_json(path: Path) -> bool:
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        return file.read(100).lstrip().startswith("{")


def _json_lines(path: Path, with_fields: bool) -> Rows:
    """GDAL passes over a line that it cannot parse."""
    rows = _by_gdal(f"GeoJSONSeq:{path}", with_fields)
    with path.open("rb") as file:
        starts = [line[:1] for line in file if line.strip()]
    if len(rows.shapes) < (records := starts.count(b"\x1e") or len(starts)):
        raise ValueError(f"only {len(rows.shapes)} of its {records} lines are whole features")
    return rows


def _check_length(shapefile: Path) -> None:
    with shapefile.open("rb") as file:
        header = file.read(28)
    if len(header) == 28 and shapefile.stat().st_size < 2 * struct.unpack_from(">i", header, 24)[0]:
        raise ValueError("it is shorter than its header says")
