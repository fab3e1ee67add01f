"""A detection, or a comparison, that ends in files."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from functools import cache, partial
from math import prod
from pathlib import Path

import numpy as np

from rooftrace.analysis.scores import Comparison
from rooftrace.errors import RooftraceError, Term, first_line
from rooftrace.files import Claims, Input, Output, clear_drafts, finish_all
from rooftrace.imagery.versions import inputs_of
from rooftrace.options import Progress
from rooftrace.output.features import Features, schema_of
from rooftrace.output.layers import VectorOutput
from rooftrace.output.pictures import PREVIEW_SUFFIXES, PROBABILITY_SUFFIXES, Preview, claim_picture, probability_file

from .detection import Detection
from .journal import Journal

MIN_JOURNAL_BLOCKS = 8
"""A shorter run is over in a second or two."""
MAX_EMPTINESS = 50
"""A picture may be this many times as large as the imagery in it."""


@dataclass(frozen=True)
class Destinations:
    vectors: Path
    probability: Path | None = None
    preview: Path | None = None
    overwrite: bool = False
    other_inputs: Sequence[Input] = ()
    """Besides the imagery."""
    on_found: Callable[[np.ndarray, str | None], None] | None = None
    """Gets the buildings as they are finished, and their CRS."""


def write_detection(detection: Detection, to: Destinations, progress: Progress) -> VectorOutput:
    """Claim every destination, then do the work. The result says what went where."""
    claims = Claims(
        to.overwrite, cache(lambda: [*to.other_inputs, *detection.elevation_inputs, *inputs_of(detection.rasters)])
    )
    vectors = VectorOutput(to.vectors, detection.layers, detection.frame, claims)
    probability = claim_picture(to.probability, PROBABILITY_SUFFIXES, claims) if to.probability else None
    preview = claim_picture(to.preview, PREVIEW_SUFFIXES, claims) if to.preview else None
    sweep, *others = detection.sweeps
    scattered = others or prod(sweep.extent.shape) > MAX_EMPTINESS * len(sweep.blocks) * sweep.block_px**2
    if scattered and (picture := to.probability or to.preview):
        raise RooftraceError(
            t"The rasters lie too far apart for one picture, {picture}. Run them one by one, or choose a part with "
            t"{Term.AREA}."
        )
    with writing_to(to.vectors), _journal(detection, to) as journal:
        _write(detection, vectors, probability, preview, progress, journal, to)
    return vectors


@contextmanager
def writing_to(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise RooftraceError(
            f"The results for {path} could not be written ({first_line(error)}). Free some disk space."
        ) from None


def write_comparison(comparison: Comparison, path: Path, claims: Claims) -> None:
    with VectorOutput(path, {"comparison": schema_of("comparison")}, comparison.frame, claims) as vectors:
        vectors.add(Features("comparison", comparison.grid, *comparison.verdicts()))
        vectors.finish()


@contextmanager
def _journal(detection: Detection, to: Destinations) -> Iterator[Journal | None]:
    if detection.block_count < MIN_JOURNAL_BLOCKS:
        yield None
        return
    journal, finished = Journal(to.vectors.with_name(f"{to.vectors.name}.resume"), detection.facts()), False
    try:
        for path in filter(None, (to.vectors, to.probability, to.preview)):
            clear_drafts(path)
        yield journal
        finished = True
    finally:
        journal.close(finished)


def _write(
    detection: Detection, vectors: VectorOutput, probability: Output | None, preview: Output | None,
    progress: Progress, journal: Journal | None, to: Destinations,
) -> None:  # fmt: skip
    ground = detection.sweeps[0].mosaic, detection.sweeps[0].extent
    picture = preview and Preview(*ground)
    with vectors, ExitStack() as files:
        on_patch = files.enter_context(probability_file(probability, *ground)) if probability else None
        for features in files.enter_context(closing(detection.features(progress, on_patch, journal))):
            vectors.add(features)
            if to.on_found and features.layer == "buildings" and len(features.shapes):
                to.on_found(features.in_frame(detection.frame), detection.frame.written_crs)
            if picture:
                picture.add(features)
        finish_all([files.close, *([partial(picture.save, preview)] if picture and preview else []), vectors.finish])
