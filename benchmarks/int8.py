"""What int8 changes, against the same model in floating point: python -m benchmarks.int8 [fast|best]"""

import sys
import tempfile
from dataclasses import replace
from pathlib import Path
from statistics import fmean

import geopandas

import rooftrace
from rooftrace.model.file import save_models
from rooftrace.model.locations import bundled_path
from rooftrace.model.model_set import bundled_model
from rooftrace.options import Quality

from .places import KNOWN, LABELS, UNSEEN, print_row


def main(quality: Quality = "fast") -> None:
    model, rows = bundled_model(quality), []
    print_row("place", "f1 float", "f1 int8", "agreement")
    with tempfile.TemporaryDirectory() as folder:
        unrounded = Path(folder, "float.rooftrace")
        save_models([replace(model, regions=(replace(model.regions[0], ranges={}),))], unrounded)
        for name, place in (KNOWN | UNSEEN).items():
            truth = geopandas.read_file(place / LABELS)
            both = [rooftrace.detect(place, model=x, quality=quality) for x in (unrounded, bundled_path(quality))]
            rows.append([rooftrace.evaluate(*pair)["f1"] or 0 for pair in ((both[0], truth), (both[1], truth), both)])
            print_row(name, *rows[-1])
    print_row("mean", *map(fmean, zip(*rows, strict=True)))


if __name__ == "__main__":
    main(*sys.argv[1:])  # type: ignore[arg-type]
