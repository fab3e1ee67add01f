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

from rooftrace.blocks import BLOCK_PX
from rooftrace.detection import Detection
from rooftrace.job import Destinations, write_detection
from rooftrace.model import bundled_model, load_model
from rooftrace.options import Options
from rooftrace.runtime import start_runtime

from .places import print_row

STAGES = {
    "Opening": [("imagery.py", "open_imagery")],
    "Reading": [("imagery.py", "read")],
    "Network": [("prediction.py", "_run")],
    "Journal": [("blocks.py", "packed")],
    "Joining and splitting": [("seams.py", "add")],
    "Rating, tracing and squaring": [("outlines.py", "outline")],
    "Party walls": [("party_walls.py", "share_walls")],
    "Writing": [("output.py", "add"), ("output.py", "finish")],
}


class Inline(Executor):
    def submit(self, work: Callable[..., Any], /, *arguments: Any, **options: Any) -> Future[Any]:
        done: Future[Any] = Future()
        done.set_result(work(*arguments, **options))
        return done


def floor_s(image: str) -> float:
    """The bare network's time for as many pixels as the image has valid ones."""
    surveys, model = Detection([image], Options()).surveys, load_model(bundled_model())
    valid = sum(np.count_nonzero(survey.mosaic.read(block).valid) for survey in surveys for block in survey.blocks)
    runtime, block = start_runtime(model, model.regions[0], "cpu"), np.zeros((BLOCK_PX, BLOCK_PX, 3), np.uint8)
    runtime(block)
    started = time.perf_counter()
    for _ in range(10):
        runtime(block)
    return float((time.perf_counter() - started) / 10 * valid / BLOCK_PX**2)


def main(image: str) -> None:
    with (
        tempfile.TemporaryDirectory() as scratch,
        mock.patch("rooftrace.survey.ThreadPoolExecutor", lambda workers: Inline()),
        cProfile.Profile() as profile,
    ):
        write_detection(Detection([image], Options()), Destinations(Path(scratch, "a.gpkg")), lambda done, total: None)
    calls = pstats.Stats(profile).stats  # type: ignore[attr-defined]
    seconds = {(Path(file).name, name): times[3] for (file, _, name), times in calls.items() if "rooftrace" in file}
    for stage, functions in STAGES.items():
        print_row(stage, f"{sum(seconds.get(function, 0) for function in functions):.2f} s")
    print_row("Floor", f"{floor_s(image):.2f} s")


if __name__ == "__main__":
    main(*sys.argv[1:])
