"""Writing files so that only complete ones ever stand under their final name, and none is lost that was not given up.

Nothing here uses `tempfile` or `os.access`. On Windows, `os.access` ignores ACLs, `tempfile` then retries for ever in a
folder that is not the user's, and what is made in its folders keeps an ACL that shuts colleagues out.
"""

import os
import shutil
import uuid
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import NamedTuple

from .errors import RooftraceError, Term

_PARTS = {".shp": (".dbf", ".shx", ".prj", ".cpg")}
"""Other suffixes under which a format keeps data."""
_CACHES = {".shp": (".qpj", ".qix", ".sbn", ".sbx")}
_APPENDED = ("-wal", "-shm", "-journal", ".aux.xml", ".ovr", ".msk")
"""Left from an earlier file, these and the caches would corrupt, misplace or hide the new one."""


class Input(NamedTuple):
    """A file that a job reads, or one layer of it."""

    path: Path
    layer: str | None = None

    @classmethod
    def named(cls, source: str) -> Input:
        """As QGIS names a layer: FILE or FILE|layername=NAME."""
        path, *options = [source] if os.path.exists(source) else source.split("|")
        layers = (option.removeprefix("layername=") for option in options if option.startswith("layername="))
        return cls(Path(path), next(layers, None))


@dataclass(frozen=True)
class Claims:
    """What one job may write. Every output is claimed before the work, so that a bad one fails at once."""

    overwrite: bool = False
    inputs: Callable[[], Iterable[Input]] = tuple
    """Asked only if something is in the way: a mosaic has many."""

    def claim(self, path: Path) -> Output:
        check_writable(path)
        present = [file for file in (path, *_beside(path, _PARTS)) if file.exists()]
        for file in present:
            self.check_no_input(file)
        if present and present[0] != path:
            raise RooftraceError(f"{path} would replace {present[0]}, which is another file's. Choose another name.")
        if present and not self.overwrite:
            raise RooftraceError(t"{path} already exists. Choose another name, or replace it with {Term.OVERWRITE}.")
        check_replaceable(present)
        return Output(path, replaces=bool(present))

    def check_no_input(self, path: Path, layer: str | None = None) -> None:
        """With a `layer`, only that of the file is to be written."""
        for source in self.inputs():
            other_layer = layer and source.layer and source.layer.casefold() != layer.casefold()
            if not other_layer and source.path.exists() and path.samefile(source.path):
                raise RooftraceError(f"{path} is one of this job's inputs. Choose another name for the output.")


@dataclass(frozen=True)
class Output:
    """A path that was claimed. It `replaces` only what was there by then."""

    path: Path
    replaces: bool

    @contextmanager
    def writing(self) -> Iterator[Path]:
        """As `replacing`. If a file has come in the way meanwhile, both are kept, and the error says where."""
        with _draft_folder(path := self.path.resolve()) as folder:
            yield (draft := folder / path.name)
            if self.replaces or not _is_taken(path) or not any(folder.iterdir()):
                _put_in_place(draft, path)
                return
            names = (path.with_stem(f"{path.stem}-{number}") for number in count(2))
            _put_in_place(draft, spare := next(name for name in names if not _is_taken(name)))
        raise Displaced(f"{self.path} was written by something else meanwhile, and stays. The result is in {spare}.")


class Displaced(RooftraceError):
    """A result is complete, but had to take another name."""


def finish_all(steps: Iterable[Callable[[], object]]) -> None:
    """Each writes an output. One that is displaced does not keep the others from being written."""
    displaced = []
    for step in steps:
        try:
            step()
        except Displaced as error:
            displaced.append(str(error))
    if displaced:
        raise Displaced(" ".join(displaced))


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Give a draft to write. If the block succeeds, the draft and the files written beside it take their places."""
    with Output(path, replaces=True).writing() as draft:
        yield draft


def check_name(path: str | Path) -> None:
    """GDAL and SQLite take names in UTF-8 only."""
    try:
        (name := os.path.abspath(path)).encode()
    except UnicodeEncodeError:
        raise RooftraceError(
            f"The name {os.fsencode(name).decode(errors='replace')} is not in UTF-8. Rename that file or folder."
        ) from None


def check_writable(path: Path) -> None:
    check_name(path)
    if path.is_dir():
        raise RooftraceError(f"{path} is a folder. Name a file to write.")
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


def clear_drafts(path: Path) -> None:
    """Remove what a killed process left. Only for a caller that alone may write `path`."""
    path = path.resolve()
    for folder in path.parent.glob(f"{_draft_prefix(path)}*"):
        shutil.rmtree(folder, ignore_errors=True)


def _beside(path: Path, suffixes: Mapping[str, tuple[str, ...]]) -> list[Path]:
    cases = (str.lower, str.upper)
    return [path.with_suffix(case(suffix)) for suffix in suffixes.get(path.suffix.lower(), ()) for case in cases]


def _is_taken(path: Path) -> bool:
    return any(map(Path.exists, (path, *_beside(path, _PARTS))))


def _put_in_place(draft: Path, path: Path) -> None:
    """The main file comes last. GDAL finds the parts of a Shapefile only if all have the same case."""
    case = str.upper if path.suffix == ".SHP" else str
    moves = {
        file: path.with_name(path.stem + case(file.name.removeprefix(draft.stem)))
        for file in sorted(draft.parent.iterdir(), key=lambda file: file.suffix.lower() == path.suffix.lower())
    }
    if not moves:
        return
    moves[next(reversed(moves))] = path
    stale = [*_beside(path, _PARTS), *_beside(path, _CACHES), *(path.with_name(path.name + end) for end in _APPENDED)]
    check_replaceable([*moves.values(), *stale])  # All first, or half a Shapefile would be new.
    for file in moves:
        with file.open("rb+") as written:  # Or a power cut could leave the new name on an empty file.
            os.fsync(written.fileno())
    for old in stale:
        old.unlink(missing_ok=True)
    for file, target in moves.items():
        file.replace(target)


@contextmanager
def _draft_folder(path: Path) -> Iterator[Path]:
    (folder := path.with_name(_draft_prefix(path) + uuid.uuid4().hex[:8])).mkdir()
    try:
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def _draft_prefix(path: Path) -> str:
    return f".rooftrace-{zlib.crc32(os.fsencode(path.name)):08x}-"
