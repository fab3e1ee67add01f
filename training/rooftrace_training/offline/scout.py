"""Trains the scout, and writes its graph: python -m rooftrace_training.offline.scout RECIPE"""

import sys
from itertools import islice, pairwise
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn import functional

from rooftrace.inference.scout import SHRINK, graph_path
from rooftrace.inference.tiling import CELL_PX
from rooftrace.model.channels import BUILDING
from rooftrace.model.network import normalised
from rooftrace_training.data.crops import Batch, Crops
from rooftrace_training.data.echoes import echoed
from rooftrace_training.data.tiles import load_tiles
from rooftrace_training.loop import descend

from .export import graph_of
from .recipe import read_recipe


class Scout(nn.Module):
    """From shrunk RGB to the log-odds, for each cell, of a roof in it or next to it."""

    def __init__(self) -> None:
        super().__init__()
        layers = [
            (nn.Conv2d(inputs, outputs, 3, stride, 1, bias=False), nn.BatchNorm2d(outputs), nn.ReLU(inplace=True))
            for (inputs, outputs), stride in zip(pairwise((3, 16, 32, 32, 48, 48, 48)), (2, 2, 1, 2, 1, 1), strict=True)
        ]
        self.layers = nn.Sequential(*(each for layer in layers for each in layer), nn.Conv2d(48, 1, 1))

    def forward(self, rgb: Tensor) -> Tensor:
        return functional.max_pool2d(self.layers(normalised(rgb)), 3, 1, 1)


def _shrunk(batch: Batch) -> Batch:
    """With one target for each cell."""
    rgb = functional.avg_pool2d(batch.rgb.permute(0, 3, 1, 2).float(), SHRINK).round().byte().permute(0, 2, 3, 1)
    roofs, known = (plane[..., BUILDING].float() for plane in (batch.targets, batch.known))
    cells = functional.max_pool2d(roofs, CELL_PX // 2) > 127, functional.avg_pool2d(known, CELL_PX // 2) > 127
    return Batch(rgb, *(plane[..., None] for plane in cells))


def _loss(logits: Tensor, batch: Batch) -> Tensor:
    """A lone hut counts for more than its share of a town. The ground beside a roof does not count."""
    roofs, known = (plane.permute(0, 3, 1, 2).float() for plane in (batch.targets, batch.known))
    lone = roofs / functional.avg_pool2d(roofs, 7, 1, 3).clamp(min=0.02) ** 0.7
    empty = known * (1 - functional.max_pool2d(roofs, 5, 1, 2))
    return functional.binary_cross_entropy_with_logits(logits, roofs, lone + empty)


def main(recipe_path: str) -> None:
    recipe = read_recipe(Path(recipe_path))
    torch.manual_seed(recipe.seed)
    crops = Crops(
        list(map(load_tiles, recipe.train)), [place.weight for place in recipe.train], recipe.crops_px,
        recipe.batch_px, recipe.augmentation, recipe.seed, bare_ground=recipe.bare_ground,
    )  # fmt: skip
    scout = Scout().to(memory_format=torch.channels_last)
    batches = echoed((_shrunk(crops[step]) for step in range(recipe.steps)), recipe.echoes, torch.device("cpu"))
    losses = (_loss(scout(batch.rgb), batch) for batch in islice(batches, recipe.steps))
    optimiser = torch.optim.AdamW(scout.parameters(), recipe.learning_rate, weight_decay=0.02, fused=True)
    for step, loss in enumerate(descend(optimiser, losses, recipe.steps, 100), 1):
        if step % 500 == 0 or step == recipe.steps:
            print(f"Step {step}: loss {loss:.3f}", flush=True)
            graph_path().write_bytes(graph_of(scout, with_weights=True))
            scout.train()


if __name__ == "__main__":
    main(*sys.argv[1:])
