"""The training loop, for offline training, teaching and autoencoders alike."""

import math
from collections.abc import Iterable, Iterator

import torch
from torch import Tensor, nn

from rooftrace.inference.torch_runtime import fast_precision

from .data.crops import Batch
from .losses import detector_loss

MAX_GRADIENT_NORM = 2.0


def descend(
    optimiser: torch.optim.Optimizer, losses: Iterable[Tensor], steps: int, warm_up_steps: float, done: int = 0
) -> Iterator[float]:
    """Take a step for each loss, and give the loss. `losses` must compute each only when it is asked for.

    Each group's rate warms up to the one that it was made with, and falls along a cosine to 0 at `steps`.
    """
    parameters = [parameter for group in optimiser.param_groups for parameter in group["params"]]
    for step, loss in enumerate(losses, done):
        share = min(1.0, (step + 1) / warm_up_steps) * (1 + math.cos(math.pi * step / steps)) / 2
        for group in optimiser.param_groups:
            group["lr"] = group.setdefault("peak_lr", group["lr"]) * share
        optimiser.zero_grad()
        loss.backward()  # type: ignore[no-untyped-call]
        nn.utils.clip_grad_norm_(parameters, MAX_GRADIENT_NORM)
        optimiser.step()
        yield loss.item()


def batch_loss(network: nn.Module, batch: Batch) -> Tensor:
    device = next(network.parameters()).device
    rgb, targets, known = (part.to(device) for part in batch)
    with fast_precision(device):
        logits = network(rgb)
    return detector_loss(logits, targets, known)
