"""Layers as tables, with a position in place of each shape. Text stays text: no cell becomes a formula."""

__lazy_modules__ = ["xlsxwriter", "xlsxwriter.exceptions"]

import csv
import math
import re
from collections.abc import Iterator
from datetime import date, time
from pathlib import Path

import pyarrow as pa
import shapely
import xlsxwriter
from xlsxwriter.exceptions import XlsxWriterException

from rooftrace.errors import RooftraceError

from .features import free_name

MAX_SHEET_ROWS, MAX_CELL_CHARACTERS, MAX_EXACT = 1_048_575, 32_767, 10**15
_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")
_NUMBER = re.compile(r"[+-]?\d+([.,]\d+)?")


def _rows(batches: pa.RecordBatchReader, in_degrees: bool) -> Iterator[list[object]]:
    """The header first."""
    names = batches.schema.names[:-1]
    yield [*names, *(free_name(name, names) for name in (("longitude", "latitude") if in_degrees else ("x", "y")))]
    for batch in batches:
        shapes = shapely.from_wkb(batch.column(len(names)).to_numpy(zero_copy_only=False))
        spots = shapely.bounds(shapely.point_on_surface(shapely.make_valid(shapes)))[:, :2].round(7)
        for row in zip(*(column.to_pylist() for column in batch.columns[:-1]), *spots.T.tolist(), strict=True):
            yield list(map(_plain, row))


def _plain(value: object) -> object:
    match value:
        case float() if not math.isfinite(value):
            return None
        case date() | time():
            return value.isoformat()
        case None | str() | int() | float():
            return value
        case _:
            return value.hex() if isinstance(value, bytes) else str(value)


def write_csv(batches: pa.RecordBatchReader, path: Path, in_degrees: bool) -> None:
    def guarded(cell: object) -> object:
        return f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) and not _NUMBER.fullmatch(cell) else cell

    # Without the mark at its start, Excel takes the text for the system's code page.
    with path.open("w", encoding="utf-8-sig", newline="") as file:
        csv.writer(file).writerows(map(guarded, row) for row in _rows(batches, in_degrees))


def write_xlsx(batches: pa.RecordBatchReader, path: Path, in_degrees: bool) -> None:
    try:
        with xlsxwriter.Workbook(path, {"constant_memory": True, "tmpdir": str(path.parent)}) as book:
            sheet = book.add_worksheet()
            sheet.freeze_panes(1, 0)
            for number, row in enumerate(_rows(batches, in_degrees)):
                if number > MAX_SHEET_ROWS or any(isinstance(c, str) and len(c) > MAX_CELL_CHARACTERS for c in row):
                    raise RooftraceError(f"Row {number:,} does not fit in an Excel sheet. Write a .csv file.")
                for column, cell in enumerate(row):
                    # Excel keeps 15 digits of a number, and a register's key may have more.
                    if isinstance(cell, str) or (isinstance(cell, int) and abs(cell) >= MAX_EXACT):
                        sheet.write_string(number, column, str(cell))
                    elif cell is not None:
                        sheet.write(number, column, cell)
    except XlsxWriterException as error:
        raise OSError(str(error)) from None
