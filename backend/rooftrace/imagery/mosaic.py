"""Rasters as one seamless RGB picture on the working grid."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
import shapely

from rooftrace.geo.grid import Frame, Grid, Window
from rooftrace.geo.vectors import Layer

from .raster import NO_DATA_GREY, Raster
from .stretch import fit_stretch


@dataclass(frozen=True)
class Picture:
    """A window of imagery: `rgb` is (height, width, 3), and grey wherever `valid` is False."""

    window: Window
    rgb: np.ndarray
    valid: np.ndarray


class Mosaic:
    """Rasters that share a grid. Where they overlap, the first one shows."""

    def __init__(self, rasters: Sequence[Raster], grid: Grid) -> None:
        self.rasters = rasters
        self.grid = grid
        self.coverages = np.array([raster.coverage(grid) for raster in rasters])
        parts, self._raster_of = shapely.get_parts(self.coverages, return_index=True)
        self._index = shapely.STRtree(parts)
        self._zoomed = {1.0: self}

    @property
    def extent(self) -> Window:
        return Window.around(*shapely.total_bounds(self.coverages))

    @property
    def frame(self) -> Frame:
        return self.rasters[0].georeference.frame

    def shapes_of(self, layer: Layer) -> np.ndarray:
        """Those near the imagery, in pixels of the grid."""
        return layer.on_grid(self.grid, self.frame, self.extent)

    def zoomed(self, zoom: float) -> Mosaic:
        """The same rasters on a grid with pixels this many times smaller."""
        if zoom not in self._zoomed:
            self._zoomed[zoom] = Mosaic(self.rasters, Grid(self.grid.zone, self.grid.pixel_size_m / zoom))
        return self._zoomed[zoom]

    def covers(self, window: Window) -> bool:
        """Whether any raster reaches into the window."""
        return bool(self.rasters_in(window))

    def rasters_in(self, window: Window) -> dict[int, Window]:
        """The numbers of those that reach into the window, in order, and how far each does."""
        found: dict[int, Window] = {}
        for hit in sorted(self._index.query(shapely.box(*window.bounds), "intersects")):
            index, part = int(self._raster_of[hit]), window & Window.around(*self._index.geometries[hit].bounds)
            found[index] = found.get(index, part) | part
        return found

    def read(self, window: Window) -> Picture:
        rgb = np.full((*window.shape, 3), NO_DATA_GREY, np.uint8)
        valid = np.zeros(window.shape, bool)
        found = self.rasters_in(window)
        for index, part in found.items():
            here = part.within(window)
            if part and not valid[here].all() and (pixels := self.rasters[index].read(self.grid, part)):
                cv2.copyTo(pixels[0], (pixels[1] & ~valid[here]).view(np.uint8), rgb[here])
                valid[here] |= pixels[1]
        if len(found) > 1:
            # Tiles that were cut or reprojected one by one leave cracks, which would cut buildings in two.
            cracks = cv2.morphologyEx(valid.view(np.uint8), cv2.MORPH_BLACKHAT, np.ones((5, 5), np.uint8))
            if cracks.any():
                rgb = cv2.inpaint(rgb, cracks, 2, cv2.INPAINT_TELEA)
                valid |= cracks.view(bool)
        return Picture(window, rgb, valid)

    def share_stretches(self) -> None:
        """Adjoining tiles of one kind are one scene, and get one stretch."""
        deep = [index for index, raster in enumerate(self.rasters) if raster.samples.size]
        if len(deep) < 2:
            return
        scenes = shapely.get_parts(shapely.union_all(shapely.buffer(self.coverages[deep], 2, quad_segs=1)))
        members = defaultdict(list)
        for index, scene in shapely.STRtree(scenes).query(shapely.point_on_surface(self.coverages[deep]), "within").T:
            raster = self.rasters[deep[index]]
            members[scene, raster.encoding.dtype, raster.encoding.bands.colour].append(raster)
        for rasters in members.values():
            stretch = fit_stretch(np.concatenate([raster.samples for raster in rasters], axis=1))
            for raster in rasters:
                raster.stretch = stretch
