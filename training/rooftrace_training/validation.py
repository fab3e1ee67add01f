"""Runs a network over labelled folders just as detection would, to score it and to calibrate its confidence."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import shapely
import torch

from rooftrace.blocks import predict
from rooftrace.buildings import UNCALIBRATED
from rooftrace.evaluation import Scores, match, score
from rooftrace.imagery import open_imagery
from rooftrace.model import GENERAL, Region
from rooftrace.options import ReadOptions
from rooftrace.runtime import Runtime
from rooftrace.survey import Survey
from rooftrace.vectors import polygons, read_layer

from .recipe import Place
from .tiles import PIXEL_SIZE_M, find_labels

MIN_CALIBRATION_BUILDINGS = 200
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
    def __init__(self, folder: Path, labels: Path | None = None) -> None:
        self._mosaics = open_imagery([folder], PIXEL_SIZE_M, ReadOptions())
        self._labels = read_layer(labels or find_labels(folder))

    def trial(self, runtime: Runtime, calibration: Sequence[float]) -> Trial:
        found, evidence, wanted = [np.empty(0, object)], [np.empty((0, len(UNCALIBRATED)))], []
        for index, mosaic in enumerate(self._mosaics):
            labels = polygons(self._labels.on_grid(mosaic.grid, mosaic.rasters[0].georeference.frame))
            shown = np.unique(shapely.STRtree(labels).query(mosaic.footprints, "intersects")[1])
            wanted.append(_in_metres(labels[shown], index))
            for part in Survey(mosaic).footprints(
                partial(predict, mosaic, runtime), [Region(GENERAL, {}, tuple(calibration))], "squared"
            ):
                found.append(_in_metres(part.polygons, index))
                evidence.append(part.evidence)
        return Trial(np.concatenate(found), np.concatenate(evidence), np.concatenate(wanted))


def _in_metres(shapes: np.ndarray, mosaic_index: int) -> np.ndarray:
    """Each mosaic has a grid of its own, so they are laid side by side."""
    return shapely.make_valid(shapely.transform(shapes, lambda points: points * PIXEL_SIZE_M + (4e6 * mosaic_index, 0)))


def calibrate(runtime: Runtime, places: Iterable[Place]) -> tuple[float, ...]:
    """On the places with exact labels. Each place counts alike."""
    evidence, right, weights = [], [], []
    for place in places:
        if place.folder and place.kind == "buildings" and not place.merged and not place.tolerance_m:
            trial = LabelledFolder(place.folder, place.labels).trial(runtime, KEEP_ALL)
            evidence.append(trial.evidence)
            right.append(np.isin(np.arange(len(trial.found)), match(trial.found, trial.wanted)[0]))
            weights.append(np.full(len(trial.found), 1 / max(len(trial.found), MIN_CALIBRATION_BUILDINGS)))
    if sum(map(len, right)) < MIN_CALIBRATION_BUILDINGS:
        return UNCALIBRATED
    weight = np.concatenate(weights)
    return fit_calibration(np.concatenate(evidence), np.concatenate(right), weight, KEEP_ALL, 1e-4 * weight.sum())


def fit_calibration(
    evidence: np.ndarray, right: np.ndarray, weights: np.ndarray, prior: Sequence[float], pull: float
) -> tuple[float, ...]:
    """A logistic regression from evidence to being right, whose coefficients are pulled towards `prior`."""
    x, y, weight, start = (torch.tensor(np.array(values, float)) for values in (evidence, right, weights, prior))
    # About the mean, a change of slope does not shift the level, and the level may move more freely.
    mean = torch.cat([torch.zeros(1), x[:, 1:].sum(0) / max(1, len(x))])
    firmness = pull * torch.tensor([0.25] + [1.0] * (len(start) - 1)).double()
    change = torch.zeros_like(start, requires_grad=True)
    solver = torch.optim.LBFGS([change], max_iter=500, line_search_fn="strong_wolfe")

    def loss() -> torch.Tensor:
        solver.zero_grad()
        logits = x @ start + (x - mean) @ change
        entropy = torch.nn.functional.binary_cross_entropy_with_logits(logits, y, weight, reduction="sum")
        total = entropy + firmness @ change.square()
        total.backward()  # type: ignore[no-untyped-call]
        return total

    solver.step(loss)  # type: ignore[no-untyped-call]
    fitted = (start + change).detach()
    fitted[0] -= mean @ change.detach()
    return tuple(round(value, 4) for value in fitted.tolist())
