"""The network: one shared encoder, and a decoder with a detector for each size of building.

This module needs torch, and no geospatial library.
"""

from itertools import pairwise
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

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


class _Residual(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        stride = outputs // inputs
        self.conv1, self.bn1 = nn.Conv2d(inputs, outputs, 3, stride, 1, bias=False), nn.BatchNorm2d(outputs)
        self.conv2, self.bn2 = nn.Conv2d(outputs, outputs, 3, 1, 1, bias=False), nn.BatchNorm2d(outputs)
        shortcut = (nn.Conv2d(inputs, outputs, 1, stride, bias=False), nn.BatchNorm2d(outputs)) if stride > 1 else ()
        self.downsample = nn.Sequential(*shortcut)

    def forward(self, level: Tensor) -> Tensor:
        change: Tensor = self.bn2(self.conv2(self.bn1(self.conv1(level)).relu_()))
        return change.add_(self.downsample(level)).relu_()


class ResnetLevels(nn.Module):
    """The first levels of a ResNet-18. Its last is left out: three quarters of the weights for little gain.

    The weights have timm's names. It is spelt out so that teaching and GPUs need torch alone, without torchvision.
    """

    def __init__(self, count: int) -> None:
        super().__init__()
        self.conv1, self.bn1 = (
            nn.Conv2d(3, ENCODER_CHANNELS[0], 7, 2, 3, bias=False),
            nn.BatchNorm2d(ENCODER_CHANNELS[0]),
        )
        for number, (inputs, outputs) in enumerate(pairwise(ENCODER_CHANNELS[:count]), 1):
            self.add_module(f"layer{number}", nn.Sequential(_Residual(inputs, outputs), _Residual(outputs, outputs)))

    def forward(self, image: Tensor) -> list[Tensor]:
        convolution, norm, *layers = self.children()
        levels = [norm(convolution(image)).relu_()]
        current = functional.max_pool2d(levels[0], 3, 2, 1)
        for layer in layers:
            levels.append(current := layer(current))
        return levels


def _layer(inputs: int, outputs: int, stride: int = 1, dilation: int = 1) -> nn.Sequential:
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, 3, stride, dilation, dilation, bias=False),
        nn.BatchNorm2d(outputs),
        nn.ReLU(inplace=True),
    )


def _enlarged(logits: Tensor, factor: int) -> Tensor:
    return functional.interpolate(logits, scale_factor=factor, mode="bilinear")


class Rise(nn.Module):
    """Doubles the resolution and takes in the encoder's level at that resolution."""

    def __init__(self, level: int, inputs: int, outputs: int) -> None:
        super().__init__()
        self.skip = nn.Sequential(nn.Conv2d(level, inputs, 1, bias=False), nn.BatchNorm2d(inputs))
        self.mix = _layer(inputs, outputs)

    def forward(self, coarse: Tensor, level: Tensor) -> Tensor:
        mixed: Tensor = self.mix(self.skip(level) + functional.interpolate(coarse, scale_factor=2))
        return mixed


class Branch(nn.Module):
    """Layers of one output's own, on the decoder level whose scale suits what it looks for."""

    def __init__(self, stride: int, inputs: int, width: int, dilations: tuple[int, ...]) -> None:
        super().__init__()
        self.stride = stride
        layers = [_layer(width if i else inputs, width, dilation=dilation) for i, dilation in enumerate(dilations)]
        self.layers = nn.Sequential(*layers, nn.Conv2d(width, 1, 1))

    def forward(self, levels: dict[int, Tensor]) -> Tensor:
        return _enlarged(self.layers(levels[self.stride]).float(), self.stride // 2)


class Decoder(nn.Module):
    """All that a region owns. With `size_specific` off there is one detector, for comparison."""

    def __init__(self, size_specific: bool = True) -> None:
        super().__init__()
        self.shrink = _layer(ENCODER_CHANNELS[3], 128, stride=2)
        self.context = nn.ModuleList(_layer(128, 128, dilation=dilation) for dilation in (1, 2, 2))
        widths = (128, 96, 64, 32, 16)
        self.rises = nn.ModuleList(map(Rise, ENCODER_CHANNELS[::-1], widths, widths[1:]))
        small, medium, large = Branch(4, 32, 16, (1,)), Branch(8, 64, 32, (1, 2)), Branch(16, 96, 64, (2, 3))
        self.detectors = nn.ModuleList([small, medium, large] if size_specific else [medium])
        self.road = Branch(8, 64, 32, (2,))
        # A detector decides at its own scale whether there is a roof; this places the walls, and finds the edges.
        self.walls = nn.Conv2d(widths[-1], len(self.detectors) + 1, 1)
        assert self.walls.bias is not None
        nn.init.constant_(self.walls.bias, -2.0)

    def forward(self, features: list[Tensor]) -> Logits:
        current = self.shrink(features[-1])
        for layer in self.context:
            current = current + layer(current)
        levels = {}
        for stride, rise, level in zip((16, 8, 4, 2), self.rises, features[::-1], strict=True):
            current = levels[stride] = rise(current, level)
        walls = self.walls(current).float()
        sizes = torch.cat([detector(levels) for detector in self.detectors], 1)
        return Logits(sizes + walls[:, :-1], walls[:, -1:], self.road(levels))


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


def detector(size_specific: bool = True) -> Network:
    return Network(ResnetLevels(len(ENCODER_CHANNELS)), Decoder(size_specific))
