"""The decoder, with a detector for each size of building and the road branch. Model files fix its names."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from .network import ENCODER_CHANNELS, Logits


def _layer(inputs: int, outputs: int, stride: int = 1, dilation: int = 1) -> nn.Sequential:
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, 3, stride, dilation, dilation, bias=False),
        nn.BatchNorm2d(outputs),
        nn.ReLU(inplace=True),
    )


def _enlarged(logits: Tensor, factor: int) -> Tensor:
    return functional.interpolate(logits, scale_factor=factor, mode="bilinear")


class UpBlock(nn.Module):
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
        self.rises = nn.ModuleList(map(UpBlock, ENCODER_CHANNELS[::-1], widths[:-1], widths[1:], strict=True))
        small, medium, large = Branch(4, 32, 16, (1,)), Branch(8, 64, 32, (1, 2)), Branch(16, 96, 64, (2, 3))
        self.detectors = nn.ModuleList([small, medium, large] if size_specific else [medium])
        self.road = Branch(8, 64, 32, (2,))
        # A detector decides at its own scale whether there is a roof; this places the walls, and finds the edges.
        self.walls = nn.Conv2d(widths[-1], len(self.detectors) + 1, 1)
        nn.init.constant_(self.walls.get_parameter("bias"), -2.0)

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
