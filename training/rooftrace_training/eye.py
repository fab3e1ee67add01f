"""Makes a model's eye, which describes the look of imagery for `rooftrace.looks`."""

from collections.abc import Sequence

import cv2
import numpy as np
import torch
from torch import Tensor, nn

from rooftrace.looks import SAMPLE_PX
from rooftrace.network import ENCODER_CHANNELS, ResnetLevels, normalised

from .tiles import PIXEL_SIZE_M, Tile

LEVELS = 2
LOOK_SIZE = 24
TILES, SAMPLES_PER_TILE, LOOKS_PER_PLACE = 32, 8, 96


class EyeNetwork(nn.Module):
    """The mean and spread of each early feature, projected."""

    def __init__(self, encoder: nn.Module) -> None:
        super().__init__()
        self.levels = ResnetLevels(LEVELS).eval()
        self.levels.load_state_dict({name: encoder.state_dict()[name] for name in self.levels.state_dict()})
        self.project = nn.Linear(2 * sum(ENCODER_CHANNELS[:LEVELS]), LOOK_SIZE)

    def statistics(self, rgb: Tensor) -> Tensor:
        parts = []
        for level in self.levels(normalised(rgb)):
            mean = level.mean((2, 3), keepdim=True)
            parts += [mean[..., 0, 0], (level - mean).square().mean((2, 3)).sqrt()]
        return (torch.cat(parts, 1) + 0.03).log()

    def forward(self, rgb: Tensor) -> Tensor:
        look: Tensor = self.project(self.statistics(rgb))
        return look


@torch.no_grad()
def fit_eye(encoder: nn.Module, places: Sequence[Sequence[Tile]]) -> tuple[EyeNetwork, np.ndarray]:
    """The eye, and looks of the places. It keeps the directions in which rasters differ more than their parts do."""
    eye, random = EyeNetwork(encoder), np.random.default_rng(0)
    by_place = []
    for tiles in places:
        chosen = random.permutation(len(tiles))[:TILES]
        count = max(SAMPLES_PER_TILE, 4 * TILES // len(chosen))
        by_place.append([eye.statistics(_samples(tiles[i], count, random)).double() for i in chosen])
    by_tile = [statistics for tiles in by_place for statistics in tiles]
    everything = torch.cat(by_tile)
    within = torch.cat([statistics - statistics.mean(0) for statistics in by_tile]).T.cov()
    variances, directions = torch.linalg.eigh(within)
    whitening = directions / (variances + 0.02 * variances.mean() + 1e-9).sqrt()
    projection = whitening @ torch.linalg.eigh((everything @ whitening).T.cov())[1][:, -LOOK_SIZE:]
    eye.project.load_state_dict({"weight": projection.T, "bias": -everything.mean(0) @ projection})
    looks = [random.permutation(eye.project(torch.cat(tiles).float()).numpy())[:LOOKS_PER_PLACE] for tiles in by_place]
    return eye, np.concatenate(looks).astype(np.float16)


def _samples(tile: Tile, count: int, random: np.random.Generator) -> Tensor:
    """Of many tries, those with the most imagery."""
    side = min(round(SAMPLE_PX * PIXEL_SIZE_M / tile.pixel_size_m), *tile.valid.shape)
    corners = random.integers(0, np.subtract(tile.valid.shape, side - 1), (4 * count, 2))
    cuts = sorted((np.s_[y : y + side, x : x + side] for y, x in corners), key=lambda cut: -tile.valid[cut].sum())
    return torch.from_numpy(np.stack([cv2.resize(tile.rgb[cut], (SAMPLE_PX, SAMPLE_PX)) for cut in cuts[:count]]))
