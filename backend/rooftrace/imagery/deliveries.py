"""The rasters in what was delivered: folders with sub-folders, archives, and a file for each band."""

import math
import os
import re
import zipfile
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import PurePath

from rooftrace.errors import RooftraceError, first_line
from rooftrace.files import check_name
from rooftrace.options import Source

RASTER_SUFFIXES = {".tif", ".tiff", ".jp2", ".jpg", ".jpeg", ".png", ".img", ".vrt", ".ntf", ".bil", ".bsq"}
CLOSED_SUFFIXES = {".ecw", ".sid"}
"""Formats that only their makers' libraries read."""
MAX_RASTERS = 500_000
_ZIPPED = re.compile(r"/vsizip/\{(.*)\}/(.*)", re.S)
_BAND_NAME = re.compile(
    r"(?<![a-z])(?:red[ _-]?edge|red|green|blue|nir|gre|reg|[rgb](?=\.\w+$)|b(?:and)?[ _]?\d{1,2}(?!\d))(?![a-z])", re.I
)
_FULL_NAMES = {"r": "red", "g": "green", "gre": "green", "b": "blue", "reg": "rededge"}


@dataclass(frozen=True)
class Entry:
    """One raster: a file, or a file for each band. It was `found` in a folder or an archive, or else named."""

    files: tuple[str, ...]
    found: bool = False

    @property
    def name(self) -> str:
        first, *others = map(shown_name, self.files)
        return " + ".join([first, *(os.path.basename(other) for other in others)])


def list_rasters(sources: Iterable[Source]) -> list[Entry]:
    entries: dict[str, Entry] = {}
    for source in (os.fspath(each) for each in sources):
        check_name(source)
        if not (os.path.isdir(source) or _is_archive(source)):
            entries[source] = Entry((source,))
            continue
        count = 0
        for count, file in enumerate(_inside(source), 1):
            check_name(file)
            entries.setdefault(file, Entry((file,), found=True))
            if count > MAX_RASTERS:
                raise RooftraceError(f"{source} holds more than {MAX_RASTERS:,} rasters. Run it in parts.")
        if not count:
            raise RooftraceError(
                f"{source} holds no rasters ({', '.join(sorted(RASTER_SUFFIXES))}). Name the imagery's folder or files."
            )
    if not entries:
        raise RooftraceError("No image was given. Name a raster, a folder of rasters or a URL.")
    return list(entries.values())


def holds_rasters(source: str) -> bool | None:
    """None unless it is a folder or an archive, or has a raster's name."""
    if os.path.isdir(source) or _is_archive(source):
        return any(_inside(source))
    return True if PurePath(source).suffix.lower() in RASTER_SUFFIXES else None


def band_groups(entries: Iterable[Entry]) -> list[list[Entry]]:
    """Those together whose names differ only in the name of a band."""
    groups: dict[object, list[Entry]] = defaultdict(list)
    for entry in entries:
        folder, name = os.path.split(entry.files[0])
        band = _last_band(name)
        groups[(folder, name[: band.start()], name[band.end() :]) if band else entry].append(entry)
    return list(groups.values())


def band_name(file: str) -> str:
    name = re.sub(r"[ _-]", "", band[0].lower()) if (band := _last_band(os.path.basename(file))) else ""
    return _FULL_NAMES.get(name, name)


def _last_band(name: str) -> re.Match[str] | None:
    return next(reversed(list(_BAND_NAME.finditer(name))), None)


def zipped(source: str) -> tuple[str, str] | None:
    """The archive and the member, if GDAL is to read the source from one."""
    return (found[1], found[2]) if (found := _ZIPPED.fullmatch(source)) else None


def shown_name(source: str) -> str:
    return os.path.join(*inside) if (inside := zipped(source)) else source


def size_of(source: str) -> float:
    """In bytes. That of a remote file is not known, and counts as enough."""
    if inside := zipped(source):
        with zipfile.ZipFile(inside[0]) as archive:
            return archive.getinfo(inside[1]).file_size
    return os.path.getsize(source) if os.path.isfile(source) else math.inf


def sidecar_text(source: str, suffix: str) -> str | None:
    """Of the file that has the source's name and this suffix, in small or capital letters."""
    archive, member = zipped(source) or (None, source)
    for name in (os.path.splitext(member)[0] + each for each in (suffix, suffix.upper())):
        if archive:
            with zipfile.ZipFile(archive) as opened:
                if name in opened.NameToInfo:
                    return opened.read(name).decode("utf-8-sig", "replace")
        elif os.path.isfile(name):
            with open(name, encoding="utf-8-sig", errors="replace") as file:
                return file.read()
    return None


def _is_archive(path: str) -> bool:
    return path.lower().endswith(".zip") and os.path.isfile(path)


def _inside(source: str) -> Iterator[str]:
    if not os.path.isdir(source):
        try:
            with zipfile.ZipFile(source) as archive:
                members = sorted(archive.namelist())
        except zipfile.BadZipFile as error:
            raise RooftraceError(f"{source} is no whole archive ({first_line(error)}). Download it again.") from None
        yield from (f"/vsizip/{{{os.path.abspath(source)}}}/{member}" for member in members if _is_raster(member))
        return

    def refuse(error: OSError) -> None:
        raise RooftraceError(f"{error.filename} cannot be listed ({error.strerror}). Name the imagery's own folder.")

    for folder, folders, files in os.walk(source, onerror=refuse):
        folders[:] = sorted(name for name in folders if not _is_hidden(name))
        for name in sorted(files):
            if _is_raster(name):
                yield os.path.join(folder, name)
            elif not _is_hidden(name) and _is_archive(path := os.path.join(folder, name)):
                yield from _inside(path)


def _is_raster(name: str) -> bool:
    path = PurePath(name)
    return path.suffix.lower() in RASTER_SUFFIXES | CLOSED_SUFFIXES and not any(map(_is_hidden, path.parts))


def _is_hidden(name: str) -> bool:
    """macOS leaves a "._" twin of each file on foreign disks, and Windows its own folders on every disk."""
    return name.startswith((".", "$")) or name in ("__MACOSX", "System Volume Information")
