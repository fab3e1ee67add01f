"""Where a detection's time goes, in one thread, beside the floor: python -m benchmarks.stages IMAGE"""

import cProfile
import pstats
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import Executor, Future
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np

from rooftrace.inference.blocks import BLOCK_PX
from rooftrace.inference.runtime import start_runtime
from rooftrace.model.model_set import bundled_model
from rooftrace.pipeline.detection import Detection
from rooftrace.pipeline.writing import Destinations, write_detection

from .places import BUNDLED, print_row

STAGES = {
    "Opening": [("sources.py", "open_imagery")],
    "Reading": [("mosaic.py", "read")],
    "Scout": [("scout.py", "log_odds")],
    "Network": [("prediction.py", "_run")],
    "Journal": [("blocks.py", "packed")],
    "Joining and splitting": [("seams.py", "add")],
    "Rating, tracing and squaring": [("outlines.py", "outline")],
    "Party walls": [("party_walls.py", "share_walls")],
    "Writing": [("layers.py", "add"), ("layers.py", "finish")],
}


class Inline(Executor):
    def submit(self, work: Callable[..., Any], /, *arguments: Any, **options: Any) -> Future[Any]:
        done: Future[Any] = Future()
        done.set_result(work(*arguments, **options))
        return done


def floor_s(image: str) -> float:
    """The bare network's time for as many pixels as the image has valid ones."""
    sweeps, model = Detection([image], BUNDLED).sweeps, bundled_model()
    valid = sum(np.count_nonzero(sweep.mosaic.read(block).valid) for sweep in sweeps for block in sweep.blocks)
    runtime, block = start_runtime(model, model.regions[0], "cpu"), np.zeros((BLOCK_PX, BLOCK_PX, 3), np.uint8)
    runtime([block])
    started = time.perf_counter()
    for _ in range(10):
        runtime([block])
    return float((time.perf_counter() - started) / 10 * valid / BLOCK_PX**2)


def main(image: str) -> None:
    with (
        tempfile.TemporaryDirectory() as scratch,
        mock.patch("rooftrace.pipeline.sweep.ThreadPoolExecutor", lambda workers: Inline()),
        cProfile.Profile() as profile,
    ):
        write_detection(Detection([image], BUNDLED), Destinations(Path(scratch, "a.gpkg")), lambda done, total: None)
    calls = pstats.Stats(profile).stats  # type: ignore[attr-defined]
    seconds = {(Path(file).name, name): times[3] for (file, _, name), times in calls.items() if "rooftrace" in file}
    for stage, functions in STAGES.items():
        print_row(stage, f"{sum(seconds.get(function, 0) for function in functions):.2f} s")
    print_row("Floor", f"{floor_s(image):.2f} s")


if __name__ == "__main__":
    main(*sys.argv[1:])
