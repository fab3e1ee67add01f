"""Writing files so that only complete ones ever stand under their final name.

Nothing here uses `tempfile` or `os.access`. On Windows, `os.access` ignores ACLs, `tempfile` then retries for ever in a
folder that is not the user's, and what is made in its folders keeps an ACL that shuts colleagues out.
"""

import os
import shutil
import uuid
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from .errors import RooftraceError, Term


def check_writable(path: Path, overwrite: bool) -> None:
    """Fail now, not after the work."""
    if path.is_dir():
        raise RooftraceError(f"{path} is a folder. Name a file to write.")
    if path.exists() and not overwrite:
        raise RooftraceError(t"{path} already exists. Choose another name, or replace it with {Term.OVERWRITE}.")
    try:
        with _draft_folder(path):
            pass
    except OSError as error:
        raise RooftraceError(
            f"{path} cannot be written ({error.strerror}). Choose a folder that exists and is yours."
        ) from None
    if path.exists():
        try:
            path.open("rb+").close()
        except PermissionError:
            raise RooftraceError(f"{path} is read-only, or another program holds it. Choose another name.") from None


def check_replaceable(paths: Iterable[Path]) -> None:
    """Windows replaces no file that a program has open. Renaming a file to its own name finds that out."""
    for path in filter(Path.exists, paths):
        try:
            path.rename(path)
        except PermissionError:
            raise RooftraceError(
                f"{path} is open in another program, so it cannot be replaced. "
                "Close it there (in QGIS, remove its layer), or choose another name."
            ) from None


@contextmanager
def replacing(path: Path, sidecars: Iterable[str] = ()) -> Iterator[Path]:
    """Give a draft to write. If the block succeeds, the draft and the files written beside it take their places.

    `sidecars` are suffixes of files that belong to the old `path`, and must not outlast it.
    """
    path = path.resolve()
    with _draft_folder(path) as folder:
        yield folder / path.name
        drafts = sorted(folder.iterdir(), key=lambda file: file.name == path.name)
        targets = [path.with_name(draft.name) for draft in drafts]
        stale = {path.with_suffix(suffix) for suffix in sidecars} - set(targets)
        check_replaceable([*targets, *stale])  # All first, or half a Shapefile would be new.
        for draft, target in zip(drafts, targets, strict=True):
            with draft.open("rb+") as file:  # Or a power cut could leave the new name on an empty file.
                os.fsync(file.fileno())
            draft.replace(target)
        for old in stale:
            old.unlink(missing_ok=True)


def clear_drafts(path: Path) -> None:
    """Remove what a killed process left. Only for a caller that alone may write `path`."""
    path = path.resolve()
    for folder in path.parent.glob(f"{_draft_prefix(path)}*"):
        shutil.rmtree(folder, ignore_errors=True)


@contextmanager
def _draft_folder(path: Path) -> Iterator[Path]:
    (folder := path.with_name(_draft_prefix(path) + uuid.uuid4().hex[:8])).mkdir()
    try:
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def _draft_prefix(path: Path) -> str:
    return f".rooftrace-{zlib.crc32(os.fsencode(path.name)):08x}-"
