"""Geometry in a text table: a column of WKT, hex WKB or GeoJSON, or a pair of columns with a position."""

import csv
import os
import re
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path

import numpy as np
import shapely

from rooftrace.errors import RooftraceError

from .grid import WGS84

TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".psv")
SEPARATORS = ",;\t|"
HEAD_ROWS = 50
"""The header is looked for among so many, below any titles."""
_WKT = re.compile(
    r"(?:SRID=(\d+);)?((?:MULTI)?(?:POLYGON|POINT|LINESTRING)|GEOMETRYCOLLECTION)\s*(?:Z?M?\s*\(|EMPTY)", re.I
)
_WKB = re.compile(r"0[01][0-9a-f]{40,}", re.I)
_GEOJSON = re.compile(r'\{.*"coordinates"', re.S)
_POSITIONS = [
    ({"longitude", "lon", "long", "lng"}, {"latitude", "lat"}, WGS84),
    ({"x", "easting"}, {"y", "northing"}, None),
]
_NOTHING = {"", "null", "na", "n/a", "nan", "none", "-", "#n/a", "inf", "-inf", "infinity"}

csv.field_size_limit(2**31 - 1)


def read_table(path: Path, name: str, with_fields: bool) -> tuple[np.ndarray, str | None, dict[str, np.ndarray]]:
    """A geometry for each row, their CRS if the table tells it, and the other columns, as text."""
    # Geometry is ASCII, so the encoding matters only to the other columns.
    with path.open(encoding="utf-8-sig", errors="strict" if with_fields else "replace", newline="") as file:
        head = list(islice(file, HEAD_ROWS))
        if "\0" in "".join(head):
            raise RooftraceError(f"The text in {name} is not UTF-8. Save it again, as UTF-8.")
        for separator in sorted(SEPARATORS, key=lambda each: -_columns_in(head, each)):
            if layout := _layout(list(_rows(head, separator))):
                break
        else:
            raise RooftraceError(
                f"{name} has no column of geometry. Give it one of WKT, such as POLYGON ((...)), or for points the "
                "columns longitude and latitude."
            )
        header, first, columns, crs = layout
        kept = range(len(header)) if with_fields else columns
        lines, cells = [], []
        for line, row in islice(_rows(chain(head, file), separator), first, None):
            if any(row[len(header) :]):
                raise RooftraceError(
                    f"Line {line} of {name} has more cells than the header. Put quotes around cells that "
                    f"contain {separator!r}."
                )
            if row != header:
                lines.append(line)
                cells.append([row[index] if index < len(row) else "" for index in kept])
    table = dict(zip(kept, np.array(cells, object).reshape(-1, len(kept)).T, strict=True))
    shapes, code = _geometries([table[index] for index in columns], lines, name)
    if len(shapes) and shapes[-1] is None and not _ends_a_line(path):
        raise _no_geometry(name, lines[-1], "")
    names = [
        title if title and title not in header[:index] else f"field_{index + 1}" for index, title in enumerate(header)
    ]
    others = {names[index]: values for index, values in table.items() if len(columns) == 2 or index not in columns}
    return shapes, f"EPSG:{code}" if code else crs, others if with_fields else {}


def _columns_in(head: list[str], separator: str) -> int:
    """How many cells all the last lines have. A WKT's own commas make no even columns."""
    counts = {len(row) for _, row in list(_rows(head, separator))[-HEAD_ROWS // 2 :]}
    return min(counts, default=0)


def _rows(lines: Iterator[str] | list[str], separator: str) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    try:
        for row in reader:
            if any(row := [cell.strip() for cell in row]):
                yield reader.line_num, row
    except csv.Error as error:
        raise ValueError(f"line {reader.line_num}: {error}") from None


def _layout(head: list[tuple[int, list[str]]]) -> tuple[list[str], int, list[int], str | None] | None:
    """The header, the first row of data, the columns of geometry, and the CRS that their names imply."""
    rows = [row for _, row in head]
    for number, row in enumerate(rows):
        # Where a table has both, the outline counts and not its centre.
        if found := [index for index, cell in enumerate(row) if _is_geometry(cell)]:
            headers = [index for index in range(number) if len(rows[index]) >= len(row) and rows[index][found[0]]]
            header, first = (rows[headers[0]], headers[0] + 1) if headers else ([""] * len(row), number)
            return header, first, [max(found, key=lambda index: len(row[index]))], None
    for number, row in enumerate(rows):
        titles = [cell.casefold() for cell in row]
        for *names, crs in _POSITIONS:
            columns = [next((i for i, title in enumerate(titles) if title in each), None) for each in names]
            if None not in columns:
                return row, number + 1, columns, crs  # type: ignore[return-value]
    return None


def _is_geometry(cell: str) -> bool:
    whole = cell.count("(") == cell.count(")")
    return bool((_WKT.match(cell) and whole) or _WKB.fullmatch(cell) or _GEOJSON.match(cell))


def _geometries(columns: list[np.ndarray], lines: list[int], name: str) -> tuple[np.ndarray, int]:
    """And the EPSG code that they carry, or 0."""
    shapes, codes = np.full(len(lines), None), set()
    for index, cells in enumerate(zip(*columns, strict=True)):
        if any(cell.casefold() in _NOTHING for cell in cells):
            continue
        try:
            shapes[index], code = _geometry(*cells)
        except ValueError, shapely.errors.GEOSException, NotImplementedError:
            raise _no_geometry(name, lines[index], " ".join(cells)) from None
        codes.add(code)
    if len(codes) > 1:
        raise RooftraceError(f"The rows of {name} name several CRSs. Save it again in one.")
    return shapes, max(codes, default=0)


def _no_geometry(name: str, line: int, text: str) -> RooftraceError:
    return RooftraceError(
        f"Line {line} of {name} has no whole geometry: {text[:40]!r}. Mend or delete that line. If it is the last, "
        "the file may be cut short."
    )


def _ends_a_line(path: Path) -> bool:
    with path.open("rb") as file:
        file.seek(-1, os.SEEK_END)
        return file.read() in b"\r\n"


def _geometry(text: str, second: str | None = None) -> tuple[shapely.Geometry, int]:
    if second is not None:
        return shapely.Point(float(text.replace(",", ".")), float(second.replace(",", "."))), 0
    if wkt := _WKT.match(text):
        return shapely.from_wkt(text[wkt.start(2) :], on_invalid="raise"), int(wkt[1] or 0)
    shape = shapely.from_geojson(text) if text.startswith("{") else shapely.from_wkb(text)
    return shape, int(shapely.get_srid(shape))
