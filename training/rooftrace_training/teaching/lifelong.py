"""Encoder-based lifelong learning (Rannen, Aljundi, Blaschko and Tuytelaars, 2017). See docs/teaching.md."""

import copy
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from rooftrace.inference.torch_runtime import fast_precision
from rooftrace.model.architectures import loaded, restored
from rooftrace.model.dinov2 import is_pretrained
from rooftrace.model.network import Network, normalised
from rooftrace.model.records import Model
from rooftrace.options import TEACHING_STEPS
from rooftrace_training.autoencoder import Autoencoder
from rooftrace_training.data.crops import Batch, Crops
from rooftrace_training.loop import batch_loss, descend

TEMPERATURE = 2
WARM_UP_STEPS = 20


@dataclass(frozen=True)
class Plan:
    """The defaults are the full method. The benchmark leaves parts of it out."""

    steps: int = TEACHING_STEPS
    seed: int = 0
    decoder_rate: float = 3e-3
    encoder_rate: float = 3e-4
    encoder_layers: tuple[str, ...] | None = None
    """Those that the second phase moves. None leaves that to the architecture."""
    distillation_weight: float = 30.0
    code_weight: float = 3000.0
    guarded: bool = True
    """Whether the second phase must earn its place, and the result too. If not, that phase always runs."""


class OldRegions:
    """What the model's regions made of the imagery at hand before its encoder moved.

    A step consults one region, drawn at random, so that time and memory do not grow with their number.
    """

    def __init__(self, model: Model, device: torch.device, plan: Plan) -> None:
        self._model = model
        self._device = device
        self._plan = plan
        self._rng = np.random.default_rng(plan.seed)
        frozen = restored(model, model.regions[0], device).requires_grad_(False)
        self._encoder, self._decoder = frozen.encoder, frozen.decoder
        self._autoencoder = Autoencoder().to(device).requires_grad_(False)

    def penalty(self, encoder: nn.Module, rgb: Tensor) -> Tensor:
        """Distillation plus the code loss. Both are zero until the encoder moves."""
        # The general region serves all other imagery, so it gets half of the steps.
        count = len(self._model.regions)
        region = self._model.regions[self._rng.integers(1, count) if count > 1 and self._rng.random() < 0.5 else 0]
        decoder, autoencoder = loaded(self._decoder, region.weights), loaded(self._autoencoder, region.autoencoder)
        image = normalised(rgb.to(self._device))
        with fast_precision(self._device):
            now, before = encoder(image), self._encoder(image)
            answer, earlier_answer = (_all_logits(decoder, features) / TEMPERATURE for features in (now, before))
            codes = zip(autoencoder.codes(now), autoencoder.codes(before), strict=True)
        entropy = functional.binary_cross_entropy_with_logits
        soft = earlier_answer.sigmoid()
        distillation = TEMPERATURE**2 * (entropy(answer, soft) - entropy(earlier_answer, soft))
        code_loss = sum(functional.mse_loss(code.float(), earlier.float()) for code, earlier in codes)
        return self._plan.distillation_weight * distillation + self._plan.code_weight * code_loss

    @torch.no_grad()
    def agreement(self, encoder: nn.Module, rgb: Tensor) -> dict[str, float]:
        """For each region, the IoU of the roofs that it sees with this encoder and those that it saw before."""
        image, agreement = normalised(rgb.to(self._device)), {}
        with fast_precision(self._device):
            features = encoder(image), self._encoder(image)
            for region in self._model.regions:
                decoder = loaded(self._decoder, region.weights)
                now, before = (decoder(levels).building > 0 for levels in features)
                agreement[region.name] = round(float(((now & before).sum() + 1) / ((now | before).sum() + 1)), 3)
        return agreement


def _all_logits(decoder: nn.Module, features: Sequence[Tensor]) -> Tensor:
    logits = decoder(features)
    return torch.cat([logits.building, logits.edge, logits.road], 1)


def learn(
    network: Network, crops: Crops, steps: range, decoder_rate: float, encoder_rate: float = 0.0,
    encoder_layers: tuple[str, ...] = (), penalty: Callable[[int], Tensor] | None = None,
) -> Iterator[float]:  # fmt: skip
    """Train in place, and give each step's loss. Batch-norm statistics stay frozen."""
    network.eval().requires_grad_(True)
    for name, parameter in network.encoder.named_parameters():
        parameter.requires_grad_(name.startswith(encoder_layers) and not is_pretrained(name))
    groups = [
        {"params": network.decoder.parameters(), "lr": decoder_rate},
        {"params": network.encoder.parameters(), "lr": encoder_rate},
    ]
    optimiser = torch.optim.Adam(groups, betas=(0.9, 0.99), fused=True)
    losses = (batch_loss(network, crops[step]) + (penalty(step) if penalty else 0) for step in steps)
    return descend(optimiser, losses, len(steps), WARM_UP_STEPS)


@torch.no_grad()
def mean_loss(network: Network, batches: Iterable[Batch]) -> float:
    return float(np.mean([batch_loss(network, batch).item() for batch in batches]))


def copied(network: Network) -> Network:
    """The pretrained weights never change, and are shared."""
    return copy.deepcopy(network, {id(each): each for name, each in network.named_parameters() if is_pretrained(name)})


@torch.no_grad()
def averaged(networks: Sequence[Network]) -> Network:
    """Of networks that began alike, and differ only in their decoders."""
    mean = copied(networks[0])
    for own, *all_ in zip(*(each.decoder.parameters() for each in (mean, *networks)), strict=True):
        own.copy_(torch.stack(all_).mean(0))
    return mean


@torch.no_grad()
def drawn_back(network: Network, start: nn.Module, share: float) -> Network:
    """A copy whose decoder lies this share of the way back to where it started, and so keeps more of what it knew."""
    network = copied(network)
    for parameter, earlier in zip(network.decoder.parameters(), start.parameters(), strict=True):
        parameter.lerp_(earlier, share)
    return network
