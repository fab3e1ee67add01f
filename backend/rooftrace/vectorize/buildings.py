"""From probabilities to separate buildings, each with a confidence."""

from collections.abc import Sequence
from itertools import chain, repeat

import cv2
import numpy as np

from rooftrace.inference.blocks import HALF
from rooftrace.model.channels import BUILDING, EDGE
from rooftrace.model.records import Region

CORE_MARGIN = 80
"""A building's core is where "building" exceeds "edge" by this much, of 255."""
MIN_CORE_PX = 6
MIN_BUILDING_PX = 40
FLOOD_LEVELS = (150, 180, 210, 235)
SURE_ROOF = 0.85
"""A roof of this mean probability is kept whatever its confidence: only its outline can be in doubt."""
UNCALIBRATED: tuple[float, ...] = (-2.0, 1.0, 0.0, 0.0, 0.0, 0.0)


def split(building: np.ndarray, edge: np.ndarray) -> np.ndarray:
    """Number the buildings from 1: find their cores, and grow those over the roofs until they meet on the edges."""
    building, edge = np.pad(building, 1), np.pad(edge, 1)
    roof = building >= HALF
    cores = roof & (cv2.subtract(building, edge) >= CORE_MARGIN)
    count, labels = cv2.connectedComponents(cores.view(np.uint8), connectivity=4)
    flat, in_core = labels.ravel(), np.flatnonzero(cores)
    core = flat[in_core]
    flat[in_core[(np.bincount(core) < MIN_CORE_PX)[core]]] = 0

    # A watershed on the edge probability, which only visits the few pixels outside the cores.
    unclaimed = np.flatnonzero(roof.ravel() & (flat == 0))
    height, width = edge.ravel()[unclaimed], labels.shape[1]
    for level in chain(FLOOD_LEVELS, repeat(255)):
        claims = np.maximum.reduce([flat[unclaimed + step] for step in (-1, 1, -width, width)])
        claims[height > level] = 0
        flat[unclaimed] = claims
        unclaimed, height = unclaimed[claims == 0], height[claims == 0]
        if level == 255 and not claims.any():
            break
    if len(unclaimed):  # Huts that are all edge.
        rest = np.zeros(labels.shape, np.uint8)
        rest.ravel()[unclaimed] = 1
        flat[unclaimed] = cv2.connectedComponents(rest, connectivity=4)[1].ravel()[unclaimed] + count - 1
    return labels[1:-1, 1:-1].copy()


def evidence(labels: np.ndarray, count: int, probabilities: np.ndarray) -> np.ndarray:
    """What tells right buildings from wrong ones: a row for each label from 0 to `count` - 1.

    The columns: 1; log-odds of the mean roof probability; log of the area in pixels; how much of the rim is a clear
    edge; how much edge runs through the inside; how much of the rim touches another building.
    """
    numbers = labels.astype(np.uint16 if count < 2**16 else np.float32)
    square, wide = np.ones((3, 3), np.uint8), np.ones((7, 7), np.uint8)
    # A roof's pixels come in runs along the rows, and adding up runs is far quicker than adding up pixels.
    runs = np.append(0, np.flatnonzero(labels.ravel()[1:] != labels.ravel()[:-1]) + 1)
    owner = labels.ravel()[runs]

    def total(values: np.ndarray) -> np.ndarray:
        return np.bincount(owner, np.add.reduceat(values.ravel(), runs, dtype=np.uint32), count)

    building, edge = (cv2.extractChannel(probabilities, channel) for channel in (BUILDING, EDGE))
    on_rim = cv2.morphologyEx(numbers, cv2.MORPH_GRADIENT, square) > 0
    deep = cv2.morphologyEx(numbers, cv2.MORPH_GRADIENT, wide) == 0
    by_ground = cv2.erode(numbers, square) == 0
    area = np.maximum(np.bincount(owner, np.diff(runs, append=labels.size), count), 1)
    rim, roof = np.maximum(total(on_rim), 1), np.clip(total(building) / 255 / area, 0.01, 0.99)
    inner_edge = np.sqrt(total(np.square(edge * deep, dtype=np.uint16)) / rim) / 255
    return np.column_stack([
        np.ones(count), np.log(roof / (1 - roof)), np.log(area),
        total(edge * on_rim) / 255 / rim, inner_edge, total(on_rim & ~by_ground) / rim,
    ])  # fmt: skip


def confidence(evidence: np.ndarray, calibration: Sequence[float] | np.ndarray) -> np.ndarray:
    """The chance that a mapper would draw the same building: one that overlaps it with an IoU above one half."""
    # Not a matrix product: that would wake BLAS's threads, which then spin and slow the network.
    return 1 / (1 + np.exp(-(evidence * calibration).sum(axis=1)))


def worth_keeping(evidence: np.ndarray, region: Region) -> np.ndarray:
    sure = evidence[:, 1] >= np.log(SURE_ROOF / (1 - SURE_ROOF))
    likely = confidence(evidence, region.calibration) >= region.min_confidence
    return (evidence[:, 2] >= np.log(MIN_BUILDING_PX)) & (sure | likely)
