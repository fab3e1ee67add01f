"""What the engine can be asked. Each request has the arguments of one job in `rooftrace.cli.server`."""

from __future__ import annotations

import json
from dataclasses import asdict, dataclass
from typing import ClassVar, Literal

Device = Literal["auto", "cpu", "cuda", "mps"]
Outlines = Literal["squared", "traced"]
Quality = Literal["fast", "best"]
OnClash = Literal["refuse", "keep-both", "keep-mine", "take-theirs"]


@dataclass(frozen=True)
class Reading:
    bands: list[int] | None = None
    crs: str | None = None
    pixel_size_m: float | None = None


@dataclass(frozen=True)
class DetectionOptions:
    reading: Reading
    region: str = "auto"
    outlines: Outlines = "squared"
    quality: Quality = "fast"
    device: Device = "auto"
    roads: bool = False
    model: str | None = None
    scheduler: str | None = None
    surface: str | None = None
    terrain: str | None = None


@dataclass(frozen=True)
class Request:
    job: ClassVar[str]
    trains: ClassVar[bool] = False
    """Training leaves torch, and much memory, behind."""

    def line(self) -> str:
        """Where a field is None, the engine's default holds."""
        arguments = asdict(self, dict_factory=lambda pairs: {key: value for key, value in pairs if value is not None})
        return json.dumps({"job": self.job, "arguments": arguments})


@dataclass(frozen=True)
class TeachingOptions:
    steps: int | None = None
    device: Device = "auto"
    quality: Quality = "fast"


@dataclass(frozen=True)
class Detect(Request):
    job = "detect"
    images: list[str]
    output: str
    options: DetectionOptions
    area: str | None = None
    probability: str | None = None
    preview: str | None = None
    originals: list[str] | None = None
    overwrite: bool = True


@dataclass(frozen=True)
class Teach(Request):
    job, trains = "teach", True
    name: str
    images: list[str]
    labels: str
    options: TeachingOptions
    reading: Reading
    area: str | None = None
    ignore: str | None = None
    labels_name: str | None = None
    verdict: str | None = None
    originals: list[str] | None = None
    overwrite: bool = True


@dataclass(frozen=True)
class TeachOtherQuality(Request):
    job, trains = "teach_other_quality", True
    name: str
    options: TeachingOptions


@dataclass(frozen=True)
class Outline(Request):
    job = "outline"
    images: list[str]
    at: str
    output: str
    options: DetectionOptions
    originals: list[str] | None = None
    overwrite: bool = True


@dataclass(frozen=True)
class PrepareClicks(Request):
    job = "prepare_clicks"
    images: list[str]
    options: DetectionOptions
    view: str
    crs: str | None


@dataclass(frozen=True)
class Click(Request):
    job = "click"
    images: list[str]
    options: DetectionOptions
    points: list[str]
    kinds: list[int]
    neighbours: list[str]
    missed: bool
    crs: str | None


@dataclass(frozen=True)
class Square(Request):
    job = "square"
    shape: str
    neighbours: list[str]
    crs: str | None
    unit_m: float


@dataclass(frozen=True)
class Changes(Request):
    job = "changes"
    before: str
    after: str
    output: str
    options: DetectionOptions
    area: str | None = None
    originals: list[str] | None = None
    readings: list[Reading] | None = None
    overwrite: bool = True


@dataclass(frozen=True)
class Export(Request):
    job = "export"
    buildings: str
    output: str
    known: str | None = None
    originals: list[str] | None = None
    overwrite: bool = True


@dataclass(frozen=True)
class Reteach(Request):
    job, trains = "reteach", True
    options: TeachingOptions


@dataclass(frozen=True)
class Evaluate(Request):
    job = "evaluate"
    detected: str
    truth: str
    output: str
    area: str | None = None
    originals: list[str] | None = None
    overwrite: bool = True


@dataclass(frozen=True)
class Download(Request):
    job = "download"
    what: str
    folder: str | None = None


@dataclass(frozen=True)
class Pace(Request):
    job = "pace"
    quality: Quality


@dataclass(frozen=True)
class Status(Request):
    job = "status"


@dataclass(frozen=True)
class Rename(Request):
    job = "rename"
    old: str
    new: str


@dataclass(frozen=True)
class Remove(Request):
    job = "remove"
    name: str


@dataclass(frozen=True)
class Undo(Request):
    job = "undo"


@dataclass(frozen=True)
class Redo(Request):
    job = "redo"


@dataclass(frozen=True)
class ExportRegions(Request):
    job = "export_regions"
    path: str
    region: str | None = None
    with_lessons: bool = False
    overwrite: bool = True


@dataclass(frozen=True)
class ImportRegions(Request):
    job = "import_regions"
    path: str
    replacing: bool = False
    on_clash: OnClash = "refuse"
    with_lessons: bool = False
