"""From numbered roofs to finished footprints, in pixels of the grid."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import shapely

from rooftrace.model.channels import BUILDING
from rooftrace.model.records import Region
from rooftrace.options import Outlines

from .buildings import MIN_BUILDING_PX, UNCALIBRATED, evidence, worth_keeping
from .party_walls import share_walls
from .seams import Sheet
from .squaring import square
from .tracing import trace

TRACED_TOLERANCE_PX = 0.6
NEXT_DOOR_PX = 16
"""How far squaring and snapping together can carry two neighbours towards each other."""


@dataclass(frozen=True)
class Footprints:
    """Valid polygons, each with its row of `buildings.evidence` and the number of the region that found it."""

    polygons: np.ndarray
    evidence: np.ndarray
    regions: np.ndarray

    @classmethod
    def joined(cls, parts: Iterable[Footprints]) -> Footprints:
        none = np.empty(0, object), np.empty((0, len(UNCALIBRATED))), np.empty(0, int)
        return cls(*map(np.concatenate, zip(none, *((p.polygons, p.evidence, p.regions) for p in parts), strict=True)))

    def where(self, chosen: np.ndarray) -> Footprints:
        return Footprints(self.polygons[chosen], self.evidence[chosen], self.regions[chosen])


def outline(sheet: Sheet, regions: Sequence[Region], style: Outlines) -> tuple[Footprints, np.ndarray]:
    """The sheet's buildings, each drawn without regard to its neighbours, and the sheet's `pending`."""
    window, probabilities = sheet.patch.window, sheet.patch.probabilities
    clues = evidence(sheet.labels, len(sheet.finished), probabilities)
    polygons, owners = trace(
        sheet.labels, sheet.finished & worth_keeping(clues, regions[sheet.patch.region]), probabilities[..., BUILDING]
    )
    if len(polygons):
        polygons = shapely.transform(polygons, lambda points: points + (window.left, window.top))
        polygons = square(polygons) if style == "squared" else shapely.coverage_simplify(polygons, TRACED_TOLERANCE_PX)
    return Footprints(polygons, clues[owners], np.full(len(owners), sheet.patch.region)), sheet.pending


def settled(drawn: Iterable[tuple[Footprints, np.ndarray]]) -> Iterator[Footprints]:
    """Fits each sheet's outlines to their neighbours, so that none overlap. One that may get more neighbours waits."""
    waiting = Footprints.joined([])
    for new, pending in drawn:
        found = Footprints.joined([waiting, new])
        found = replace(found, polygons=share_walls(found.polygons, firm=len(waiting.polygons)))
        found = found.where(shapely.area(found.polygons) >= MIN_BUILDING_PX / 2)
        near = shapely.STRtree(shapely.box(*(pending + NEXT_DOOR_PX * np.array([-1, -1, 1, 1])).T))
        waits = np.isin(np.arange(len(found.polygons)), near.query(found.polygons)[0])
        waiting = found.where(waits)
        yield found.where(~waits)
    yield waiting
