"""rooftrace demo"""

__lazy_modules__ = ["rooftrace.imagery.synthetic"]

from pathlib import Path
from typing import Annotated

from typer import Argument

from rooftrace.files import Claims
from rooftrace.imagery.synthetic import draw_village

from .arguments import Overwrite
from .detect import detect
from .reporting import reporter


def demo(
    folder: Annotated[Path, Argument(help="Where the files go.")] = Path("rooftrace-demo"),
    overwrite: Overwrite = False,
) -> None:
    """Draw a synthetic village, detect its buildings and save a preview."""
    image, truth, found, preview = (
        folder / name for name in ("village.tif", "truth.gpkg", "buildings.gpkg", "preview.png")
    )
    folder.mkdir(parents=True, exist_ok=True)
    for path in (image, truth, found, preview):
        Claims(overwrite).claim(path)
    village = draw_village(seed=1)
    village.save(image, truth)
    reporter.result(
        f"Drew a synthetic village of {len(village.buildings)} buildings in {image}. Real imagery is harder."
    )
    detect([str(image)], found, preview=preview, overwrite=overwrite)
    reporter.result(f"See {preview}")
