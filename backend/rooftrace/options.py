"""What a user can choose about a detection. This module is light enough for `--help`."""

import math
import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, get_args

from .errors import RooftraceError

Device = Literal["auto", "cpu", "cuda", "mps"]
Outlines = Literal["squared", "traced"]
Quality = Literal["fast", "best"]
Source = str | os.PathLike[str]

TEACHING_STEPS, MIN_TEACHING_STEPS = 1200, 20


@dataclass(frozen=True)
class ReadOptions:
    """What the user says about rasters that do not say it themselves, or say it wrongly."""

    bands: Sequence[int] | None = None
    crs: str | None = None
    pixel_size_m: float | None = None

    def __post_init__(self) -> None:
        if self.pixel_size_m is not None and not 0.001 <= self.pixel_size_m < math.inf:
            raise RooftraceError(
                f"--pixel-size is {self.pixel_size_m}. Give the side of a pixel in metres, such as 0.3."
            )


@dataclass(frozen=True)
class Options:
    model: Source | None = None
    region: str = "auto"
    device: Device = "auto"
    outlines: Outlines = "squared"
    quality: Quality = "fast"
    roads: bool = False
    reading: ReadOptions = ReadOptions()
    scheduler: str | None = None

    def __post_init__(self) -> None:
        for name, kind in (("device", Device), ("outlines", Outlines), ("quality", Quality)):
            choices = get_args(kind)
            if getattr(self, name) not in choices:
                raise RooftraceError(f"{name} is {getattr(self, name)!r}. Choose one of: {', '.join(choices)}.")
