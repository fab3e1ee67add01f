"""The held-out places under ROOFTRACE_DATA."""

import os
from pathlib import Path

from rooftrace.model.locations import bundled_path
from rooftrace.options import Options

DATA = Path(os.environ["ROOFTRACE_DATA"])
BUNDLED = Options(model=bundled_path())
"""So that nothing that the developer has taught is measured."""
KNOWN = {
    name: DATA / "buildings" / name / "val"
    for name in ("inria", "christchurch", "vegas", "rio", "banepa", "accra", "java")
} | {"satellite": DATA / "new-regions/satellite/val"}
"""Other parts of these places are in the training data."""
UNSEEN = {name: DATA / "new-regions" / name / "val" for name in ("zanzibar", "kampala", "brazil", "yangon")} | {
    "xbd": DATA / "two-dates/xbd/before"
}
TAUGHT = {name: UNSEEN[name] for name in ("zanzibar", "kampala", "brazil")}
"""These have labels to teach with, in `teach` beside `val`."""
ROADS = DATA / "roads/spacenet/val"
EMPTY = DATA / "no-buildings/usgs/val"
LABELS = "buildings.gpkg"


def print_row(*cells: object) -> None:
    """One row of a Markdown table."""
    texts = ("-" if cell is None else f"{cell:.3f}" if isinstance(cell, float) else str(cell) for cell in cells)
    print("|", " | ".join(texts), "|", flush=True)
