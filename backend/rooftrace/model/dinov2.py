"""The large encoder: DINOv2-base with low-rank adapters. It is spelt out, under timm's names, to need torch alone."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from .network import ENCODER_CHANNELS
from .records import Pretrained
from .resnet import ResnetLevels

PRETRAINED = Pretrained(
    repository="timm/vit_base_patch14_reg4_dinov2.lvd142m",
    revision="3b06466a5548c52b8b98822e1390987695fcbf82",
    file="model.safetensors",
    sha256="c24ecfb4a1d8ca79193f6b9efcffc461872a09ddac43a0931357e4802931a006",
    size_bytes=346_344_168,
    prefix="encoder.transformer.",
)
WIDTH, HEADS, DEPTH, PATCH_PX, REGISTERS, POSITIONS = 768, 12, 12, 14, 4, 37
STRIDE_PX = 16
RANK, PLAIN_BLOCKS = 16, 2
TAPS = (5, 8, 11)
"""The blocks whose tokens are handed on."""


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
    def __init__(self, rank: int) -> None:
        super().__init__()
        self.norm1, self.norm2 = (nn.LayerNorm(WIDTH, 1e-6, device="meta") for _ in range(2))
        self.attn = nn.ModuleDict({"qkv": _Projection(WIDTH, 3 * WIDTH, rank), "proj": _Projection(WIDTH, WIDTH, rank)})
        self.mlp = nn.ModuleDict(
            {"fc1": _Projection(WIDTH, 4 * WIDTH, rank), "fc2": _Projection(4 * WIDTH, WIDTH, rank)}
        )
        self.ls1, self.ls2 = (nn.ParameterDict({"gamma": torch.empty(WIDTH, device="meta")}) for _ in range(2))

    def forward(self, tokens: Tensor) -> Tensor:
        batch = tokens.shape[0]
        heads = self.attn["qkv"](self.norm1(tokens)).reshape(batch, -1, 3, HEADS, WIDTH // HEADS)
        # Spelt out, since torch's fused attention takes three times as long on a CPU.
        query, key, value = heads.permute(2, 0, 3, 1, 4).contiguous().unbind()
        attended = ((query * (WIDTH // HEADS) ** -0.5) @ key.transpose(2, 3)).softmax(3) @ value
        tokens = tokens + self.ls1["gamma"] * self.attn["proj"](attended.transpose(1, 2).reshape(batch, -1, WIDTH))
        return tokens + self.ls2["gamma"] * self.mlp["fc2"](functional.gelu(self.mlp["fc1"](self.norm2(tokens))))


class Transformer(nn.Module):
    """From an image to its tokens, as (batch, len(TAPS) * WIDTH, height / 16, width / 16).

    Its pretrained weights have no values until they are assigned.
    """

    def __init__(self) -> None:
        super().__init__()
        with torch.device("meta"):
            self.patch_embed = nn.ModuleDict({"proj": nn.Conv2d(3, WIDTH, PATCH_PX, PATCH_PX)})
            self.cls_token = nn.Parameter(torch.empty(1, 1, WIDTH))
            self.reg_token = nn.Parameter(torch.empty(1, REGISTERS, WIDTH))
            self.pos_embed = nn.Parameter(torch.empty(1, POSITIONS**2, WIDTH))
            self.norm = nn.LayerNorm(WIDTH, 1e-6)
        self.blocks = nn.ModuleList(_Block(0 if index < PLAIN_BLOCKS else RANK) for index in range(DEPTH))

    def forward(self, image: Tensor) -> Tensor:
        patches = self.patch_embed["proj"](
            functional.interpolate(image, scale_factor=PATCH_PX / STRIDE_PX, mode="bilinear")
        )
        batch, _, rows, columns = patches.shape
        positions = self.pos_embed.reshape(1, POSITIONS, POSITIONS, WIDTH).permute(0, 3, 1, 2)
        patches = patches + functional.interpolate(positions, (rows, columns), mode="bicubic")
        prefix = torch.cat([self.cls_token, self.reg_token], 1).expand(batch, -1, -1)
        tokens, taps = torch.cat([prefix, patches.flatten(2).transpose(1, 2)], 1), []
        for index, block in enumerate(self.blocks):
            tokens = block(tokens)
            if index in TAPS:
                taps.append(self.norm(tokens[:, 1 + REGISTERS :]))
        return torch.cat(taps, 2).reshape(batch, rows, columns, -1).permute(0, 3, 1, 2)


class Dinov2Encoder(nn.Module):
    """The transformer says what things are, at stride 16. The first levels of a ResNet say where their outlines are."""

    def __init__(self) -> None:
        super().__init__()
        *_, middle, coarse = ENCODER_CHANNELS
        self.details = ResnetLevels(len(ENCODER_CHANNELS) - 1)
        self.transformer = Transformer()
        self.project = nn.Sequential(
            nn.Conv2d(len(TAPS) * WIDTH, coarse, 1, bias=False), nn.BatchNorm2d(coarse), nn.ReLU()
        )
        # A token also knows where in its patch a small roof lies.
        self.finer = nn.ConvTranspose2d(coarse, middle, 2, 2)
        for parameter in self.finer.parameters():
            nn.init.zeros_(parameter)

    def forward(self, image: Tensor) -> list[Tensor]:
        *fine, middle = self.details(image)
        coarse = self.project(self.transformer(image))
        return [*fine, middle + self.finer(coarse), coarse]


def is_pretrained(name: str) -> bool:
    """Whether a weight of this name comes from the download, and so is neither trained nor stored."""
    return "transformer." in name and ".adapter." not in name
