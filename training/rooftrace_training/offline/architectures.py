"""The networks that a recipe can train, and where their first weights come from."""

__lazy_modules__ = ["segmentation_models_pytorch", "timm"]

from functools import partial
from pathlib import Path

import segmentation_models_pytorch as smp
import timm
import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor, nn
from torch.nn import functional

from rooftrace.errors import RooftraceError, first_line
from rooftrace.files import replacing
from rooftrace.inference.tiling import Segmenter, in_parts
from rooftrace.inference.torch_runtime import TorchRuntime
from rooftrace.model.architectures import ARCHITECTURES, learnt_state, restored, take_pretrained, with_state
from rooftrace.model.downloads import fetch, pretrained_weights
from rooftrace.model.file import load_models
from rooftrace.model.network import Logits, normalised
from rooftrace.model.records import Inputs
from rooftrace.options import no_progress

from .recipe import architecture_named

WEIGHTS = "weights.safetensors"
"""A finished run's result, in its folder."""


class PeersUnet(nn.Module):
    """What other tools use: a U-Net on ResNet-34 that gives one mask, and no edges or roads."""

    def __init__(self, pretrained: bool) -> None:
        super().__init__()
        self.unet = smp.Unet("tu-resnet34.a1_in1k", encoder_weights="imagenet" if pretrained else None)

    def forward(self, rgb: Tensor) -> Logits:
        mask = functional.avg_pool2d(self.unet(normalised(rgb)).float(), 2)
        nothing = torch.full_like(mask, -20)
        return Logits(mask, nothing, nothing)


def build(name: str, pretrained: bool) -> nn.Module:
    """`name` is an architecture's, or else it is the peers' U-Net.

    `pretrained` is of the ResNet. A transformer's own weights are never trained, and so always downloaded.
    """
    if name not in ARCHITECTURES:
        return PeersUnet(pretrained)
    architecture = ARCHITECTURES[name]
    network = architecture.build()
    if pretrained:
        resnet = network.encoder.get_submodule(architecture.resnet)
        resnet.load_state_dict(timm.create_model(architecture.imagenet, pretrained=True).state_dict(), strict=False)
    if architecture.pretrained:
        fetch(architecture.pretrained, no_progress)
        take_pretrained(network, pretrained_weights(architecture.pretrained))
    return network


def save_run(network: nn.Module, name: str, run: Path) -> None:
    with replacing(run / WEIGHTS) as draft:
        save_file({key: tensor.contiguous() for key, tensor in learnt_state(network).items()}, draft, {"network": name})


def load_trained(path: Path) -> tuple[str, nn.Module]:
    """The network of a finished run or of a model file, in evaluation mode, and the name of its architecture."""
    if path.is_file():
        model = load_models(path)[0]
        return model.architecture, restored(model, model.regions[0])
    try:
        with safe_open(path / WEIGHTS, "pt") as stored:
            name = architecture_named(stored.metadata()["network"])
            state = {key: stored.get_tensor(key) for key in stored.keys()}  # noqa: SIM118
    except (OSError, SafetensorError) as error:
        raise RooftraceError(f"{path} is not a finished run ({first_line(error)}). Train its recipe first.") from None
    return name, with_state(build(name, pretrained=False), state).eval()


def carry_over(path: Path, name: str, network: nn.Module) -> None:
    """Start from a trained network of the same kind. The large one can also take its small parts from the small one."""
    earlier_name, earlier = load_trained(path)
    if earlier_name == name:
        with_state(network, learnt_state(earlier))
    elif (earlier_name, name) == ("resnet18", "dinov2-base"):
        for part, source in (("encoder.details", "encoder"), ("decoder", "decoder")):
            network.get_submodule(part).load_state_dict(earlier.get_submodule(source).state_dict(), strict=False)
    else:
        raise RooftraceError(f"{path} did not train a '{name}' network. Mend 'network' or 'start_from'.")


def segmenter_of(name: str, network: nn.Module, device: torch.device) -> Segmenter:
    """As detection would run it."""
    inputs = ARCHITECTURES[name].inputs if name in ARCHITECTURES else Inputs()
    return partial(in_parts, TorchRuntime(network.eval(), device), inputs.view_px)
