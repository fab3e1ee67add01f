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

from rooftrace.errors import RooftraceError, first_line
from rooftrace.files import Claims, Output
from rooftrace.geo.grid import Window
from rooftrace.imagery.bands import PREVIEW_COMMENT, PROBABILITY_BAND
from rooftrace.imagery.decoding import GDAL_ERRORS, GDAL_OPTIONS
from rooftrace.imagery.mosaic import Mosaic
from rooftrace.inference.blocks import Patch
from rooftrace.model.channels import BUILDING

from .features import Features

PREVIEW_PX = 2400
COLOURS = {"small": (0, 229, 255), "medium": (255, 235, 59), "large": (255, 64, 200), "roads": (255, 255, 255)}
PROBABILITY_SUFFIXES, PREVIEW_SUFFIXES = (".tif", ".tiff"), (".png", ".jpg", ".jpeg")


def claim_picture(path: Path, suffixes: Sequence[str], claims: Claims) -> Output:
    if path.suffix.lower() not in suffixes:
        raise RooftraceError(f"{path} must end in one of: {', '.join(suffixes)}.")
    return claims.claim(path)


@contextmanager
def probability_file(output: Output, mosaic: Mosaic, extent: Window) -> Iterator[Callable[[Patch], None]]:
    """Gives a function that takes patches. If all goes well, they become a COG of percentages on the working grid."""
    grid, frame = mosaic.grid, mosaic.frame
    side = grid.pixel_size_m if grid.crs else grid.pixel_size_m / frame.unit_m
    transform = Affine(side, 0, extent.left * side, 0, -side, -extent.top * side)
    height, width = extent.shape
    total = 0
    with output.writing() as draft, rasterio.Env(**GDAL_OPTIONS):
        # A COG can only be made as a copy of a finished raster.
        plain = draft.with_suffix(".blocks")
        with rasterio.open(
            plain, "w", "GTiff", width, height, 1, grid.crs or frame.local_crs, transform, "uint8",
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
        except GDAL_ERRORS as error:
            raise OSError(first_line(error)) from None
        plain.unlink()
        # GDAL writes much on closing a file, and does not report a failure then.
        with rasterio.open(draft) as back:
            if sum(back.read(window=window).sum() for _, window in back.block_windows()) != total:
                raise OSError(f"only a part of {output.path} was stored")


class Preview:
    """The imagery, north up, with buildings outlined in the colour of their size class."""

    def __init__(self, mosaic: Mosaic, extent: Window) -> None:
        self._scale = min(2.0, PREVIEW_PX / max(extent.shape))
        self._window = extent.scaled(self._scale)
        self._rgb = np.empty((*self._window.shape, 3), np.uint8)
        mosaic = mosaic.zoomed(self._scale)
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

    def save(self, output: Output) -> None:
        """With a comment by which it is told from imagery."""
        options = (
            {"driver": "PNG", "zlevel": 1}
            if output.path.suffix.lower() == ".png"
            else {"driver": "JPEG", "quality": 95}
        )
        height, width, count = self._rgb.shape
        with rasterio.Env(GDAL_PAM_ENABLED=False), rasterio.MemoryFile() as memory, output.writing() as draft:
            with memory.open(
                width=width, height=height, count=count, dtype="uint8", comment=PREVIEW_COMMENT, **options
            ) as picture:
                picture.write(self._rgb.transpose(2, 0, 1))
            draft.write_bytes(memory.read())
