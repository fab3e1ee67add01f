"""Networks as they were compiled for this processor. They start in a tenth of the time."""

import hashlib
import io
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from rooftrace.errors import RooftraceError
from rooftrace.files import replacing
from rooftrace.model.file import digest
from rooftrace.model.locations import home

from .graphs import Settings, openvino

MAX_BYTES = 400e6
_CHECKSUM_BYTES = 32


def cached(key: str, compile_: Callable[[], openvino.CompiledModel], settings: Settings) -> openvino.CompiledModel:
    """`key` stands for the network. A cache that is damaged, or that cannot be written, only costs time."""
    core = openvino.Core()
    facts = {name: core.get_property("CPU", name) for name in ("FULL_DEVICE_NAME", "OPTIMIZATION_CAPABILITIES")}
    path = home() / "cache" / f"{digest(facts | {'key': key, 'openvino': openvino.get_version()}, {})[:24]}.blob"
    with suppress(OSError), path.open("rb") as file:
        checksum, blob = file.read(_CHECKSUM_BYTES), file.read()
        if checksum == hashlib.sha256(blob).digest():
            return core.import_model(io.BytesIO(blob), "CPU", settings)
    compiled = compile_()
    with suppress(OSError, RooftraceError):
        _store(compiled.export_model().getvalue(), path)
    return compiled


def _store(blob: bytes, path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) as draft, draft.open("wb") as file:
        file.writelines([hashlib.sha256(blob).digest(), blob])
    room = MAX_BYTES
    for older in sorted(path.parent.glob("*.blob"), key=lambda each: -each.stat().st_mtime):
        if (room := room - older.stat().st_size) < 0:
            older.unlink()
