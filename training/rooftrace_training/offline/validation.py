"""Runs a network over labelled folders just as detection would, to score it and to calibrate its confidence."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
import shapely

from rooftrace.analysis.scores import Scores, matched_iou, score
from rooftrace.geo.vector_files import read_layer
from rooftrace.geo.vectors import polygons
from rooftrace.imagery.mosaic import Mosaic
from rooftrace.imagery.sources import open_imagery
from rooftrace.inference.blocks import predict
from rooftrace.inference.tiling import Segmenter
from rooftrace.model.records import GENERAL, Region
from rooftrace.options import ReadOptions
from rooftrace.pipeline.sweep import Sweep
from rooftrace.vectorize.buildings import UNCALIBRATED
from rooftrace.vectorize.outlines import Footprints
from rooftrace_training.calibration import fit_calibration
from rooftrace_training.data.place import Place
from rooftrace_training.data.tiles import PIXEL_SIZE_M, find_labels

MIN_CALIBRATION_BUILDINGS = 200
MAX_CALIBRATION_RASTERS = 20
KEEP_ALL = (0.0,) * len(UNCALIBRATED)


@dataclass(frozen=True)
class Trial:
    """Detections with their evidence, and labels, in metres."""

    found: np.ndarray
    evidence: np.ndarray
    wanted: np.ndarray

    def scores(self) -> Scores:
        return score(self.found, self.wanted)


class LabelledFolder:
    """With `most`, only so many of its rasters count, evenly spread over their names."""

    def __init__(self, folder: Path, labels: Path | None = None, most: int | None = None) -> None:
        mosaics = open_imagery([folder], PIXEL_SIZE_M, ReadOptions())
        step = -(-sum(len(mosaic.rasters) for mosaic in mosaics) // most) if most else 1
        self._mosaics = [Mosaic(mosaic.rasters[::step], mosaic.grid) for mosaic in mosaics]
        self._labels = read_layer(labels or find_labels(folder))

    def trial(self, segment: Segmenter, calibration: Sequence[float]) -> Trial:
        found, wanted, regions = [], [], [Region(GENERAL, {}, tuple(calibration))]
        for index, mosaic in enumerate(self._mosaics):
            labels = polygons(mosaic.shapes_of(self._labels))
            shown = np.unique(shapely.STRtree(labels).query(mosaic.coverages, "intersects")[1])
            wanted.append(_in_metres(labels[shown], index))
            part = Footprints.joined(Sweep(mosaic).footprints(partial(predict, mosaic, segment), regions, "squared"))
            found.append(replace(part, polygons=_in_metres(part.polygons, index)))
        everywhere = Footprints.joined(found)
        return Trial(everywhere.polygons, everywhere.evidence, np.concatenate(wanted))


def _in_metres(shapes: np.ndarray, mosaic_index: int) -> np.ndarray:
    """Each mosaic has a grid of its own, so they are laid side by side."""
    return shapely.make_valid(shapely.transform(shapes, lambda points: points * PIXEL_SIZE_M + (4e6 * mosaic_index, 0)))


def calibrate(segment: Segmenter, places: Iterable[Place]) -> tuple[float, ...]:
    """On the places with exact labels. Each place counts alike."""
    evidence, right, weights = [], [], []
    for place in places:
        if place.folder and place.kind == "buildings" and not place.merged and not place.tolerance_m:
            trial = LabelledFolder(place.folder, place.labels, MAX_CALIBRATION_RASTERS).trial(segment, KEEP_ALL)
            evidence.append(trial.evidence)
            right.append(matched_iou(trial.found, trial.wanted) > 0)
            weights.append(np.full(len(trial.found), 1 / max(len(trial.found), MIN_CALIBRATION_BUILDINGS)))
    if sum(map(len, right)) < MIN_CALIBRATION_BUILDINGS:
        return UNCALIBRATED
    weight = np.concatenate(weights)
    return fit_calibration(np.concatenate(evidence), np.concatenate(right), weight, KEEP_ALL, 1e-4 * weight.sum())
