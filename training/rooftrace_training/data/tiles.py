"""Training imagery in memory, with what its labels say about each pixel."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
import shapely
import shapely.affinity
from rasterio import Affine
from rasterio.features import rasterize

from rooftrace.errors import RooftraceError
from rooftrace.geo.grid import Window, cells_meeting
from rooftrace.geo.vector_files import read_layer
from rooftrace.geo.vectors import Layer, polygons
from rooftrace.imagery.mosaic import Mosaic, Picture
from rooftrace.imagery.raster import NO_DATA_GREY, close_rasters
from rooftrace.imagery.sources import open_imagery
from rooftrace.imagery.stretch import brightened
from rooftrace.imagery.synthetic import draw_village
from rooftrace.model.channels import BUILDING, EDGE, ROAD
from rooftrace.model.records import Inputs
from rooftrace.options import ReadOptions

from .place import Place

PIXEL_SIZE_M = Inputs().pixel_size_m
ROAD_WIDTH_M = 6.0
BOX_SLACK_PX = 3
MAX_TILE_PX = 4096
MERGED_TRUST = 130
"""Of 255: how far "no edge here" counts inside merged labels. At 0, patchwork tin roofs shatter into pieces."""
LABEL_SUFFIXES = {".gpkg", ".geojson", ".shp", ".fgb", ".parquet"}

AREA = ROAD + 1
"""`targets` and `known` have the network's channels, and this one."""
AREA_STEPS_PER_DOUBLING = 12
"""The AREA channel holds this many times log2 of the building's square metres."""


@dataclass
class Tile:
    """`targets` and `known` are (height, width, 4), from 0 to 255. A target counts as far as it is known."""

    rgb: np.ndarray
    valid: np.ndarray
    targets: np.ndarray
    known: np.ndarray
    pixel_size_m: float
    boxed: bool = False
    """Whether the building targets are boxes, of which nothing is known yet."""


def find_labels(folder: Path) -> Path:
    found = sorted(p for p in folder.iterdir() if p.suffix.lower() in LABEL_SUFFIXES and not p.name.startswith("."))
    if len(found) != 1:
        raise RooftraceError(f"{folder} must hold one label layer, and holds {len(found)}. Name it with 'labels'.")
    return found[0]


def load_tiles(place: Place) -> list[Tile]:
    if place.folder is None:
        return list(_synthetic_tiles())
    mosaics = open_imagery([place.folder], PIXEL_SIZE_M, ReadOptions())
    layer = (
        read_layer(place.labels or find_labels(place.folder), place.kind)
        if place.kind in ("buildings", "boxes", "roads")
        else None
    )
    tiles = [tile for mosaic in mosaics for tile in _mosaic_tiles(mosaic, layer, place)]
    if not tiles:
        raise RooftraceError(f"The rasters in {place.folder} have no valid pixels. Leave the folder out of the recipe.")
    if layer and not any(tile.targets.any() for tile in tiles):
        raise RooftraceError(
            f"No {place.kind} of {layer.name} lie on the rasters in {place.folder}. Check the layer's CRS."
        )
    return tiles


def _mosaic_tiles(mosaic: Mosaic, layer: Layer | None, place: Place) -> Iterator[Tile]:
    shapes = mosaic.shapes_of(layer) if layer else np.empty(0, object)
    if place.kind == "roads":
        lines = shapes[shapely.get_dimensions(shapes) == 1]
        shapes = np.concatenate([polygons(shapes), shapely.buffer(lines, ROAD_WIDTH_M / 2 / PIXEL_SIZE_M)])
    index = shapely.STRtree(polygons(shapes))
    others = open_imagery([place.leave_out], PIXEL_SIZE_M, ReadOptions()) if place.leave_out else []
    for raster, coverage in zip(mosaic.rasters, mosaic.coverages, strict=True):
        whole = Window.around(*coverage.bounds)
        for cell in cells_meeting(shapely.affinity.translate(coverage, -whole.left, -whole.top), MAX_TILE_PX):
            window = cell.shifted(whole.top, whole.left) & whole
            picture = Mosaic([raster], mosaic.grid).read(window)
            for other in others:
                left_out = Mosaic(other.rasters, mosaic.grid).read(window).valid
                picture.rgb[left_out], picture.valid[left_out] = NO_DATA_GREY, False
            if picture.valid.any():
                tile = label(picture, index.geometries[index.query(shapely.box(*window.bounds))], place)
                yield _shrunk(tile, raster.pixel_size_m / 2) if raster.pixel_size_m > 2.5 * PIXEL_SIZE_M else tile
    close_rasters()


