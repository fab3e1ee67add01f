"""The networks that a recipe can train. Only the first two are small enough to become a model file."""

from pathlib import Path

import timm
import torch
from safetensors import SafetensorError, safe_open
from torch import Tensor, nn
from torch.nn import functional

from rooftrace.errors import RooftraceError, first_line
from rooftrace.network import ENCODER_CHANNELS, Decoder, Logits, Network, ResnetLevels, normalised

WEIGHTS = "weights.safetensors"
"""A finished run's result, in its folder."""


def resnet_levels(count: int, pretrained: bool) -> ResnetLevels:
    levels = ResnetLevels(count)
    start = timm.create_model("resnet18.a1_in1k", pretrained=pretrained).state_dict()
    levels.load_state_dict({name: start[name] for name in levels.state_dict()})
    return levels


class Dinov2Encoder(nn.Module):
    """DINOv2 says what things are, at stride 16. The first levels of a ResNet say where their outlines are."""

    FROZEN_BLOCKS = 4

    def __init__(self, pretrained: bool) -> None:
        super().__init__()
        self.details = resnet_levels(3, pretrained)
        self.transformer = timm.create_model(
            "vit_small_patch14_dinov2.lvd142m", pretrained=pretrained, dynamic_img_size=True, img_size=224
        ).requires_grad_(False)
        self.transformer.get_submodule("blocks")[self.FROZEN_BLOCKS :].requires_grad_(True)  # type: ignore[index]
        self.project = nn.Sequential(
            nn.Conv2d(2 * 384, ENCODER_CHANNELS[3], 1), nn.BatchNorm2d(ENCODER_CHANNELS[3]), nn.ReLU()
        )

    def forward(self, image: Tensor) -> list[Tensor]:
        patches_of_16_px = functional.interpolate(image, scale_factor=14 / 16, mode="bilinear")
        tokens = self.transformer.forward_intermediates(
            patches_of_16_px, indices=[7, 11], norm=True, intermediates_only=True
        )  # type: ignore[operator]
        return [*self.details(image), self.project(torch.cat(tokens, 1))]


class PeersUnet(nn.Module):
    """What other tools use: a U-Net on ResNet-34 that gives one mask, and no edges or roads."""

    def __init__(self, pretrained: bool) -> None:
        import segmentation_models_pytorch as smp

        super().__init__()
        self.unet = smp.Unet("tu-resnet34.a1_in1k", encoder_weights="imagenet" if pretrained else None)

    def forward(self, rgb: Tensor) -> Logits:
        mask = functional.avg_pool2d(self.unet(normalised(rgb)).float(), 2)
        nothing = torch.full_like(mask, -20)
        return Logits(mask, nothing, nothing)


def build(name: str, pretrained: bool) -> nn.Module:
    if name == "unet":
        return PeersUnet(pretrained)
    if name == "dinov2":
        return Network(Dinov2Encoder(pretrained), Decoder())
    return Network(resnet_levels(len(ENCODER_CHANNELS), pretrained), Decoder(name == "size-specific"))


def load_run(run: Path) -> nn.Module:
    """The network that a finished run trained, in evaluation mode."""
    try:
        with safe_open(run / WEIGHTS, "pt") as stored:
            network = build(stored.metadata()["network"], pretrained=False)
            network.load_state_dict({name: stored.get_tensor(name) for name in stored.keys()})  # noqa: SIM118
    except (OSError, SafetensorError) as error:
        raise RooftraceError(f"{run} is not a finished run ({first_line(error)}). Train its recipe first.") from None
    return network.eval()
