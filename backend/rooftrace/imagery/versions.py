"""A raster's files, and whether they are still those that an earlier run read."""

__lazy_modules__ = ["http.client", "urllib.request"]

import os
import re
import uuid
from collections.abc import Iterable, Iterator
from contextlib import suppress
from http.client import HTTPException
from pathlib import Path
from urllib.request import Request, build_opener

import rasterio

from rooftrace.files import Input

from .decoding import GDAL_ERRORS
from .deliveries import zipped
from .raster import Raster


def version_of(raster: Raster) -> object:
    """Changes with the file, its sidecars or a VRT's members. If that cannot be known, it never repeats."""
    try:
        return raster.source, raster.georeference.frame.written_crs, list(map(_file_version, _files_of(raster)))
    except OSError, ValueError, HTTPException:
        return str(uuid.uuid4())


def inputs_of(rasters: Iterable[Raster]) -> Iterator[Input]:
    for file in (file for raster in rasters for file in _files_of(raster)):
        yield from (
            Input(Path(name)) for name in (file, *(os.path.splitext(file)[0] + end for end in (".prj", ".PRJ")))
        )


def _files_of(raster: Raster) -> list[str]:
    files = list(raster.files or [raster.source])
    for file in files:  # It grows by the members of the VRTs in it.
        if file.lower().endswith(".vrt") and file != raster.source:
            with suppress(*GDAL_ERRORS), rasterio.open(file) as dataset:
                known = set(files)
                files.extend(member for member in dataset.files if member not in known)
    return [inside[0] if (inside := zipped(file)) else file for file in files]


def _file_version(file: str) -> object:
    if not os.path.isfile(file):
        return _remote_version(file)
    status = os.stat(file)
    return os.path.abspath(file), status.st_size, status.st_mtime_ns, status.st_ctime_ns


def _remote_version(source: str) -> object:
    if not (url := re.fullmatch(r"(?:/vsicurl/)?(https?://[^@]*)", source)):
        raise OSError
    with build_opener().open(Request(url[1], method="HEAD"), timeout=30) as answer:
        stamps = answer.headers["ETag"], answer.headers["Last-Modified"]
        if not any(stamps):
            raise OSError
        return source, answer.headers["Content-Length"], *stamps
