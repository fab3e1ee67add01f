"""A lesson on the ground: its imagery, the part that is labelled, and the part of that which is held out."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import partial

import cv2
import numpy as np
import shapely
import shapely.affinity
from rasterio import Affine
from rasterio.features import rasterize

from rooftrace.analysis.alignment import Alignment
from rooftrace.analysis.scores import matched_iou
from rooftrace.errors import RooftraceError
from rooftrace.geo.grid import Window, cells_meeting
from rooftrace.geo.shapes import moved, scaled
from rooftrace.geo.vectors import Layer, polygons
from rooftrace.imagery.mosaic import Mosaic
from rooftrace.imagery.sources import open_imagery
from rooftrace.inference.blocks import BLOCK_PX, Patch
from rooftrace.inference.prediction import Predictor
from rooftrace.inference.region_choice import SAMPLE_PX, district_of, district_samples, samples
from rooftrace.model.channels import BUILDING, ROAD
from rooftrace.model.records import Lesson, Shapes
from rooftrace.options import ReadOptions
from rooftrace.pipeline.sweep import Sweep
from rooftrace.privacy import without_secrets
from rooftrace.vectorize.outlines import Footprints
from rooftrace_training.data.place import Place
from rooftrace_training.data.tiles import Tile, label

from .labelled_part import around, single_buildings, suspects, without

CONTEXT_PX = 48
MAX_DISTRICTS = 64
MIN_SHIFT_M = 1.0
"""Labels that lie closer to the detections are as likely to be right as those are."""
MIN_MATCHES = 5
"""Where the model finds little but noise, some shift will always seem to fit."""


def stored(layer: Layer) -> Shapes:
    return Shapes(layer.name, layer.crs, shapely.to_wkb(shapely.GeometryCollection(list(layer.shapes)), hex=True))


def _restored(shapes: Shapes) -> Layer:
    return Layer(shapes.name, shapely.get_parts(shapely.from_wkb(shapes.wkb_hex)), shapes.crs)


@dataclass
class Site:
    """One mosaic's share of a lesson, in pixels of its grid. Only `part` is learnt, and `held` is inside it.

    `drawn` are the labels as they came, and `ground` is where they were looked for. `labels` lie on the roofs,
    `offsets` from there in metres, and end where the imagery does.
    """

    mosaic: Mosaic
    drawn: np.ndarray
    ground: shapely.Geometry
    ignored: np.ndarray
    inferred: bool
    offsets: np.ndarray = field(default_factory=lambda: np.empty((0, 2)))
    held: shapely.Geometry = field(default_factory=shapely.Polygon)
    found: Footprints = field(default_factory=lambda: Footprints.joined([]))
    left_out: int = 0
    roads: list[Patch] = field(default_factory=list)

    def __post_init__(self) -> None:
        self._lay(self.drawn, self.ignored, self.ground)

    def _lay(self, labels: np.ndarray, ignored: np.ndarray, ground: shapely.Geometry) -> None:
        self.labels = polygons(shapely.intersection(labels, shapely.union_all(self.mosaic.coverages)))
        part = shapely.intersection(ground, around(self.labels)) if self.inferred else ground
        self.part = without(part, ignored[shapely.STRtree(ignored).query(part, "intersects")], self.labels)

    def _align(self) -> None:
        pixel_m = self.mosaic.grid.pixel_size_m
        alignment = Alignment(scaled(self.labels, pixel_m), scaled(self.found.polygons, pixel_m))
        offsets, ignored = (alignment.at(scaled(shapes, pixel_m)) for shapes in (self.drawn, self.ignored))
        before, after = (
            matched_iou(x, self.found.polygons) for x in (self.drawn, moved(self.drawn, offsets / pixel_m))
        )
        borne_out = np.count_nonzero(after) >= MIN_MATCHES and after.sum() > before.sum()
        if borne_out and np.median(np.hypot(*offsets.T)) >= MIN_SHIFT_M:
            self.offsets = offsets
            # The ground that the labels have moved away from may have roofs whose labels were not looked for.
            looked_at = shapely.affinity.translate(self.ground, *np.median(offsets, axis=0) / pixel_m)
            shifted = moved(self.drawn, offsets / pixel_m), moved(self.ignored, ignored / pixel_m)
            self._lay(*shifted, shapely.intersection(self.ground, looked_at))

    @property
    def buildings(self) -> np.ndarray:
        """Which labels lie in the part."""
        return shapely.intersects(self.part, shapely.point_on_surface(self.labels))

    def consult(self, predictor: Predictor) -> None:
        """Note what the model finds so far, and move the labels onto that.

        Where the part is a guess, the finds that have no label are taken out of it.
        """

        def keep_roads(block: Window, patch: Patch | None) -> None:
            if patch:
                self.roads.append(replace(patch, probabilities=patch.probabilities[..., ROAD].copy()))

        sweep = Sweep(self.mosaic, self.part).footprints(
            partial(predictor, self.mosaic), predictor.regions, "squared", keep_roads
        )
        self.found = Footprints.joined(sweep)
        self._align()
        if self.inferred:
            unsure = suspects(self.found.polygons, self.labels)
            self.left_out = len(unsure)
            self.part = without(self.part, unsure, self.labels)

    def windows(self) -> Iterator[Window]:
        """Together they cover the part."""
        for scene in shapely.get_parts(shapely.union_all(shapely.buffer(self.mosaic.coverages, 2, quad_segs=1))):
            if (part := shapely.intersection(scene, self.part)).area:
                whole = Window.around(*part.bounds)
                for cell in [whole] if max(whole.shape) <= BLOCK_PX else cells_meeting(part, BLOCK_PX):
                    if (piece := shapely.intersection(part, shapely.box(*cell.bounds))).area:
                        yield Window.around(*piece.bounds).grown(CONTEXT_PX) & Window.around(*scene.bounds)

    def tiles(self, zoom: float, brighten: bool) -> Iterator[tuple[Tile, np.ndarray]]:
        """Each with the mask of its held-out pixels."""
        fine, index = self.mosaic.zoomed(zoom), shapely.STRtree(self.labels)
        for window in self.windows():
            picture = fine.read(window.scaled(zoom))
            near = self.labels[index.query(shapely.box(*window.bounds))]
            tile = label(picture, shapely.transform(near, lambda xy: xy * zoom), Place(kind="synthetic"), brighten)
            place = Affine.scale(1 / zoom) @ Affine.translation(picture.window.left, picture.window.top)
            part, held = (_mask(zone, tile.valid.shape, place) for zone in (self.part, self.held))
            # Labels say nothing of roads, so the region is to go on seeing those that it saw before.
            road = np.zeros(window.shape, np.uint8)
            for patch in self.roads:
                if shared := patch.window & window:
                    road[shared.within(window)] = patch.probabilities[shared.within(patch.window)]
            tile.targets[..., ROAD] = cv2.subtract(cv2.resize(road, part.shape[::-1]), tile.targets[..., BUILDING])
            tile.known[tile.valid, ROAD] = 255
            tile.known[~part] = 0
            if tile.known.any():
                yield tile, held

    def samples(self) -> Iterator[np.ndarray]:
        """Of the labelled part, and the very ones by which the region `auto` will judge these rasters."""
        windows = list(self.windows())
        for index, district in list(dict.fromkeys(district_of(self.mosaic, w) for w in windows))[:MAX_DISTRICTS]:
            yield from district_samples(self.mosaic, index, district)
        if len(windows) <= 8:
            for window in windows:
                yield from samples(self.mosaic, window, max(window.shape) // SAMPLE_PX + 1)


def _mask(zone: shapely.Geometry, shape: tuple[int, ...], place: Affine) -> np.ndarray:
    if not len(areas := polygons(shapely.get_parts(zone))):
        return np.zeros(shape, bool)
    return rasterize(areas, shape, transform=place, dtype="uint8").view(bool)


def open_sites(lesson: Lesson, pixel_size_m: float, budget_px: float) -> tuple[list[Site], Lesson]:
    """A sample of the labelled ground, if there is more than the budget. The lesson comes back fit to store."""
    mosaics = open_imagery(lesson.images, pixel_size_m, ReadOptions(**lesson.reading))
    layer, area = _restored(lesson.labels), lesson.area and _restored(lesson.area).as_area()
    if not len(polygons(layer.shapes)):
        raise RooftraceError(f"{layer.name} holds no polygons. Draw each building's footprint as a polygon.")
    sites, on_imagery, used = [], False, []
    for mosaic in mosaics:
        shown = shapely.union_all(mosaic.coverages)
        shapely.prepare(shown)
        shapes = mosaic.shapes_of(layer)
        shapes = polygons(shapes[shapely.intersects(shown, shapes)])
        on_imagery |= bool(len(shapes))
        ground = shapely.intersection(shown, shapely.union_all(mosaic.shapes_of(area))) if area else shown
        if not len(shapes) or not ground.area:
            continue
        ground = _sampled(ground, shapes, budget_px / len(mosaics))
        labels = single_buildings(shapes[shapely.STRtree(shapes).query(ground, "intersects")])
        used += list(shapely.transform(labels, partial(mosaic.grid.to_map, mosaics[0].frame)))
        if len(polygons(shapely.intersection(labels, shown))):
            ignored = polygons(mosaic.shapes_of(_restored(lesson.ignored))) if lesson.ignored else labels[:0]
            sites.append(Site(mosaic, labels, ground, ignored, inferred=not area))
    if not on_imagery:
        raise RooftraceError(
            f"No building of {layer.name} lies on {mosaics[0].rasters[0].name}. "
            "Check that the labels belong to this image, and their CRS."
        )
    if area and not sites:
        raise RooftraceError(
            f"No building of {layer.name} lies in the area of {area.name}. Draw the area around the labelled blocks."
        )
    crs = mosaics[0].frame.written_crs
    images = [without_secrets(file) for mosaic in mosaics for raster in mosaic.rasters for file in raster.given]
    return sites, replace(lesson, images=images, labels=stored(Layer(layer.name, np.array(used, object), crs)))


def _sampled(ground: shapely.Geometry, labels: np.ndarray, budget_px: float) -> shapely.Geometry:
    """Blocks with buildings, as many as the budget allows, so that time and memory are bounded."""
    if ground.area <= budget_px:
        return ground
    corners = np.unique(shapely.bounds(labels).reshape(-1, 2) // BLOCK_PX, axis=0) * BLOCK_PX
    blocks = shapely.box(*corners.T, *(corners + BLOCK_PX).T)[np.random.default_rng(0).permutation(len(corners))]
    shapely.prepare(ground)
    pieces = shapely.intersection(blocks[shapely.intersects(ground, blocks)][:1000], ground)
    return shapely.union_all(pieces[np.cumsum(shapely.area(pieces)) - shapely.area(pieces) < budget_px])
