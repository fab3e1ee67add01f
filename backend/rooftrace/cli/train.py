"""rooftrace train"""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from rooftrace.extras import require
from rooftrace.options import Device

from .reporting import reporter


def train(
    recipe: Annotated[Path, Argument(metavar="RECIPE.toml", help="The stage to train. It resumes if it was stopped.")],
    device: Annotated[Device, Option(help="auto is a GPU if there is one.")] = "auto",
) -> None:
    """Train a model from folders of rasters and labels."""
    require("train", "Training")
    from rooftrace_training.offline.stage import run_stage

    run_stage(recipe, device, reporter)
