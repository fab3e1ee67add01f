"""rooftrace download"""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from rooftrace.options import Download

from . import jobs
from .arguments import AsJson
from .reporting import reporter


def download(
    what: Annotated[Download, Argument(help="best is for --quality best, and clicks for outline.")],
    folder: Annotated[Path | None, Option("--from", help="Take it from this folder, with no network.")] = None,
    as_json: AsJson = False,
) -> None:
    """Fetch what is too large to come with Rooftrace."""
    reporter.as_json = as_json
    with reporter.progress("Downloading") as progress:
        fetched = jobs.download(progress, what, folder)
    reporter.result(f"It is in {fetched['path']}", **fetched)
