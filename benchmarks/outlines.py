"""Traced and squared outlines beside buildingregulariser's, which must be installed: python -m benchmarks.outlines"""

import time
from collections import defaultdict

import geopandas
import numpy as np
import shapely
from buildingregulariser import regularize_geodataframe

import rooftrace

from .places import BUNDLED, KNOWN, LABELS, print_row

REGULARISER_TOLERANCE_M = 0.6
"""Two pixels, as its manual advises."""


def measure(found: geopandas.GeoDataFrame, truth: geopandas.GeoDataFrame) -> list[float]:
    shapes = found.make_valid().to_numpy()
    rings = shapely.get_exterior_ring(shapely.get_parts(found.geometry.to_numpy()))
    sides = [np.diff(shapely.get_coordinates(ring) @ [1, 1j]) for ring in rings]
    turns = np.concatenate([np.angle(ring * np.roll(ring, 1).conj(), deg=True) for ring in sides])
    scores = rooftrace.evaluate(found, truth)
    return [
        scores["f1"] or 0,
        scores["matched_iou"] or 0,
        float(np.median([len(ring) for ring in sides])),
        np.mean(np.abs(turns % 180 - 90) < 3),
        shapely.area(shapes).sum() - shapely.union_all(shapes).area,
    ]


def main() -> None:
    print_row("place", "outlines", "F1", "matched IoU", "median corners", "square corners", "overlap (m2)", "CPU s")
    rows = defaultdict(list)
    for name, folder in KNOWN.items():
        truth = geopandas.read_file(folder / LABELS)
        truth = truth.to_crs(truth.estimate_utm_crs())
        layers, clock = {}, [time.process_time()]
        layers["squared"] = rooftrace.detect(folder, model=BUNDLED.model).to_crs(truth.crs)
        clock.append(time.process_time())
        layers["traced"] = rooftrace.detect(folder, model=BUNDLED.model, outlines="traced").to_crs(truth.crs)
        clock.append(time.process_time())
        layers["regulariser"] = regularize_geodataframe(
            layers["traced"], simplify_tolerance=REGULARISER_TOLERANCE_M, num_cores=1
        )
        # The regulariser's time includes the tracing that it starts from.
        seconds = [*np.diff(clock), time.process_time() - clock[1], 0.0]
        for (style, layer), spent in zip((layers | {"labels": truth}).items(), seconds, strict=True):
            rows[style].append([*measure(layer, truth), spent])
            print_row(name, style, *rows[style][-1])
    for style, values in rows.items():
        print_row("mean", style, *np.mean(values, axis=0))


if __name__ == "__main__":
    main()
