"""A detection, or a comparison, that ends in files."""

from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

from .detection import Detection, Progress
from .errors import RooftraceError, first_line
from .evaluation import Comparison
from .features import Features
from .files import clear_drafts
from .journal import Journal
from .output import VectorOutput
from .pictures import Preview, check_picture, probability_file

MIN_JOURNAL_BLOCKS = 8
"""A shorter run is over in a second or two."""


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
    if to.probability:
        check_picture(to.probability, (".tif", ".tiff"), detection.surveys, to.overwrite)
    if to.preview:
        check_picture(to.preview, (".png", ".jpg", ".jpeg"), detection.surveys, to.overwrite)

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
    preview = Preview(detection.surveys[0]) if to.preview else None
    with vectors, ExitStack() as files:
        on_patch = (
            files.enter_context(probability_file(to.probability, detection.surveys[0])) if to.probability else None
        )
        for features in files.enter_context(closing(detection.features(progress, on_patch, journal))):
            vectors.add(features)
            if preview:
                preview.add(features)
        files.close()
        if preview and to.preview:
            preview.save(to.preview)
        vectors.finish()
