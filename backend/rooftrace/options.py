"""What a user can choose. This module is light enough for `--help`."""

import math
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, get_args

from .errors import RooftraceError, Term

Device = Literal["auto", "cpu", "cuda", "mps"]
Outlines = Literal["squared", "traced"]
Quality = Literal["fast", "best"]
OnClash = Literal["refuse", "keep-both", "keep-mine", "take-theirs"]
Download = Literal["best", "clicks"]
Source = str | os.PathLike[str]
Progress = Callable[[int, int], None]
"""Gets how much of a job is done, and of how much."""

TEACHING_STEPS, MIN_TEACHING_STEPS = 1200, 20


def no_progress(done: int, total: int) -> None:
    pass


def check_choice(name: str, value: str, choices: object) -> None:
    if value not in get_args(choices):
        raise RooftraceError(f"{name} is {value!r}. Choose one of: {', '.join(get_args(choices))}.")


@dataclass(frozen=True)
class ReadOptions:
    """What the user says about rasters that do not say it themselves, or say it wrongly."""

    bands: Sequence[int] | None = None
    crs: str | None = None
    pixel_size_m: float | None = None

    def __post_init__(self) -> None:
        if self.pixel_size_m is not None and not 0.001 <= self.pixel_size_m < math.inf:
            raise RooftraceError(
                t"The value of {Term.PIXEL_SIZE} is {self.pixel_size_m}. "
                t"Give the side of a pixel in metres, such as 0.3."
            )


@dataclass(frozen=True)
class Options:
    """Of a detection."""

    model: Path | None = None
    region: str = "auto"
    device: Device = "auto"
    outlines: Outlines = "squared"
    quality: Quality = "fast"
    roads: bool = False
    reading: ReadOptions = ReadOptions()
    scheduler: str | None = None
    surface: str | None = None
    terrain: str | None = None

    def __post_init__(self) -> None:
        for name, choices in (("device", Device), ("outlines", Outlines), ("quality", Quality)):
            check_choice(name, getattr(self, name), choices)
        if self.terrain and not self.surface:
            raise RooftraceError(t"A terrain model alone gives no heights. Name the surface model with {Term.SURFACE}.")


@dataclass(frozen=True)
class TeachingOptions:
    steps: int = TEACHING_STEPS
    device: Device = "auto"
    quality: Quality = "fast"

    def __post_init__(self) -> None:
        check_choice("device", self.device, Device)
        check_choice("quality", self.quality, Quality)
        if self.steps < MIN_TEACHING_STEPS:
            raise RooftraceError(f"{self.steps} steps teach nothing. Give at least {MIN_TEACHING_STEPS}.")
