"""What a model is made of: one encoder, and the regions that share it."""

import unicodedata
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from rooftrace.errors import RooftraceError
from rooftrace.options import Quality

GENERAL = "general"
AUTO = "auto"
MIN_CONFIDENCE = 0.25
MAX_NAME_LENGTH = 80

type Weights = dict[str, np.ndarray]


@dataclass(frozen=True)
class Shapes:
    """A copy of a vector layer. `name` says where it was."""

    name: str
    crs: str | None
    wkb_hex: str


@dataclass(frozen=True)
class Lesson:
    """What one teaching was given, to give it again. `reading` has the fields of `ReadOptions`."""

    images: list[str]
    reading: dict[str, Any]
    labels: Shapes
    area: Shapes | None
    ignored: Shapes | None


@dataclass(frozen=True, eq=False)
class Region:
    """A decoder for one kind of place, and the coefficients that turn its evidence into confidence.

    `embeddings` has a row for each sample of its imagery, from the model's `embedder`. The network sees the imagery
    enlarged by `zoom`. `ranges` has, under the name of each layer's weight, the lowest and the highest input of each
    channel. Without them the network cannot run in int8.
    """

    name: str
    weights: Weights
    calibration: tuple[float, ...]
    autoencoder: Weights = field(default_factory=dict)
    embeddings: np.ndarray = field(default_factory=lambda: np.empty((0, 0), np.float16))
    lessons: tuple[Lesson, ...] = ()
    zoom: float = 1.0
    min_confidence: float = MIN_CONFIDENCE
    ranges: Weights = field(default_factory=dict)

    def is_named(self, name: str) -> bool:
        """Case and the spelling of accents make no difference."""
        return _composed(self.name).casefold() == _composed(name).casefold()


@dataclass(frozen=True)
class Inputs:
    """What the network is to be shown: at most as many pixels at once as a square of `view_px` has."""

    bands: str = "rgb"
    pixel_size_m: float = 0.3
    view_px: int = 1088
    brighten: bool = True
    """Whether underexposed blocks are brightened first."""


@dataclass(frozen=True)
class Pretrained:
    """Weights that a model refers to in place of holding them: one safetensors file on the Hugging Face Hub."""

    repository: str
    revision: str
    file: str
    sha256: str
    size_bytes: int
    prefix: str
    """Where they belong among the network's weights."""


@dataclass(frozen=True, eq=False)
class Model:
    """The first region is the general one. docs/model-file.md explains each field."""

    architecture: str
    graph: bytes
    encoder: Weights
    regions: tuple[Region, ...]
    lineage: str
    inputs: Inputs = Inputs()
    pretrained: Pretrained | None = None
    embedder: bytes = b""
    has_roads: bool = True
    licence: str = ""
    own_general: bool = True
    checksum: str = ""
    """Of the file that it was read from."""

    @property
    def quality(self) -> Quality:
        return "best" if self.pretrained else "fast"

    def find(self, name: str) -> int | None:
        """The place of a region among the others."""
        return next((index for index, region in enumerate(self.regions) if region.is_named(name)), None)


def checked_name(name: str) -> str:
    """A name that a user may give to a region."""
    name = _composed(name)
    if not 0 < len(name) <= MAX_NAME_LENGTH or any(unicodedata.category(c) in ("Cc", "Cs", "Zl", "Zp") for c in name):
        raise RooftraceError(f"A region's name must be one line of 1 to {MAX_NAME_LENGTH} characters. Choose another.")
    if name.casefold() in (AUTO, GENERAL):
        raise RooftraceError(f"The name {name!r} is reserved. Name the region after its place or its imagery.")
    return name


def _composed(name: str) -> str:
    return unicodedata.normalize("NFC", name.strip())


def prefixed(prefix: str, weights: Weights) -> Weights:
    return {prefix + name: values for name, values in weights.items()}


def under(prefix: str, weights: Weights) -> Weights:
    return {name.removeprefix(prefix): values for name, values in weights.items() if name.startswith(prefix)}
