"""The network and the outlines on the workers of a Dask cluster."""

import uuid
from collections.abc import Callable, Sequence
from functools import partial
from typing import cast

import distributed
import numpy as np
import pyarrow as pa

from rooftrace.errors import RooftraceError, first_line
from rooftrace.geo.grid import Window
from rooftrace.imagery.mosaic import Mosaic
from rooftrace.inference.blocks import Patch, packed, unpacked
from rooftrace.inference.prediction import Predictor
from rooftrace.model.catalogue import Catalogue
from rooftrace.options import Device, Outlines
from rooftrace.vectorize.outlines import Footprints, outline
from rooftrace.vectorize.seams import Sheet

CONNECT_S, WORKER_WAIT_S = 10, 60


class _Assignment(distributed.WorkerPlugin):  # type: ignore[misc]
    """Dask sends it once to each worker, also to one that joins later."""

    def __init__(self, catalogue: Catalogue, device: Device, roofs_only: bool, mosaics: Sequence[Mosaic]) -> None:
        self._predicting = catalogue, device, roofs_only
        self.mosaics = mosaics

    def setup(self, worker: distributed.Worker) -> None:
        self.predictor = Predictor(*self._predicting)


def _predict(name: str, sweep: int, block: Window) -> bytes:
    assignment = distributed.get_worker().plugins[name]
    return packed(assignment.predictor(assignment.mosaics[sweep], block))


def _outline(
    name: str, style: Outlines, patch: bytes, labels: bytes, finished: np.ndarray, pending: np.ndarray
) -> tuple[Footprints, np.ndarray]:
    canvas = cast(Patch, unpacked(patch))
    shape = canvas.window.shape
    numbers = np.frombuffer(pa.decompress(labels, 4 * shape[0] * shape[1], "zstd"), np.int32).reshape(shape)
    return outline(
        Sheet(canvas, numbers, finished, pending), distributed.get_worker().plugins[name].predictor.regions, style
    )


class Cluster:
    def __init__(
        self, address: str, catalogue: Catalogue, device: Device, roofs_only: bool, mosaics: Sequence[Mosaic]
    ) -> None:
        self._name = f"rooftrace-{uuid.uuid4()}"
        self._address = address
        try:
            self._client = distributed.Client(address, timeout=CONNECT_S, set_as_default=False)
        except (OSError, ValueError) as error:
            raise RooftraceError(
                f"No Dask scheduler answers at {address} ({first_line(error)}). Start one with `dask scheduler`."
            ) from None
        try:
            self._client.wait_for_workers(1, WORKER_WAIT_S)
            self._client.register_plugin(_Assignment(catalogue, device, roofs_only, mosaics), self._name)
        except (TimeoutError, ImportError) as error:
            self._client.close()
            raise RooftraceError(
                f"The scheduler at {address} has no worker that can run Rooftrace ({first_line(error)}). "
                "Install it for the scheduler and the workers, and start them with `dask worker ADDRESS`."
            ) from None
        self.threads: int = sum(self._client.nthreads().values())

    def predict(self, sweep: int, block: Window) -> Patch | None:
        return unpacked(self._on_worker(_predict, sweep, block))

    def outline(self, style: Outlines, sheet: Sheet) -> tuple[Footprints, np.ndarray]:
        labels = pa.Codec("zstd", 1).compress(sheet.labels, asbytes=True)
        return self._on_worker(_outline, style, packed(sheet.patch), labels, sheet.finished, sheet.pending)

    def _on_worker[Result](self, work: Callable[..., Result], *arguments: object) -> Result:
        """If a worker dies, Dask gives its work to another."""
        try:
            result: Result = self._client.submit(partial(work, self._name), *arguments, pure=False).result()
        except (distributed.KilledWorker, distributed.CancelledError, OSError) as error:
            raise RooftraceError(
                f"The cluster at {self._address} failed ({first_line(error)}). Mend it, and run the same command again."
            ) from None
        return result

    def close(self) -> None:
        with self._client:
            if self._client.status == "running":
                self._client.unregister_worker_plugin(self._name)
