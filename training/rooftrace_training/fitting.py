"""The training loop: one process or several under torchrun, resumable at any step."""

import math
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import torch
from torch import distributed, nn

from rooftrace.errors import RooftraceError
from rooftrace.files import replacing
from rooftrace.torch_runtime import fast_precision

from .crops import Crops
from .losses import detector_loss
from .recipe import Recipe

CHECKPOINT = "checkpoint.pt"
CHECKPOINT_EVERY_S = 60
RATE_FACTORS = {"encoder.transformer": 0.04, "encoder": 0.5, "unet.encoder": 0.5, "": 1.0}
"""Pretrained layers learn more slowly. The first prefix of a parameter's name that fits applies."""


@dataclass(frozen=True)
class Team:
    """This process among those that torchrun started."""

    rank: int
    size: int
    device: torch.device


@contextmanager
def joined(device: torch.device) -> Iterator[Team]:
    if int(os.environ.get("WORLD_SIZE", "1")) == 1:
        yield Team(0, 1, device)
        return
    if device.type == "cuda":
        device = torch.device("cuda", int(os.environ["LOCAL_RANK"]))
        torch.cuda.set_device(device)
    distributed.init_process_group("nccl" if device.type == "cuda" else "gloo")
    try:
        yield Team(distributed.get_rank(), distributed.get_world_size(), device)
    finally:
        distributed.destroy_process_group()


class Fitting:
    """A network with its optimiser, at the step where the run's checkpoint left it."""

    def __init__(self, recipe: Recipe, network: nn.Module, team: Team) -> None:
        self._recipe = recipe
        self._team = team
        self._network = network.to(team.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        groups: dict[tuple[float, bool], list[nn.Parameter]] = {}
        for name, parameter in network.named_parameters():
            if parameter.requires_grad:
                factor = next(factor for prefix, factor in RATE_FACTORS.items() if name.startswith(prefix))
                groups.setdefault((factor, parameter.ndim > 1), []).append(parameter)
        settings = [
            {"params": group, "factor": factor, "weight_decay": 0.05 * decays}
            for (factor, decays), group in groups.items()
        ]
        self._optimiser = torch.optim.AdamW(settings, betas=(0.9, 0.99), fused=True)
        self.step = 0
        self.cpu_seconds = 0.0
        # What may change between two sittings of one run: how it is watched, and what is written on its result.
        self._identity = recipe.model_dump_json(exclude={"run", "validation", "validate_every", "licence"})
        if (recipe.run / CHECKPOINT).exists():
            state = torch.load(recipe.run / CHECKPOINT, map_location=team.device, weights_only=True)
            if state["recipe"] != self._identity:
                raise RooftraceError(
                    f"{recipe.run} holds a run of a different recipe. Choose another 'run' folder, or delete it."
                )
            network.load_state_dict(state["network"])
            self._optimiser.load_state_dict(state["optimiser"])
            self.step, self.cpu_seconds = state["step"], state["cpu_seconds"]

    def steps(self, crops: Crops) -> Iterator[float]:
        """Train to the recipe's last step, and give each step's loss."""
        recipe, device = self._recipe, self._team.device
        network = nn.parallel.DistributedDataParallel(self._network) if self._team.size > 1 else self._network
        # On a CPU, cutting crops in other processes would only take cores from the network.
        workers = min(12, (os.cpu_count() or 1) // self._team.size) if device.type == "cuda" else 0
        batches = torch.utils.data.DataLoader(crops, None, sampler=range(self.step, recipe.steps), num_workers=workers)
        saved_at, cpu_clock = time.monotonic(), time.process_time()
        for batch in batches:
            warm_up = min(1.0, (self.step + 1) / min(150, 0.1 * recipe.steps))
            rate = recipe.learning_rate * warm_up * (1 + math.cos(math.pi * self.step / recipe.steps)) / 2
            for group in self._optimiser.param_groups:
                group["lr"] = rate * group["factor"]
            rgb, targets, known = (part.to(device) for part in batch)
            with fast_precision(device):
                logits = network.train()(rgb)
            loss = detector_loss(logits, targets, known)
            self._optimiser.zero_grad()
            loss.backward()  # type: ignore[no-untyped-call]
            nn.utils.clip_grad_norm_(network.parameters(), 2.0)
            self._optimiser.step()
            self.step += 1
            self.cpu_seconds += time.process_time() - cpu_clock
            if self.step == recipe.steps or time.monotonic() - saved_at > CHECKPOINT_EVERY_S:
                self._save()
                saved_at = time.monotonic()
            yield loss.item()
            cpu_clock = time.process_time()

    def _save(self) -> None:
        if self._team.rank == 0:
            state = {"network": self._network.state_dict(), "optimiser": self._optimiser.state_dict()}
            with replacing(self._recipe.run / CHECKPOINT) as draft:
                torch.save(
                    state | {"recipe": self._identity, "step": self.step, "cpu_seconds": self.cpu_seconds}, draft
                )
