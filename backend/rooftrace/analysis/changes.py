"""What has become of each building, from two sets of footprints and from what their imagery shows. All in metres.

Footprints are compared by the ground that they cover, and not one to one, so that one roof over several rows of a
register is no change. Ground that only one side covers is then put to the evidence.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import shapely

from rooftrace.geo.vectors import distinct

STATUSES = ("unchanged", "new", "gone", "extended", "reduced", "unsure")
OPPOSITES = {"new": "gone", "gone": "new", "extended": "reduced", "reduced": "extended"}
MIN_COVERED = 0.2
"""Of a footprint. With less under the other side's, it has no counterpart."""
SLACK_M, MIN_WING_M, MIN_WING_M2, MIN_WING_SHARE = 0.8, 3.0, 15.0, 0.25
"""A wing that came or went lies beyond the slack, is this wide and large, and is this share of its building."""
LIKELY, LIKELY_WING, UNLIKELY = 0.5, 0.7, 0.1
MAX_CONFIDENCE = 0.999
"""1 is for what a reviewer has seen."""

type Judge = Callable[[np.ndarray], np.ndarray]
"""For pieces of ground, the chance that one side has a roof there and the other has none. NaN if it cannot be seen."""


@dataclass(frozen=True)
class Verdicts:
    status: np.ndarray
    change_m2: np.ndarray
    confidence: np.ndarray

    def reversed(self) -> Verdicts:
        """As seen from the other side."""
        status = np.array([OPPOSITES.get(each, each) for each in self.status], object)
        return Verdicts(status, 0.0 - self.change_m2, self.confidence)


def judge_rows(rows: np.ndarray, others: np.ndarray, only_here: Judge, only_there: Judge, doubting: bool) -> Verdicts:
    """The fate of each of `rows`, if `others` are the later ones. If `doubting`, a counterpart may be a ruin."""
    area, others = shapely.area(rows), distinct(others)
    covered = _covered(rows, others)
    verdicts = _without_counterpart(rows, (covered < MIN_COVERED) | doubting, only_here)
    [standing] = np.nonzero((covered >= MIN_COVERED) & (verdicts.status != "gone"))
    verdicts.status[standing] = "unchanged"
    verdicts.confidence[standing] = np.minimum(0.5 + covered[standing] / 2, MAX_CONFIDENCE)

    lost, losers = _wings(rows[standing], others)
    unique_rows = distinct(rows)
    gained, _ = _wings(others[_covered(others, unique_rows) >= MIN_COVERED], unique_rows)
    losers, gainers = standing[losers], _nearest(gained, rows)
    gained, gainers = gained[own := np.isin(gainers, standing)], gainers[own]
    balance = np.bincount(gainers, shapely.area(gained), len(rows)) - np.bincount(losers, shapely.area(lost), len(rows))
    for status, sign, wings, owners, judge in (
        ("extended", 1, gained, gainers, only_there), ("reduced", -1, lost, losers, only_here),
    ):  # fmt: skip
        # A roof that only lies aside gains as much on one side as it loses on the other.
        wings, owners = (each[sign * balance[owners] >= MIN_WING_SHARE * area[owners]] for each in (wings, owners))
        chances = judge(wings)
        wings, owners, chances = (each[chances >= LIKELY_WING] for each in (wings, owners, chances))
        verdicts.status[owners], verdicts.confidence[owners] = status, chances.clip(max=MAX_CONFIDENCE)
        np.add.at(verdicts.change_m2, owners, sign * shapely.area(wings))
    return verdicts


def judge_others(others: np.ndarray, rows: np.ndarray, only_there: Judge) -> tuple[np.ndarray, Verdicts]:
    """Which of the later buildings no row accounts for, and what they are."""
    [alone] = np.nonzero(_covered(others, distinct(rows)) < MIN_COVERED)
    verdicts = _without_counterpart(others[alone], np.ones(len(alone), bool), only_there).reversed()
    return alone, verdicts


def _without_counterpart(shapes: np.ndarray, alone: np.ndarray, judge: Judge) -> Verdicts:
    chances = np.zeros(len(shapes))
    chances[alone] = judge(shapes[alone])
    gone, there = chances >= LIKELY, chances < UNLIKELY
    status = np.select([gone, there], ["gone", "unchanged"], "unsure").astype(object)
    confidence = np.where(there, 1 - chances, np.nan_to_num(chances)).clip(max=MAX_CONFIDENCE)
    return Verdicts(status, 0.0 - gone * shapely.area(shapes), confidence)


def _covered(shapes: np.ndarray, others: np.ndarray) -> np.ndarray:
    """The share of each that lies under the others."""
    i, j = shapely.STRtree(others).query(shapes, "intersects")
    shared = np.bincount(i, shapely.area(shapely.intersection(shapes[i], others[j])), len(shapes))
    return np.minimum(shared / np.maximum(shapely.area(shapes), 1e-9), 1)


def _wings(shapes: np.ndarray, others: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The sizeable parts of the shapes that jut out from under the others, and the shape of each."""
    [jutting] = np.nonzero((1 - _covered(shapes, others)) * shapely.area(shapes) >= MIN_WING_M2)
    i, j = shapely.STRtree(others).query(shapes[jutting], "dwithin", SLACK_M)
    groups = shapely.geometrycollections(others[j], indices=i, out=np.full(len(jutting), shapely.GeometryCollection()))
    bare = shapely.difference(shapes[jutting], shapely.buffer(groups, 0))
    cores = shapely.buffer(
        shapely.difference(bare, shapely.buffer(groups, SLACK_M, join_style="mitre")),
        (SLACK_M - MIN_WING_M) / 2, join_style="mitre",
    )  # fmt: skip
    cores, owners = shapely.get_parts(cores, return_index=True)
    wings = shapely.intersection(shapely.buffer(cores, (SLACK_M + MIN_WING_M) / 2, join_style="mitre"), bare[owners])
    wings = shapely.buffer(wings, 0)
    large = shapely.area(wings) >= MIN_WING_M2
    return wings[large], jutting[owners[large]]


def _nearest(wings: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """For each wing, the row that it lies along most."""
    index, near = shapely.STRtree(rows), shapely.buffer(wings, 2 * SLACK_M, join_style="mitre")
    owners = index.nearest(wings) if len(rows) else np.zeros(0, int)
    i, j = index.query(near, "intersects")
    order = np.argsort(shapely.area(shapely.intersection(near[i], rows[j])))
    owners[i[order]] = j[order]
    return owners
