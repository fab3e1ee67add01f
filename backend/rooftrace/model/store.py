"""The user's taught models: numbered files that never change, of which the last is the current one."""

__lazy_modules__ = ["filelock"]

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import filelock

from rooftrace.errors import RooftraceError, first_line
from rooftrace.files import clear_drafts

from .file import load_models, save_models
from .locations import bundled_path, home
from .model_set import ModelSet

KEPT_CHANGES = 10
IN_FORCE, UNDONE = ".rooftrace", ".undone"


def models_folder() -> Path:
    return home() / "models"


def _history(suffix: str = IN_FORCE) -> list[Path]:
    return sorted(models_folder().glob("[0-9]" * 6 + suffix))


def current_path() -> Path:
    return [bundled_path(), *_history()][-1]


def current_models() -> ModelSet:
    return ModelSet(load_models(history[-1]) if (history := _history()) else ())


@contextmanager
def changing() -> Iterator[Callable[[ModelSet], None]]:
    """Keeps other changes out, and gives the function that makes a set of models the current one."""
    folder = models_folder()
    folder.mkdir(parents=True, exist_ok=True)
    try:
        lock = filelock.FileLock(folder / "changing.lock").acquire(timeout=0)
    except filelock.Timeout:
        raise RooftraceError("Another teaching is changing the model. Try again when it has ended.") from None
    with lock:
        yield _add


def _add(models: ModelSet) -> None:
    history = _history()
    number = int(history[-1].stem) + 1 if history else 1
    clear_drafts(path := models_folder() / f"{number:06}{IN_FORCE}")
    try:
        save_models(models.models, path)
    except OSError as error:
        raise RooftraceError(
            f"The model could not be stored in {models_folder()} ({first_line(error)}), and is unchanged. "
            "Check the free disk space."
        ) from None
    for old in history[:-KEPT_CHANGES] + _history(UNDONE):
        old.unlink()


def undo() -> None:
    """The model need not be readable, so this also recovers from damage."""
    with changing():
        if not (history := _history()):
            raise RooftraceError("There is nothing to undo: the bundled model is the current one.")
        if len(history) == 1 and int(history[0].stem) > 1:
            raise RooftraceError(f"Only the last {KEPT_CHANGES} changes can be undone. Remove a region instead.")
        history[-1].replace(history[-1].with_suffix(UNDONE))


def redo() -> None:
    with changing():
        if not (undone := [path for path in _history(UNDONE) if not path.with_suffix(IN_FORCE).exists()]):
            raise RooftraceError("There is nothing to redo: no change was undone since the last one was made.")
        undone[0].replace(undone[0].with_suffix(IN_FORCE))
