"""rooftrace export"""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from . import jobs
from .arguments import AsJson, Overwrite
from .reporting import reporter


def export(
    buildings: Annotated[Path, Argument(help="A layer of footprints.")],
    output: Annotated[Path, Option("--output", "-o", help="An .osm, .csv or .xlsx file, or any format of detect.")],
    known: Annotated[Path | None, Option("--except", help="Buildings that are mapped already.")] = None,
    overwrite: Overwrite = False,
    as_json: AsJson = False,
) -> None:
    """Write buildings for OpenStreetMap, as a table, or in another format."""
    reporter.as_json = as_json
    summary = jobs.export(buildings, output, known, overwrite)
    reporter.result(summary["message"], **summary)
