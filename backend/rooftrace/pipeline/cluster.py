"""The block function on the workers of a Dask cluster."""

import uuid
from collections.abc import Sequence
from functools import partial

import distributed

from rooftrace.errors import RooftraceError, first_line
from rooftrace.geo.grid import Window
from rooftrace.imagery.mosaic import Mosaic
from rooftrace.inference.blocks import Patch, packed, unpacked
from rooftrace.inference.prediction import Predictor
from rooftrace.model.catalogue import Catalogue
from rooftrace.options import Device

CONNECT_S, WORKER_WAIT_S = 10, 60


class _Assignment(distributed.WorkerPlugin):  # type: ignore[misc]
    """Dask sends it once to each worker, also to one that joins later."""

    def __init__(self, catalogue: Catalogue, device: Device, mosaics: Sequence[Mosaic]) -> None:
        self._catalogue = catalogue
        self._device = device
        self.mosaics = mosaics

    def setup(self, worker: distributed.Worker) -> None:
        self.predictor = Predictor(self._catalogue, self._device)


def _work(name: str, sweep: int, block: Window) -> bytes:
    assignment = distributed.get_worker().plugins[name]
    return packed(assignment.predictor(assignment.mosaics[sweep], block))


class Cluster:
    def __init__(self, address: str, catalogue: Catalogue, device: Device, mosaics: Sequence[Mosaic]) -> None:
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
            self._client.register_plugin(_Assignment(catalogue, device, mosaics), self._name)
        except (TimeoutError, ImportError) as error:
            self._client.close()
            raise RooftraceError(
                f"The scheduler at {address} has no worker that can run Rooftrace ({first_line(error)}). "
                "Install it for the scheduler and the workers, and start them with `dask worker ADDRESS`."
            ) from None
        self.threads: int = sum(self._client.nthreads().values())

    def predict(self, sweep: int, block: Window) -> Patch | None:
        """If a worker dies, Dask gives its blocks to another."""
        try:
            return unpacked(self._client.submit(partial(_work, self._name), sweep, block, pure=False).result())
        except (distributed.KilledWorker, distributed.CancelledError, OSError) as error:
            raise RooftraceError(
                f"The cluster at {self._address} failed ({first_line(error)}). Mend it, and run the same command again."
            ) from None

    def close(self) -> None:
        with self._client:
            if self._client.status == "running":
                self._client.unregister_worker_plugin(self._name)
