"""A detection that ends in files."""

from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from .detection import Detection, Progress
from .errors import RooftraceError, first_line
from .output import VectorOutput
from .pictures import Preview, check_picture, probability_file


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
        _write(detection, to, vectors, progress)
    except OSError as error:
        raise RooftraceError(
            f"The results for {to.vectors} could not be written ({first_line(error)}). Check the free disk space."
        ) from None
    return vectors


def _write(detection: Detection, to: Destinations, vectors: VectorOutput, progress: Progress) -> None:
    preview = Preview(detection.surveys[0]) if to.preview else None
    with vectors, ExitStack() as files:
        on_patch = (
            files.enter_context(probability_file(to.probability, detection.surveys[0])) if to.probability else None
        )
        for features in detection.features(progress, on_patch):
            vectors.add(features)
            if preview:
                preview.add(features)
        files.close()
        if preview and to.preview:
            preview.save(to.preview)
        vectors.finish()
