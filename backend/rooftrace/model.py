"""Model files: weights, graph and description in one safetensors file, which holds no code. See docs/model-file.md."""

import hashlib
import json
import os
import unicodedata
from dataclasses import asdict, dataclass, field, replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from .errors import RooftraceError, first_line
from .files import replacing

FORMAT = 2
GENERAL = "general"
AUTO = "auto"
MIN_CONFIDENCE = 0.25
_LAYERS = ("labels", "area", "ignored")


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


@dataclass(frozen=True)
class Region:
    """A decoder for one kind of place, and the coefficients that turn its evidence into confidence.

    `looks` has a row for each sample of its imagery, as the model's `eye` describes it. The network sees the
    imagery enlarged by `zoom`.
    """

    name: str
    weights: dict[str, np.ndarray]
    calibration: tuple[float, ...]
    autoencoder: dict[str, np.ndarray] = field(default_factory=dict)
    looks: np.ndarray = field(default_factory=lambda: np.empty((0, 0), np.float16))
    lessons: tuple[Lesson, ...] = ()
    zoom: float = 1.0
    min_confidence: float = MIN_CONFIDENCE


@dataclass(frozen=True, eq=False)
class Model:
    """`graph` is ONNX that takes the weights as inputs, so that one graph serves every region.

    `eye` is ONNX too: from a picture to its look. Teaching never changes it. It is empty in files of format 1.
    """

    graph: bytes
    encoder: dict[str, np.ndarray]
    regions: tuple[Region, ...]
    pixel_size_m: float
    size_specific: bool
    has_roads: bool
    licence: str
    eye: bytes = b""
    checksum: str = ""
    """Of the file that it was read from."""

    def find(self, name: str) -> int | None:
        """The place of a region among the others. Case and the spelling of accents make no difference."""
        return next((i for i, region in enumerate(self.regions) if _folded(region.name) == _folded(name)), None)

    def index(self, name: str) -> int:
        if (index := self.find(name)) is None:
            known = ", ".join(region.name for region in self.regions)
            raise RooftraceError(f"The model has no region named {name!r}. Its regions are: {known}.")
        return index

    def weights(self, region: Region) -> dict[str, np.ndarray]:
        """Under the names that `network.Network` gives them."""
        return _prefixed("encoder.", self.encoder) | _prefixed("decoder.", region.weights)


def bundled_model() -> Path:
    """Inside the package once installed, and under resources/ in a checkout."""
    package = Path(__file__).parent
    installed = package / "general.rooftrace"
    return installed if installed.exists() else package.parents[1] / "resources" / installed.name


def load_model(path: str | os.PathLike[str]) -> Model:
    path = Path(path)
    if not path.is_file():
        raise RooftraceError(f"The model file {path} does not exist. Check the path.")
    status = path.stat()
    return _read(path, (status.st_ino, status.st_size, status.st_ctime_ns, status.st_mtime_ns))


@lru_cache(2)
def _read(path: Path, version: object) -> Model:
    """An unchanged file gives the same object, whose runtimes are then still warm."""
    try:
        with safe_open(path, "numpy") as stored:
            about = json.loads(stored.metadata()["rooftrace"])
            if about["format"] > FORMAT:
                raise RooftraceError(
                    f"{path} was made by a newer Rooftrace (format {about['format']}). Upgrade to use it."
                )
            tensors = {name: stored.get_tensor(name) for name in stored.keys()}  # noqa: SIM118
        if (checksum := about.pop("sha256")) != _digest(about, tensors):
            raise ValueError("its checksum does not match")
        regions = tuple(_region(index, region, tensors) for index, region in enumerate(about["regions"]))
        return Model(
            tensors["graph"].tobytes(), under("encoder.", tensors), regions,
            about["pixel_size_m"], about["size_specific"], about["has_roads"], about["licence"],
            tensors["eye"].tobytes() if about["format"] > 1 else b"", checksum,
        )  # fmt: skip
    except (SafetensorError, OSError, ValueError, KeyError, TypeError) as error:
        raise RooftraceError(
            f"{path} is damaged or is no Rooftrace model ({first_line(error)}). Get a fresh copy of the model."
        ) from None


def _region(index: int, about: dict[str, Any], tensors: dict[str, np.ndarray]) -> Region:
    plain = Region(about["name"], under(f"regions.{index}.", tensors), tuple(about["calibration"]))
    if "lessons" not in about:  # Format 1.
        return plain
    lessons = tuple(
        Lesson(each["images"], each["reading"], *(each[key] and Shapes(**each[key]) for key in _LAYERS))
        for each in about["lessons"]
    )
    return replace(
        plain, autoencoder=under(f"autoencoders.{index}.", tensors), looks=tensors[f"looks.{index}"],
        lessons=lessons, zoom=about["zoom"], min_confidence=about["min_confidence"],
    )  # fmt: skip


def save_model(model: Model, path: Path) -> None:
    tensors = {"graph": np.frombuffer(model.graph, np.uint8), "eye": np.frombuffer(model.eye, np.uint8)}
    tensors |= _prefixed("encoder.", model.encoder)
    for index, region in enumerate(model.regions):
        tensors |= _prefixed(f"regions.{index}.", region.weights) | _prefixed(
            f"autoencoders.{index}.", region.autoencoder
        )
        tensors[f"looks.{index}"] = region.looks
    about: dict[str, object] = {
        "format": FORMAT,
        "pixel_size_m": model.pixel_size_m,
        "size_specific": model.size_specific,
        "has_roads": model.has_roads,
        "licence": model.licence,
        "regions": [
            {
                "name": region.name,
                "calibration": region.calibration,
                "min_confidence": region.min_confidence,
                "zoom": region.zoom,
                "lessons": list(map(asdict, region.lessons)),
            }
            for region in model.regions
        ],
    }
    with replacing(path) as draft:
        draft.write_bytes(save(tensors, {"rooftrace": json.dumps(about | {"sha256": _digest(about, tensors)})}))


def under(prefix: str, tensors: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    return {name.removeprefix(prefix): tensor for name, tensor in tensors.items() if name.startswith(prefix)}


def _folded(name: str) -> str:
    return unicodedata.normalize("NFC", name.strip()).casefold()


def _prefixed(prefix: str, tensors: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    return {prefix + name: tensor for name, tensor in tensors.items()}


def _digest(about: dict[str, object], tensors: dict[str, np.ndarray]) -> str:
    digest = hashlib.sha256(json.dumps(about, sort_keys=True).encode())
    for name, tensor in sorted(tensors.items()):
        digest.update(f"{name}{tensor.shape}".encode())
        digest.update(np.ascontiguousarray(tensor).data)
    return digest.hexdigest()
