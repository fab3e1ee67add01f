"""The outlines that a click or a box may mean, the likeliest first. All in pixels of one view."""

from collections.abc import Iterator
from dataclasses import dataclass

import cv2
import numpy as np
import shapely

from rooftrace.inference.blocks import HALF
from rooftrace.inference.prompting import FIRST_CORNER, OFF_ROOF, ON_ROOF, SECOND_CORNER, Embedded
from rooftrace.model.channels import BUILDING, EDGE

from .buildings import evidence, split
from .tracing import trace

MIN_PX = 16
SAME_IOU = 0.85
FAINT_GAIN = 3
"""The user says that there is a roof, so the detector's faint ones count too."""
BOX_FIT = 20
"""What filling a box from side to side is worth, beside `RANKING`."""
SAM, DETECTED, FAINT, BOXED = range(4)
RANKING = (0.26, -0.38, 2.6, 1.71, -1.11, 0.11, 1.16, 0.97, -0.51, -1.23, -0.98, -0.29, 0.46, -1.3, 1.53, 0.73)
RANKING_OF_MISSED = (
    -2.7, -1.15, -1.8, 0.58, -0.46, 0.31, 1.82, 1.61, 0.35, -0.99, -3.26, -1.6, 0.62, -1.68, -0.09, -0.5,
)  # fmt: skip
"""Each weighs the columns of `clues`. The second is for a roof that the detector is known to have got wrong.

`python -m benchmarks.clicks fit` finds both, on the training places.
"""


@dataclass(frozen=True)
class Prompt:
    """(x, y) rows, with the kind of each."""

    points: np.ndarray
    kinds: np.ndarray

    @classmethod
    def of(cls, points: np.ndarray, kinds: np.ndarray) -> Prompt:
        """Any number of corners make one box around them."""
        if not len(corners := points[kinds >= FIRST_CORNER]):
            return cls(points, kinds)
        box, clicks = cls.of_box(np.append(corners.min(axis=0), corners.max(axis=0))), kinds < FIRST_CORNER
        return cls(np.concatenate([box.points, points[clicks]]), np.append(box.kinds, kinds[clicks]))

    @classmethod
    def of_box(cls, bounds: np.ndarray) -> Prompt:
        return cls(np.reshape(bounds, (2, 2)), np.array([FIRST_CORNER, SECOND_CORNER]))

    @property
    def box(self) -> shapely.Polygon | None:
        corners = self.points[self.kinds >= FIRST_CORNER]
        return shapely.box(*corners.ravel()) if len(corners) else None

    def moved(self, origin: tuple[float, float]) -> Prompt:
        return Prompt(self.points - origin, self.kinds)

    def slips(self, shapes: np.ndarray) -> np.ndarray:
        """For each shape, how many clicks are on its wrong side."""
        clicks = self.kinds <= ON_ROOF
        inside = shapely.dwithin(shapes[:, None], shapely.points(self.points[clicks]), 0.5)
        return (inside == (self.kinds[clicks] == OFF_ROOF)).sum(axis=1)


@dataclass(frozen=True)
class Candidate:
    polygon: shapely.Polygon
    source: int
    rating: float
    evidence: np.ndarray
    roof_around: float


