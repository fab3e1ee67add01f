"""A GeoPackage as an output. It may hold the user's other layers, and be open and edited in QGIS all the while."""

import sqlite3
from collections.abc import Callable, Sequence
from contextlib import closing
from pathlib import Path

from rooftrace.errors import RooftraceError, Term
from rooftrace.files import Claims, Output, check_writable

LOCK_WAIT_S = 30
TRIES = 5


class GeoPackageOutput:
    """The claim to some layers of a file."""

    def __init__(self, path: Path, layers: Sequence[str], claims: Claims) -> None:
        self._path, self._layers = path, set(layers)
        check_writable(path)
        tables = _tables(path)
        self._whole = claims.claim(path) if tables is None else Output(path, replaces=False)
        self._replaced = self._layers & (tables or set())
        for layer in layers if tables is not None else ():
            claims.check_no_input(path, layer)
            if layer in self._replaced and not claims.overwrite:
                raise RooftraceError(
                    t"{path} already has a layer '{layer}'. Choose another file, or replace it with {Term.OVERWRITE}."
                )

    def write(self, write_layers: Callable[[Path], None]) -> None:
        """Into the file as it is now, which may not be as it was when it was claimed."""
        with self._whole.writing() as draft:
            for _ in range(TRIES):
                tables = _tables(self._path)
                if tables is None or tables & self._layers - self._replaced:
                    break
                added = self._added(write_layers, draft)
                draft.unlink()
                if added:
                    return
            write_layers(draft)

    def _added(self, write_layers: Callable[[Path], None], draft: Path) -> bool:
        """To a copy, which goes back through SQLite in one transaction. Not if the file has changed meanwhile."""

        def give_up_when_locked(status: int, *_: int) -> None:
            if status in (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_LOCKED):
                raise sqlite3.OperationalError("another program is writing to it")

        try:
            with closing(sqlite3.connect(self._path, timeout=LOCK_WAIT_S)) as database:
                version = database.execute("PRAGMA data_version").fetchone()
                with closing(sqlite3.connect(draft)) as copy:
                    database.backup(copy, progress=give_up_when_locked)
                write_layers(draft)
                with closing(sqlite3.connect(draft)) as copy:
                    database.execute("BEGIN IMMEDIATE")  # This waits for a save that is under way.
                    unchanged = database.execute("PRAGMA data_version").fetchone() == version
                    database.rollback()
                    if unchanged:
                        copy.backup(database, progress=give_up_when_locked)
                return unchanged
        except sqlite3.Error as error:
            raise RooftraceError(
                f"{self._path.name} could not be updated ({error}), and is unchanged. Choose another file."
            ) from None


def _tables(path: Path) -> set[str] | None:
    """None if there is no GeoPackage at this path."""
    if not path.is_file():
        return None
    with path.open("rb") as file:
        if file.read(15) != b"SQLite format 3":
            return None
    try:
        with closing(sqlite3.connect(path)) as database:
            return {name.lower() for (name,) in database.execute("SELECT table_name FROM gpkg_contents")}
    except sqlite3.Error as error:
        raise RooftraceError(f"{path} exists, and its layers cannot be read ({error}). Choose another file.") from None
