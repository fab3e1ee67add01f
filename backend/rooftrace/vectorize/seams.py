"""Joins blocks, so that a building comes out once and whole however many of them it lies in.

A building that reaches a block still to come is held back, as probabilities, and is split again with that block.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import reduce
from itertools import compress
from operator import or_

import cv2
import numpy as np

from rooftrace.geo.grid import Window
from rooftrace.inference.blocks import HALF, Patch
from rooftrace.model.channels import BUILDING, EDGE

from .buildings import split

REACH_PX = 4
"""A roof this close to a block still to come may turn out to belong to a building there."""
MAX_BUILDING_PX = 4096
"""To bound memory, a roof longer than this is cut."""
TAKEN = 2
"""In a held patch, the channel that marks the pixels of neighbours that are finished already."""


@dataclass(frozen=True)
class Sheet:
    """Numbered roofs, and for each number whether its building is finished here. The others are only neighbours.

    `pending` has the bounds of everywhere that later sheets may have buildings next to those finished so far.
    """

    patch: Patch
    labels: np.ndarray
    finished: np.ndarray
    pending: np.ndarray


class Stitcher:
    """`has_imagery` says whether a block of the lattice can hold roofs at all."""

    def __init__(self, block_px: int, has_imagery: Callable[[Window], bool]) -> None:
        self._block_px = block_px
        self._has_imagery = has_imagery
        self._arrived: set[Window] = set()
        self._next_door: set[Window] = set()
        self.held: list[Patch] = []

    def awaited(self, window: Window) -> list[Window]:
        """The blocks still to come that a roof in this window could reach into."""
        return [block for block in window.grown(REACH_PX).cells(self._block_px) if block in self._next_door]

    def add(self, block: Window, patch: Patch | None) -> Sheet | None:
        """Take in a block, and give back the buildings that it completes."""
        reach = block.grown(REACH_PX)
        self._arrived.add(block)
        self._next_door.discard(block)
        self._next_door.update(
            b for b in reach.cells(self._block_px) if b not in self._arrived and self._has_imagery(b)
        )
        resumed = [held for held in self.held if held.window & reach]
        self.held = [held for held in self.held if not held.window & reach]
        if not resumed and not (patch and patch.probabilities[..., BUILDING].max() >= HALF):
            return None

        window = reduce(or_, (part.window for part in (*resumed, patch) if part))
        canvas = np.zeros((*window.shape, 3), np.uint8)
        if patch:
            canvas[patch.window.within(window)] = patch.probabilities
            canvas[..., TAKEN] = 0
        for part in resumed:
            here = canvas[part.window.within(window)]
            np.maximum(here, part.probabilities, out=here)
        joined = Patch(window, canvas, (patch or resumed[0]).region)
        building, edge, taken = (cv2.extractChannel(canvas, channel) for channel in (BUILDING, EDGE, TAKEN))
        labels = split(cv2.subtract(building, taken), edge)

        finished = np.ones(labels.max() + 2, bool)
        for awaited in self.awaited(window):
            finished[labels[(awaited.grown(REACH_PX) & window).within(window)]] = False
        finished[0] = True
        if not finished.all():
            self.held += self._hold(joined, labels, finished)
        labels[taken > 0] = len(finished) - 1
        finished[[0, -1]] = False
        pending = [*self._next_door, *(held.window for held in self.held)]
        return Sheet(joined, labels, finished, np.array([w.bounds for w in pending]).reshape(-1, 4))

    def _hold(self, canvas: Patch, labels: np.ndarray, finished: np.ndarray) -> Iterator[Patch]:
        """Cut out the unfinished buildings with a rim, which places their walls. Those too long become finished."""
        waiting = np.take(~finished, labels)
        rimmed = cv2.dilate(waiting.view(np.uint8), np.ones((3, 3), np.uint8))
        _, groups = cv2.connectedComponents(rimmed)
        rings, nesting = cv2.findContours(rimmed, cv2.RETR_CCOMP, cv2.CHAIN_APPROX_SIMPLE)
        for ring in compress(rings, nesting[0, :, 3] < 0):
            left, top, width, height = cv2.boundingRect(ring)
            here = np.s_[top : top + height, left : left + width]
            members = groups[here] == groups[ring[0, 0, 1], ring[0, 0, 0]]
            if max(width, height) > MAX_BUILDING_PX:
                finished[labels[here][members]] = True
                continue
            kept = canvas.probabilities[here] * members[..., None]
            kept[members & ~waiting[here] & (labels[here] > 0), TAKEN] = 255
            yield Patch(
                Window(top, left, top + height, left + width).shifted(canvas.window.top, canvas.window.left),
                kept,
                canvas.region,
            )
