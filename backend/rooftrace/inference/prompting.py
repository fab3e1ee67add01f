"""Runs SAM on the CPU: a picture is embedded once, and each prompt then gives three masks of it."""

from dataclasses import dataclass
from functools import cache

import cv2
import numpy as np

from rooftrace.model.downloads import pretrained_weights
from rooftrace.model.segment_anything import INPUT_PX, SAM, graph_path

from .openvino_runtime import OpenVinoGraph

OFF_ROOF, ON_ROOF, FIRST_CORNER, SECOND_CORNER = range(4)
"""The kinds of a prompt's points. A box is its two corners, top left first."""


@dataclass(frozen=True)
class Embedded:
    """A square picture, as SAM's encoder has described it."""

    side_px: int
    levels: list[np.ndarray]

    def masks(self, points: np.ndarray, kinds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Logits as (3, side, side), and SAM's own guess at the IoU of each. Points are in pixels of the picture."""
        placed = (points * INPUT_PX / self.side_px - 0.5).astype(np.float32)
        logits, ratings = _graphs()[1](*self.levels, placed, kinds.astype(np.int64))
        return np.array([cv2.resize(mask, (self.side_px,) * 2) for mask in logits]), ratings


def embedded(rgb: np.ndarray, side_px: int) -> Embedded:
    """`rgb` has sides of `INPUT_PX`, and stands for a picture of `side_px`."""
    return Embedded(side_px, _graphs()[0](rgb[None]))


@cache
def _graphs() -> tuple[OpenVinoGraph, OpenVinoGraph]:
    weights = pretrained_weights(SAM, "clicks")
    # In bfloat16, a click's position would be rounded by several pixels.
    return (
        OpenVinoGraph(graph_path("encoder").read_bytes(), weights),
        OpenVinoGraph(graph_path("decoder").read_bytes(), weights, exact=True),
    )
