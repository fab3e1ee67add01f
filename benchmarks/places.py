"""The held-out places under ROOFTRACE_DATA."""

import os
from pathlib import Path

DATA = Path(os.environ["ROOFTRACE_DATA"])
os.environ["ROOFTRACE_HOME"] = str(Path(__file__).with_name("nothing taught"))  # So the bundled model is measured.
KNOWN = {
    name: DATA / "buildings" / name / "val" for name in ("inria", "christchurch", "vegas", "rio", "banepa", "accra")
}
"""Other parts of these places are in the training data."""
UNSEEN = {name: DATA / "new-regions" / name / "val" for name in ("satellite", "zanzibar", "kampala")}
EMPTY = DATA / "no-buildings/usgs/val"
LABELS = "buildings.gpkg"


def print_row(*cells: object) -> None:
    """One row of a Markdown table."""
    texts = ("-" if cell is None else f"{cell:.3f}" if isinstance(cell, float) else str(cell) for cell in cells)
    print("|", " | ".join(texts), "|", flush=True)
