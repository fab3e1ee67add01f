"""The user's files, folders and URLs as seamless RGB mosaics on the working grid."""

import os
from collections import defaultdict
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import cv2
import numpy as np
import shapely

from .errors import RooftraceError
from .grid import Grid, Window, utm_zone
from .options import ReadOptions, Source
from .raster import NO_DATA_GREY, Raster
from .stretch import fit_stretch

RASTER_SUFFIXES = {".tif", ".tiff", ".jp2", ".jpg", ".jpeg", ".png", ".img", ".vrt"}
ZONE_REACH_DEGREES = 9
"""Rasters this close to the meridian of a grid in use join it, so that a zone's border makes no seam."""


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
        self.footprints = np.array([raster.footprint(grid) for raster in rasters])
        parts, self._raster_of = shapely.get_parts(self.footprints, return_index=True)
        self._index = shapely.STRtree(parts)
        self._zoomed = {1.0: self}

    @property
    def extent(self) -> Window:
        return Window.around(*shapely.total_bounds(self.footprints))

    def zoomed(self, zoom: float) -> "Mosaic":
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
        scenes = shapely.get_parts(shapely.union_all(shapely.buffer(self.footprints[deep], 2, quad_segs=1)))
        members = defaultdict(list)
        for index, scene in shapely.STRtree(scenes).query(shapely.point_on_surface(self.footprints[deep]), "within").T:
            raster = self.rasters[deep[index]]
            members[scene, raster.dtype, raster.bands.colour].append(raster)
        for rasters in members.values():
            stretch = fit_stretch(np.concatenate([raster.samples for raster in rasters], axis=1))
            for raster in rasters:
                raster.stretch = stretch


def list_rasters(sources: Iterable[Source]) -> list[str]:
    """The sources, with each folder replaced by the rasters directly inside it."""
    listed = []
    for source in (os.fspath(source) for source in sources):
        if not os.path.isdir(source):
            listed.append(source)
            continue
        # macOS leaves a hidden "._" twin of each file on foreign disks.
        inside = [
            p for p in Path(source).iterdir() if p.suffix.lower() in RASTER_SUFFIXES and not p.name.startswith(".")
        ]
        if not inside:
            raise RooftraceError(
                f"The folder {source} holds no rasters ({', '.join(sorted(RASTER_SUFFIXES))}). "
                "Name the folder that they are directly in, or the files."
            )
        listed += sorted(map(str, inside))
    if not listed:
        raise RooftraceError("No image was given. Name a raster, a folder of rasters or a URL.")
    return list(dict.fromkeys(listed))


def open_imagery(sources: Iterable[Source], pixel_size_m: float, options: ReadOptions) -> list[Mosaic]:
    """One mosaic for each part of the world that the sources show. The first raster stays the first."""
    with ThreadPoolExecutor(cv2.getNumberOfCPUs()) as pool:
        rasters = list(pool.map(partial(Raster, options=options), list_rasters(sources)))
    zones: dict[int | None, list[Raster]] = defaultdict(list)
    for raster in rasters:
        if raster.longitude is None:
            if len(rasters) > 1 and (options.pixel_size_m or any(other.longitude is not None for other in rasters)):
                raise RooftraceError(
                    f"{raster.name} has no CRS, so it cannot be placed among the other rasters. "
                    "Give --crs, or detect in it on its own."
                )
            zones[None].append(raster)
            continue
        near = (
            z
            for z in zones
            if z and abs((raster.longitude - Grid(z, pixel_size_m).meridian + 180) % 360 - 180) <= ZONE_REACH_DEGREES
        )
        zones[next(near, utm_zone(raster.longitude))].append(raster)
    mosaics = [Mosaic(members, Grid(zone, pixel_size_m)) for zone, members in zones.items()]
    for mosaic in mosaics:
        mosaic.share_stretches()
    return mosaics
