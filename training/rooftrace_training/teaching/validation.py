"""Scores a region on a lesson's held-out labels, just as detection would run it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import shapely

from rooftrace.analysis.scores import f1, match
from rooftrace.inference.prediction import Predictor
from rooftrace.model.model_set import Entry
from rooftrace.model.records import Model, Region
from rooftrace.options import Device
from rooftrace.pipeline.sweep import Sweep
from rooftrace.vectorize.buildings import worth_keeping
from rooftrace.vectorize.outlines import Footprints
from rooftrace_training.calibration import fit_calibration

from .sites import Site

MIN_CONFIDENCE_RANGE = (0.3, 0.4)
PRIOR_PULL = 2.0
"""So a few dozen held-out buildings mostly shift the level of the earlier calibration."""


@dataclass(frozen=True, order=True)
class Score:
    """Better by F1, or at equal F1 by how closely the matches fit."""

    f1: float
    fit: float


def _judged(site: Site, found: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Which detections count: those of held-out labels, and wrong ones on held-out ground. And the IoU of each."""
    i, j, matches = match(found, site.labels)
    counts = shapely.intersects(site.held, shapely.point_on_surface(found))
    counts[i] = shapely.intersects(site.held, shapely.point_on_surface(site.labels[j]))
    iou = np.zeros(len(found))
    iou[i] = matches
    return counts, iou[counts]


def held_buildings(sites: Sequence[Site]) -> int:
    return sum(int(shapely.intersects(site.held, shapely.point_on_surface(site.labels)).sum()) for site in sites)


def _score(iou: np.ndarray, sites: Sequence[Site]) -> Score:
    counts = len(iou), held_buildings(sites)
    return Score(f1(int(np.count_nonzero(iou)), *counts) or 0.0, round(f1(iou.sum(), *counts) or 0.0, 2))


def score_before(sites: Sequence[Site]) -> Score:
    return _score(np.concatenate([_judged(site, site.found)[1] for site in sites]), sites)


def validate(model: Model, region: Region, sites: Sequence[Site], device: Device) -> tuple[Score, Region]:
    """The score, and the region with its confidence calibrated anew: teaching makes a network surer of itself."""
    predictor, keeping_all = Predictor((Entry(model, region),), device), [replace(region, min_confidence=0)]
    clues, ious = [np.empty((0, len(region.calibration)))], [np.empty(0)]
    for site in (site for site in sites if site.held.area):
        sweep = Sweep(site.mosaic, site.held, block_px=512)
        found = Footprints.joined(sweep.footprints(partial(predictor, site.mosaic), keeping_all, "squared"))
        counts, iou = _judged(site, found.polygons)
        clues.append(found.evidence[counts])
        ious.append(iou)
    evidence, iou = np.concatenate(clues), np.concatenate(ious)
    calibration = fit_calibration(evidence, iou > 0, np.ones(len(iou)), region.calibration, PRIOR_PULL)
    region = replace(region, calibration=calibration, min_confidence=MIN_CONFIDENCE_RANGE[0])
    # A building raises F1 only if its chance of being right is more than half of F1.
    reached = _score(iou[worth_keeping(evidence, region)], sites).f1
    region = replace(region, min_confidence=float(np.clip(reached / 2, *MIN_CONFIDENCE_RANGE)))
    return _score(iou[worth_keeping(evidence, region)], sites), region
