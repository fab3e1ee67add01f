"""How the command line talks: to a person in a terminal, or to a program as lines of JSON."""

__lazy_modules__ = ["rich.console", "rich.progress"]

import json
import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import Progress as ProgressBar

from rooftrace.errors import Message, Term
from rooftrace.options import Progress, no_progress

MAX_WARNINGS = 5
"""A folder of a thousand tiles would otherwise say the same thing a thousand times."""
ACTIONS = {
    Term.DOWNLOAD_BEST: "`rooftrace download best`", Term.DOWNLOAD_CLICKS: "`rooftrace download clicks`",
    Term.ENABLE_GPU: "pip install '.[gpu]'",
}  # fmt: skip


def on_the_command_line(term: Term) -> str:
    return ACTIONS.get(term, f"--{term.replace('_', '-')}")


class Reporter(logging.Handler):
    """Also shows the warnings that the engine logs."""

    def __init__(self) -> None:
        super().__init__(logging.WARNING)
        self.as_json = False
        self.json_warnings = True
        self._warnings = 0

    def emit(self, record: logging.LogRecord) -> None:
        self._warnings += 1
        if self._warnings <= MAX_WARNINGS:
            self.problem("warning", record.msg if isinstance(record.msg, Message) else Message(record.getMessage()))
        elif self._warnings == MAX_WARNINGS + 1:
            self.problem("warning", Message("There are more warnings, which are not shown."))

    def problem(self, kind: str, message: Message) -> None:
        text = message.worded(on_the_command_line)
        if self.as_json and (self.json_warnings or kind == "error"):
            self.result("", **{kind: text})
        else:
            print(f"{kind.capitalize()}: {text}", file=sys.stderr, flush=True)

    def result(self, text: str, **facts: object) -> None:
        print(json.dumps(facts) if self.as_json else text, flush=True)

    @contextmanager
    def progress(self, title: str, shown: bool = True) -> Iterator[Progress]:
        if self.as_json:
            yield lambda done, total: self.result("", done=done, total=total)
        elif not (shown and sys.stderr.isatty()):
            yield no_progress
        else:
            with ProgressBar(console=Console(stderr=True, highlight=False), transient=True) as bar:
                task = bar.add_task(title, total=None)
                yield lambda done, total: bar.update(task, completed=done, total=total)


reporter = Reporter()
