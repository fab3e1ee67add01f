"""`rooftrace serve`: answers one request after another for the plugin, which spares each the start-up.

A request is a line of JSON, `{"job": name, "arguments": {...}}`. Lines of JSON answer it: any number of
`{"done", "total"}`, `{"warning"}` and `{"found", "crs"}`, then `{"result"}` or `{"error"}`. `found` has the latest
buildings as WKB in hexadecimal. A message is a list of texts and `{"term"}`s.
"""

__lazy_modules__ = ["shapely"]

import inspect
import json
import logging
import os
import queue
import threading
from collections.abc import Callable
from dataclasses import asdict
from functools import cache
from pathlib import Path
from typing import Any, TextIO

import shapely
from pydantic import validate_call

from rooftrace import regions
from rooftrace.errors import Message, RooftraceError, Term, UnopenedImage
from rooftrace.options import OnClash

from . import clicks, jobs
from .reporting import Reporter, reporter

IDLE_S = 15 * 60


class _ToPlugin(Reporter):
    def problem(self, kind: str, message: Message) -> None:
        _send(**{kind: message})


def _export_regions(path: Path, overwrite: bool, with_lessons: bool, region: str | None = None) -> None:
    regions.export_model(path, overwrite, region=region, with_lessons=with_lessons)


def _import_regions(path: Path, replacing: bool, on_clash: OnClash, with_lessons: bool) -> jobs.Facts:
    imported = regions.import_model(path, replacing, on_clash=on_clash, with_lessons=with_lessons)
    return asdict(imported) | {"message": imported.message}


JOBS: dict[str, Callable[..., Any]] = {
    "detect": jobs.detect, "teach": jobs.teach, "reteach": jobs.reteach, "evaluate": jobs.evaluate,
    "download": jobs.download, "pace": jobs.pace, "status": jobs.status, "rename": regions.rename,
    "remove": regions.remove, "undo": regions.undo, "redo": regions.redo, "export_regions": _export_regions,
    "import_regions": _import_regions, "outline": jobs.outline, "changes": jobs.changes, "export": jobs.export,
    "prepare_clicks": clicks.prepare_clicks, "click": clicks.click, "square": clicks.square,
    "teach_other_quality": jobs.teach_other_quality,
}  # fmt: skip


def serve() -> None:
    waiting: queue.Queue[str] = queue.Queue()

    def listen(lines: TextIO) -> None:
        for line in lines:
            waiting.put(line)
        os._exit(0)  # QGIS has gone, perhaps by a crash, and nobody waits for the work.

    threading.Thread(target=listen, args=[_taken_from_standard_input()], daemon=True).start()
    logging.getLogger("rooftrace").removeHandler(reporter)
    while True:
        try:
            request = json.loads(waiting.get(timeout=IDLE_S))
        except queue.Empty:
            os._exit(0)
        _answer(request["job"], request["arguments"])


def _taken_from_standard_input() -> TextIO:
    """The pipe, under a number that nothing else knows. Standard input becomes empty.

    On Windows, a DLL's C runtime asks what standard input is as it loads, and that waits for as long as another thread
    is reading it. Any import could hang.
    """
    pipe = os.fdopen(os.dup(0), encoding="utf-8")
    with open(os.devnull) as nothing:
        os.dup2(nothing.fileno(), 0)
    return pipe


@cache
def _validating(job: str) -> Callable[..., Any]:
    return validate_call(JOBS[job])


def _answer(job: str, arguments: dict[str, Any]) -> None:
    callbacks = {
        "progress": lambda done, total: _send(done=done, total=total),
        "on_found": lambda shapes, crs: _send(found=shapely.multipolygons(shapes).wkb_hex, crs=crs),
    }
    arguments |= {name: each for name, each in callbacks.items() if name in inspect.signature(JOBS[job]).parameters}
    logging.getLogger("rooftrace").addHandler(warnings := _ToPlugin())
    try:
        _send(result=_validating(job)(**arguments) or {})
    except (RooftraceError, OSError) as error:
        _send(error=Message(t"{error}"), unopened=isinstance(error, UnopenedImage))
    finally:
        logging.getLogger("rooftrace").removeHandler(warnings)


def _send(**event: object) -> None:
    def in_parts(message: Message) -> list[object]:
        return [{"term": part} if isinstance(part, Term) else part for part in message.parts]

    # A library's own message may have left its line open.
    print(f"\n{json.dumps(event, default=in_parts)}", flush=True)
