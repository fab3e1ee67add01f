"""The small encoder."""

from collections.abc import Sequence
from itertools import pairwise

from torch import Tensor, nn
from torch.nn import functional

from .network import ENCODER_CHANNELS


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
    """The first levels of a ResNet, with so many `blocks` each. Its last is left out: most weights, for little gain.

    The weights have timm's names. It is spelt out so that teaching and GPUs need torch alone, without torchvision.
    """

    def __init__(self, blocks: Sequence[int] = (2, 2, 2)) -> None:
        super().__init__()
        self.conv1, self.bn1 = (
            nn.Conv2d(3, ENCODER_CHANNELS[0], 7, 2, 3, bias=False),
            nn.BatchNorm2d(ENCODER_CHANNELS[0]),
        )
        for number, (count, (inputs, outputs)) in enumerate(zip(blocks, pairwise(ENCODER_CHANNELS), strict=False), 1):
            layer = nn.Sequential(*(_Residual(outputs if index else inputs, outputs) for index in range(count)))
            self.add_module(f"layer{number}", layer)

    def forward(self, image: Tensor) -> list[Tensor]:
        convolution, norm, *layers = self.children()
        levels = [norm(convolution(image)).relu_()]
        current = functional.max_pool2d(levels[0], 3, 2, 1)
        for layer in layers:
            levels.append(current := layer(current))
        return levels
