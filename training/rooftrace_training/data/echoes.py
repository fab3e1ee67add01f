"""Data echoing (Choi et al. 2019): a GPU learns faster than the processor cuts crops, so it uses each several times."""

from collections import defaultdict, deque
from collections.abc import Iterable, Iterator

import torch
from torch import Tensor

from rooftrace.imagery.raster import NO_DATA_GREY

from .crops import Batch

BATCHES_KEPT = 24
"""Of each size of crop."""


def echoed(batches: Iterable[Batch], echoes: int, device: torch.device) -> Iterator[Batch]:
    """Each batch, and after it `echoes` - 1 that are drawn from the latest ones, turned and recoloured."""
    latest: dict[torch.Size, deque[Batch]] = defaultdict(lambda: deque(maxlen=BATCHES_KEPT))
    for batch in batches:
        yield (batch := Batch(*(part.to(device, non_blocking=True) for part in batch)))
        if echoes > 1:
            latest[batch.rgb.shape].append(batch)
        for echo in range(1, echoes):
            yield _drawn_from(list(latest.values())[echo % len(latest)])


def _drawn_from(batches: deque[Batch]) -> Batch:
    count = len(batches[0].rgb)
    shares = []
    for rows in torch.randperm(count).to(batches[0].rgb.device, non_blocking=True).chunk(4):
        source, turn = batches[int(torch.randint(len(batches), ()))], int(torch.randint(8, ()))
        shares.append([(part[rows].flip(1) if turn >= 4 else part[rows]).rot90(turn, (1, 2)) for part in source])
    rgb, targets, known = map(torch.cat, zip(*shares, strict=True))
    return Batch(_recoloured(rgb), targets, known)


def _recoloured(rgb: Tensor) -> Tensor:
    def factor(spread: float, bands: int = 1) -> Tensor:
        return (spread * torch.randn(len(rgb), 1, 1, bands, device=rgb.device)).exp()

    colour = rgb / 255
    colour = colour.lerp(colour.mean(3, keepdim=True), 1 - factor(0.2)).clamp(0, 1) ** factor(0.12)
    changed = (colour * (255 * factor(0.08) * factor(0.03, 3))).round().clamp(0, 255).byte()
    return torch.where((rgb == NO_DATA_GREY).all(3, keepdim=True), rgb, changed)
