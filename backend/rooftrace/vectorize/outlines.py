"""From numbered roofs to finished footprints, in pixels of the grid."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import cv2
import numpy as np
import shapely

from rooftrace.model.channels import BUILDING
from rooftrace.model.records import Region
from rooftrace.options import Outlines

from .buildings import MIN_BUILDING_PX, UNCALIBRATED, evidence, worth_keeping
from .party_walls import REACH_PX, share_walls
from .seams import Sheet
from .squaring import square
from .tracing import trace

TRACED_TOLERANCE_PX = 0.6
MIN_CUT_PX = 4
NEXT_DOOR_PX = 16
"""How far squaring and snapping together can carry two neighbours towards each other."""


@dataclass(frozen=True)
class Footprints:
    """Valid polygons, each with its row of `buildings.evidence` and the number of the region that found it.

    One that is `at_edge` reaches the end of the imagery, and may go on beyond it.
    """

    polygons: np.ndarray
    evidence: np.ndarray
    regions: np.ndarray
    at_edge: np.ndarray

    @classmethod
    def joined(cls, parts: Iterable[Footprints]) -> Footprints:
        none = np.empty(0, object), np.empty((0, len(UNCALIBRATED))), np.empty(0, int), np.empty(0, bool)
        return cls(*map(np.concatenate, zip(none, *(vars(part).values() for part in parts), strict=True)))

    def where(self, chosen: np.ndarray) -> Footprints:
        return Footprints(*(column[chosen] for column in vars(self).values()))


def outline(sheet: Sheet, regions: Sequence[Region], style: Outlines) -> tuple[Footprints, np.ndarray]:
    """The sheet's buildings, which fit each other but not yet those of other sheets, and the sheet's `pending`."""
    window, probabilities = sheet.patch.window, sheet.patch.probabilities
    clues = evidence(sheet.labels, len(sheet.finished), probabilities)
    polygons, owners = trace(
        sheet.labels, sheet.finished & worth_keeping(clues, regions[sheet.patch.region]), probabilities[..., BUILDING]
    )
    if len(polygons):
        polygons = shapely.transform(polygons, lambda points: points + (window.left, window.top))
        polygons = square(polygons) if style == "squared" else shapely.coverage_simplify(polygons, TRACED_TOLERANCE_PX)
    regions_of = np.full(len(owners), sheet.patch.region)
    return _sizeable(
        Footprints(share_walls(polygons), clues[owners], regions_of, _at_edge(sheet)[owners])
    ), sheet.pending


def _sizeable(found: Footprints) -> Footprints:
    return found.where(shapely.area(found.polygons) >= MIN_BUILDING_PX / 2)


def _at_edge(sheet: Sheet) -> np.ndarray:
    """For each label. Beside a roof, the probabilities are all 0 only where there is no imagery."""
    building, edge, _ = cv2.split(sheet.patch.probabilities)
    beside = cv2.erode(cv2.max(building, edge), np.ones((3, 3), np.uint8), borderValue=0) == 0
    return np.bincount(sheet.labels[beside & (building > 0)], minlength=len(sheet.finished)) >= MIN_CUT_PX


def _beside(polygons: np.ndarray, others: np.ndarray) -> np.ndarray:
    return shapely.STRtree(polygons).query(others, "dwithin", REACH_PX)[1]


def settled(drawn: Iterable[tuple[Footprints, np.ndarray]]) -> Iterator[Footprints]:
    """Fits each sheet's outlines to their neighbours, so that none overlap. One that may get more neighbours waits."""
    waiting = Footprints.joined([])
    for new, pending in drawn:
        found = Footprints.joined([waiting, new])
        # Only the new ones beside waiting ones give way, and their other neighbours stand firm too.
        yielding = np.setdiff1d(_beside(found.polygons, waiting.polygons), np.arange(len(waiting.polygons)))
        firm = np.setdiff1d(_beside(found.polygons, found.polygons[yielding]), yielding)
        both = np.concatenate([firm, yielding])
        found.polygons[both] = share_walls(found.polygons[both], firm=len(firm))
        found = _sizeable(found)
        near = shapely.STRtree(shapely.box(*(pending + NEXT_DOOR_PX * np.array([-1, -1, 1, 1])).T))
        waits = np.isin(np.arange(len(found.polygons)), near.query(found.polygons)[0])
        waiting = found.where(waits)
        yield found.where(~waits)
    yield waiting
