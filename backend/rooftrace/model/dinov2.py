"""The large encoder: DINOv2 with low-rank adapters. It is spelt out, under timm's names, to need torch alone."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

from .network import ENCODER_CHANNELS
from .records import Pretrained
from .resnet import ResnetLevels

HEAD_WIDTH, PATCH_PX, REGISTERS, POSITIONS = 64, 14, 4, 37
PLAIN_BLOCKS = 2


@dataclass(frozen=True)
class Dinov2:
    """The tokens of the blocks in `taps` are handed on. There are `tokens_in_64_px` along each side of the picture."""

    pretrained: Pretrained
    width: int
    taps: tuple[int, ...]
    rank: int
    tokens_in_64_px: int


BASE = Pretrained(
    repository="timm/vit_base_patch14_reg4_dinov2.lvd142m",
    revision="3b06466a5548c52b8b98822e1390987695fcbf82",
    file="model.safetensors",
    sha256="c24ecfb4a1d8ca79193f6b9efcffc461872a09ddac43a0931357e4802931a006",
    size_bytes=346_344_168,
    prefix="encoder.transformer.",
)
LARGE = Pretrained(
    repository="timm/vit_large_patch14_reg4_dinov2.lvd142m",
    revision="f3c408e77602bb412aa65fb03dfa0d5f95cb3832",
    file="model.safetensors",
    sha256="c893d72294d4c327e631ff92f428dbc14c4f93cb5581b6c5f9d89bb5d17def27",
    size_bytes=1_217_515_128,
    prefix="encoder.transformer.",
)


class _Projection(nn.Linear):
    """A frozen linear layer. With a `rank`, it learns a change of that rank (LoRA, Hu et al. 2021)."""

    def __init__(self, inputs: int, outputs: int, rank: int) -> None:
        super().__init__(inputs, outputs, device="meta")
        self.adapter = nn.ParameterList(
            [torch.randn(rank, inputs) / inputs**0.5, torch.zeros(outputs, rank)] if rank else []
        )

    def forward(self, tokens: Tensor) -> Tensor:
        if not self.adapter:
            return super().forward(tokens)
        down, up = self.adapter
        if torch.onnx.is_in_onnx_export():  # The runtime then folds the change into the weight, once.
            return functional.linear(tokens, self.weight + up @ down, self.bias)
        # Kept apart, so that no gradient of the whole weight is computed.
        rows = tokens.flatten(0, 1)
        return torch.addmm(super().forward(rows), functional.linear(rows, down), up.T).view(*tokens.shape[:2], -1)


class _Block(nn.Module):
    def __init__(self, width: int, rank: int) -> None:
        super().__init__()
        self.norm1, self.norm2 = (nn.LayerNorm(width, 1e-6, device="meta") for _ in range(2))
        self.attn = nn.ModuleDict({"qkv": _Projection(width, 3 * width, rank), "proj": _Projection(width, width, rank)})
        self.mlp = nn.ModuleDict(
            {"fc1": _Projection(width, 4 * width, rank), "fc2": _Projection(4 * width, width, rank)}
        )
        self.ls1, self.ls2 = (nn.ParameterDict({"gamma": torch.empty(width, device="meta")}) for _ in range(2))

    def forward(self, tokens: Tensor) -> Tensor:
        batch, (width,) = tokens.shape[0], self.norm1.normalized_shape
        heads = self.attn["qkv"](self.norm1(tokens)).reshape(batch, -1, 3, width // HEAD_WIDTH, HEAD_WIDTH)
        attended = _attention(heads.permute(2, 0, 3, 1, 4))
        tokens = tokens + self.ls1["gamma"] * self.attn["proj"](attended.transpose(1, 2).reshape(batch, -1, width))
        return tokens + self.ls2["gamma"] * self.mlp["fc2"](functional.gelu(self.mlp["fc1"](self.norm2(tokens))))


def _attention(heads: Tensor) -> Tensor:
    if heads.is_cuda:
        query, key, value = heads.unbind()
        return functional.scaled_dot_product_attention(query, key, value)
    # Spelt out, since torch's fused attention takes three times as long on a CPU.
    query, key, value = heads.contiguous().unbind()
    return ((query * HEAD_WIDTH**-0.5) @ key.transpose(2, 3)).softmax(3) @ value


class Transformer(nn.Module):
    """From an image to its tokens, as (batch, channels, rows, columns).

    Its pretrained weights have no values until they are assigned.
    """

    def __init__(self, kind: Dinov2) -> None:
        super().__init__()
        self._kind = kind
        with torch.device("meta"):
            self.patch_embed = nn.ModuleDict({"proj": nn.Conv2d(3, kind.width, PATCH_PX, PATCH_PX)})
            self.cls_token = nn.Parameter(torch.empty(1, 1, kind.width))
            self.reg_token = nn.Parameter(torch.empty(1, REGISTERS, kind.width))
            self.pos_embed = nn.Parameter(torch.empty(1, POSITIONS**2, kind.width))
            self.norm = nn.LayerNorm(kind.width, 1e-6)
        self.blocks = nn.ModuleList(
            _Block(kind.width, 0 if index < PLAIN_BLOCKS else kind.rank) for index in range(kind.taps[-1] + 1)
        )

    def forward(self, image: Tensor) -> Tensor:
        batch = image.shape[0]
        rows, columns = ((side * self._kind.tokens_in_64_px + 63) // 64 for side in image.shape[2:])
        patches = self.patch_embed["proj"](_resized(image, (rows * PATCH_PX, columns * PATCH_PX)))
        positions = self.pos_embed.reshape(1, POSITIONS, POSITIONS, -1).permute(0, 3, 1, 2)
        patches = patches + functional.interpolate(positions, (rows, columns), mode="bicubic")
        prefix = torch.cat([self.cls_token, self.reg_token], 1).expand(batch, -1, -1)
        tokens, taps = torch.cat([prefix, patches.flatten(2).transpose(1, 2)], 1), []
        for index, block in enumerate(self.blocks):
            tokens = block(tokens)
            if index in self._kind.taps:
                taps.append(self.norm(tokens[:, 1 + REGISTERS :]))
        return torch.cat(taps, 2).reshape(batch, rows, columns, -1).permute(0, 3, 1, 2)


class Dinov2Encoder(nn.Module):
    """The transformer says what things are. The first levels of a ResNet say where their outlines are."""

    def __init__(self, kind: Dinov2) -> None:
        super().__init__()
        *_, middle, coarse = ENCODER_CHANNELS
        self.details = ResnetLevels((2, 2))
        self.transformer = Transformer(kind)
        self.project = nn.Sequential(
            nn.Conv2d(len(kind.taps) * kind.width, coarse, 1, bias=False), nn.BatchNorm2d(coarse), nn.ReLU()
        )
        # A token also knows where in its patch a small roof lies.
        self.finer = nn.ConvTranspose2d(coarse, middle, 2, 2)
        for parameter in self.finer.parameters():
            nn.init.zeros_(parameter)

    def forward(self, image: Tensor) -> list[Tensor]:
        *fine, middle = self.details(image)
        coarse, (height, width) = self.project(self.transformer(image)), middle.shape[2:]
        middle = middle + _resized(self.finer(coarse), (height, width))
        return [*fine, middle, _resized(coarse, (height // 2, width // 2))]


def _resized(level: Tensor, size: tuple[int, int]) -> Tensor:
    return functional.interpolate(level, size, mode="bilinear")


def is_pretrained(name: str) -> bool:
    """Whether a weight of this name comes from the download, and so is neither trained nor stored."""
    return "transformer." in name and ".adapter." not in name
