"""The gestures that make real blocks right in real QGIS: python -m benchmarks.gestures

The script is a mapper who knows the labels. It drags a box around each roof that is wrong, which also replaces what
lies in the box. Before that, it deletes each detection that is wrong and that no box would replace.
"""

import sys
import tempfile
import time
from pathlib import Path
from statistics import fmean, median
from typing import Any

import geopandas
import numpy as np
import rasterio
import shapely

from rooftrace.analysis.scores import matched_iou
from rooftrace.model.locations import home

from .places import KNOWN, LABELS, UNSEEN, print_row

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from qgis_window import window  # type: ignore[import-not-found]

BUILDINGS, MIN_M2 = 25, 5
PLACES = {name: (KNOWN | UNSEEN)[name] for name in ("zanzibar", "kampala", "brazil", "yangon", "vegas", "banepa")}


def block_of(folder: Path) -> tuple[Path, np.ndarray, np.ndarray]:
    """The raster with the most labels, those nearest to their middle, and all of them."""
    labels, shown = geopandas.read_file(folder / LABELS), {}
    labels = labels[labels.to_crs(labels.estimate_utm_crs()).area > MIN_M2].make_valid()
    for path in sorted(folder.glob("*.tif")):
        with rasterio.open(path) as file:
            shapes = labels.to_crs(file.crs).to_numpy()
            shown[path] = shapes[shapely.contains(shapely.box(*file.bounds).buffer(file.res[0]), shapes)]
    shapes = shown[path := max(shown, key=lambda path: len(shown[path]))]
    return path, shapes[np.argsort(shapely.distance(shapes, shapely.union_all(shapes).centroid))[:BUILDINGS]], shapes


def correct(qgis: Any, path: Path, roofs: np.ndarray, everything: np.ndarray) -> list[float]:
    def layer() -> np.ndarray:
        return shapely.make_valid(shapely.from_wkt([row["wkt"] for row in qgis.features("Buildings in image")]))

    qgis.reset()
    qgis.open_image(path)
    qgis.click()
    qgis.click("Correct")
    qgis.look_at(*(block := shapely.union_all(roofs).convex_hull).bounds)
    qgis.wait_for_prepared_view()
    found, gestures, seconds = layer(), 0, []
    wrong = roofs[matched_iou(roofs, found) == 0]
    for shape in found[
        (matched_iou(found, everything) == 0) & shapely.intersects(block, shapely.point_on_surface(found))
    ]:
        if not (shapely.area(shapely.intersection(shapely.envelope(wrong), shape)) > 0.7 * shape.area).any():
            qgis.gesture("right", shape.representative_point().coords[0])
            gestures += 1
    for roof in wrong:
        started = time.perf_counter()
        qgis.gesture("left", roof.bounds[:2], roof.bounds[2:])
        seconds.append(time.perf_counter() - started)
    right = int((matched_iou(roofs, layer()) > 0).sum())
    return [len(roofs), len(roofs) - len(wrong), gestures + len(wrong), right, median(seconds or [0.0])]


def main() -> None:
    print_row("place", "buildings", "right before", "gestures", "right after", "seconds for a box")
    with tempfile.TemporaryDirectory() as scratch:
        Path(scratch, "home").mkdir()
        Path(scratch, "home/downloads").symlink_to(home() / "downloads")
        with window(Path(scratch), ROOFTRACE_PYTHON=sys.executable) as qgis:
            rows = []
            for name, folder in PLACES.items():
                rows.append(correct(qgis, *block_of(folder)))
                print_row(name, *rows[-1])
    print_row("mean", *map(fmean, zip(*rows, strict=True)))


if __name__ == "__main__":
    main()
