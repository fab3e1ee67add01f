"""A region's undercomplete autoencoder. Its code holds what that region's decoder needs of the encoder's features."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from rooftrace.inference.torch_runtime import fast_precision
from rooftrace.model.network import ENCODER_CHANNELS, Network, normalised
from rooftrace_training.data.crops import Crops

from .loop import descend
from .losses import detector_loss

CODE_CHANNELS = (16, 24, 48, 96)
RECONSTRUCTION_WEIGHT = 0.1
LEARNING_RATE = 2e-3


class Autoencoder(nn.Module):
    """One for each level that the decoder reads, since skip connections would bypass a code at the bottom alone."""

    def __init__(self) -> None:
        super().__init__()
        sizes = list(zip(ENCODER_CHANNELS, CODE_CHANNELS, strict=True))
        self.squeeze = nn.ModuleList(nn.Conv2d(level, code, 1) for level, code in sizes)
        self.expand = nn.ModuleList(nn.Conv2d(code, level, 1) for level, code in sizes)

    def codes(self, features: Sequence[Tensor]) -> list[Tensor]:
        return [layer(level).sigmoid() for layer, level in zip(self.squeeze, features, strict=True)]

    def forward(self, features: Sequence[Tensor]) -> list[Tensor]:
        return [layer(code - 0.5) for layer, code in zip(self.expand, self.codes(features), strict=True)]

    @torch.no_grad()
    def start_from_principal_components(self, features: Sequence[Tensor]) -> None:
        """These reconstruct well already, which leaves the few steps of training to find what the task needs."""
        for squeeze, expand, level in zip(self.squeeze, self.expand, features, strict=True):
            samples = level.float().movedim(1, 0).flatten(1).cpu()
            variances, directions = torch.linalg.eigh(samples.cov())
            count = len(squeeze.get_parameter("bias"))
            directions, spread = directions[:, -count:], 2 * variances[-count:].clamp(min=1e-4).sqrt()
            mean, weight = samples.mean(1), (directions / spread).T
            squeeze.load_state_dict({"weight": weight[..., None, None], "bias": -weight @ mean})
            # Near 0, a sigmoid's slope is a quarter.
            expand.load_state_dict({"weight": (4 * directions * spread)[..., None, None], "bias": mean})


def train_autoencoder(network: Network, crops: Crops, steps: range) -> Autoencoder:
    """The network stays frozen. The loss is the task's own, through the reconstruction."""
    device = next(network.eval().requires_grad_(False).parameters()).device
    autoencoder = Autoencoder().to(device)

    def loss_at(step: int) -> Tensor:
        rgb, targets, known = (part.to(device) for part in crops[step])
        with fast_precision(device):
            features = network.encoder(normalised(rgb))
        if step == steps[0]:
            autoencoder.start_from_principal_components(features)
        with fast_precision(device):
            rebuilt = autoencoder(features)
            logits = network.decoder(rebuilt)
        errors = [functional.mse_loss(new, old) / old.var() for new, old in zip(rebuilt, features, strict=True)]
        return detector_loss(logits, targets, known) + RECONSTRUCTION_WEIGHT * sum(errors)

    list(descend(torch.optim.Adam(autoencoder.parameters(), LEARNING_RATE), map(loss_at, steps), len(steps), 1))
    return autoencoder.requires_grad_(False)
