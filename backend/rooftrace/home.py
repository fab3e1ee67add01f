"""The user's taught models: numbered files that never change, of which the last is the current one."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import platformdirs

from .errors import RooftraceError, first_line
from .files import clear_drafts
from .model import Model, bundled_model, save_model

KEPT_CHANGES = 10


def models_folder() -> Path:
    home = os.environ.get("ROOFTRACE_HOME") or platformdirs.user_data_dir("rooftrace", appauthor=False)
    return Path(home, "models").expanduser()


def _history() -> list[Path]:
    return sorted(models_folder().glob("[0-9]" * 6 + ".rooftrace"))


def current_model() -> Path:
    return [bundled_model(), *_history()][-1]


@contextmanager
def changing() -> Iterator[Callable[[Model], None]]:
    """Keeps other changes out, and gives the function that makes a model the current one."""
    import filelock

    folder = models_folder()
    folder.mkdir(parents=True, exist_ok=True)
    try:
        lock = filelock.FileLock(folder / "changing.lock").acquire(timeout=0)
    except filelock.Timeout:
        raise RooftraceError("Another teaching is changing the model. Try again when it has ended.") from None
    with lock:
        yield _add


def _add(model: Model) -> None:
    history = _history()
    number = int(history[-1].stem) + 1 if history else 1
    clear_drafts(path := models_folder() / f"{number:06}.rooftrace")
    try:
        save_model(model, path)
    except OSError as error:
        raise RooftraceError(
            f"The model could not be stored in {models_folder()} ({first_line(error)}), and is unchanged. "
            "Check the free disk space."
        ) from None
    for old in history[:-KEPT_CHANGES]:
        old.unlink()


def drop_current() -> None:
    """While `changing`. The model need not be readable, so this also recovers from damage."""
    history = _history()
    if not history:
        raise RooftraceError("There is nothing to undo: the bundled model is the current one.")
    if len(history) == 1 and int(history[0].stem) > 1:
        raise RooftraceError(f"Only the last {KEPT_CHANGES} changes can be undone. Remove a region instead.")
    history[-1].unlink()
