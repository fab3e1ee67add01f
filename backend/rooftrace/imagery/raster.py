"""One raster file, read as RGB on the working grid."""

from dataclasses import astuple, dataclass
from functools import lru_cache
from typing import NamedTuple

import cv2
import numpy as np
import rasterio
import shapely
from rasterio.enums import Resampling

from rooftrace.geo.grid import Grid, Window

from .decoding import Encoding, reading
from .georeference import Georeference
from .stretch import Stretch, to_rgb
from .strips import Strips

NO_DATA_GREY = 115
"""What the network sees where there is no imagery, in training and in detection."""


class Placement(NamedTuple):
    """The `part` of a file that a window needs, which is read `step` times smaller, as `shrunk`.

    `warp` leads from the window's pixels to those, of which there are `density` to one.
    """

    part: Window
    shrunk: Window
    step: int
    warp: np.ndarray
    density: float


def placement(georeference: Georeference, extent: Window, grid: Grid, window: Window) -> Placement | None:
    # Over a block, any projection is affine to within millimetres, and OpenCV warps far faster than GDAL.
    height, width = window.shape
    corners = np.array([[0, 0], [width, 0], [0, height], [width, height]], float)
    in_file = georeference.to_pixels(grid.to_map(georeference.frame, corners + (window.left, window.top)))
    warp = np.linalg.lstsq(np.column_stack([corners, np.ones(4)]), in_file)[0].T
    # GDAL shrinks by a whole factor, from the overviews where there are any, and the warp does the rest.
    density = np.linalg.norm(warp[:, :2], axis=1).min()
    step = max(1, min(int(density + 0.3), *extent.shape))
    whole_steps = Window(0, 0, extent.bottom // step * step, extent.right // step * step)
    part = Window.around(*in_file.min(axis=0), *in_file.max(axis=0)).grown(3 * step).snapped(step) & whole_steps
    if not part:
        return None
    warp[:, 2] -= part.left, part.top
    warp /= step
    warp[:, 2] += warp[:, :2].sum(axis=1) / 2 - 0.5  # OpenCV counts from pixel centres, GDAL from corners.
    return Placement(part, Window(*(side // step for side in astuple(part))), step, warp, density / step)


@dataclass(eq=False)
class Raster:
    """As `inspection.open_raster` found it. `name` is the source without its secrets.

    `given` are the files that open it again. `samples` are values to fit a stretch on, and `outline` is where it has
    pixels, in pixels of the file. `looks_infrared` is None where the bands are certain.
    """

    source: str
    name: str
    given: tuple[str, ...]
    files: list[str]
    extent: Window
    georeference: Georeference
    longitude: float | None
    pixel_size_m: float
    encoding: Encoding
    samples: np.ndarray
    stretch: Stretch | None
    outline: shapely.Geometry
    striped: bool
    looks_infrared: bool | None

    def coverage(self, grid: Grid) -> shapely.Geometry:
        """The raster's outline in pixels of the grid."""
        return self.georeference.on_grid(self.outline, grid)

    def read(self, grid: Grid, window: Window) -> tuple[np.ndarray, np.ndarray] | None:
        """The window's RGB picture and its mask of valid pixels, or None where it has no valid pixel."""
        if not (placed := placement(self.georeference, self.extent, grid, window)):
            return None
        part, shrunk, step, warp, density = placed
        with reading(self.name):
            if self.striped:
                planes = _strips(self, step).read(shrunk)
                values, valid = planes[:-1], planes[-1] > 0
            else:
                with rasterio.open(self.source) as dataset:
                    values, valid = self.encoding.read(dataset, part, shrunk.shape, Resampling.average)
        if not valid.any():
            return None
        picture = to_rgb(values, self.stretch)
        if not valid.all():
            cv2.copyTo(np.full(picture.shape, NO_DATA_GREY, np.uint8), (~valid).view(np.uint8), picture)

        height, width = window.shape
        sharp = cv2.INTER_LINEAR if density > 1.25 else cv2.INTER_CUBIC
        return (
            cv2.warpAffine(picture, warp, (width, height), None, sharp | cv2.WARP_INVERSE_MAP, cv2.BORDER_REPLICATE),
            cv2.warpAffine(
                valid.view(np.uint8), warp, (width, height), None, cv2.INTER_NEAREST | cv2.WARP_INVERSE_MAP
            ).view(bool),
        )

    def strips(self, step: int) -> Strips:
        """The file, shrunk by this factor. The last plane says which pixels are valid."""
        dataset = rasterio.open(self.source)

        def decode(window: Window) -> np.ndarray:
            values, valid = self.encoding.read(dataset, window.scaled(step), window.shape, Resampling.average)
            return np.concatenate([values, valid[None]], dtype=values.dtype)

        return Strips(Window(0, 0, self.extent.bottom // step, self.extent.right // step), decode)


_strips = lru_cache(4)(Raster.strips)


def close_rasters() -> None:
    """Let go of the files that reading keeps open."""
    _strips.cache_clear()
