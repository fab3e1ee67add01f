"""The networks that a model file can name, and their weights between a model and torch."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import torch
from torch import Tensor, nn

from rooftrace.errors import RooftraceError

from .decoder import Decoder
from .dinov2 import BASE, LARGE, Dinov2, Dinov2Encoder, is_pretrained
from .downloads import all_weights
from .network import Network
from .records import Inputs, Model, Pretrained, Region, Weights
from .resnet import ResnetLevels


@dataclass(frozen=True)
class Architecture:
    """`adaptable` are the encoder's layers that teaching may move, and `resnet` is where in it the ResNet lies.

    Training starts that ResNet from the model `imagenet` of timm.
    """

    encoder: Callable[[], nn.Module]
    adaptable: tuple[str, ...]
    resnet: str = ""
    imagenet: str = "resnet18.a1_in1k"
    size_specific: bool = True
    inputs: Inputs = Inputs()
    pretrained: Pretrained | None = None

    def build(self) -> Network:
        return Network(self.encoder(), Decoder(self.size_specific))


def _on_dinov2(kind: Dinov2, view_px: int = 320) -> Architecture:
    return Architecture(
        partial(Dinov2Encoder, kind), ("transformer", "project"), "details", inputs=Inputs(view_px=view_px),
        pretrained=kind.pretrained,
    )  # fmt: skip


_SIZE_SPECIFIC = {
    "resnet18": Architecture(ResnetLevels, ("layer2", "layer3")),
    "resnet-deep": Architecture(partial(ResnetLevels, (1, 1, 4)), ("layer2", "layer3"), imagenet="resnet34.a1_in1k"),
    "dinov2-base": _on_dinov2(Dinov2(BASE, 768, (5, 8, 11), rank=16, tokens_in_64_px=4)),
    "dinov2-fine": _on_dinov2(Dinov2(BASE, 768, (5, 8, 11), rank=32, tokens_in_64_px=5)),
    "dinov2-large": _on_dinov2(Dinov2(LARGE, 1024, (7, 11, 17, 23), rank=16, tokens_in_64_px=6), view_px=400),
}
ARCHITECTURES = _SIZE_SPECIFIC | {
    f"{name}-single": replace(each, size_specific=False) for name, each in _SIZE_SPECIFIC.items()
}


def architecture_of(model: Model) -> Architecture:
    if model.architecture not in ARCHITECTURES:
        raise RooftraceError(f"This Rooftrace cannot build a network of the kind {model.architecture!r}. Upgrade it.")
    return ARCHITECTURES[model.architecture]


def restored(model: Model, region: Region, device: torch.device | str = "cpu") -> Network:
    """One region's network, in evaluation mode."""
    network = loaded(architecture_of(model).build(), all_weights(model, region))
    return network.to(device, memory_format=torch.channels_last).eval()  # type: ignore[call-overload]


def loaded[Module: nn.Module](module: Module, weights: Weights) -> Module:
    """`weights` must hold all that is learnt, and the pretrained weights too unless the module has them."""
    take_pretrained(module, weights)
    learnt = {name: torch.tensor(values) for name, values in weights.items() if not is_pretrained(name)}
    return with_state(module, learnt)


def take_pretrained(module: nn.Module, weights: Weights) -> None:
    pretrained = {name: torch.from_numpy(values) for name, values in weights.items() if is_pretrained(name)}
    module.load_state_dict(pretrained, strict=False, assign=True)
    for name in pretrained:
        module.get_parameter(name).requires_grad_(False)


def with_state[Module: nn.Module](module: Module, learnt: dict[str, Tensor]) -> Module:
    """The reverse of `learnt_state`."""
    missing, unexpected = module.load_state_dict(learnt, strict=False)
    if misfits := [name for name in missing + unexpected if not is_pretrained(name)]:
        raise RooftraceError(f"The weights are not those of this network: see {misfits[0]}. Check where they are from.")
    return module


def learnt_state(module: nn.Module) -> dict[str, Tensor]:
    return {name: tensor for name, tensor in module.state_dict().items() if not is_pretrained(name)}


def stored_weights(module: nn.Module) -> Weights:
    """Half precision halves the file. The small tensors stay exact: a variance can be too large for it."""
    return {
        name: (tensor.half() if tensor.ndim > 1 else tensor).cpu().numpy().copy()
        for name, tensor in learnt_state(module).items()
        if tensor.is_floating_point()
    }
