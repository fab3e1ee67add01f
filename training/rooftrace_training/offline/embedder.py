"""Makes a model's embedder, by which a region is chosen for imagery."""

from collections.abc import Sequence
from typing import cast

import cv2
import numpy as np
import torch
from torch import Tensor, nn

from rooftrace.inference.region_choice import SAMPLE_PX
from rooftrace.model.network import ENCODER_CHANNELS, normalised
from rooftrace.model.resnet import ResnetLevels
from rooftrace_training.data.tiles import PIXEL_SIZE_M, Tile

LEVELS = 2
EMBEDDING_SIZE = 24
TILES, SAMPLES_PER_TILE, EMBEDDINGS_PER_PLACE = 32, 8, 96


class EmbedderNetwork(nn.Module):
    """The mean and spread of each early feature, projected."""

    def __init__(self, resnet: nn.Module) -> None:
        super().__init__()
        self.levels = ResnetLevels([len(cast(nn.Sequential, resnet.layer1))]).eval()
        self.levels.load_state_dict({name: resnet.state_dict()[name] for name in self.levels.state_dict()})
        self.project = nn.Linear(2 * sum(ENCODER_CHANNELS[:LEVELS]), EMBEDDING_SIZE)

    def statistics(self, rgb: Tensor) -> Tensor:
        parts = []
        for level in self.levels(normalised(rgb)):
            mean = level.mean((2, 3), keepdim=True)
            parts += [mean[..., 0, 0], (level - mean).square().mean((2, 3)).sqrt()]
        return (torch.cat(parts, 1) + 0.03).log()

    def forward(self, rgb: Tensor) -> Tensor:
        embedding: Tensor = self.project(self.statistics(rgb))
        return embedding


@torch.no_grad()
def fit_embedder(resnet: nn.Module, places: Sequence[Sequence[Tile]]) -> tuple[EmbedderNetwork, np.ndarray]:
    """With embeddings of the places. It keeps the directions in which rasters differ more than their parts do."""
    embedder, rng = EmbedderNetwork(resnet), np.random.default_rng(0)
    by_place = []
    for tiles in places:
        chosen = rng.permutation(len(tiles))[:TILES]
        count = max(SAMPLES_PER_TILE, 4 * TILES // len(chosen))
        by_place.append([embedder.statistics(_samples(tiles[i], count, rng)).double() for i in chosen])
    by_tile = [statistics for tiles in by_place for statistics in tiles]
    everything = torch.cat(by_tile)
    within = torch.cat([statistics - statistics.mean(0) for statistics in by_tile]).T.cov()
    variances, directions = torch.linalg.eigh(within)
    whitening = directions / (variances + 0.02 * variances.mean() + 1e-9).sqrt()
    projection = whitening @ torch.linalg.eigh((everything @ whitening).T.cov())[1][:, -EMBEDDING_SIZE:]
    embedder.project.load_state_dict({"weight": projection.T, "bias": -everything.mean(0) @ projection})
    embeddings = [
        rng.permutation(embedder.project(torch.cat(tiles).float()).numpy())[:EMBEDDINGS_PER_PLACE] for tiles in by_place
    ]
    return embedder, np.concatenate(embeddings).astype(np.float16)


def _samples(tile: Tile, count: int, rng: np.random.Generator) -> Tensor:
    """Of many tries, those with the most imagery."""
    side = min(round(SAMPLE_PX * PIXEL_SIZE_M / tile.pixel_size_m), *tile.valid.shape)
    corners = rng.integers(0, np.subtract(tile.valid.shape, side - 1), (4 * count, 2))
    cuts = sorted((np.s_[y : y + side, x : x + side] for y, x in corners), key=lambda cut: -tile.valid[cut].sum())
    return torch.from_numpy(np.stack([cv2.resize(tile.rgb[cut], (SAMPLE_PX, SAMPLE_PX)) for cut in cuts[:count]]))