def _synthetic_tiles() -> Iterator[Tile]:
    # Seeds from 1000 on: the demo and the tests keep to smaller ones.
    for seed in range(1000, 1040):
        village = draw_village(seed, size_px=1024, hall_m=(0, 60, 120, 220)[seed % 4])
        picture = Picture(Window(0, 0, *village.rgb.shape[:2]), village.rgb, np.ones(village.rgb.shape[:2], bool))
        yield label(picture, village.buildings, Place(kind="synthetic"))


def _shrunk(tile: Tile, pixel_size_m: float) -> Tile:
    """Coarse imagery is kept coarse, to save memory, and enlarged crop by crop."""
    factor = tile.pixel_size_m / pixel_size_m
    rgb, valid, targets, known = (
        cv2.resize(plane, None, fx=factor, fy=factor, interpolation=cv2.INTER_LINEAR)
        for plane in (tile.rgb, tile.valid.view(np.uint8), tile.targets, tile.known)
    )
    return Tile(rgb, valid.view(bool), targets, known, pixel_size_m, tile.boxed)


def area_target(numbers: np.ndarray, areas_m2: np.ndarray) -> np.ndarray:
    """`numbers` counts the buildings from 1."""
    steps = AREA_STEPS_PER_DOUBLING * np.log2(np.maximum(areas_m2, 1))
    return cv2.dilate(np.append(0, steps.clip(0, 255)).astype(np.uint8)[numbers], np.ones((3, 3), np.uint8))


def label(picture: Picture, shapes: np.ndarray, place: Place, brighten: bool = True) -> Tile:
    """Turn polygons, in pixels of the grid, into targets."""
    shape = picture.window.shape
    targets, known = np.zeros((*shape, 4), np.uint8), np.zeros((*shape, 4), np.uint8)
    shapes = shapes[np.argsort(-shapely.area(shapes))]
    ids = np.zeros(shape, np.float32)
    if len(shapes):
        origin = Affine.translation(picture.window.left, picture.window.top)
        rasterize(zip(shapes, range(1, len(shapes) + 1), strict=True), out=ids, transform=origin)
    inside = ids > 0

    if place.kind == "roads":
        targets[inside, ROAD] = known[..., ROAD] = 255
    elif place.kind != "unlabelled":
        known[..., BUILDING] = known[..., EDGE] = 255
    if place.kind == "boxes":  # They show where no roof is. Inside them, a teacher is to find it.
        near_box = cv2.dilate(inside.view(np.uint8), np.ones((2 * BOX_SLACK_PX + 1,) * 2, np.uint8)) > 0
        targets[inside, BUILDING], known[near_box] = 255, 0
    elif place.kind != "roads" and inside.any():
        square = np.ones((3, 3), np.uint8)
        # Where the imagery ends, a building has no wall.
        walls = (cv2.morphologyEx(ids, cv2.MORPH_GRADIENT, square) > 0) & (
            cv2.erode(picture.valid.view(np.uint8), np.ones((5, 5), np.uint8)) > 0
        )
        walls[:2] = walls[-2:] = walls[:, :2] = walls[:, -2:] = False
        edge = cv2.dilate(walls.view(np.uint8), cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3))) > 0
        targets[inside, BUILDING] = targets[edge, EDGE] = 255
        targets[..., AREA] = area_target(ids.astype(np.int32), shapely.area(shapes) * PIXEL_SIZE_M**2)
        if place.merged:
            known[inside & ~edge, EDGE] = MERGED_TRUST
        else:
            known[inside, AREA] = 255
        if place.tolerance_m:
            near_wall = (
                cv2.distanceTransform((~walls).view(np.uint8), cv2.DIST_L2, 3) * PIXEL_SIZE_M < place.tolerance_m
            )
            known[near_wall, BUILDING] = known[near_wall | edge, EDGE] = 0
    known[~picture.valid] = 0
    rgb = brightened(picture.rgb, picture.valid) if brighten else picture.rgb
    return Tile(rgb, picture.valid, targets, known, PIXEL_SIZE_M, place.kind == "boxes")
