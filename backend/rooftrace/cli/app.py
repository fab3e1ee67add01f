"""The command line. Heavy modules are imported lazily, so that `--help` comes at once."""

__lazy_modules__ = ["importlib.metadata", "rooftrace.cli.server"]

import gc
import logging
import os
import sys
from importlib.metadata import version
from typing import Annotated

import typer
from typer import Option

from rooftrace.errors import Message, RooftraceError

from . import regions
from .changes import changes
from .demo import demo
from .detect import detect
from .download import download
from .evaluate import evaluate
from .export import export
from .outline import outline
from .reporting import reporter
from .self_check import self_check
from .server import serve
from .status import status
from .teach import teach
from .train import train

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)
for command in (detect, outline, teach, changes, export, evaluate, download, status, train, demo):
    app.command()(command)
app.add_typer(regions.app, name="regions")
app.command(hidden=True)(self_check)
app.command("serve", hidden=True)(lambda: serve())


def _show_version(wanted: bool) -> None:
    if wanted:
        print(version("rooftrace"))
        raise typer.Exit


@app.callback()
def _about(
    _: Annotated[bool, Option("--version", callback=_show_version, is_eager=True, help="Show the version.")] = False,
) -> None:
    """Building footprints from aerial, drone and satellite imagery."""


def main() -> None:
    logging.getLogger("rooftrace").addHandler(reporter)
    # Each block has a thread already. The libraries' own threads would only wait for one another, and spin.
    for threads in ("OPENBLAS_NUM_THREADS", "OPENCV_FOR_THREADS_NUM"):
        os.environ.setdefault(threads, "1")
    # Searching the libraries' many lasting objects for cycles is a good part of starting and of ending.
    gc.set_threshold(50_000)
    try:
        app(prog_name="rooftrace")
    except (RooftraceError, OSError) as error:
        reporter.problem("error", Message(t"{error}"))
        sys.exit(1)
    finally:
        if "triton" not in sys.modules:  # It would list its frozen objects as leaks.
            gc.freeze()
