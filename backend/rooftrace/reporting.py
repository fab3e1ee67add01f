"""How the command line talks: to a person in a terminal, or to a program as lines of JSON."""

import json
import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console

MAX_WARNINGS = 5
"""A folder of a thousand tiles would otherwise say the same thing a thousand times."""


class Reporter(logging.Handler):
    """Also shows the warnings that the engine logs."""

    def __init__(self) -> None:
        super().__init__(logging.WARNING)
        self.start()
        self._console = Console(stderr=True, markup=False, emoji=False, highlight=False, soft_wrap=True)

    def start(self) -> None:
        """Before each command."""
        self.as_json = False
        self.json_warnings = True
        self._warnings = 0

    def emit(self, record: logging.LogRecord) -> None:
        self._warnings += 1
        if self._warnings <= MAX_WARNINGS:
            self.problem("warning", record.getMessage())
        elif self._warnings == MAX_WARNINGS + 1:
            self.problem("warning", "There are more warnings, which are not shown.")

    def problem(self, kind: str, message: str, **more: object) -> None:
        if self.as_json and (self.json_warnings or kind == "error"):
            self.result("", **{kind: message}, **more)
        else:
            self._console.print(f"{kind.capitalize()}: {message}")

    def result(self, text: str, **facts: object) -> None:
        print(json.dumps(facts) if self.as_json else text, flush=True)

    @contextmanager
    def progress(self, title: str, shown: bool = True) -> Iterator[Callable[[int, int], None]]:
        """Gives a function that takes how much is done, and of how much."""
        if self.as_json:
            yield lambda done, total: self.result("", done=done, total=total)
            return
        from rich.progress import Progress

        with Progress(console=self._console, transient=True, disable=not (shown and self._console.is_terminal)) as bar:
            task = bar.add_task(title, total=None)
            yield lambda done, total: bar.update(task, completed=done, total=total)
