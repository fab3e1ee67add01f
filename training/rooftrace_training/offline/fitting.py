"""A recipe's steps, in one process or several under torchrun, resumable at any step."""

import json
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.util import find_spec
from itertools import islice

import torch
from torch import distributed, nn

from rooftrace.errors import RooftraceError
from rooftrace.files import replacing
from rooftrace.model.architectures import learnt_state, with_state
from rooftrace.model.dinov2 import Transformer
from rooftrace_training.data.crops import Crops
from rooftrace_training.data.echoes import echoed
from rooftrace_training.loop import batch_loss, descend

from .recipe import Recipe

CHECKPOINT = "checkpoint.pt"
CHECKPOINT_EVERY_S = 60
RATE_FACTORS = {
    "encoder.transformer": 0.7,
    "encoder.project": 1.0,
    "encoder.finer": 1.0,
    "encoder": 0.5,
    "unet.encoder": 0.5,
    "": 1.0,
}
"""Pretrained layers learn more slowly. The first prefix of a parameter's name that fits applies."""


@dataclass(frozen=True)
class ProcessGroup:
    """This process among those that torchrun started."""

    rank: int
    size: int
    device: torch.device


@contextmanager
def joined(device: torch.device) -> Iterator[ProcessGroup]:
    if int(os.environ.get("WORLD_SIZE", "1")) == 1:
        yield ProcessGroup(0, 1, device)
        return
    if device.type == "cuda":
        device = torch.device("cuda", int(os.environ["LOCAL_RANK"]))
        torch.cuda.set_device(device)
    distributed.init_process_group("nccl" if device.type == "cuda" else "gloo")
    try:
        yield ProcessGroup(distributed.get_rank(), distributed.get_world_size(), device)
    finally:
        distributed.destroy_process_group()


def _identity(recipe: Recipe) -> object:
    """All but what may change between two sittings of one run: how it is watched, and what is written on its result."""
    return recipe.model_dump(exclude={"run", "validation", "validate_every", "licence"})


@contextmanager
def _compiled(network: nn.Module, device: torch.device) -> Iterator[None]:
    """A transformer's blocks are alike, and so quick to compile. The rest would take longer than it saves."""
    transformers = (each for each in network.modules() if isinstance(each, Transformer))
    blocks = [block for each in transformers for block in each.blocks if device.type == "cuda" and find_spec("triton")]
    for block in blocks:
        block.forward = torch.compile(block.forward, dynamic=True)
    try:
        yield
    finally:
        for block in blocks:
            del block.forward


class Fitting:
    """A network with its optimiser, at the step where the run's checkpoint left it."""

    def __init__(self, recipe: Recipe, network: nn.Module, group: ProcessGroup) -> None:
        self._recipe = recipe
        self._group = group
        self._network = network.to(group.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        groups: dict[tuple[float, bool], list[nn.Parameter]] = {}
        for name, parameter in network.named_parameters():
            if parameter.requires_grad:
                factor = next(factor for prefix, factor in RATE_FACTORS.items() if name.startswith(prefix))
                groups.setdefault((factor, parameter.ndim > 1), []).append(parameter)
        settings = [
            {"params": parameters, "lr": factor * recipe.learning_rate, "weight_decay": 0.05 * decays}
            for (factor, decays), parameters in groups.items()
        ]
        self._optimiser = torch.optim.AdamW(settings, betas=(0.9, 0.99), fused=True)
        self.step = 0
        self.cpu_seconds = 0.0
        if (recipe.run / CHECKPOINT).exists():
            state = torch.load(recipe.run / CHECKPOINT, map_location=group.device, weights_only=True)
            if _identity(Recipe.model_validate({"run": "."} | json.loads(state["recipe"]))) != _identity(recipe):
                raise RooftraceError(
                    f"{recipe.run} holds a run of a different recipe. Choose another 'run' folder, or delete it."
                )
            with_state(network, state["network"])
            self._optimiser.load_state_dict(self._optimiser.state_dict() | {"state": state["optimiser"]["state"]})
            self.step, self.cpu_seconds = state["step"], state["cpu_seconds"]

    def steps(self, crops: Crops) -> Iterator[float]:
        """Train to the recipe's last step, and give each step's loss."""
        recipe, device = self._recipe, self._group.device
        network = nn.parallel.DistributedDataParallel(self._network) if self._group.size > 1 else self._network
        # On a CPU, cutting crops in other processes would only take cores from the network.
        workers = min(12, (os.cpu_count() or 1) // self._group.size) if device.type == "cuda" else 0
        fresh = torch.utils.data.DataLoader(
            crops, None, sampler=range(self.step // recipe.echoes, -(-recipe.steps // recipe.echoes)),
            num_workers=workers, pin_memory=device.type == "cuda",
        )  # fmt: skip
        batches = islice(echoed(fresh, recipe.echoes, device), recipe.steps - self.step)
        saved_at, cpu_clock = time.monotonic(), time.process_time()
        losses = (batch_loss(network.train(), batch) for batch in batches)
        with _compiled(self._network, device):
            for loss in descend(self._optimiser, losses, recipe.steps, min(150, 0.1 * recipe.steps), self.step):
                self.step += 1
                self.cpu_seconds += time.process_time() - cpu_clock
                if self.step == recipe.steps or time.monotonic() - saved_at > CHECKPOINT_EVERY_S:
                    self._save()
                    saved_at = time.monotonic()
                yield loss
                cpu_clock = time.process_time()

    def _save(self) -> None:
        if self._group.rank == 0:
            state = {"network": learnt_state(self._network), "optimiser": self._optimiser.state_dict()}
            with replacing(self._recipe.run / CHECKPOINT) as draft:
                torch.save(
                    state
                    | {"recipe": self._recipe.model_dump_json(), "step": self.step, "cpu_seconds": self.cpu_seconds},
                    draft,
                )
