"""What every network has in common: RGB in, an encoder of four levels, a decoder, and logits out."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

ENCODER_CHANNELS = (64, 64, 128, 256)
"""At strides 2, 4, 8 and 16."""
INPUT_MEAN, INPUT_SPREAD = 115, 58


class Logits(NamedTuple):
    """Each is (batch, channels, height / 2, width / 2). `sizes` has a channel for each detector, the others one."""

    sizes: Tensor
    edge: Tensor
    road: Tensor

    @property
    def building(self) -> Tensor:
        """The detectors fused by adding their odds. A roof between two sizes then is no less sure for it."""
        return self.sizes.float().clamp(-30, 30).exp().sum(1, keepdim=True).log()


def normalised(rgb: Tensor) -> Tensor:
    """From (batch, height, width, 3) values of 0 to 255 to what encoders that were pretrained on ImageNet take."""
    return ((rgb.float() - INPUT_MEAN) / INPUT_SPREAD).permute(0, 3, 1, 2)


class Network(nn.Module):
    """Takes RGB as (batch, height, width, 3), with sides that are multiples of 32."""

    def __init__(self, encoder: nn.Module, decoder: nn.Module) -> None:
        super().__init__()
        self.encoder = encoder
        self.decoder = decoder

    def forward(self, rgb: Tensor) -> Logits:
        logits: Logits = self.decoder(self.encoder(normalised(rgb)))
        return logits


class Probabilities(nn.Module):
    """The network as the runtimes run it: RGB in; building, edge and road out, as (batch, 3, height / 2, width / 2)."""

    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = network

    def forward(self, rgb: Tensor) -> Tensor:
        logits = self.network(rgb)
        return torch.cat([logits.building, logits.edge, logits.road], 1).sigmoid()
