"""Model files: weights, graphs and description in one safetensors file, which holds no code. See docs/model-file.md."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import asdict
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from rooftrace.errors import RooftraceError, first_line
from rooftrace.files import replacing
from rooftrace.options import Source

from .records import MIN_CONFIDENCE, Inputs, Lesson, Model, Pretrained, Region, Shapes, Weights, prefixed, under

FORMAT = 3
LINEAGE_OF_RELEASE_0_2 = "1b44f15f5870b9e8b0ca6918524f3283b2ec4190cdb6de5eadcf423a5a01ed23"
"""Files of format 2 do not say whether they stem from the bundled model, but its embedder tells."""
_PLAIN_FIELDS = ("architecture", "lineage", "has_roads", "licence", "own_general")
_LAYERS = ("labels", "area", "ignored")

type About = dict[str, Any]


def load_models(path: Source) -> tuple[Model, ...]:
    path = Path(path)
    if not path.is_file():
        raise RooftraceError(f"The model file {path} does not exist. Check the path.")
    status = path.stat()
    return _read(path, (status.st_ino, status.st_size, status.st_ctime_ns, status.st_mtime_ns))


@lru_cache(3)
def _read(path: Path, version: object) -> tuple[Model, ...]:
    """An unchanged file gives the same objects, whose runtimes are then still warm."""
    try:
        with safe_open(path, "numpy") as stored:
            about = json.loads(stored.metadata()["rooftrace"])
            if about["format"] > FORMAT:
                raise RooftraceError(
                    f"{path} was made by a newer Rooftrace (format {about['format']}). Upgrade to use it."
                )
            tensors = {name: stored.get_tensor(name) for name in stored.keys()}  # noqa: SIM118
        if (checksum := about.pop("sha256")) != digest(about, tensors):
            raise ValueError("its checksum does not match")
        if about["format"] < 3:
            about, tensors = _migrated(about, tensors)
        return tuple(
            _model(each, under(f"models.{index}.", tensors), checksum) for index, each in enumerate(about["models"])
        )
    except (SafetensorError, OSError, ValueError, KeyError, TypeError) as error:
        raise RooftraceError(
            f"{path} is damaged or is no Rooftrace model ({first_line(error)}). Get a fresh copy of the model."
        ) from None


def _migrated(about: About, tensors: Weights) -> tuple[About, Weights]:
    """From formats 1 and 2, which hold one model on a ResNet."""
    tensors["embedder"] = tensors.pop("eye", np.empty(0, np.uint8))
    for index in range(len(about["regions"])):
        tensors[f"embeddings.{index}"] = tensors.pop(f"looks.{index}", np.empty((0, 0), np.float16))
    lineage = hashlib.sha256(tensors["embedder"].data).hexdigest() if about["format"] > 1 else digest({}, tensors)
    model = about | {
        "architecture": "resnet18" if about["size_specific"] else "resnet18-single",
        "inputs": {"bands": "rgb", "pixel_size_m": about["pixel_size_m"], "view_px": 1088, "brighten": False},
        "pretrained": None,
        "lineage": lineage,
        "own_general": lineage != LINEAGE_OF_RELEASE_0_2,
        "regions": [{"lessons": [], "zoom": 1.0, "min_confidence": MIN_CONFIDENCE} | each for each in about["regions"]],
    }
    return {"models": [model]}, prefixed("models.0.", tensors)


def _model(about: About, tensors: Weights, checksum: str) -> Model:
    return Model(
        graph=tensors["graph"].tobytes(),
        embedder=tensors["embedder"].tobytes(),
        encoder=under("encoder.", tensors),
        regions=tuple(_region(index, each, tensors) for index, each in enumerate(about["regions"])),
        inputs=Inputs(**about["inputs"]),
        pretrained=about["pretrained"] and Pretrained(**about["pretrained"]),
        checksum=checksum,
        **{name: about[name] for name in _PLAIN_FIELDS},
    )


def _region(index: int, about: About, tensors: Weights) -> Region:
    lessons = tuple(
        Lesson(each["images"], each["reading"], *(each[key] and Shapes(**each[key]) for key in _LAYERS))
        for each in about["lessons"]
    )
    return Region(
        about["name"], under(f"regions.{index}.", tensors), tuple(about["calibration"]),
        under(f"autoencoders.{index}.", tensors), tensors[f"embeddings.{index}"], lessons, about["zoom"],
        about["min_confidence"], under(f"ranges.{index}.", tensors),
    )  # fmt: skip


def save_models(models: Sequence[Model], path: Path) -> None:
    tensors = {
        f"models.{index}.{name}": values
        for index, model in enumerate(models)
        for name, values in _tensors(model).items()
    }
    about = {"format": FORMAT, "models": list(map(_about, models))}
    with replacing(path) as draft:
        draft.write_bytes(save(tensors, {"rooftrace": json.dumps(about | {"sha256": digest(about, tensors)})}))


def _tensors(model: Model) -> Weights:
    tensors = {"graph": np.frombuffer(model.graph, np.uint8), "embedder": np.frombuffer(model.embedder, np.uint8)}
    tensors |= prefixed("encoder.", model.encoder)
    for index, region in enumerate(model.regions):
        for part, weights in (
            ("regions", region.weights),
            ("autoencoders", region.autoencoder),
            ("ranges", region.ranges),
        ):
            tensors |= prefixed(f"{part}.{index}.", weights)
        tensors[f"embeddings.{index}"] = region.embeddings
    return tensors


def _about(model: Model) -> About:
    regions = [
        {key: getattr(region, key) for key in ("name", "calibration", "min_confidence", "zoom")}
        | {"lessons": list(map(asdict, region.lessons))}
        for region in model.regions
    ]
    return {name: getattr(model, name) for name in _PLAIN_FIELDS} | {
        "inputs": asdict(model.inputs),
        "pretrained": model.pretrained and asdict(model.pretrained),
        "regions": regions,
    }


def digest(about: About, tensors: Weights) -> str:
    sha256 = hashlib.sha256(json.dumps(about, sort_keys=True).encode())
    for name, tensor in sorted(tensors.items()):
        sha256.update(f"{name}{tensor.shape}".encode())
        sha256.update(np.ascontiguousarray(tensor).data)
    return sha256.hexdigest()
