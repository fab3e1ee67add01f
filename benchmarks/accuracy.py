"""The model card's scores: python -m benchmarks.accuracy [fast|best [MODEL_FILE]]"""

import sys
from statistics import fmean

import geopandas
import shapely

import rooftrace
from rooftrace.analysis.scores import matched_iou
from rooftrace.imagery.sources import open_imagery
from rooftrace.model.locations import bundled_path
from rooftrace.options import Quality, ReadOptions

from .places import EMPTY, KNOWN, LABELS, UNSEEN, print_row

COLUMNS = ("f1", "precision", "recall", "iou", "f1_small", "f1_medium", "f1_large")
SURE = 0.9


def main(quality: Quality = "fast", model: str | None = None) -> None:
    model = model or str(bundled_path(quality))
    print_row("place", *COLUMNS, f"right, of those marked {SURE}", f"marked {SURE}, of those right")
    for places in (KNOWN, UNSEEN):
        rows = []
        for name, folder in places.items():
            found, truth = rooftrace.detect(folder, model=model, quality=quality), geopandas.read_file(folder / LABELS)
            scores = rooftrace.evaluate(found, truth)
            right = matched_iou(found.geometry.to_numpy(), truth.to_crs(found.crs).make_valid().to_numpy()) > 0
            sure = found.confidence.to_numpy() >= SURE
            both = int((right & sure).sum())
            rows.append([scores[column] for column in COLUMNS])
            print_row(name, *rows[-1], f"{both} of {sure.sum()}", both / int(right.sum()))
        print_row(
            "mean", *(fmean(score for score in column if score is not None) for column in zip(*rows, strict=True))
        )

    km2 = sum(shapely.area(mosaic.coverages).sum() for mosaic in open_imagery([EMPTY], 1000, ReadOptions()))
    false = len(rooftrace.detect(EMPTY, model=model, quality=quality))
    print(f"\n{false} false buildings on {km2:.2f} km2: {false / km2:.1f} per km2")


if __name__ == "__main__":
    main(*sys.argv[1:])  # type: ignore[arg-type]
