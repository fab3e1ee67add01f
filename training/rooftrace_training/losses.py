"""How far the network's answer is from a batch's targets."""

import torch
from torch import Tensor
from torch.nn import functional

from rooftrace.model.channels import BUILDING, EDGE, ROAD
from rooftrace.model.network import Logits
from rooftrace.model.sizes import SIZE_LIMITS_M2
from rooftrace_training.data.tiles import AREA, AREA_STEPS_PER_DOUBLING

WALL_EMPHASIS = 1.5
"""Pixels at a wall decide whether neighbours come apart, so they count this much more."""
HOUSE_M2, MAX_SMALL_EMPHASIS = 110, 6
ROAD_WEIGHT, SIZE_WEIGHT = 0.3, 0.15


def detector_loss(logits: Logits, targets: Tensor, known: Tensor) -> Tensor:
    """`targets` and `known` are as in a `Batch`."""
    wanted, weight = (planes.permute(3, 0, 1, 2).contiguous().float() / 255 for planes in (targets, known))
    log2_area = wanted[AREA] * 255 / AREA_STEPS_PER_DOUBLING
    small = _small_emphasis(wanted[BUILDING], log2_area)
    loss = (
        _mask_loss(logits.building[:, 0], wanted[BUILDING], weight[BUILDING] * small, 1 + WALL_EMPHASIS * wanted[EDGE])
        + _mask_loss(logits.edge[:, 0], wanted[EDGE], weight[EDGE] * small, 2.0)
        + ROAD_WEIGHT * _mask_loss(logits.road[:, 0], wanted[ROAD], weight[ROAD], 1.0)
    )
    if logits.sizes.shape[1] > 1:
        loss = loss + SIZE_WEIGHT * _size_loss(logits.sizes, log2_area, weight[AREA])
    return loss


def _small_emphasis(roof: Tensor, log2_area: Tensor) -> Tensor:
    """A shed is as much a building as a hall, so its few pixels and their rim count more."""
    labelled_roof = (roof > 0.5) & (log2_area > 1)
    emphasis = (labelled_roof * (HOUSE_M2 / 2**log2_area) ** 0.75).clamp(1, MAX_SMALL_EMPHASIS)
    return functional.max_pool2d(emphasis, 3, 1, 1)


def _mask_loss(logits: Tensor, wanted: Tensor, weight: Tensor, emphasis: Tensor | float) -> Tensor:
    """Cross-entropy plus Dice. Dice has squares below, so that a soft target is its own best answer."""
    entropy = functional.binary_cross_entropy_with_logits(logits, wanted, weight * emphasis, reduction="sum")
    found = logits.sigmoid()
    dice = (weight * (found - wanted) ** 2).sum() / ((weight * (found**2 + wanted**2)).sum() + 100)
    return entropy / (weight.sum() + 1) + dice


def _size_loss(sizes: Tensor, log2_area: Tensor, weight: Tensor) -> Tensor:
    """Each roof belongs to the detector of its size. Near a limit, it belongs to both."""
    over_small, over_medium = (torch.sigmoid(3 * (log2_area - torch.tensor(limit).log2())) for limit in SIZE_LIMITS_M2)
    shares = torch.stack([1 - over_small, over_small - over_medium, over_medium], 1)
    return -(weight * (shares * sizes.contiguous().log_softmax(1)).sum(1)).sum() / (weight.sum() + 100)
