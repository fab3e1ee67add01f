"""Model files: weights, graph and description in one safetensors file, which holds no code. See docs/model-file.md."""

import hashlib
import json
import os
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from .errors import RooftraceError, first_line
from .files import replacing

FORMAT = 1
GENERAL = "general"


@dataclass(frozen=True)
class Region:
    """A decoder for one kind of place, and the coefficients that turn its evidence into confidence."""

    name: str
    weights: dict[str, np.ndarray]
    calibration: tuple[float, ...]


@dataclass(frozen=True)
class Model:
    """`graph` is ONNX that takes the weights as inputs, so that one graph serves every region."""

    graph: bytes
    encoder: dict[str, np.ndarray]
    regions: tuple[Region, ...]
    pixel_size_m: float
    size_specific: bool
    has_roads: bool
    licence: str

    def region(self, name: str) -> Region:
        """`auto` is the model's first region."""
        for region in self.regions:
            if name in ("auto", region.name):
                return region
        known = ", ".join(region.name for region in self.regions)
        raise RooftraceError(f"The model has no region named {name!r}. Choose auto, or one of: {known}.")

    def weights(self, region: Region) -> dict[str, np.ndarray]:
        """Under the names that `network.Network` gives them."""
        return _prefixed("encoder.", self.encoder) | _prefixed("decoder.", region.weights)


def bundled_model() -> Path:
    """Inside the package once installed, and under resources/ in a checkout."""
    package = Path(__file__).parent
    installed = package / "general.rooftrace"
    return installed if installed.exists() else package.parents[1] / "resources" / installed.name


def load_model(path: str | os.PathLike[str] | None = None) -> Model:
    path = bundled_model() if path is None else Path(path)
    if not path.is_file():
        raise RooftraceError(f"The model file {path} does not exist. Check the path.")
    try:
        with safe_open(path, "numpy") as stored:
            about = json.loads(stored.metadata()["rooftrace"])
            if about["format"] > FORMAT:
                raise RooftraceError(
                    f"{path} was made by a newer Rooftrace (format {about['format']}). Upgrade to use it."
                )
            tensors = {name: stored.get_tensor(name) for name in stored.keys()}  # noqa: SIM118
        if about.pop("sha256") != _digest(about, tensors):
            raise ValueError("its checksum does not match")
        regions = tuple(
            Region(region["name"], under(f"regions.{index}.", tensors), tuple(region["calibration"]))
            for index, region in enumerate(about["regions"])
        )
        return Model(
            tensors["graph"].tobytes(), under("encoder.", tensors), regions,
            about["pixel_size_m"], about["size_specific"], about["has_roads"], about["licence"],
        )  # fmt: skip
    except (SafetensorError, OSError, ValueError, KeyError, TypeError) as error:
        raise RooftraceError(
            f"{path} is damaged or is no Rooftrace model ({first_line(error)}). Get a fresh copy of the model."
        ) from None


def save_model(model: Model, path: Path) -> None:
    tensors = {"graph": np.frombuffer(model.graph, np.uint8)} | _prefixed("encoder.", model.encoder)
    for index, region in enumerate(model.regions):
        tensors |= _prefixed(f"regions.{index}.", region.weights)
    about: dict[str, object] = {
        "format": FORMAT,
        "pixel_size_m": model.pixel_size_m,
        "size_specific": model.size_specific,
        "has_roads": model.has_roads,
        "licence": model.licence,
        "regions": [{"name": region.name, "calibration": region.calibration} for region in model.regions],
    }
    with replacing(path) as draft:
        draft.write_bytes(save(tensors, {"rooftrace": json.dumps(about | {"sha256": _digest(about, tensors)})}))


def under(prefix: str, tensors: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    return {name.removeprefix(prefix): tensor for name, tensor in tensors.items() if name.startswith(prefix)}


def _prefixed(prefix: str, tensors: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    return {prefix + name: tensor for name, tensor in tensors.items()}


def _digest(about: dict[str, object], tensors: dict[str, np.ndarray]) -> str:
    digest = hashlib.sha256(json.dumps(about, sort_keys=True).encode())
    for name, tensor in sorted(tensors.items()):
        digest.update(f"{name}{tensor.shape}".encode())
        digest.update(tensor.tobytes())
    return digest.hexdigest()
