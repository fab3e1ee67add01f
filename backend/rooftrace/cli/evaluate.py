"""rooftrace evaluate"""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from . import jobs
from .arguments import AsJson, Overwrite
from .reporting import reporter


def evaluate(
    detected: Annotated[Path, Argument(help="The footprints to score.")],
    truth: Annotated[Path, Argument(help="The reference footprints.")],
    area: Annotated[Path | None, Option(help="Polygons. Both layers are cut to them.")] = None,
    output: Annotated[
        Path | None, Option("--output", "-o", help="Write the matched, new and missing buildings.")
    ] = None,
    overwrite: Overwrite = False,
    as_json: AsJson = False,
) -> None:
    """Score footprints against reference ones."""
    # Standard output is to hold one object, so warnings stay on standard error.
    reporter.as_json, reporter.json_warnings = as_json, False
    scores = jobs.evaluate(detected, truth, area, output, overwrite)
    reporter.result(
        "\n".join(f"{name:12} {'-' if value is None else value}" for name, value in scores.items()), **scores
    )
