"""Scores a region on a lesson's held-out labels, just as detection would run it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import shapely

from rooftrace.buildings import worth_keeping
from rooftrace.evaluation import match
from rooftrace.model import Model, Region
from rooftrace.options import Options
from rooftrace.prediction import Predictor
from rooftrace.survey import Survey

from .sites import Site
from .validation import fit_calibration

MIN_CONFIDENCE_RANGE = (0.3, 0.4)
PRIOR_PULL = 2.0
"""So a few dozen held-out buildings mostly shift the level of the earlier calibration."""


@dataclass(frozen=True, order=True)
class Mark:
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


def _mark(iou: np.ndarray, sites: Sequence[Site]) -> Mark:
    total = len(iou) + held_buildings(sites)
    return Mark(round(2 * int(np.count_nonzero(iou)) / total, 3), round(2 * float(iou.sum()) / total, 2))


def mark_before(sites: Sequence[Site]) -> Mark:
    return _mark(np.concatenate([_judged(site, site.found)[1] for site in sites]), sites)


def examine(model: Model, region: Region, sites: Sequence[Site]) -> tuple[Mark, Region]:
    """The mark, and the region with its confidence calibrated anew: teaching makes a network surer of itself."""
    predictor = Predictor(replace(model, regions=(region,)), Options(device="cpu"))
    clues, ious = [np.empty((0, len(region.calibration)))], [np.empty(0)]
    for site in (site for site in sites if site.held.area):
        survey = Survey(site.mosaic, site.held, block_px=512)
        for found in survey.footprints(partial(predictor, site.mosaic), [replace(region, min_confidence=0)], "squared"):
            counts, iou = _judged(site, found.polygons)
            clues.append(found.evidence[counts])
            ious.append(iou)
    evidence, iou = np.concatenate(clues), np.concatenate(ious)
    calibration = fit_calibration(evidence, iou > 0, np.ones(len(iou)), region.calibration, PRIOR_PULL)
    region = replace(region, calibration=calibration, min_confidence=MIN_CONFIDENCE_RANGE[0])
    # A building raises F1 only if its chance of being right is more than half of F1.
    f1 = _mark(iou[worth_keeping(evidence, region)], sites).f1
    region = replace(region, min_confidence=float(np.clip(f1 / 2, *MIN_CONFIDENCE_RANGE)))
    return _mark(iou[worth_keeping(evidence, region)], sites), region
