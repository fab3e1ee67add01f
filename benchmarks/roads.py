"""The road centrelines against SpaceNet's: python -m benchmarks.roads [fast|best]"""

import sys

import numpy as np
import shapely

from rooftrace.geo.vector_files import read_layer
from rooftrace.model.locations import bundled_path
from rooftrace.options import Options, Quality
from rooftrace.pipeline.detection import Detection

from .places import ROADS, print_row

TOLERANCE_M = 4.0
"""A line counts where it runs this close to one of the other layer: about half a street's width."""


def length_near(lines: np.ndarray, others: np.ndarray, tolerance_px: float) -> float:
    return shapely.length(shapely.intersection(lines, shapely.union_all(shapely.buffer(others, tolerance_px)))).sum()


def main(quality: Quality = "fast") -> None:
    detection = Detection([ROADS], Options(model=bundled_path(quality), roads=True))
    labels, lengths_m = read_layer(ROADS / "roads.gpkg"), np.zeros(4)
    layers = (part for part in detection.features() if part.layer == "roads")
    for sweep, found in zip(detection.sweeps, layers, strict=True):
        grid, shown = found.grid, shapely.union_all(sweep.mosaic.coverages)
        truth = shapely.intersection(labels.on_grid(grid, detection.frame), shown)
        pairs = (found.shapes, truth), (truth, found.shapes)
        near = [length_near(lines, others, TOLERANCE_M / grid.pixel_size_m) for lines, others in pairs]
        lengths_m += grid.pixel_size_m * np.array([*near, *(shapely.length(pair[0]).sum() for pair in pairs)])
    correct, complete = lengths_m[:2] / lengths_m[2:]
    print_row("km of road", "correctness", "completeness", "F1")
    print_row(lengths_m[3] / 1000, correct, complete, 2 * correct * complete / (correct + complete))


if __name__ == "__main__":
    main(*sys.argv[1:])  # type: ignore[arg-type]
