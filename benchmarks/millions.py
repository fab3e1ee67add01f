"""A detection of very many buildings, in which one block of real town stands in for reading and the network."""

import sys
import tempfile
from dataclasses import replace
from pathlib import Path
from unittest import mock

import numpy as np

from rooftrace.geo.grid import Window
from rooftrace.inference.prediction import Predictor
from rooftrace.model.catalogue import catalogue_for
from rooftrace.pipeline.detection import Detection
from rooftrace.pipeline.writing import Destinations, write_detection

from .inputs import ACCRA
from .places import BUNDLED


def main(blocks_per_side: str) -> None:
    detection = Detection([ACCRA], BUNDLED)
    [sweep] = detection.sweeps
    middle = max(sweep.blocks, key=lambda block: np.count_nonzero(sweep.mosaic.read(block).valid))
    patch = Predictor(catalogue_for(BUNDLED), "cpu")(sweep.mosaic, middle)
    assert patch
    side_px = int(blocks_per_side) * sweep.block_px
    country = Window(0, 0, side_px, side_px).shifted(middle.top, middle.left)
    sweep.blocks = list(country.cells(sweep.block_px))
    with (
        tempfile.TemporaryDirectory() as scratch,
        mock.patch.object(sweep.mosaic, "covers", lambda block: bool(block & country)),
        mock.patch("rooftrace.inference.prediction.predict", lambda _, __, block, *___: replace(patch, window=block)),
    ):
        written = write_detection(detection, Destinations(Path(scratch, "a.gpkg")), lambda done, total: None)
    print(written.counts, file=sys.stderr)


if __name__ == "__main__":
    main(*sys.argv[1:])
