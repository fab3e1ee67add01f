"""Scores a region on a lesson's held-out labels, just as detection would run it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import shapely

from rooftrace.analysis.scores import Comparison, f1, match
from rooftrace.inference.prediction import Predictor
from rooftrace.model.model_set import Entry
from rooftrace.model.records import Model, Region
from rooftrace.options import Device
from rooftrace.output.features import Features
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


@dataclass(frozen=True)
class Trial:
    """On one site's held-out ground: the detections that count, the IoU of each with its label, and the labels."""

    site: Site
    found: Footprints
    iou: np.ndarray
    wanted: np.ndarray

    @classmethod
    def of(cls, site: Site, found: Footprints) -> Trial:
        """Those of held-out labels count, and wrong ones on held-out ground."""
        i, j, matches = match(found.polygons, site.labels)
        counts, held = (
            shapely.intersects(site.held, shapely.point_on_surface(x)) for x in (found.polygons, site.labels)
        )
        counts[i] = held[j]
        return cls(site, found.where(counts), np.bincount(i, matches, len(counts))[counts], site.labels[held])

    def where(self, chosen: np.ndarray) -> Trial:
        return replace(self, found=self.found.where(chosen), iou=self.iou[chosen])

    def features(self, layer: str) -> Features:
        mosaic = self.site.mosaic
        return Features(
            layer, mosaic.grid, *Comparison(self.found.polygons, self.wanted, mosaic.grid, mosaic.frame).verdicts()
        )


def held_buildings(trials: Sequence[Trial]) -> int:
    return sum(len(trial.wanted) for trial in trials)


def score(trials: Sequence[Trial]) -> Score:
    iou = np.concatenate([trial.iou for trial in trials])
    counts = len(iou), held_buildings(trials)
    return Score(f1(int(np.count_nonzero(iou)), *counts) or 0.0, round(f1(iou.sum(), *counts) or 0.0, 2))


def trials_before(sites: Sequence[Site]) -> list[Trial]:
    return [Trial.of(site, site.found) for site in sites]


def trials_of(model: Model, region: Region, sites: Sequence[Site], device: Device) -> list[Trial]:
    """With all that the region detects, however unsure."""
    predictor, keeping_all = Predictor((Entry(model, region),), device), [replace(region, min_confidence=0)]
    trials = []
    for site in sites:
        parts = Sweep(site.mosaic, site.held, block_px=512).footprints(
            partial(predictor, site.mosaic), keeping_all, "squared"
        )
        trials.append(Trial.of(site, Footprints.joined(parts)))
    return trials


def calibrated(region: Region, trials: Sequence[Trial]) -> tuple[Region, list[Trial]]:
    """The region with its confidence fitted anew, since teaching makes a network surer, and what it then keeps."""
    evidence, iou = np.concatenate([trial.found.evidence for trial in trials]), np.concatenate([t.iou for t in trials])
    calibration = fit_calibration(evidence, iou > 0, np.ones(len(iou)), region.calibration, PRIOR_PULL)

    def kept(min_confidence: float) -> tuple[Region, list[Trial]]:
        fitted = replace(region, calibration=calibration, min_confidence=min_confidence)
        return fitted, [trial.where(worth_keeping(trial.found.evidence, fitted)) for trial in trials]

    # A building raises F1 only if its chance of being right is more than half of F1.
    return kept(float(np.clip(score(kept(MIN_CONFIDENCE_RANGE[0])[1]).f1 / 2, *MIN_CONFIDENCE_RANGE)))
