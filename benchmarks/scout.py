"""What the scout spares, and what it loses: python -m benchmarks.scout"""

from pathlib import Path

import numpy as np
import shapely

from rooftrace.analysis.scores import matched_iou
from rooftrace.geo.painting import painted
from rooftrace.geo.vector_files import read_layer
from rooftrace.imagery.stretch import brightened
from rooftrace.inference import scout
from rooftrace.inference.tiling import HALO_PX, any_in_cells
from rooftrace.pipeline.detection import Detection

from .places import BUNDLED, EMPTY, KNOWN, LABELS, UNSEEN, print_row

LIMITS = (-3.0, -2.5, -2.0, -1.5, -1.0, 0.0)


def rated(folder: Path) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The scout's highest log-odds on each detected building, whether that is right, and its log-odds for each cell."""
    detection = Detection([folder], BUNDLED, everywhere=True)
    mosaic, found = detection.sweeps[0].mosaic, np.concatenate([part.shapes for part in detection.features()])
    highest, cells, index = np.full(len(found), -np.inf), [], shapely.STRtree(found)
    for block in detection.sweeps[0].blocks:
        picture = mosaic.read(around := block.grown(HALO_PX))
        odds = scout.log_odds(brightened(picture.rgb, picture.valid))
        cells.append(odds[any_in_cells(picture.valid)])
        for number in index.query(shapely.box(*block.bounds)):
            highest[number] = odds[any_in_cells(painted(found[[number]], around))].max(initial=highest[number])
    labels = mosaic.shapes_of(read_layer(folder / LABELS)) if (folder / LABELS).exists() else found[:0]
    return highest, matched_iou(found, shapely.make_valid(labels)) > 0, np.concatenate(cells)


def main() -> None:
    """A building counts as lost if the scout rules out its own cells, as though it had no neighbours to save it."""
    print_row("log-odds", *LIMITS)
    for name, places in (("known", KNOWN), ("unseen", UNSEEN)):
        highest, right, _ = map(np.concatenate, zip(*map(rated, places.values()), strict=True))
        for kind, odds in (("buildings", highest), ("right ones", highest[right])):
            print_row(f"{name}: lost of {len(odds)} {kind}", *(int((odds <= limit).sum()) for limit in LIMITS))
    cells = rated(EMPTY)[2]
    print_row("share of empty land that is ruled out", *(float((cells <= limit).mean()) for limit in LIMITS))


if __name__ == "__main__":
    main()