class View:
    """A square of imagery, as SAM and the detector see it."""

    def __init__(self, embedded: Embedded, probabilities: np.ndarray, valid: np.ndarray) -> None:
        self._embedded, self.probabilities, self._valid = embedded, probabilities, valid
        building, edge = (cv2.extractChannel(probabilities, channel) for channel in (BUILDING, EDGE))
        raised = cv2.multiply(building, FAINT_GAIN)
        self._detected = {DETECTED: (split(building, edge), building), FAINT: (split(raised, edge), raised)}

    def candidates(self, prompt: Prompt) -> list[Candidate]:
        found = list(self._by_sam(prompt, prompt, SAM))
        for source, (labels, building) in self._detected.items():
            if numbers := self._numbers(labels, prompt):
                found += self._candidate(np.isin(labels, numbers), building, prompt, source, 0.0)
        if prompt.box is None and (detected := [each for each in found if each.source != SAM]):
            found += self._by_sam(Prompt.of_box(np.array(detected[0].polygon.bounds)), prompt, BOXED)
        return found

    def _by_sam(self, asked: Prompt, prompt: Prompt, source: int) -> Iterator[Candidate]:
        masks, ratings = self._embedded.masks(asked.points, asked.kinds)
        for index in range(len(masks)) if source == SAM else [ratings.argmax()]:
            soft = (HALF + 16 * masks[index]).clip(1, 255).astype(np.uint8)
            yield from self._candidate((soft >= HALF) & self._valid, soft, prompt, source, ratings[index])

    def _numbers(self, labels: np.ndarray, prompt: Prompt) -> list[int]:
        """Of the parts that were clicked, or of the one that fills most of the box."""
        cols, rows = prompt.points.astype(int).clip(0, len(labels) - 1).T
        under = labels[rows, cols][prompt.kinds == ON_ROOF].tolist()
        if prompt.box is not None:
            (top, bottom), (left, right) = (side[prompt.kinds >= FIRST_CORNER] for side in (rows, cols))
            counts = np.bincount(labels[top : bottom + 1, left : right + 1].ravel())
            under += [1 + int(counts[1:].argmax())] if counts[1:].any() else []
        return [number for number in under if number]

    def _candidate(
        self, mask: np.ndarray, soft: np.ndarray, prompt: Prompt, source: int, rating: float
    ) -> Iterator[Candidate]:
        """None, or one: the part of the mask that the prompt means."""
        _, parts = cv2.connectedComponents(mask.view(np.uint8), connectivity=4)
        if not (numbers := self._numbers(parts, prompt)):
            return
        left, top, width, height = cv2.boundingRect((part := parts == numbers[0]).view(np.uint8))
        here = np.s_[(top := max(0, top - 4)) : top + height + 8, (left := max(0, left - 4)) : left + width + 8]
        labels = part[here].astype(np.int32)
        if labels.sum() < MIN_PX:
            return
        [polygon], _ = trace(labels, np.array([False, True]), soft[here])
        probabilities = np.ascontiguousarray(self.probabilities[here])
        rim = cv2.dilate(labels.astype(np.uint8), np.ones((7, 7), np.uint8)) > labels
        # Roof that runs on past the outline, with no edge between, says that this is only a part.
        around = cv2.subtract(probabilities[..., BUILDING], probabilities[..., EDGE])[rim].sum() / 255 / (rim.sum() + 1)
        placed = shapely.transform(polygon, lambda points: points + (left, top))
        yield Candidate(placed, source, rating, evidence(labels, 2, probabilities)[1], around)


def _overlaps(shapes: np.ndarray) -> np.ndarray:
    """The IoU of each with each."""
    plain = shapely.simplify(shapes, 0.7)
    shared, area = shapely.area(shapely.intersection(plain[:, None], plain)), shapely.area(plain)
    return shared / (area[:, None] + area - shared)


def clues(candidates: list[Candidate]) -> np.ndarray:
    """What tells the meant outline from the others: a row for each candidate."""
    shapes = np.array([each.polygon for each in candidates], object)
    sources = np.array([each.source for each in candidates])
    _, roof, log_area, rim_edge, inner_edge, _ = np.array([each.evidence for each in candidates]).T
    overlaps, area = _overlaps(shapes) - np.eye(len(shapes)), shapely.area(shapes)
    return np.column_stack([
        sources == DETECTED, sources == FAINT, sources == BOXED, [each.rating for each in candidates],
        roof, 1 / (1 + np.exp(-roof)), rim_edge, np.sqrt(rim_edge), inner_edge,
        [each.roof_around for each in candidates], log_area - 7,
        (log_area - 7) ** 2, area / shapely.area(shapely.oriented_envelope(shapes)),
        np.log(shapely.length(shapes) ** 2 / area / 16),
        (overlaps * (sources == SAM)).max(axis=1), overlaps.mean(axis=1),
    ])  # fmt: skip


def ranked(candidates: list[Candidate], prompt: Prompt, missed: bool) -> np.ndarray:
    """Their polygons, without those that repeat a likelier one."""
    if not candidates:
        return np.empty(0, object)
    shapes = np.array([each.polygon for each in candidates], object)
    merit = (clues(candidates) * (RANKING_OF_MISSED if missed else RANKING)).sum(axis=1) - 100 * prompt.slips(shapes)
    if (box := prompt.box) is not None:
        around = shapely.envelope(shapes)
        merit += BOX_FIT * shapely.area(shapely.intersection(around, box)) / shapely.area(shapely.union(around, box))
    shapes = shapes[np.argsort(-merit)]
    return shapes[~np.tril(_overlaps(shapes) > SAME_IOU, -1).any(axis=1)]
