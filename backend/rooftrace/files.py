"""Writing files so that only complete ones ever stand under their final name."""

import os
import shutil
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from .errors import RooftraceError


def check_writable(path: Path, overwrite: bool) -> None:
    """Fail now, not after the work."""
    if path.is_dir():
        raise RooftraceError(f"{path} is a folder. Name a file to write.")
    if path.exists() and not overwrite:
        raise RooftraceError(f"{path} already exists. Choose another name, or add --overwrite to replace it.")
    if path.exists() and not os.access(path, os.W_OK):
        raise RooftraceError(f"{path} is read-only. Choose another name.")
    try:
        tempfile.TemporaryFile(dir=path.parent).close()
    except OSError as error:
        raise RooftraceError(
            f"{path} cannot be written ({error.strerror}). Choose a folder that exists and is yours."
        ) from None


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Give a draft to write. If the block succeeds, it and any sidecar files replace `path` and its sidecars."""
    path = path.resolve()
    with tempfile.TemporaryDirectory(prefix=_draft_prefix(path), dir=path.parent) as folder:
        yield Path(folder, path.name)
        for draft in sorted(Path(folder).iterdir(), key=lambda file: file.name == path.name):
            with draft.open("rb+") as file:  # Or a power cut could leave the new name on an empty file.
                os.fsync(file.fileno())
            os.replace(draft, path.with_name(draft.name))


def clear_drafts(path: Path) -> None:
    """Remove what a killed process left. Only for a caller that alone may write `path`."""
    path = path.resolve()
    for folder in path.parent.glob(f"{_draft_prefix(path)}*"):
        shutil.rmtree(folder, ignore_errors=True)


def _draft_prefix(path: Path) -> str:
    return f".rooftrace-{zlib.crc32(os.fsencode(path.name)):08x}-"
