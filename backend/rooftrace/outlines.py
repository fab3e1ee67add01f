"""From numbered roofs to finished footprints, in pixels of the grid."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import shapely

from .blocks import BUILDING
from .buildings import MIN_BUILDING_PX, evidence, worth_keeping
from .model import Region
from .options import Outlines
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

    def where(self, chosen: np.ndarray) -> "Footprints":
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
    waiting = None
    for new, pending in drawn:
        earlier = waiting or new.where(np.empty(0, int))
        polygons = share_walls(np.concatenate([earlier.polygons, new.polygons]), firm=len(earlier.polygons))
        found = Footprints(
            polygons, np.concatenate([earlier.evidence, new.evidence]), np.append(earlier.regions, new.regions)
        )
        found = found.where(shapely.area(polygons) >= MIN_BUILDING_PX / 2)
        near = shapely.STRtree(shapely.box(*(pending + NEXT_DOOR_PX * np.array([-1, -1, 1, 1])).T))
        waits = np.isin(np.arange(len(found.polygons)), near.query(found.polygons)[0])
        waiting = found.where(waits)
        yield found.where(~waits)
    if waiting:
        yield waiting
