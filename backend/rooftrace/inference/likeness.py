"""How alike two pictures of one place are, by the small encoder's features."""

from functools import cache
from itertools import product

import cv2
import numpy as np

from rooftrace.model.downloads import all_weights
from rooftrace.model.model_set import bundled_model

from .openvino_runtime import OpenVinoGraph

CROP_PX = 96
PLAY_PX = 8
"""Seen from another angle, a roof lies this much aside."""
_LEVELS = ("decoder.rises.2.skip.0.weight", "decoder.rises.1.skip.0.weight")
"""At strides 4 and 8. Deeper features say "roof" of rubble too."""


@cache
def _encoder() -> OpenVinoGraph:
    model = bundled_model("fast")
    return OpenVinoGraph(model.graph, all_weights(model, model.regions[0]), ending_before=_LEVELS)


def likeness(first: np.ndarray, second: np.ndarray, mask: np.ndarray) -> float:
    """The cosine of their features within the mask. What each picture has all over, such as its light, is left out."""
    mask, cosines = cv2.dilate(mask, np.ones((7, 7), np.uint8)).astype(np.float32), []
    for levels in zip(_encoder()(first[None]), _encoder()(second[None]), strict=True):
        one, other = (level[0] - level[0].mean(axis=(1, 2), keepdims=True) for level in levels)
        weights = cv2.resize(mask, one.shape[1:], interpolation=cv2.INTER_AREA)
        play, own = PLAY_PX * len(weights) // CROP_PX, (one * one * weights).sum()
        shifted = (np.roll(other, shift, (1, 2)) for shift in product(range(-play, play + 1), repeat=2))
        cosines.append(max((one * x * weights).sum() / np.sqrt(own * (x * x * weights).sum() + 1e-9) for x in shifted))
    return float(np.mean(cosines))
