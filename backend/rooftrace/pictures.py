"""Raster outputs: the building probability, and a preview of the outlines on the imagery."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import cv2
import numpy as np
import rasterio
import rasterio.shutil
import shapely
from rasterio import Affine
from rasterio._err import CPLE_BaseError

from .bands import PROBABILITY_BAND
from .blocks import BUILDING, Patch
from .errors import RooftraceError, first_line
from .features import Features
from .files import check_writable, replacing
from .grid import Window
from .raster import GDAL_OPTIONS
from .survey import Survey

PREVIEW_PX = 2400
COLOURS = {"small": (0, 229, 255), "medium": (255, 235, 59), "large": (255, 64, 200), "roads": (255, 255, 255)}
MAX_EMPTINESS = 50
"""A picture may be this many times as large as the imagery in it."""


def check_picture(path: Path, suffixes: Sequence[str], surveys: Sequence[Survey], overwrite: bool) -> None:
    if path.suffix.lower() not in suffixes:
        raise RooftraceError(f"{path} must end in one of: {', '.join(suffixes)}.")
    check_writable(path, overwrite)
    blocks = surveys[0].blocks
    if len(surveys) > 1 or np.prod(_extent(surveys[0]).shape) > MAX_EMPTINESS * len(blocks) * np.prod(blocks[0].shape):
        raise RooftraceError(
            f"The rasters lie too far apart for one picture, {path}. Run them one by one, or give --area."
        )


def _extent(survey: Survey) -> Window:
    extent = survey.mosaic.extent
    return extent if survey.area is None else extent & Window.around(*survey.area.bounds)


@contextmanager
def probability_file(path: Path, survey: Survey) -> Iterator[Callable[[Patch], None]]:
    """Gives a function that takes patches. If all goes well, they become a COG of percentages on the working grid."""
    grid, extent = survey.mosaic.grid, _extent(survey)
    side = grid.pixel_size_m if grid.crs else grid.pixel_size_m / survey.mosaic.rasters[0].georeference.frame.unit_m
    transform = Affine(side, 0, extent.left * side, 0, -side, -extent.top * side)
    height, width = extent.shape
    total = 0
    with replacing(path) as draft, rasterio.Env(**GDAL_OPTIONS):
        # A COG can only be made as a copy of a finished raster.
        plain = draft.with_suffix(".blocks")
        with rasterio.open(
            plain, "w", "GTiff", width, height, 1, grid.crs, transform, "uint8",
            tiled=True, sparse_ok=True, compress="zstd", zstd_level=1, bigtiff="if_safer",
        ) as dataset:  # fmt: skip
            dataset.set_band_description(1, PROBABILITY_BAND)

            def write(patch: Patch) -> None:
                nonlocal total
                if part := patch.window & extent:
                    percent = cv2.convertScaleAbs(
                        patch.probabilities[part.within(patch.window)][..., BUILDING], alpha=100 / 255
                    )
                    dataset.write(percent, 1, window=rasterio.windows.Window.from_slices(*part.within(extent)))
                    total += percent.sum()

            yield write
        try:
            rasterio.shutil.copy(
                plain, draft, "COG", compress="deflate", overview_resampling="average", bigtiff="if_safer"
            )
        except CPLE_BaseError as error:
            raise OSError(first_line(error)) from None
        plain.unlink()
        # GDAL writes much on closing a file, and does not report a failure then.
        with rasterio.open(draft) as back:
            if sum(back.read(window=window).sum() for _, window in back.block_windows()) != total:
                raise OSError(f"only a part of {path} was stored")


class Preview:
    """The imagery, north up, with buildings outlined in the colour of their size class."""

    def __init__(self, survey: Survey) -> None:
        extent = _extent(survey)
        self._scale = min(2.0, PREVIEW_PX / max(extent.shape))
        self._window = extent.scaled(self._scale)
        self._rgb = np.empty((*self._window.shape, 3), np.uint8)
        mosaic = survey.mosaic.zoomed(self._scale)
        for cell in self._window.cells(512):
            part = cell & self._window
            self._rgb[part.within(self._window)] = mosaic.read(part).rgb

    def add(self, features: Features) -> None:
        kinds = features.fields.get("size_class", [features.layer] * len(features.shapes))
        for shape, kind in zip(features.shapes, kinds, strict=True):
            lines = shapely.get_rings(shape) if features.layer == "buildings" else [shape]
            corner = np.array([self._window.left, self._window.top]) + 0.5
            sixteenths = [
                np.round(16 * (shapely.get_coordinates(line) * self._scale - corner)).astype(np.int32) for line in lines
            ]
            cv2.polylines(self._rgb, sixteenths, False, COLOURS[kind], 1 + (self._scale > 1.5), cv2.LINE_AA, 4)

    def save(self, path: Path) -> None:
        with replacing(path) as draft:
            draft.write_bytes(cv2.imencode(path.suffix, cv2.cvtColor(self._rgb, cv2.COLOR_RGB2BGR))[1].tobytes())
