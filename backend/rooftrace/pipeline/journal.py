"""Finished blocks, kept beside the output, so that a run that was stopped goes on where it was."""

import hashlib
import json
import logging
import sqlite3
import threading
from collections.abc import Callable
from pathlib import Path

from rooftrace.errors import RooftraceError
from rooftrace.geo.grid import Window
from rooftrace.inference.blocks import Patch, packed, unpacked

log = logging.getLogger(__name__)


class Journal:
    """`facts` is all that a block depends on. A journal of other facts is emptied. Any thread may call."""

    def __init__(self, path: Path, facts: object) -> None:
        self._path = path
        self._lock = threading.Lock()
        fingerprint = hashlib.sha256(json.dumps(facts).encode()).hexdigest()
        try:
            self._database = sqlite3.connect(path, timeout=0, isolation_level=None, check_same_thread=False)
        except sqlite3.Error:
            raise RooftraceError(f"{path} is needed for resuming, and cannot be opened. Delete or rename it.") from None
        try:
            self._open(fingerprint)
        except sqlite3.DatabaseError as error:
            self._database.close()
            if error.sqlite_errorcode == sqlite3.SQLITE_BUSY:
                raise RooftraceError(f"Another run is using {path}. Wait for it, or choose another output.") from None
            if error.sqlite_errorcode not in (sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_CORRUPT):
                raise OSError(str(error)) from None
            raise RooftraceError(f"{path} is damaged, or is not Rooftrace's. Delete or rename it.") from None

    def _open(self, fingerprint: str) -> None:
        self._database.executescript("""
            PRAGMA locking_mode = EXCLUSIVE; PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;
            CREATE TABLE IF NOT EXISTS blocks (fingerprint, place PRIMARY KEY, patch);
        """)
        if self._database.execute("DELETE FROM blocks WHERE fingerprint != ?", [fingerprint]).rowcount:
            log.warning("The imagery, the model or an option has changed since the last run, so it starts afresh.")
        if finished := self._count():
            log.warning("Resuming: %d blocks were finished by an earlier run.", finished)
        self._fingerprint = fingerprint

    def _count(self) -> int:
        return self._database.execute("SELECT count(*) FROM blocks").fetchone()[0]

    def recall(self, sweep: int, predict: Callable[[Window], Patch | None], block: Window) -> Patch | None:
        """The block as it was stored, or else as `predict` gives it now."""
        place = f"{sweep} {block.bounds}"
        with self._lock:
            stored = self._database.execute("SELECT patch FROM blocks WHERE place = ?", [place]).fetchone()
        if stored:
            return unpacked(stored[0])
        row = self._fingerprint, place, packed(patch := predict(block))
        try:
            with self._lock:
                self._database.execute("INSERT INTO blocks VALUES (?, ?, ?)", row)
        except sqlite3.OperationalError as error:
            raise OSError(str(error)) from None
        return patch

    def close(self, finished: bool) -> None:
        spent = finished or not self._count()
        self._database.close()
        if spent:
            self._path.unlink()
