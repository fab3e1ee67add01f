"""A detection, or a comparison, that ends in files."""

from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from math import prod
from pathlib import Path

from rooftrace.analysis.scores import Comparison
from rooftrace.errors import RooftraceError, Term, first_line
from rooftrace.files import clear_drafts
from rooftrace.options import Progress
from rooftrace.output.features import Features
from rooftrace.output.layers import VectorOutput
from rooftrace.output.pictures import PREVIEW_SUFFIXES, PROBABILITY_SUFFIXES, Preview, check_picture, probability_file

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


def write_detection(detection: Detection, to: Destinations, progress: Progress) -> VectorOutput:
    """Check every destination, then do the work. The result says what went where."""
    for path in filter(None, (to.vectors, to.probability, to.preview)):
        if path.exists() and any(
            Path(raster.source).exists() and path.samefile(raster.source) for raster in detection.rasters
        ):
            raise RooftraceError(f"{path} is one of the input images. Choose another name for the output.")
    vectors = VectorOutput(to.vectors, detection.layers, detection.frame, to.overwrite)
    for picture, suffixes in ((to.probability, PROBABILITY_SUFFIXES), (to.preview, PREVIEW_SUFFIXES)):
        if picture:
            check_picture(picture, suffixes, to.overwrite)
            sweep, *others = detection.sweeps
            if others or prod(sweep.extent.shape) > MAX_EMPTINESS * len(sweep.blocks) * sweep.block_px**2:
                raise RooftraceError(
                    t"The rasters lie too far apart for one picture, {picture}. Run them one by one, or choose a "
                    t"part with {Term.AREA}."
                )

    try:
        with _journal(detection, to) as journal:
            _write(detection, to, vectors, progress, journal)
    except OSError as error:
        raise RooftraceError(
            f"The results for {to.vectors} could not be written ({first_line(error)}). Free some disk space."
        ) from None
    return vectors


def write_comparison(comparison: Comparison, path: Path, overwrite: bool) -> None:
    with VectorOutput(path, ["comparison"], comparison.frame, overwrite) as vectors:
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
    detection: Detection, to: Destinations, vectors: VectorOutput, progress: Progress, journal: Journal | None
) -> None:
    ground = detection.sweeps[0].mosaic, detection.sweeps[0].extent
    preview = Preview(*ground) if to.preview else None
    with vectors, ExitStack() as files:
        on_patch = files.enter_context(probability_file(to.probability, *ground)) if to.probability else None
        for features in files.enter_context(closing(detection.features(progress, on_patch, journal))):
            vectors.add(features)
            if preview:
                preview.add(features)
        files.close()
        if preview and to.preview:
            preview.save(to.preview)
        vectors.finish()
