"""A detection of very many buildings, in which one block of real town stands in for reading and the network."""

import sys
import tempfile
from dataclasses import replace
from pathlib import Path
from unittest import mock

import numpy as np

from rooftrace.detection import Detection
from rooftrace.grid import Window
from rooftrace.job import Destinations, write_detection
from rooftrace.model import bundled_model, load_model
from rooftrace.options import Options
from rooftrace.prediction import Predictor

from .inputs import ACCRA


def main(blocks_per_side: str) -> None:
    detection = Detection([ACCRA], Options())
    [survey] = detection.surveys
    middle = max(survey.blocks, key=lambda block: np.count_nonzero(survey.mosaic.read(block).valid))
    patch = Predictor(load_model(bundled_model()), Options())(survey.mosaic, middle)
    assert patch
    side_px = int(blocks_per_side) * survey.block_px
    country = Window(0, 0, side_px, side_px).shifted(middle.top, middle.left)
    survey.blocks = list(country.cells(survey.block_px))
    with (
        tempfile.TemporaryDirectory() as scratch,
        mock.patch.object(survey.mosaic, "covers", lambda block: bool(block & country)),
        mock.patch("rooftrace.prediction.predict", lambda _, __, block, *___: replace(patch, window=block)),
    ):
        written = write_detection(detection, Destinations(Path(scratch, "a.gpkg")), lambda done, total: None)
    print(written.counts, file=sys.stderr)


if __name__ == "__main__":
    main(*sys.argv[1:])
