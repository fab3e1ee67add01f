"""Pretrained weights that are too large to bundle. They are fetched only when the user asks."""

__lazy_modules__ = ["filelock", "http.client", "urllib.request"]

import hashlib
import os
from collections.abc import Iterator
from contextlib import contextmanager
from http import HTTPStatus
from http.client import HTTPException
from pathlib import Path
from typing import BinaryIO
from urllib.request import Request, build_opener

import filelock
from safetensors import SafetensorError
from safetensors.numpy import load_file

from rooftrace.errors import RooftraceError, Term, first_line
from rooftrace.options import Download, Progress
from rooftrace.privacy import without_secrets

from .locations import home
from .records import Model, Pretrained, Region, Weights, prefixed

HUB = "https://huggingface.co"
CHUNK_BYTES = 1 << 20
TIMEOUT_S = 60
_NEEDS = {
    "best": ("The large model needs its pretrained encoder", Term.DOWNLOAD_BEST),
    "clicks": ("Outlining from clicks and boxes needs SAM 2.1", Term.DOWNLOAD_CLICKS),
}


def path_of(pretrained: Pretrained) -> Path:
    return home() / "downloads" / f"{bytes.fromhex(pretrained.sha256)[:8].hex()}.safetensors"


def check_downloaded(model: Model) -> None:
    if model.pretrained:
        check_fetched(model.pretrained, "best")


def check_fetched(pretrained: Pretrained, what: Download) -> None:
    if not path_of(pretrained).exists():
        need, cure = _NEEDS[what]
        raise RooftraceError(t"{need}, a download of {pretrained.size_bytes / 1e6:.0f} MB. Get it once with {cure}.")


def pretrained_weights(pretrained: Pretrained, what: Download = "best") -> Weights:
    """Under the names that they have in the network."""
    path = path_of(pretrained)
    try:
        if not _is_intact(path, pretrained):
            raise ValueError("its checksum does not match")
        return prefixed(pretrained.prefix, load_file(path))
    except (OSError, SafetensorError, ValueError) as error:
        raise RooftraceError(
            t"The download {path} cannot be read ({first_line(error)}). Get it again with {_NEEDS[what][1]}."
        ) from None


def all_weights(model: Model, region: Region) -> Weights:
    """All that the region's network needs, under the names that `Network` gives them."""
    pretrained = pretrained_weights(model.pretrained) if model.pretrained else {}
    return pretrained | prefixed("encoder.", model.encoder) | prefixed("decoder.", region.weights)


def fetch(pretrained: Pretrained, progress: Progress, folder: Path | None = None) -> Path:
    """From the Hub, going on where an earlier try stopped, or from a folder. What is there and intact stays."""
    path = path_of(pretrained)
    path.parent.mkdir(parents=True, exist_ok=True)
    part = path.with_suffix(".part")
    with filelock.FileLock(path.with_suffix(".lock")):
        if path.exists() and _is_intact(path, pretrained):
            return path
        part.touch()
        if folder or part.stat().st_size < pretrained.size_bytes:
            _fill(part, pretrained, progress, folder)
        if not _is_intact(part, pretrained):
            part.unlink()
            raise RooftraceError(
                f"What came from {folder or without_secrets(_url(pretrained))} has the wrong checksum. "
                "Download it again; a proxy or a mirror may have changed it."
            )
        return part.replace(path)


def _fill(part: Path, pretrained: Pretrained, progress: Progress, folder: Path | None) -> None:
    opened = _from_folder(pretrained, folder) if folder else _from_hub(pretrained, part.stat().st_size)
    try:
        with opened as (source, start), part.open("rb+") as file:
            file.seek(file.truncate(start))
            while file.tell() < pretrained.size_bytes:
                if not (chunk := source.read(CHUNK_BYTES)):
                    raise OSError("it ended early")
                file.write(chunk)
                progress(min(file.tell(), pretrained.size_bytes), pretrained.size_bytes)
    except (OSError, HTTPException, ValueError) as error:
        raise RooftraceError(
            f"The weights could not be fetched from {folder or without_secrets(_url(pretrained))} "
            f"({without_secrets(first_line(error))}). Check the connection, the proxy and the free disk space, "
            "then try again: it goes on where it stopped."
        ) from None


@contextmanager
def _from_hub(pretrained: Pretrained, start: int) -> Iterator[tuple[BinaryIO, int]]:
    # The Hub's own client is not used: it reports on its caller with each request.
    request = Request(_url(pretrained), headers={"User-Agent": "rooftrace", "Range": f"bytes={start}-"})
    with build_opener().open(request, timeout=TIMEOUT_S) as answer:
        yield answer, start if answer.status == HTTPStatus.PARTIAL_CONTENT else 0


@contextmanager
def _from_folder(pretrained: Pretrained, folder: Path) -> Iterator[tuple[BinaryIO, int]]:
    candidates = [folder] if folder.is_file() else sorted(folder.rglob("*.safetensors"))
    if not (found := [path for path in candidates if path.stat().st_size == pretrained.size_bytes]):
        raise RooftraceError(
            f"{folder} holds no .safetensors file of {pretrained.size_bytes:,} bytes. "
            f"Save {without_secrets(_url(pretrained))} there."
        )
    with found[0].open("rb") as source:
        yield source, 0


def _url(pretrained: Pretrained) -> str:
    hub = (os.environ.get("HF_ENDPOINT") or HUB).rstrip("/")
    return f"{hub}/{pretrained.repository}/resolve/{pretrained.revision}/{pretrained.file}"


def _is_intact(path: Path, pretrained: Pretrained) -> bool:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest() == pretrained.sha256
