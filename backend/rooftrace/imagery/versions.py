"""Tells whether a raster is still the one that an earlier run read, without reading it."""

__lazy_modules__ = ["http.client", "urllib.request"]

import os
import re
import uuid
from http.client import HTTPException
from urllib.request import Request, build_opener

import rasterio

from .raster import Raster


def version_of(raster: Raster) -> object:
    """Changes with the file, its sidecars or a VRT's members. If that cannot be known, it never repeats."""
    try:
        return raster.source, _versions(raster.files or [raster.source])
    except OSError, ValueError, HTTPException:
        return str(uuid.uuid4())


def _versions(files: list[str]) -> list[object]:
    versions = list(map(_file_version, files))
    for nested in (file for file in files[1:] if file.lower().endswith(".vrt")):
        with rasterio.open(nested) as dataset:
            versions += _versions(dataset.files)
    return versions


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
